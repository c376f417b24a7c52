"""Kernels that share a name: other files' static ones, a tuner's variants, copies, and lambdas."""

import json
import re

import pytest

from harness.board import OTHER
from harness.rig import Target
from harness.workspace import Loader, build, mix, nvcc, save


def shows(rig):
    """A digit for each constant of the form 0x1111 in the loaded kernels, sorted."""
    kernels = rig.cli("kernels", "--loaded")["kernels"]
    text = "".join(rig.run("disasm", kernel["address"]) for kernel in kernels)
    return "".join(sorted(re.findall(r", 0x([1-9])\1{3}\b", text)))


def address_with(rig, constant):
    kernels = rig.cli("kernels", "--loaded")["kernels"]
    return next(k["address"] for k in kernels if constant in rig.run("disasm", k["address"]))


def loading(rig, *modules):
    loader = Loader(rig)
    for module in modules:
        loader.load(*module)
    rig.cli("attach", loader.pid)
    return loader


def watching(rig, *arguments):
    watch = Target(rig.start_cli("watch", "--json", *arguments, bufsize=0))
    assert b"watching" in watch.process.stderr.readline()
    return lambda: json.loads(watch.line())


def static(value, more=""):
    return (
        f"static __global__ void fill(int *x) {{ x[threadIdx.x] ^= {value}; }}\n"
        f"void *use = (void *)fill;\n{more}"
    )


FILL = "_Z4fillPi"


def test_another_files_kernel_is_spared_while_the_files_own_is_not_loaded(sim):
    one = build(sim, "one", static("0x1111"), "-lineinfo")
    loader = loading(sim, (build(sim, "two", static("0x2222"), "-lineinfo"), FILL))
    save(sim, "one.cu", static("0x3333").replace("use", "own_use"))
    assert "two.cu" in sim.refused("no_kernel", "replace", "one.cu")
    assert "two.cu" in sim.refused("ambiguous", "replace", "fill", "one.cu")
    sim.cli("replace", "--dry-run", "fill", save(sim, "copy.cu", static("0x3333")))
    loader.load(one)
    assert "not loaded yet" in sim.refused("no_kernel", "replace", "one.cu")
    assert "another file's" in sim.refused("not_loaded", "replace", "fill", "one.cu")
    assert shows(sim) == "2"


def test_a_library_with_a_static_kernel_in_each_of_two_files(sim):
    for name in ["one", "two"]:
        save(sim, f"{name}.cu", static("0x1111").replace("use", f"use_{name}"))
    nvcc(sim, "-arch=sm_90", "-lineinfo", "-lib", "one.cu", "two.cu", "-o", "both.a")
    sim.cli("open", "both.a")
    assert "no change" in sim.run("replace", "one.cu")
    save(sim, "one.cu", static("0x3333"))
    save(sim, "two.cu", static("0x2222"))
    assert sim.cli("replace", "one.cu")["warnings"] == []
    assert shows(sim) == "13"
    sim.cli("replace", "fill", "two.cu")
    assert shows(sim) == "23"
    sim.cli("revert", "--all")
    assert shows(sim) == "11"


def test_static_kernels_without_line_information(sim):
    one, two = build(sim, "one", static("0x1111")), build(sim, "two", static("0x2222"))
    loading(sim, (one, FILL), (two, FILL))
    own, other = address_with(sim, "0x1111"), address_with(sim, "0x2222")
    unchanged = sim.cli("replace", "one.cu")
    assert unchanged["replacements"] == [] and other in unchanged["warnings"][0]
    save(sim, "one.cu", static("0x3333"))
    for arguments in [["one.cu"], ["fill", "one.cu"]]:
        message = sim.refused("ambiguous", "replace", *arguments)
        assert own in message and other in message and "cudaliv replace ADDRESS" in message
    assert shows(sim) == "12"
    sim.cli("replace", own, "one.cu")
    sim.cli("replace", save(sim, "one.cu", static("0x4444")))
    assert shows(sim) == "24"
    sim.cli("revert", "--all")
    assert shows(sim) == "12"


