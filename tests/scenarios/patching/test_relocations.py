"""Instructions into which the loader puts an address: in listings, and in patch files."""

import re

from harness.listing import Listing
from harness.workspace import Loader, build

CALLER = """
#include <cstdio>
__device__ int calls;
__device__ __noinline__ float twice(float v) { return v * 2.0f; }
extern "C" __global__ void caller(float *x) {
    x[threadIdx.x] = twice(x[threadIdx.x]) + 3.0f;
    if (calls++ == 7) printf("seven");
}
"""


def linked(rig):
    return build(rig, "caller", CALLER, "-rdc=true", "-dlink")


def named(rig):
    """By what each refers to: the lines that have a relocation."""
    lines = rig.cli("disasm", "caller")["instructions"]
    return {line["relocation"]: line for line in lines if line["relocation"]}


def place(line):
    return f"caller+{line['offset']}"


def export_and_revert(rig, name):
    rig.cli("export", name)
    rig.cli("revert", "--all")


def move_to_a_process(rig):
    rig.cli("detach")
    loader = Loader(rig)
    loader.load(linked(rig), "caller")
    rig.cli("attach", loader.pid)
    return named(rig)


def test_a_listing_names_calls_and_variables_and_can_be_given_back(sim):
    sim.cli("open", linked(sim))
    lines = named(sim)
    back = f"caller+{int(lines['twice(float)']['offset'], 16) + 16:#x}"
    halves = {f"32@{half}({name})" for half in ("lo", "hi") for name in ("calls", back)}
    assert set(lines) >= {"twice(float)", "vprintf", *halves}
    assert re.search(r"CALL.* ;  // twice\(float\)\n", sim.run("disasm", "caller"))
    assert Listing(sim, "caller").apply()["patch"] is None
    sim.cli("write", place(lines["twice(float)"]), "--nop", "--force")
    assert set(named(sim)) == set(lines) - {"twice(float)"}
    sim.cli("detach", "--revert")

    sim.cli("open", build(sim, "caller", CALLER))
    assert "c[0x4]" in named(sim)["calls"]["text"]


def test_a_patch_from_a_file_keeps_the_addresses_of_a_process(rig):
    rig.cli("open", linked(rig))
    lines = named(rig)
    rig.cli("write", place(lines["twice(float)"]), "--control", "stall=9", "--force")
    export_and_revert(rig, "stall.patch")
    rig.cli("write", place(lines["32@lo(calls)"]), "--insert", "--asm", "NOP", stderr=None)
    export_and_revert(rig, "insertion.patch")
    rig.cli("write", place(lines["twice(float)"]), "--nop", "--force")
    export_and_revert(rig, "nop.patch")

    loaded = move_to_a_process(rig)
    texts = {name: line["text"] for name, line in loaded.items()}
    assert all(texts[name] != lines[name]["text"] for name in ("twice(float)", "32@lo(calls)"))
    assert rig.cli("diff")["differences"] == []
    rig.cli("apply", "stall.patch")
    assert rig.cli("apply", "stall.patch")["patch"] is None
    assert rig.cli("apply", "insertion.patch")["patch"]["ranges"][0]["annex"]
    patched = named(rig)
    assert {name: line["text"] for name, line in patched.items()} == texts
    assert "stall=9" in patched["twice(float)"]["control"]
    assert patched["32@lo(calls)"]["patch"] == 2
    rig.cli("save", "saved.cubin")
    pid = rig.state()["pid"]
    rig.cli("shutdown")
    assert rig.cli("revert", "--all", "-p", pid)["reverted"] == [1, 2]
    assert named(rig) == loaded
    rig.cli("apply", "nop.patch")
    assert set(named(rig)) == set(loaded) - {"twice(float)"}

    rig.cli("detach", "--revert")
    rig.cli("open", "saved.cubin")
    saved = named(rig)
    assert saved["vprintf"]["text"] == saved["twice(float)"]["text"] == lines["vprintf"]["text"]
    assert "stall=9" in saved["twice(float)"]["control"]


def test_a_patch_that_would_lose_an_address_is_refused_for_that_reason(sim):
    sim.cli("open", linked(sim))
    lines = named(sim)
    low, high = (lines[f"32@{half}(calls)"] for half in ("lo", "hi"))
    sim.cli("write", place(low), "--flip-bit", 34, "--force")
    export_and_revert(sim, "other address.patch")
    sim.cli("write", place(low), high["bytes"])
    sim.cli("write", place(high), low["bytes"])
    export_and_revert(sim, "swap.patch")

    loaded = move_to_a_process(sim)
    message = sim.refused("unsafe", "apply", "other address.patch")
    assert "loader" in message and f"(32@lo(calls)) into the instruction at {place(low)}" in message
    assert "moves that instruction" in sim.refused("unsafe", "apply", "swap.patch")
    assert named(sim) == loaded
