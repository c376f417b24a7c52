"""New code that the program's launches do not suit is refused."""

import json
import os
import shutil
import sys
from pathlib import Path

from harness.rig import Target
from harness.sources import PROGRAMS, PairTarget, compile_to

# The host code is hidden from NVRTC, which is quicker than nvcc.
TWO_KERNELS = """#ifndef BLOCK
#include "block.h"
#endif
extern "C" __global__ void tiled(int *out) { out[blockIdx.x] = BLOCK + %(tiled)d; }
extern "C" __global__ void plain(int *out) { out[blockIdx.x] = %(plain)d; }
#ifndef __CUDACC_RTC__
int version() { return %(version)d; }
void run(int *out) { tiled<<<4, BLOCK>>>(out); plain<<<4, 1>>>(out); }
#endif
"""

# As Triton has them: a required block shape, and dynamic shared memory of this name.
LIKE_TRITON = """.version 7.8
.target sm_70
.address_size 64
.extern .shared .align 16 .b8 global_smem[];
.visible .entry staged(.param .u64 out) .reqntid 32
{
    .reg .b64 a;
    .reg .b32 r;
    ld.param.u64 a, [out];
    st.volatile.shared.u32 [global_smem], %d;
    ld.volatile.shared.u32 r, [global_smem];
    st.global.u32 [a], r;
}
"""


class Program(PairTarget):
    def __init__(self, rig, source, shape, *flags):
        self.start(rig, compile_to(source, *flags), shape)


def start_watch(rig, *arguments):
    watch = Target(rig.start_cli("watch", *arguments, bufsize=0))
    assert b"watching" in watch.process.stderr.readline()
    return watch


def test_watch_refuses_a_kernel_while_its_launch_code_differs(sim):
    source, header = sim.folder / "two.cu", sim.folder / "include/block.h"
    figures, flags = {"tiled": 0, "plain": 1, "version": 1}, ["--", "-Iinclude"]

    def save(**changes):
        figures.update(changes)
        source.write_text(TWO_KERNELS % figures)

    def results():
        return program.ask("run tiled"), program.ask("run plain")

    header.parent.mkdir()
    header.write_text("#define BLOCK 256\n")
    save()
    program = Program(sim, source, [4, 1, 0], "-DBLOCK=256")
    tiled, plain = results()
    sim.cli("attach", program.target.pid, "--hold")
    (warning,) = sim.cli("replace", source, *flags)["warnings"]
    assert "goes on launching as it was built" in warning
    start_watch(sim, source).process.kill()  # as when the flags are forgotten at first
    watch = start_watch(sim, "--json", source, *flags)

    def saved():
        return json.loads(watch.line())

    header.write_bytes(b"\xef\xbb\xbf/* threads */\r\n#define  BLOCK \\\r\n 256\r\n")
    assert (result := saved())["host_change"] is None and result["replacements"] == []
    save(version=2)
    assert saved()["host_change"] == "version has changed at two.cu:7"
    assert sim.run("replace", source, *flags).startswith("host code is not applied: version has")
    header.write_text("#define BLOCK 512\n")
    assert "tiled is not replaced: BLOCK has changed at block.h:1" in saved()["error"]["message"]
    assert results() == (tiled, plain)
    save(plain=2)
    result = saved()
    assert [item["name"] for item in result["refused"]] == ["tiled"]
    assert [item["name"] for item in result["replacements"]] == ["plain"]
    assert results()[0] == tiled and results()[1] != plain

    watch.process.kill()
    watch = start_watch(sim, "--json", source, *flags)
    save()
    assert "--same-launch" in saved()["error"]["message"]
    assert "BLOCK has changed" in sim.refused("incompatible", "replace", "tiled", source, *flags)
    assert results()[0] == tiled
    sim.cli("replace", source, "--same-launch", *flags)
    vouched = results()[0]
    assert vouched != tiled
    sim.cli("revert", "--all")
    assert results() == (tiled, plain)
    header.write_text("#define BLOCK 256\n")
    saved()
    save(tiled=256)
    assert saved()["refused"] == [] and results()[0] == vouched
    sim.cli("revert", "--all")
    assert results() == (tiled, plain)