def test_a_modules_other_kernels_and_internal_names_tell_its_file(sim):
    def source(value, sibling):
        hidden = "namespace { __global__ void hide(int *x) { *x ^= %s; } } void *h = (void *)hide;"
        return static(value, mix("7", sibling)) if sibling else hidden % value

    modules = []
    for name, value, sibling in [("a", 1, "left"), ("b", 2, "right"), ("c", 3, ""), ("d", 4, "")]:
        path = build(sim, name, source(f"0x{value * 1111}", sibling))
        symbol = FILL if sibling else re.search(rb"_ZN\w+4hideEPi", path.read_bytes())[0].decode()
        modules.append((path, symbol))
    loading(sim, *modules)
    assert shows(sim) == "1234"
    sim.cli("replace", save(sim, "b.cu", source("0x5555", "right")))
    sim.cli("replace", save(sim, "c.cu", source("0x6666", "")))
    assert shows(sim) == "1456"
    sim.cli("revert", "--all")
    assert shows(sim) == "1234"


LINKED = """
static __device__ int level = %d;
static __device__ __noinline__ int step(int x) { return x ^ %s; }
static __global__ void fill(int *x) { x[threadIdx.x] = step(*x) + level++; }
void *use_%s = (void *)fill;
"""


def test_static_names_of_a_device_linked_program(sim):
    for level, name in enumerate(["one", "two"], 1):
        save(sim, f"{name}.cu", LINKED % (level, f"0x{level * 1111}", name))
    nvcc(sim, "-arch=sm_90", "-rdc=true", "-dlink", "-cubin", "one.cu", "two.cu", "-o", "all.cubin")
    sim.cli("open", "all.cubin")
    assert {item["name"] for item in sim.cli("kernels")["kernels"]} == {"fill(int*)"}
    assert "from two_cu" in sim.refused("ambiguous", "disasm", "fill")
    for level, name in enumerate(["one", "two"], 1):
        result = sim.cli("replace", save(sim, f"{name}.cu", LINKED % (level, "0x3333", name)))
        # The other file's `level` has another initial value.
        assert result["warnings"] == []
        assert [item["name"] for item in result["replacements"]] == ["step(int)"]
        functions = sim.cli("kernels", "--functions")["functions"]
        patched = [item["mangled"] for item in functions if item["patch"]]
        assert len(patched) == 1 and f"{name}_cu" in patched[0]
        sim.cli("revert", "--all")


LEVEL = """
static __device__ volatile unsigned level = %d;
extern "C" __global__ void %s(unsigned *board) { board[8 + blockIdx.x] = level + %d; }
"""


def test_new_code_gets_its_own_files_static_variable(rig):
    files = [save(rig, "a.cu", LEVEL % (9, "a", 0)), save(rig, "own.cu", LEVEL % (5, "once", 100))]
    arch = "-arch=sm_90" if rig.simulated else "-arch=native"
    nvcc(rig, arch, "-rdc=true", "-dlink", "-cubin", *files, "-o", "all.cubin")
    linked = (rig.folder / "all.cubin").read_bytes()
    assert re.search(rb"__nv_static_\w+level", linked)[0].count(b"_a_cu_"), "the other comes first"
    target = rig.attached(module=rig.folder / "all.cubin")
    target.board.shows(105)
    assert rig.cli("replace", save(rig, "new.cu", LEVEL % (5, "once", 200)))["warnings"] == []
    target.board.shows(205)
    rig.cli("revert", "--all")
    target.board.shows(105)


def test_a_tuners_variants(sim):
    source = mix("ITEMS").replace("}", "p[1] ^= STEP; }")
    variants = [build(sim, f"by{n}", source, f"-DITEMS=0x{n * 1111}", "-DSTEP=7") for n in [1, 2]]
    loading(sim, *[(path, "mix") for path in variants])
    flags = ["--", "-DITEMS=0x2222", "-DSTEP=7"]
    edited = source.replace("STEP", "0x5555")
    save(sim, "mix.cu", edited)
    assert "several of that name" in sim.refused("ambiguous", "replace", "mix.cu", *flags)
    assert shows(sim) == "12"
    saved = watching(sim, save(sim, "mix.cu", source), *flags)
    save(sim, "mix.cu", edited)
    assert address_with(sim, "0x1111") in saved()["warnings"][0]
    assert shows(sim) == "125"
    assert address_with(sim, "0x2222") == address_with(sim, "0x5555")
    sim.cli("revert", "--all")
    assert shows(sim) == "12"


