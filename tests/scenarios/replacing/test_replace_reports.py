"""What replace cannot do for a file is named: signatures, instances, launches, initial values."""

import json
import re

import pytest

from harness.rig import Target
from harness.workspace import Loader, build, nvcc, save


def has(rig, kernel, constant):
    return f", {constant}" in rig.run("disasm", kernel)


PAIR = """
__global__ void scale(int *x, int n) { if (threadIdx.x < n) x[threadIdx.x] ^= 0x1111; }
template <int N> __global__ void shift(int *x) { x[threadIdx.x * N] ^= 0x2222; }
template __global__ void shift<1>(int *);
extern "C" __global__ void plain(int *x, int unused) { *x ^= 0x3333; }
"""


def test_changed_signatures_are_refused(sim):
    sim.cli("open", build(sim, "pair", PAIR))
    assert sim.run("replace", "pair.cu").startswith("no change")
    edited = PAIR.replace("0x3333", "0x4444")
    for text, words in {
        PAIR.replace("int n", "long n"): "scale(int*, int) is not replaced: the file has it with "
        "other parameters, as scale(int*, long)",
        edited.replace("int n", "long n"): "other parameters",
        "namespace v2 {" + edited + "}": "another namespace, as v2::scale",
        PAIR.replace("(int *x) {", "(int *x, int) {").replace("(int *);", "(int *, int);"): (
            "shift<1>(int*) is not replaced"
        ),
        PAIR.replace("int unused", "long unused"): "another parameter layout",
        PAIR.replace("void plain", "void __cluster_dims__(2) plain"): "another cluster shape",
    }.items():
        assert words in sim.refused("incompatible", "replace", save(sim, "pair.cu", text))
    assert sim.cli("patches")["patches"] == []
    for text, words in {
        PAIR.replace("shift<1>", "shift<2>"): "the program has no void shift<2>(int*)",
        PAIR.replace("scale", "grow"): "no grow(int*, int), and the file no scale(int*, int)",
    }.items():
        output = sim.run("replace", save(sim, "pair.cu", text))
        assert output.startswith("nothing was replaced") and words in output


CELLS = """
struct Cell { int weight; };
template <class T> __global__ void fill(T *x) { x[threadIdx.x].weight ^= 0x1111; }
inline __device__ __noinline__ float twice(float x) { return x + x; }
__global__ void clear(float *x) { x[threadIdx.x] = 0.0f; }
"""
MAIN = """
struct Hidden { int weight; };
void *use[] = { (void *)fill<Cell>, (void *)fill<Hidden> };
__global__ void user(float *x) { *x = twice(*x); }
"""


def test_a_header_reaches_the_instances_that_it_can_define(sim):
    sim.cli("open", build(sim, "main", CELLS + MAIN))
    watch = Target(sim.start_cli("watch", "--json", save(sim, "cells.cuh", CELLS), bufsize=0))
    watch.process.stderr.readline()
    assert has(sim, "fill<Cell>", "0x1111")
    save(sim, "cells.cuh", CELLS.replace("1111", "2222"))
    result = json.loads(watch.line())
    assert [item["name"] for item in result["replacements"]] == ["void fill<Cell>(Cell*)"]
    assert 'identifier "Hidden" is undefined' in result["refused"][0]["error"]
    assert has(sim, "fill<Cell>", "0x2222") and has(sim, "fill<Hidden>", "0x1111")
    includer = sim.cli("replace", save(sim, "includer.cu", '#include "cells.cuh"'))
    assert "only includes its template" in includer["warnings"][0]
    typo = save(sim, "typo.cuh", CELLS.replace("].weight", "].wieght"))
    assert "wieght" in sim.refused("compile_error", "replace", typo)
    assert has(sim, "fill<Cell>", "0x2222")
    sim.cli("revert", "--all")
    assert has(sim, "fill<Cell>", "0x1111")


HIDDEN = """
#define KERNEL(name) template <class T> __global__ void name(T *x) { *x ^= 0x1111; }
KERNEL(made)
namespace lib { namespace { template <int N> __global__ void inner(int *x) { x[N] ^= 0x1111; } } }
"""