def test_triton_code_is_held_to_the_shared_memory_of_a_launch(rig):
    ptx, metadata = rig.folder / "staged.ptx", rig.folder / "staged.json"
    ptx.write_text(LIKE_TRITON % 1)
    program = Program(rig, ptx, [1, 32, 1024])
    before = program.ask("run staged")
    rig.cli("attach", program.target.pid, "--hold")

    def replace(path=ptx, **figures):
        """The program launches the kernel meanwhile. Gives the error's message, or None."""
        metadata.write_text(json.dumps({"name": "staged", "num_warps": 1} | figures))
        command = rig.start_cli("replace", "--json", path)
        while command.poll() is None:
            program.ask("run staged")
        return json.load(command.stdout).get("error", {}).get("message")

    ptx.write_text(LIKE_TRITON % 2)
    cubin = shutil.copy(compile_to(ptx), rig.folder / "staged.cubin")
    for path in [ptx, cubin]:
        assert "there is no" in rig.refused("incompatible", "replace", path)
    figures = "needs 1025 bytes of dynamic shared memory, and a launch of staged provides 1024"
    assert figures in replace(shared=1025)
    assert "no launch came" in rig.refused("incompatible", "replace", ptx, "--timeout", 20)
    os.utime(metadata, (0, 0))
    assert "older than the code" in rig.refused("incompatible", "replace", ptx)
    assert str(metadata) in rig.connect()("source.inputs", path=str(ptx))["inputs"]
    assert "another kernel" in replace(cubin, shared=1024, name="other")
    assert "not Triton's" in replace(cubin, shared="much")
    assert "scratch" in replace(cubin, shared=1024, global_scratch_size=128)
    if rig.simulated:
        rig.faults.arm("readParamMemory")
        assert figures in replace(shared=1025) and rig.faults.reached
        unshaped = rig.folder / "staged.txt"
        unshaped.write_text(ptx.read_text().replace(".reqntid 32", ""))
        assert "needs 64 threads" in replace(unshaped, shared=1024, num_warps=2)
    assert program.ask("run staged") == before

    assert replace(cubin, shared=1024) is None
    after = program.ask("run staged")
    rig.cli("revert", "--all")
    assert program.ask("run staged") == before != after
    metadata.unlink()
    rig.cli("replace", ptx, "--same-launch")
    assert program.ask("run staged") == after
    rig.cli("revert", "--all")
    assert program.ask("run staged") == before


def test_256_becomes_512_in_a_kernel_and_its_launch(gpu):
    source = Path(shutil.copy(PROGRAMS / "launcher.cu", gpu.folder))
    text, right = source.read_text(), "factor %d, 0 wrong, error 0"
    target = gpu.program([compile_to(source, kind="program")])
    assert target.tell("run") == right % 3
    gpu.cli("attach", target.pid, "--hold")
    watch = start_watch(gpu, "--json", source)

    def save(edited):
        source.write_text(edited)
        return json.loads(watch.line())

    refusal = save(text.replace("256", "512"))["error"]["message"]
    assert "scale is not replaced: the launch of scale has changed at launcher.cu" in refusal
    assert target.tell("run") == right % 3
    result = save(text.replace("alarm(300)", "alarm(200)"))
    assert result["replacements"] == [] and "main has changed" in result["host_change"]
    assert save(text.replace("* 3;", "* 5;"))["replacements"][0]["patch"]
    assert target.tell("run") == right % 5
    gpu.cli("revert", "--all")
    assert target.tell("run") == right % 3


def test_a_triton_matmul_with_more_stages(gpu):
    env = {"TRITON_CACHE_DIR": str(gpu.folder / "triton")}
    target = gpu.program([sys.executable, PROGRAMS / "matmul_target.py"], env=env)
    assert target.line(120) == "2"
    more, same, fewer = (
        Path(target.tell(f"compile {stages} {gain}")) for stages, gain in [(4, 3), (3, 5), (2, 7)]
    )
    needed, provided = (
        json.loads(path.with_suffix(".json").read_text())["shared"] for path in [more, same]
    )
    gpu.cli("attach", target.pid, "--hold")
    refusal = gpu.refused("incompatible", "replace", "matmul", more.with_suffix(".ptx"))
    assert f"needs {needed} bytes of dynamic" in refusal and f"provides {provided};" in refusal
    alone = shutil.copy(same, gpu.folder)
    assert "--same-launch" in gpu.refused("incompatible", "replace", "matmul", alone)
    assert target.tell("result") == "2"
    for path, factor in [(same, "5"), (fewer.with_suffix(".ptx"), "7")]:
        gpu.cli("replace", "matmul", path)
        assert target.tell("result") == factor
    gpu.cli("revert", "--all")
    assert target.tell("result") == "2"