TEMPLATE = """
__device__ int shared_level;
template <class T> __global__ void fill(T *x) { x[threadIdx.x] = (*x ^ %s) + shared_level; }
"""


def test_copies_of_a_template_are_all_replaced(sim):
    instance = TEMPLATE % "0x1111" + "template __global__ void fill(int *);\n"
    # The second module has the template's variable in another place.
    other = "__device__ int first; __global__ void more() { first++; }\n" + instance
    name = "_Z4fillIiEvPT_"
    loading(sim, (build(sim, "one", instance), name), (build(sim, "two", other), name))
    header = save(sim, "fill.cuh", TEMPLATE % "0x2222")
    main = save(sim, "one.cu", '#include "fill.cuh"\ntemplate __global__ void fill(int *);')
    for arguments in [[header], [main], ["fill<int>", header]]:
        assert shows(sim) == "11"
        sim.cli("replace", *arguments)
        assert shows(sim) == "22"
        sim.cli("revert", "--all")


def test_copies_on_two_gpus_change_together(sim):
    sim.env["CUDASIM_TWO_GPUS"] = "twins"
    target = sim.attached("idle", wait=False)

    def outputs():
        target.board.clear("other")
        assert target.tell("launch _ZN6shapes9fill_moreEP5board") == target.tell("sync") == "ok"
        return [target.board.values("other"), target.other("elsewhere 1")]

    assert outputs() == [{OTHER + 3}] * 2
    source = "struct board; namespace shapes { __global__ void fill_more(board *b) "
    source += "{ ((unsigned *)b)[1032 + blockIdx.x] = 7; } }"
    assert len(sim.cli("replace", save(sim, "more.cu", source))["replacements"]) == 2
    assert outputs() == [{7}] * 2
    sim.cli("revert", "--all")
    assert outputs() == [{OTHER + 3}] * 2


FIRST, SECOND, THIRD = "x[i] ^= 0x1111;", "y[i] = y[i] * y[i + 1] ^ 0x2222;", "x[i] = 0;"
EXTENDED = ["--", "--extended-lambda"]


def lambdas(*bodies):
    launches = "".join(f"each<<<1, 32>>>([=] __device__(int i) {{ {b} }});\n" for b in bodies)
    return (
        "template <class F> __global__ void each(F f) { f(threadIdx.x); }\n"
        f"void step(int *x, int *y) {{\n{launches}}}\n"
    )


def open_lambdas(sim):
    sim.cli("open", build(sim, "step", lambdas(FIRST, SECOND), "--extended-lambda"))
    assert shows(sim) == "12"


@pytest.mark.parametrize(
    "bodies",
    [(THIRD, FIRST, SECOND), (SECOND,), (SECOND.replace("2222", "4444"), FIRST)],
    ids=["added", "removed", "moved_and_edited"],
)
def test_lambdas_that_change_their_numbers_are_refused(sim, bodies):
    open_lambdas(sim)
    save(sim, "step.cu", lambdas(*bodies))
    message = sim.refused("ambiguous", "replace", "step.cu", *EXTENDED)
    assert "known by their order" in message and "--from NAME" in message
    assert shows(sim) == "12" and sim.cli("patches")["patches"] == []


def test_a_lambda_that_has_moved_is_picked_with_from(sim):
    open_lambdas(sim)
    save(sim, "step.cu", lambdas(THIRD, FIRST.replace("1111", "3333"), SECOND))
    first = address_with(sim, "0x1111")
    sim.refused("ambiguous", "replace", first, "step.cu", *EXTENDED)
    sim.cli("replace", first, "step.cu", "--from", "#2", *EXTENDED)
    assert shows(sim) == "23"


def test_the_bodies_of_lambdas_can_be_edited_but_not_their_captures(sim):
    open_lambdas(sim)
    saved = watching(sim, "step.cu", *EXTENDED)
    bodies = FIRST.replace("1111", "3333"), SECOND.replace("2222", "4444")
    save(sim, "step.cu", lambdas(*bodies))
    assert len(saved()["replacements"]) == 2 and shows(sim) == "34"
    save(sim, "step.cu", lambdas("y[i] ^= 0x5555;", bodies[1]))
    assert "the launch of each has changed" in saved()["error"]["message"]
    assert shows(sim) == "34"
    sim.cli("revert", "--all")
    assert shows(sim) == "12"
