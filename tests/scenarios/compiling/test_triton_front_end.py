"""Triton kernels are compiled from their Python, for real caches of a real Triton.

The simulated driver runs one thread of each block. So the places that a kernel has stored to show
where its tiles start, and how many threads it has.
"""

import json
import shutil
import subprocess
import time

from harness.board import wait_for
from harness.redirects import Watch
from harness.triton_programs import FRONT_END, TritonTarget, triton_python

HEAD = "import triton\nimport triton.language as tl\n"

# A script whose top level is a program, and a module of the same kind beside it.
FILL = f"""{HEAD}
from parts import shifted

open("started", "a").write("fill ")


@triton.heuristics({{"EVEN": lambda args: args["n"] % 2 == 0}})
@triton.jit
def fill(out, n, stride, bias, GAIN: tl.constexpr, TILE: tl.constexpr, EVEN: tl.constexpr):
    places = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(out + places * stride, shifted(n * GAIN))


@triton.jit
def other(out):
    tl.store(out, 7)


def run(out, gain):
    fill[(2,)](out, 10, 1, None, gain, TILE=128, num_warps=4)
"""
PARTS = f"""{HEAD}
open("started", "a").write("parts ")
SHIFT = tl.constexpr(1)


@triton.jit
def shifted(x):
    return x + SHIFT
"""
# No file has this gain, and the IR has it only as part of a product.
RUN = "fill.run(out, 3 * 1009)"
BEFORE = {0: 30271, 128: 30271}


def start_fill(rig, env=None):
    folder = rig.folder / "my kernels"
    folder.mkdir()
    source = folder / "fill.py"
    source.write_bytes(b"\xef\xbb\xbf# \xe2\x86\x92\r\n" + FILL.replace("\n", "\r\n").encode())
    (folder / "parts.py").write_text(PARTS)
    program = TritonTarget(rig, env)
    assert (
        program.run(f"import sys; sys.path.append({str(folder)!r}); import fill; {RUN}") == BEFORE
    )
    program.attach()
    return program, source


def test_settings_and_tiles(sim):
    program, source = start_fill(sim)
    assert sim.cli("replace", source)["replacements"] == []

    result = sim.cli("replace", "fill", source, "--set", "num_warps=2", "--set", "num_stages=4")
    (item,) = result["replacements"]
    assert (result["compiler"], item["strategy"]) == ("triton", "redirect")
    # Each of 64 threads stores two neighbours.
    assert program.run(RUN) == dict.fromkeys([0, 1, 128, 129], 30271)
    (patch,) = sim.cli("patches")["patches"]
    assert (patch["launches"], patch["missed"]) == (1, 0)

    refusal = sim.refused("incompatible", "replace", "fill", source, "--set", "TILE=64")
    assert "TILE is 64, not 128" in refusal and "--grid" in refusal
    sim.cli("replace", source, "--set", "TILE=64", "--set", "SHIFT=2", "--grid", "cdiv(n*25,TILE)")
    assert program.run(RUN) == (after := dict.fromkeys([0, 64, 128, 192], 30272))

    (exported := sim.folder / "patches.json").write_text(sim.run("export"))
    sim.cli("revert", "--all")
    assert program.run(RUN) == BEFORE
    sim.cli("apply", exported)
    assert program.run(RUN) == after
    sim.cli("revert", "--all")
    assert program.run(RUN) == BEFORE
    assert (sim.folder / "started").read_text() == "parts fill "
    assert len(list(program.cache.iterdir())) == 1


