"""New code is compiled for the very architecture that the resident code has."""

import re

from harness.workspace import build, mix, mix_constant, nvcc, open_mix

BY_SUFFIX = f"""#if defined(__CUDA_ARCH_SPECIFIC__)
{mix("0x100a + STEP")}#elif defined(__CUDA_ARCH_FAMILY_SPECIFIC__)
{mix("0x100f + STEP")}#else
{mix("0x1000 + STEP")}#endif
"""


def as_of_cuda_12_8(cubin):
    """That release marks the "a" in e_flags, and has no record of it in .nv.compat."""
    data = bytearray(cubin.read_bytes())
    record = bytes.fromhex("0209010002020100")
    assert data.count(record) == 1
    data[data.index(record) + 2] = 0
    data[0x30] |= 0x8
    cubin.write_bytes(data)
    return cubin


def test_suffixes_are_kept(sim):
    for arch, change in [("100", None), ("100f", None), ("100a", None), ("100a", as_of_cuda_12_8)]:
        cubin = build(sim, "old", BY_SUFFIX, "-DSTEP=0", arch=f"sm_{arch}")
        sim.cli("open", change(cubin) if change else cubin)
        old = int(arch[:3] + "0" if arch == "100" else arch, 16)
        assert mix_constant(sim) == hex(old)
        for name in (["mix"], []):
            sim.cli("replace", *name, "old.cu", "--", "-DSTEP=0x100")
            assert mix_constant(sim) == hex(old + 0x100)
            sim.cli("revert", "--all")
        assert mix_constant(sim) == hex(old)
        sim.cli("detach")


def test_ptx_of_a_newer_version(sim):
    open_mix(sim)
    path = build(sim, "new", mix("0x2222"), kind="ptx")
    newer = re.sub(r"\.version [\d.]+", ".version 14.2", path.read_text())
    path.write_text(newer.replace("xor.b32", "of_the_future.b32"))
    assert "of_the_future" in sim.refused("compile_error", "replace", "mix", path)
    assert mix_constant(sim) == "0x1111"
    path.write_text(newer)
    sim.cli("replace", "mix", path)
    assert mix_constant(sim) == "0x2222"


# Thrust's own way to name its namespace, without the time that its headers take to compile.
TURN = """#define JOIN(a, b, ...) THRUST_300001_SM_##a##_##b##_NS
#define NAME(...) JOIN(__VA_ARGS__, alone)
namespace thrust { inline namespace NAME(__CUDA_ARCH_LIST__) { struct cell { int x; }; } }
constexpr int list[] = { __CUDA_ARCH_LIST__ }, first = list[0];
__global__ void turn(thrust::cell *p) { p[blockIdx.x].x ^= %s + first - 800; }
"""


def test_thrusts_list_of_architectures_comes_from_the_running_names(sim):
    (sim.folder / "turn.cu").write_text(TURN % "0x1111")
    nvcc(sim, "-fatbin", *[f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, 90)], "turn.cu")
    sim.cli("open", "turn.fatbin", "--arch", "sm_90")
    (sim.folder / "turn.cu").write_text(TURN % "0x2222")
    for name in (["turn"], []):
        assert mix_constant(sim, "turn") == "0x1111"
        (done,) = sim.cli("replace", *name, "turn.cu")["replacements"]
        assert done["patch"] and mix_constant(sim, "turn") == "0x2222"
        sim.cli("revert", "--all")


def test_an_error_that_only_an_instance_has_is_shown(sim):
    text = "struct Cell { int weight; };\n"
    text += "template <class T> __global__ void fill(T *x) { x->weight = 3; }\n"
    sim.cli("open", build(sim, "main", text + "template __global__ void fill(Cell *);\n"))
    (sim.folder / "cells.cuh").write_text(text.replace("->weight", "->wieght"))
    assert "wieght" in sim.refused("compile_error", "replace", "fill<Cell>", "cells.cuh")
