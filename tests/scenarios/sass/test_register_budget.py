"""The registers that edits and probes may use follow setmaxnreg along the control flow."""

import re

from harness.listing import Listing
from harness.workspace import Loader, build

# Launched with 168 registers. The two roles meet again for the last store.
ROLES = """
extern "C" __global__ void __launch_bounds__(384, 1) roles(volatile float *x) {
    if (threadIdx.x < 128) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        x[threadIdx.x] += 7.0f;
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        x[threadIdx.x] *= 3.0f;
    }
    __syncthreads();
    x[0] = 1.0f;
}
"""


def roles(sim, arch="sm_90a"):
    return build(sim, "roles", ROLES, arch=arch)


def limits(message):
    """By register that was refused: the last one that its place has."""
    found = re.findall(r"R(\d+) is beyond the kernel's registers, which end at R(\d+)", message)
    return {int(register): int(last) for register, last in found}


def test_edits_may_use_the_registers_that_all_paths_have(sim):
    sim.cli("open", roles(sim))
    listing = Listing(sim, "roles")
    raised, lowered = listing.place("FMUL"), listing.place("FADD")
    listing.before("ISETP", "MOV R165, RZ", "MOV R166, RZ").after("TRY_ALLOC", "MOV R167, RZ")
    listing.before("FMUL", "MOV R229, RZ", "MOV R230, RZ")
    listing.before("FADD", "MOV R37, RZ", "MOV R38, RZ").after("BAR", "MOV R39, RZ")
    assert limits(listing.refused("unsafe")) == {166: 165, 167: 165, 230: 229, 38: 37, 39: 37}
    message = sim.refused("unsafe", "write", lowered, "--asm", "FADD R100, RZ, 7", stderr=None)
    assert limits(message) == {100: 37}

    sim.cli("write", raised, "--insert", "--asm", "MOV R200, RZ", stderr=None)
    listing = Listing(sim, "roles")
    assert listing.register("R200") == "R200"
    listing.lines = [line.replace("UP0, 0xe8", "UP0, 0xc0") for line in listing.lines]
    assert limits(listing.refused("unsafe")) == {200: 189}
    sim.cli("revert", "--all")
    assert "R200" not in sim.run("disasm", "roles")


def test_probes_read_the_registers_that_their_place_has(sim):
    loader = Loader(sim)
    loader.load(roles(sim), "roles")
    sim.cli("attach", loader.pid)
    listing = Listing(sim, "roles")

    def probe(pattern, register):
        return "probe", listing.place(pattern), "--print", register, "--dry-run"

    (allowed,) = sim.cli(*probe("FMUL", "R200"), stderr=None)["probes"]
    assert any("R200" in line for line in allowed["code"])
    assert "only R0 to R229" in sim.refused("unsafe", *probe("FMUL", "R230"))
    assert "only R0 to R37" in sim.refused("unsafe", *probe("FADD", "R100"))

    # A probe's jump takes the place of the instruction that gives the registers up.
    sim.cli("probe", listing.place("DEALLOC"), "--count", stderr=None)
    assert "DEALLOC" not in sim.run("disasm", "roles")
    assert "only R0 to R37" in sim.refused("unsafe", *probe("FADD", "R100"))
    write = ["write", listing.place("FADD"), "--asm", "FADD R100, RZ, 7"]
    assert limits(sim.refused("unsafe", *write, stderr=None)) == {100: 37}