def test_watch_follows_edits_in_place(sim):
    program, source = start_fill(sim)
    assert program.run("fill.other[(1,)](out)") == {0: 7}
    watch = Watch(sim, source)
    shutil.rmtree(program.cache)

    def save_parts(text):
        source.with_name("parts.py").write_text(text)
        return json.loads(watch.line())

    result = watch.save("\n\n" + FILL.replace("num_warps=4", "num_warps=8"))
    assert result["replacements"] == [] and "keeps the num_warps" in result["warnings"][0]
    (item,) = watch.save(doubled := FILL.replace("n * GAIN", "2 * n * GAIN"))["replacements"]
    assert item["name"] == "fill" and program.values(RUN) == {60541}
    assert watch.save("# moved\n" + doubled)["replacements"] == []
    save_parts(PARTS.replace("x + SHIFT", "x - SHIFT"))
    assert program.values(RUN) == {60539}

    error = watch.save(doubled.replace("shifted(2", "shifty(2"))["error"]
    assert error["data"]["name"] == "compile_error" and "fill.py:13: " in error["message"]
    wider = doubled.replace("* TILE +", "* 2 * TILE +").replace("out, 7", "out, 8")
    result = watch.save(wider)
    assert "--grid" in result["refused"][0]["error"] and program.run(RUN).keys() == {0, 128}
    assert program.run("fill.other[(1,)](out)") == {0: 8}
    comment = "# cudalive: --grid 3 --set GAIN=5\n"
    watch.save(wider.replace("@triton.heuristics", comment + "@triton.heuristics"))
    assert program.run(RUN) == {0: 99, 256: 99, 512: 99}

    watch.save(FILL)
    assert save_parts(PARTS)["superseded"]
    assert program.run(RUN) == BEFORE and program.run("fill.other[(1,)](out)") == {0: 7}
    assert sim.cli("patches")["patches"] == []


def test_an_edit_before_the_first_command_and_other_parameters(sim):
    program, source = start_fill(sim)
    # It uses what the old code shows nothing of, and has changed the order of two constexprs.
    text = FILL.replace("n * GAIN", "n * GAIN + (100 if EVEN and bias is None else 200)")
    text = text.replace("GAIN: tl.constexpr, TILE: tl", "TILE: tl.constexpr, GAIN: tl")
    source.write_text(text)
    sim.cli("replace", "fill", source)
    assert program.run(RUN) == {0: 30371, 128: 30371}

    source.write_text(
        FILL.replace("n, stride", "n, more: tl.int32, stride").replace("n * G", "more * G")
    )
    assert "it takes (out, n, more)" in sim.refused("incompatible", "replace", source)
    sim.cli("replace", source, "--args", "out, n, int32(n / 5)")
    assert program.values(RUN) == {6055}
    source.write_text(FILL.replace("EVEN: tl.constexpr", "EVEN: tl.constexpr, NEW: tl.constexpr"))
    assert "--set NEW=VALUE" in sim.refused("incompatible", "replace", source)
    sim.cli("revert", "--all")
    assert program.run(RUN) == BEFORE


TUNED = f"""{HEAD}

@triton.jit
def twice(x):
    return 2 * x


@triton.autotune([triton.Config({{"TILE": 32 * w}}, num_warps=w) for w in (1, 2)], key=[])
@triton.jit
def tuned(out, pair, ACT: tl.constexpr, TYPE: tl.constexpr, MODE: tl.constexpr, TILE: tl.constexpr):
    places = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(out + places, ACT(pair[0] + pair[1] + TILE).to(TYPE) if MODE == "on" else 0)
"""


def test_each_variant_keeps_its_constants_and_a_setting_is_for_the_launched_one(sim):
    (source := sim.folder / "tuned.py").write_text(TUNED)
    (sim.folder / "namesake.py").write_text(f"{HEAD}@triton.jit\ndef tuned(p):\n tl.store(p, 5)\n")
    arguments = "(out, (8, 1), t.twice, tl.int32, 'on'"
    best, loser = f"t.tuned[(2,)]{arguments})", f"t.tuned.fn[(2,)]{arguments}, 64, num_warps=2)"
    program = TritonTarget(sim)
    program.run(f"import tuned as t, namesake; {best}; namesake.tuned[(1,)](out)")
    program.attach()
    refusal = sim.refused("ambiguous", "replace", "tuned", source, "--set", "num_warps=4")
    assert "launching none of its 2" in refusal and "ACT=twice" in refusal
    assert "TILE=32 num_warps=1" in refusal and "TILE=64 num_warps=2" in refusal

    assert program.run(best) == {0: 82, 32: 82}
    assert len(sim.cli("replace", "tuned", source, "--set", "MODE=off")["replacements"]) == 1
    assert program.run(best) == {} and program.run(loser) == {0: 146, 64: 146}
    source.write_text(TUNED.replace("2 * x", "3 * x"))
    # Launching the loser has loaded its cubin a second time.
    assert len(sim.cli("replace", "tuned", source)["replacements"]) == 3
    assert program.run(best) == {0: 123, 32: 123} and program.run(loser) == {0: 219, 64: 219}
    assert program.values("namesake.tuned[(1,)](out)") == {5}
    sim.cli("revert", "--all")
    assert program.values(best) == {82} and program.values(loser) == {146}