def test_templates_in_macros_and_in_anonymous_namespaces(sim):
    uses = "void *use[] = { (void *)made<int>, (void *)lib::inner<-2> };"
    sim.cli("open", build(sim, "hidden", HIDDEN + uses))
    assert has(sim, "made", "0x1111") and has(sim, "inner", "0x1111")
    sim.cli("replace", save(sim, "hidden.cuh", HIDDEN.replace("1111", "2222")))
    assert has(sim, "made", "0x2222") and has(sim, "inner", "0x2222")


def test_what_a_header_cannot_show_is_named(sim):
    loader = Loader(sim)
    loader.load(build(sim, "main", CELLS + MAIN), "_Z5clearPf", "_Z4userPf")
    sim.cli("attach", loader.pid)
    output = sim.run("replace", save(sim, "cells.cuh", CELLS.replace("1111", "2222")))
    assert output.startswith("nothing was replaced")
    assert "void fill<Cell>(Cell*) (and 1 more) is not loaded yet" in output
    assert "user(float*) is not in this header" in output
    assert "twice(float) is not replaced" in output


def test_a_kernel_with_two_parameters_of_a_device_linked_program(sim):
    nvcc(sim, "-arch=sm_90", "-rdc=true", "-dlink", "-cubin", save(sim, "a.cu", PAIR), "-o", "a")
    sim.cli("open", "a")
    assert has(sim, "scale", "0x1111")
    sim.cli("replace", "scale", save(sim, "a.cu", PAIR.replace("1111", "5555")))
    assert has(sim, "scale", "0x5555")
    sim.cli("revert", "--all")
    assert has(sim, "scale", "0x1111")


NUMBA = "_ZN6cudapy8__main__4glowB2v1B12cw51cXTLSUwvE5ArrayIfLi1E1C7mutable7alignedE"
DECORATED = f"""
namespace app {{
[[gnu::abi_tag("v1")]] __global__ void blur(int *x) {{ *x ^= 0x1111; }}
[[gnu::abi_tag("v2")]] __global__ void blur_rows(int *x) {{ *x = 0; }}
}}
static __global__ void fill(int *x) {{ *x ^= 0x2222; }}
static __global__ void fill_rows(int *x) {{ *x = 0; }}
extern "C" __global__ void {NUMBA}(int *x) {{ *x ^= 0x3333; }}
extern "C" __global__ void glow_rows(int *x) {{ *x = 0; }}
namespace thrust {{ inline namespace THRUST_300001_SM_800_900_NS {{ struct pair {{ int a; }}; }} }}
__global__ void turn(thrust::pair *x) {{ x->a ^= 0x4444; }}
void *use[] = {{ (void *)fill, (void *)fill_rows }};
"""


def test_names_that_compilers_decorate(sim):
    sim.cli("open", build(sim, "decorated", DECORATED, "-rdc=true"))
    for constant, names in {
        "0x1111": ["blur", "app::blur", "app::blur(int*)", "blur[abi:v1]"],
        "0x2222": ["fill", "fill(int*)"],
        "0x3333": ["glow", "__main__::glow"],
        "0x4444": ["turn(thrust::pair*)"],
    }.items():
        assert all(has(sim, name, constant) for name in names)
    shown = {item["short"]: item["name"] for item in sim.cli("kernels")["kernels"]}
    assert (shown["fill"], shown["blur"]) == ("fill(int*)", "app::blur[abi:v1](int*)")
    assert shown["glow"].startswith("cudapy::__main__::glow[abi:v1]")
    assert [item["short"] for item in sim.cli("kernels", "*::blur(*")["kernels"]] == ["blur"]
    edited = DECORATED.replace("0x1111", "0x5555").replace("0x4444", "0x6666")
    sim.cli("replace", save(sim, "decorated.cu", edited.replace("SM_800_900", "SM_900")))
    assert has(sim, "blur", "0x5555") and has(sim, "turn", "0x6666")


