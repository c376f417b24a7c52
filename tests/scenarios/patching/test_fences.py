"""The driver turns a fence of the system's scope into a branch to its own code, and back."""

import re

import pytest

from harness.listing import Listing
from harness.workspace import Loader, build, mix, mix_constant


def fenced(rig):
    return build(rig, "fence", mix("0x1111; __threadfence_system(); p[1] = 1"))


def texts(rig, *flags):
    lines = rig.cli("disasm", "mix", *flags)["instructions"]
    return [line["text"] for line in lines if line["text"] != "NOP"]


def attached(rig):
    loader = Loader(rig)
    loader.load(fenced(rig), "mix")
    rig.cli("attach", loader.pid)
    if not rig.simulated and "MEMBAR.SC.SYS" in texts(rig):
        pytest.skip("the driver leaves fences alone on this GPU")
    return loader


def test_the_drivers_branch_is_no_difference(rig):
    attached(rig)
    assert "MEMBAR.SC.SYS" not in texts(rig)
    assert rig.cli("diff")["differences"] == rig.cli("diff", "mix")["differences"] == []
    rig.cli("write", rig.place("mix", 0x1111), "22220000")
    assert [line["patch"] for line in rig.cli("diff")["differences"]] == [1]
    rig.cli("revert", 1)
    assert mix_constant(rig) == "0x1111"


def test_edits_go_around_the_drivers_branch_and_save_writes_the_fence(rig):
    attached(rig)
    loaded = texts(rig)
    (at,) = [i for i, text in enumerate(loaded) if re.match("BRA 0x", text)]
    branch = re.escape(loaded[at])
    listing = Listing(rig, "mix")
    fence = listing.place(branch)
    listing.lines = listing.lines[: listing.find(branch) + 1]
    assert "run on past it" in listing.refused("bad_format")
    (probe,) = rig.cli("probe", fence, "--count", "--dry-run", stderr=None)["probes"]
    assert int(probe["code"][-2].split()[1], 16) - int(probe["address"], 16) + 16 * at == int(
        loaded[at].split()[1], 16
    )

    before = rig.cli("read", fence, 16)["bytes"]
    Listing(rig, "mix").before(branch, "MOV R0, 0x71").after(branch, "MOV R0, 0x72").apply()
    assert rig.cli("read", fence, 16)["bytes"] == before
    assert rig.cli("save", "saved.cubin")["warnings"] == []
    rig.cli("export", "around.patch")
    rig.cli("revert", "--all")
    assert texts(rig) == loaded
    rig.cli("detach")

    rig.cli("open", "saved.cubin")
    saved = texts(rig)
    assert saved[at : at + 3] == ["MOV R0, 0x71", "MEMBAR.SC.SYS", "MOV R0, 0x72"]
    rig.cli("detach")
    rig.cli("open", fenced(rig))
    rig.cli("apply", "around.patch")
    assert texts(rig) == saved


def test_a_files_change_to_a_fence_is_refused_for_the_true_reason(sim):
    sim.cli("open", fenced(sim))
    fence = Listing(sim, "mix").place(r"MEMBAR\.SC\.SYS")
    for name, change in {"stall": ["--control", "stall=15"], "nop": ["--nop"]}.items():
        sim.cli("write", fence, *change, "--force")
        sim.cli("export", f"{name}.patch")
        sim.cli("revert", "--all")
    sim.cli("detach")
    attached(sim)
    loaded = texts(sim)
    assert "driver rewrites the fence" in sim.refused("unsafe", "apply", "stall.patch")
    sim.cli("apply", "nop.patch")
    assert texts(sim) == [text for text in loaded if not text.startswith("BRA 0x")]
    sim.cli("revert", "--all")
    assert texts(sim) == loaded
    sim.cli("write", fence, "--control", "stall=15", "--force")
    assert "driver's own" in sim.refused("unsafe", "save", "saved.cubin")