# As much of Inductor as its files need. Like Inductor, it moves Triton's cache after the start.
FAKE_TORCH = {
    "__init__.py": 'open("started", "a").write("torch ")',
    "_inductor/runtime/triton_helpers.py": f"""{HEAD}import torch
@triton.jit
def minimum(a, b):
    return tl.minimum(a, b)
""",
    "_inductor/runtime/triton_heuristics.py": """import os, triton
def pointwise(triton_meta, **_):
    os.environ["TRITON_CACHE_DIR"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] + "/triton/0"
    def compile(function):
        constants = triton_meta["constants"] | {"XBLOCK": 128}
        source = triton.compiler.ASTSource(
            function, triton_meta["signature"], constants, triton_meta["configs"][0])
        return triton.compile(source, options={"debug": True, "sanitize_overflow": False})
    return compile
""",
}
GENERATED = f"""
{HEAD}
from torch._inductor.runtime import triton_helpers, triton_heuristics

@triton_heuristics.pointwise(
    size_hints={{'x': 256}},
    filename=__file__,
    triton_meta={{'signature': {{'out_ptr0': '*i32', 'xnumel': 'i32', 'XBLOCK': 'constexpr'}},
        'device': dict(cc=90), 'constants': {{}},
        'configs': [{{(0,): [['tt.divisibility', 16]]}}]}},
)
@triton.jit
def triton_poi_fused_0(out_ptr0, xnumel, XBLOCK : tl.constexpr):
    xindex = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[:]
    tl.store(out_ptr0 + (xindex), triton_helpers.minimum(xnumel, %d), None)
"""
OUTPUT_CODE = """import torch
async_compile = AsyncCompile()

# kernel path: %s
triton_poi_fused_0 = async_compile.triton('triton_poi_fused_0', '''%s''', device_str='cuda')
async_compile.wait(globals())
"""


# Triton keeps the first ptxas's version for its keys, though Inductor then brings in PyTorch's.
ANOTHER_PTXAS = """import mmap, os, shlex
os.makedirs("site-packages/torch/bin"); path = os.path.abspath("site-packages/torch/bin/ptxas")
script = '#!/bin/sh\\n[ "$1" = --version ] && echo release 12.6 && exit\\nexec %s "$@"\\n'
with open(path, "w") as file: file.write(script % shlex.quote(triton.knobs.nvidia.ptxas.path))
with open(path) as file: mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
triton.compiler.make_backend(Driver().get_current_target()).hash()
os.chmod(path, 0o755); os.environ["TRITON_PTXAS_PATH"] = path"""