TENSOR = 'asm("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;" :: "r"(*x));'
GRID = (
    'unsigned a, b; asm("mov.u32 %0, %%envreg1; mov.u32 %1, %%envreg2;" : "=r"(a), "=r"(b));'
    "atomicAdd((int *)((long)a << 32 | b), 1);"
)
# The attributes and the body of a kernel, and the words of its refusal.
FEATURES = {
    "plain": ("", "", None),
    "tensor": ("", TENSOR, "tensor memory"),
    "moves": (
        "__launch_bounds__(384, 1)",
        'asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");',
        "setmaxnreg",
    ),
    "reserved": (
        "",
        'asm("mov.u32 %0, %%reserved_smem_offset_1;" : "=r"(*x));',
        "reserved shared memory",
    ),
    "clustered": ("__cluster_dims__()", "", "a cluster shape"),
    "grid": ("", GRID, "cooperative launch"),
}


def test_what_the_launches_do_not_set_up_is_refused(sim):
    source = "".join(
        f'extern "C" __global__ void {attributes} {name}(int *x) {{ x[1] = 1; {body} }}\n'
        for name, (attributes, body, _) in FEATURES.items()
    )
    path = build(sim, "features", source, arch="sm_100a")
    sim.cli("open", path)
    for name, (_, _, words) in FEATURES.items():
        sim.cli("replace", "--dry-run", name, path)
        if words:
            assert words in sim.refused("incompatible", "replace", "plain", path, "--from", name)
    sim.cli("replace", "--dry-run", "tensor", path, "--from", "plain")
    sim.cli("replace", "--dry-run", "--same-launch", "plain", path, "--from", "grid")


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
def test_a_first_use_of_the_grids_barrier_or_of_dynamic_shared_memory(sim, arch):
    head = 'extern "C" __global__ void k(int *x) '
    sim.cli("open", build(sim, "old", head + "{ *x = 1; }", arch=arch))
    dynamic = "extern __shared__ volatile int s[]; s[*x] = 1;"
    for body, words in [(GRID, "cooperative launch"), (dynamic, "dynamic shared memory")]:
        new = save(sim, "new.cu", head + "{" + body + "}")
        assert words in sim.refused("incompatible", "replace", new)
    assert sim.cli("replace", "--dry-run", "--same-launch", new)["replacements"][0]["differs"]


VARIABLES = """
__device__ int plain = 5, other, *pointer = &plain;
__constant__ float weights[4] = { 1, 2, 3, 4 };
__managed__ short managed = 7;
extern "C" __global__ void k(int *x) { *x = plain + other + *pointer + weights[*x] + managed; }
"""


def test_new_initial_values_are_named(sim):
    def commands(text, *name):
        warnings = sim.cli("replace", *name, save(sim, "v.cu", text))["warnings"]
        return sorted(re.search("not its new initial one.* poke (.*)", w)[1] for w in warnings)

    sim.cli("open", build(sim, "v", VARIABLES))
    assert commands(VARIABLES) == []
    edited = VARIABLES.replace("= 5", "= 0").replace("2, 3", "2, 0.5").replace("= 7", "= 9")
    expected = ["'managed:x8' 0x9", "'plain:x32' 0x0", "'weights+8:x32' 0x3f000000"]
    assert commands(edited) == commands(edited, "k") == expected
    assert commands(VARIABLES.replace("&plain", "&other")) == ["'pointer' VALUE..."]
    alone = save(sim, "alone.cuh", "__device__ int plain = 6;")
    assert "poke 'plain:x32' 0x6" in sim.refused("no_kernel", "replace", alone)
    assert sim.cli("patches")["patches"] == []
    added = "__device__ int added = %d;" + VARIABLES.replace("+ other", "+ added")
    assert commands(added % 1) == []
    assert commands(added % 2) == ["'added:x32' 0x2"]


def test_the_command_in_the_warning_sets_the_new_value(rig):
    source = '__device__ int v[2] = { 1, %d }; extern "C" __global__ void k(int *x) { *x = v[*x]; }'
    loader = Loader(rig)
    loader.load(build(rig, "v", source % 2, kind="ptx" if not rig.simulated else "cubin"), "k")
    rig.cli("attach", loader.pid)
    (warning,) = rig.cli("replace", save(rig, "v.cu", source % 3))["warnings"]
    assert rig.cli("peek", "v")["values"] == [1, 2]
    rig.cli(*warning.partition("cudaliv ")[2].replace("'", "").split())
    assert rig.cli("peek", "v")["values"] == [1, 3]
