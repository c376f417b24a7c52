"""Triton kernels of PyTorch programs are replaced from their Python, in their old graphs too."""

import json
import re
import shutil
import sys

from harness.redirects import Checks, Talker, Watch, command
from harness.sources import PROGRAMS

KERNELS = PROGRAMS / "triton_kernels.py"
# The two layers have one each, for each of four tokens. The first token's are not in a graph.
MATMULS = 8


def start(rig, name):
    """Inductor chooses Triton's cache by itself, as it does for a user."""
    source = shutil.copy(KERNELS, rig.folder / KERNELS.name)
    env = {"TRITON_HOME": str(rig.folder), "TORCHINDUCTOR_CACHE_DIR": str(rig.folder / "inductor")}
    program = Talker(rig, sys.executable, PROGRAMS / name, env=env)
    rig.daemon()
    return program.ready(), source


def edited(text, old, new):
    assert text.count(old) == 1, f"{old!r} is not there once"
    return text.replace(old, new)


def generated_files(rig):
    """A launched pointwise kernel of Inductor's, its own file, and the output code that has it."""
    kernels = command(rig, "kernels", "triton_poi", "--loaded")["kernels"]
    print("Inductor has", [(one["name"], one["address"], one["launches"]) for one in kernels])
    launched = [kernel["name"] for kernel in kernels if kernel["launches"]]
    assert launched, "none of Inductor's kernels is being launched"
    name = max(launched, key=lambda name: "silu" in name)
    files = sorted(rig.folder.glob("inductor/*/*.py"), key=lambda path: path.stat().st_mtime)
    files = [path for path in files if f"def {name}(" in path.read_text()]
    print(name, "is in", files)
    by_kind = {"async_compile.triton(" in path.read_text(): path for path in files}
    assert len(by_kind) == 2, f"{name} lacks one of its two files"
    return name, by_kind[False], by_kind[True]


def test_a_decode_loop_under_old_graphs(gpu):
    with Checks() as checks:
        program, source = start(gpu, "triton_decode_target.py")

        def step():
            print("the program says", answer := json.loads(program.ask("")))
            return answer

        before = step()
        program.attach()
        checks.equal("attached", step(), before)

        with checks.step(what := "the user's kernel"):
            flags = "--set", "num_warps=8", "--set", "num_stages=4"
            checks.redirected(what, command(gpu, "replace", "matmul", source, *flags))
            checks.equal(f"{what}: the tokens", step()["tokens"], before["tokens"])
            (patch,) = checks.counted(what, gpu)
            checks.equal(f"{what}: the launches", patch["launches"], MATMULS)
            checks.equal(f"{what}: a block of 256", "256" in patch["shape"], True)

        with checks.step(what := "torch.compile's kernel"):
            name, own_file, output_code = generated_files(gpu)
            flags = "--set", "num_warps=8", "--set", "num_stages=2"
            checks.redirected(what, command(gpu, "replace", name, own_file, *flags))
            checks.equal(f"{what}: the tokens", (right := step())["tokens"], before["tokens"])
            checks.counted(what, gpu, patches=2)

            what = "an edit of the output code"
            head, kernel = output_code.read_text().split(f"def {name}(")
            kernel, count = re.subn(r"(tl\.store\(.*, tmp\d+),", r"\1 * 3,", kernel, count=1)
            assert count, f"no store in {kernel[:2000]}"
            output_code.write_text(f"{head}def {name}({kernel}")
            checks.redirected(what, command(gpu, "replace", name, output_code, *flags))
            same = [a == b for a, b in zip(step()["logits"], right["logits"], strict=True)]
            checks.equal(f"{what}: the logits that stay", same, [True, False, False, False])
            checks.counted(what, gpu, patches=2)

        checks.reverted(gpu)
        checks.equal("reverted", [step(), step()], [before, before])


def test_edits_in_place_and_an_autotuned_kernel(gpu):
    text = KERNELS.read_text()
    with Checks() as checks:
        program, source = start(gpu, "triton_graph_target.py")

        def shows(what, matmul, scale):
            for way, factors in json.loads(program.ask("")).items():
                checks.equal(f"{what}: {way}", factors, {"matmul": matmul, "scale": scale})

        shows("before", 1, 3)
        program.attach()
        shows("attached", 1, 3)

        with checks.step(what := "an edit before the first command"):
            source.write_text(edited(text, "column, total,", "column, total * 2,"))
            checks.redirected(what, command(gpu, "replace", source))
            shows(what, 2, 3)
            checks.counted(what, gpu)

        with checks.step(what := "a setting for the tuner's choice"):
            flags = "--set", "FACTOR=7.0", "--set", "num_warps=8"
            checks.redirected(what, command(gpu, "replace", "scale", source, *flags))
            shows(what, 2, 7)
            checks.counted(what, gpu, patches=2)
        checks.reverted(gpu)
        shows("reverted", 1, 3)

        watch = Watch(gpu, source)
        with checks.step(what := "a save of the autotuned kernel"):
            checks.redirected(what, result := watch.save(edited(text, "* FACTOR", "* FACTOR * 2")))
            names = [item["name"] for item in result["replacements"]]
            checks.equal(f"{what}: its variants", names, ["scale"] * 3)
            shows(what, 1, 6)
            counts = sorted(
                (p["launches"], p["missed"]) for p in command(gpu, "patches")["patches"]
            )
            checks.equal(f"{what}: launches and misses", counts, [(0, 0), (0, 0), (2, 0)])

        with checks.step(what := "a save with other tiles"):
            comment = "# cudalive: --set TILE=128 --set num_warps=8 --set num_stages=4\n"
            comment += "# cudalive: --grid 'cdiv(rows,16),N/TILE'\n@triton.jit(do_not"
            tiled = edited(text, "@triton.jit(do_not", comment)
            checks.redirected(
                what, watch.save(edited(tiled, "column, total,", "column, total * 4,"))
            )
            shows(what, 4, 3)
            checks.counted(what, gpu)

        with checks.step(what := "a save of the original text"):
            print(what, "gave", watch.save(text))
            shows(what, 1, 3)
            checks.equal(f"{what}: the patches", command(gpu, "patches")["patches"], [])