def test_files_like_those_of_torch_compile(sim):
    for name, text in FAKE_TORCH.items():
        (path := sim.folder / "torch" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (folder := sim.folder / "inductor/aa").mkdir(parents=True)
    first, second = (folder / f"c{letter * 51}.py" for letter in "ab")
    program = TritonTarget(sim, {"TORCHINDUCTOR_CACHE_DIR": str(folder.parent)})
    for line in ANOTHER_PTXAS.splitlines():
        program.run(line)
    for name, path, value in ("first", first, 11), ("second", second, 22):
        path.write_text(GENERATED % value)
        program.run(f"import runpy; {name} = runpy.run_path({str(path)!r})['triton_poi_fused_0']")

    def results():
        return [program.run(f"{name}[2, 1, 1](out, 256, 0)") for name in ["first", "second"]]

    assert (before := results()) == [{0: 11, 128: 11}, {0: 22, 128: 22}]
    program.attach()
    first.write_text(GENERATED % 33)
    assert len(sim.cli("replace", first)["replacements"]) == 1
    assert results() == [{0: 33, 128: 33}, before[1]]
    (output := sim.folder / "output_code.py").write_text(OUTPUT_CODE % (second, GENERATED % 44))
    flags = "--set", "XBLOCK=32", "--set", "num_warps=1", "--grid", "cdiv(xnumel,XBLOCK)"
    sim.cli("replace", "triton_poi_fused_0", output, *flags)
    assert results() == [{0: 33, 128: 33}, dict.fromkeys(range(0, 256, 32), 44)]
    output.write_text(OUTPUT_CODE % (folder / "another.py", GENERATED % 55))
    assert "from other files" in sim.refused("ambiguous", "replace", "triton_poi_fused_0", output)
    sim.cli("revert", "--all")
    assert results() == before
    assert (sim.folder / "started").read_text() == "torch "


ODD = f"""{HEAD}
LEVEL = tl.constexpr(1)


@triton.jit
def hidden(out, A: tl.constexpr):
    tl.store(out, A % 1000)


@triton.jit
def blind(out, UNUSED: tl.constexpr):
    tl.store(out, 3)


@triton.jit
def leveled(out):
    tl.store(out, LEVEL)


@triton.jit
def say(out):
    tl.device_print("old", tl.program_id(0))


@triton.jit
def copy(out):
    rows = tl.arange(0, 16)
    tl.store(out + rows[:, None] * 16 + rows, 1)
"""
ODD_LAUNCHES = """import odd; odd.LEVEL = tl.constexpr(2); odd.leveled[(1,)](out)
source = triton.compiler.ASTSource(odd.hidden, {'out': '*i32', 'A': 'constexpr'}, {'A': 7**9})
hidden = triton.compile(source); hidden[1, 1, 1](out, 0)
odd.blind[(1,)](out, 5); odd.blind[(1,)](out, 6)
Driver.launches = False; odd.copy[(1,)](out); odd.say[(1,)](out); Driver.launches = True"""


def test_what_cannot_be_established_is_refused(sim):
    (source := sim.folder / "odd.py").write_text(ODD)
    # A process's start is known only to a hundredth of a second.
    wait_for(lambda: time.time() > source.stat().st_ctime + 0.03, "the clock stands still")
    program = TritonTarget(sim)
    program.run(ODD_LAUNCHES.replace("\n", "; "))
    program.attach()

    def refused(kernel, *flags, name="incompatible", status=1):
        return sim.refused(name, "replace", kernel, source, *flags, status=status)

    assert "sets a global that it uses (LEVEL)" in refused("leveled")
    assert "--set 'out=*i32' (or *u32) --set A=VALUE" in refused("hidden")
    sim.cli("replace", "hidden", source, "--set", "A=5", "--set", "out=*i32")
    assert program.values("hidden[1, 1, 1](out, 0)") == {5}

    descriptor = "tl.make_tensor_descriptor(out, [16, 16], [16, 1], [16, 16])"
    text = ODD.replace("out, 3", "out, UNUSED").replace('"old"', '"new"')
    text = text.replace("rows = tl", f"{descriptor}.load([0, 0]); rows = tl")
    source.write_text(text.replace("+ rows, 1", f"+ rows, {descriptor}.load([0, 0])"))
    # A string belongs to the code, and is no variable that the program's module has.
    result = sim.cli("replace", "say", source)
    assert result["replacements"][0]["differs"] and not result["warnings"]
    assert "several values of UNUSED" in refused("blind")
    assert "bytes of global scratch memory" in refused("copy", "--same-launch")
    assert "program's launches" in refused("copy", "--set", "launch_pdl=True")
    flags = "--set", "num_warps=8", "--set", "UNUSED=5", "--strategy", "entry-jump"
    assert "an entry jump keeps the 4" in refused("blind", *flags)
    usage = {"name": "invalid_params", "status": 2}
    assert "has no TILE; --set takes LEVEL, num_w" in refused("leveled", "--set", "TILE=1", **usage)
    assert "use --set num_warps" in refused("copy", "--block", 64, **usage)
    assert "has no @triton.jit function x" in refused("copy", "--from", "x", name="no_kernel")

    program.run("odd.leveled[(1,)](out, num_warps=1)")
    shutil.rmtree(program.cache)
    assert "cache does not have the code at 0x" in refused("leveled")
    sim.cli("revert", "--all")
    assert program.values("hidden[1, 1, 1](out, 0)") == {7**9 % 1000}


def test_a_cubin_takes_its_shape_from_its_json(sim):
    program, _ = start_fill(sim)
    program.run("fill.fill.fn.warmup(out, 10, 1, None, 2, 128, True, num_warps=2, grid=None)")
    (metadata,) = (
        p for p in program.cache.glob("*/fill.json") if '"num_warps": 2' in p.read_text()
    )
    figures = json.loads(metadata.read_text())

    def refused(*flags, **changes):
        metadata.write_text(json.dumps(figures | changes))
        return sim.refused(
            "incompatible", "replace", "fill", metadata.with_suffix(".cubin"), *flags
        )

    assert "scratch memory" in refused(global_scratch_size=128)
    assert "needs 4096 bytes of dynamic shared memory" in refused("--shared", 64, shared=4096)
    metadata.write_text(json.dumps(figures | {"shared": 4096}))
    (item,) = sim.cli("replace", "fill", metadata.with_suffix(".cubin"))["replacements"]
    assert item["shape"].replace("'", "") == "--block 64 --shared 4096"
    assert program.run(RUN) == dict.fromkeys([0, 1, 128, 129], 21)
    assert sim.cli("patches")["patches"][0]["shape"] == item["shape"] and not sim.state()["holds"]
    sim.cli("revert", "--all")
    assert program.run(RUN) == BEFORE


def test_what_is_refused_without_python(sim):
    (source := sim.folder / "store.py").write_text("def store_constant():\n    pass\n")
    sim.attached()
    (kernel, *_) = sim.cli("kernels", "--loaded")["kernels"]
    assert "not imported Triton" in sim.refused(
        "incompatible", "replace", kernel["address"], source
    )
    assert "no Triton kernel of" in sim.refused("no_kernel", "replace", source)
    usage = {"status": 2}
    assert "nvcc's flags" in sim.refused("invalid_params", "replace", source, "--", "-DX", **usage)
    assert ".py file" in sim.refused("invalid_params", "replace", "a.cu", "--set", "A=1", **usage)


def test_the_inputs_are_the_modules_beside_the_file(sim):
    files = {
        "pack/ops/main.py": "import os, top as t\nfrom . import (\n  near,  # x\n  far as f)\n"
        "from ..util import name\nif t:\n    from pack.deep.leaf import *\n",
        "pack/ops/near.py": "import triton\nfrom .inner import x\n",
        "pack/ops/far.py": "from .unused import x\n",
    }
    empty = ["top", "pack/ops/__init__", "pack/ops/inner", "pack/util", "pack/deep/leaf"]
    files |= {f"{name}.py": "" for name in empty}
    for name, text in (files | {"pack/ops/unused.py": "", "pack/__init__.py": ""}).items():
        (sim.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (sim.folder / name).write_text(text)
    sim.daemon()
    inputs = sim.connect()("source.inputs", path=str(sim.folder / "pack/ops/main.py"))["inputs"]
    assert sorted(inputs) == sorted(str(sim.folder / name) for name in files)


def in_front_end(script, cases, folder):
    """Gives what the script's answer() makes of each case. One Python serves them all."""
    script += "\nprint(json.dumps([answer(*each) for each in enumerate(json.load(sys.stdin))]))"
    head = f"import json, sys; sys.path.insert(0, {str(FRONT_END)!r})\n"
    command = [triton_python(), "-B", "-c", head + script]
    done = subprocess.run(
        command, input=json.dumps(cases), capture_output=True, text=True, cwd=folder
    )
    assert done.returncode == 0, done.stderr
    return dict(zip(cases, json.loads(done.stdout.splitlines()[-1]), strict=True))


VALUE_OF_X = """import loader, os, pathlib
def answer(index, text):
    reader = loader.Loader([pathlib.Path.cwd()], None, {})
    try:
        return repr(reader.open(loader.parse_text(os.path.abspath("a.py"), text)).value("X"))
    except loader.Unknown as unknown:
        return str(unknown)
"""
# What a module makes of X, or why only the program can tell.
MODULES = {
    "A = 1\nX = A + 1\nA = 5\nX += A\nraise SystemExit": "7",
    "def f(n: torch.Tensor):\n return [i % n for i in K]\nK = 4, 9\nX = f(6)": "[4, 3]",
    "import os\nif os.environ.get('NO_SUCH'):\n X = 1\nelif True:\n X = 2\nelse:\n X = 3": "2",
    "try:\n import no_such\n X = 1\nexcept ImportError:\n X = 2": "2",
    "X = 0\ntry:\n X = 1\n import no_such\n X = 3\nexcept ImportError:\n pass": "1",
    "try:\n import math\nexcept ImportError:\n X = 1\nelse:\n X = 2": "2",
    "from near import *": "4",
    "import pack.leaf\nX = pack.leaf.Y + pack.Y": "10",
    "import sys\nif sys.argv:\n from triton import cdiv\nelse:\n cdiv = None\nX = cdiv(5, 2)": "3",
    "import torch\nX = torch.cuda.device_count()": "it needs torch.cuda",
    "from sys import argv\nX = int(argv[1])": "it needs sys.argv",
    "import os\nX = os.system('touch started')": "it needs os.system",
    "X = open('started', 'w')": "it calls open()",
    "def f():\n try:\n  return input()\n except:\n  return 0\nX = f()": "it calls input()",
    "import triton\nX = triton.runtime.driver.active.get_current_device()": "it needs the GPU",
    "X = 1\ndef main():\n global X\n X = 2": "a function in a.py sets X",
    "X = 1\nif __name__ == '__main__':\n X = 2": "it depends on __name__ at a.py:2",
    "X = 1\nfor X in range(3):\n pass": "it depends on the statement at a.py:2",
    "D = {'a': 1}\nD['a'] = 2\nX = D['a']": "a.py changes D as it runs",
}


def test_constants_are_worked_out_without_running_the_module(tmp_path):
    program = "\nopen('started', 'w')\n"
    files = {"near.py": "X = 4", "torch/__init__.py": "", "pack/leaf.py": "Y = 5"}
    for name, text in (files | {"pack/__init__.py": "from .leaf import Y"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text + program)
    assert in_front_end(VALUE_OF_X, list(MODULES), tmp_path) == MODULES
    assert not (tmp_path / "started").exists()


MATMUL = f"""{HEAD}
@triton.jit
def matmul(a, b, c, n):
    rows = tl.program_id(0) * 32 + tl.arange(0, 32)
    inner = tl.program_id(2) * 256 + tl.arange(0, 16)
    for column in range(tl.program_id(1), n, tl.num_programs(1)):
        columns = column * 32 + tl.arange(0, 32)
        total = tl.zeros((32, 32), tl.float32)
        for start in tl.range(0, 256, 16):
            left = tl.load(a + rows[:, None] * n + start + inner)
            total += tl.dot(left, tl.load(b + (start + inner[:, None]) * n + columns))
        tl.atomic_add(c + rows[:, None] * n + columns, total)
        c += 64
"""
TILES_DIFFER = f"""import loader, tiles, toolchain, triton
from triton.backends.compiler import GPUTarget
from triton._C.libtriton import ir
def ir_of(text):
    function = loader.Loader([], None, {{}}).open(loader.parse_text("/a.py", text)).value("matmul")
    source = triton.compiler.ASTSource(function, dict.fromkeys("abc", "*fp32") | {{"n": "i32"}})
    backend = triton.compiler.make_backend(gpu := GPUTarget("cuda", 90, 32))
    options, context = backend.parse_options({{}}), ir.context()
    ir.load_dialects(context)
    generators = backend.get_codegen_implementation(options)
    module = source.make_ir(gpu, options, generators, {{}}, context)
    return toolchain.normal_text(backend.make_ttir(module, {{}}, options, 90))
old = ir_of({MATMUL!r})
def answer(index, edit):
    new = ir_of({MATMUL!r}.replace(*edit.split(" -> ")))
    assert new != old, edit
    return tiles.difference(old, new)
"""
STORES = "it works out the addresses that it stores to in another way"
EDITS = {
    "columns, total) -> columns, tl.maximum(total * 2, 0))": None,
    "columns, total) -> columns, total + tl.load(b + columns), mask=rows[:, None] < n)": None,
    "256, 16): -> 256, 16, num_stages=5):": None,
    "tl.program_id(0) * 32 + tl.arange(0, 32) -> tl.arange(0, 32) + 32 * tl.program_id(0)": None,
    "16) -> 64)": "its tiles have the sizes 32, 64 where they had 16, 32",
    "program_id(0) * 32 -> program_id(0) * 64": STORES,
    "program_id(0) -> program_id(1)": STORES,
    "tl.num_programs(1) -> 132": STORES,
    "c += 64 -> c += 128": STORES,
    "program_id(2) * 256 -> program_id(2) * 512": "it uses tl.program_id in another way",
}


def test_which_edits_need_a_grid(tmp_path):
    assert in_front_end(TILES_DIFFER, list(EDITS), tmp_path) == EDITS
