"""time and compare, judged by patches whose cost is known."""

import pytest

from harness.board import FIRST
from harness.listing import Listing
from harness.rig import word
from harness.sources import CALLERS, PROGRAMS, compile_to


def share(rig):
    """The last block may start before the first, and by far on the simulated driver."""
    return 0.5 if rig.simulated else 0.98


def dawdler(rig, mode="once"):
    """Its kernel waits for as many nanoseconds as one constant says."""
    nanoseconds = 10_000_001 if rig.simulated else 50_001
    module = compile_to(PROGRAMS / "dawdle.cu", f"-DNANOSECONDS={nanoseconds}")
    return rig.attached(mode, module=module), nanoseconds


@pytest.mark.parametrize("mode", ["once", "graph"])
def test_time_is_never_less_than_the_kernel_waits(rig, mode):
    target, nanoseconds = dawdler(rig, mode)
    times = rig.cli("time", "once", "--launches", 20)
    print(times)
    order = ["least_us", "lower_quartile_us", "median_us", "upper_quartile_us", "most_us"]
    assert [times[name] for name in order] == sorted(times[name] for name in order)
    assert times["launches"] == 20 and times["least_us"] >= nanoseconds / 1000 * share(rig)
    assert rig.cli("patches")["patches"] == [] and rig.cli("diff", "once")["differences"] == []
    target.board.shows(FIRST)


def test_compare_finds_a_longer_wait_and_leaves_the_patch(rig):
    target, nanoseconds = dawdler(rig)
    places = [rig.place("once", nanoseconds), rig.place("once", FIRST)]
    rig.cli("write", places[0], word(4 * nanoseconds), places[1], word(FIRST + 1))
    result = rig.cli("compare", 1, "--launches", 3)
    print(result)
    assert result["verdict"] == "slower" and result["with"][
        "least_us"
    ] >= nanoseconds / 250 * share(rig)
    assert [patch["id"] for patch in rig.cli("patches")["patches"]] == [1]
    target.board.shows(FIRST + 1)
    rig.cli("revert", 1)
    target.board.shows(FIRST)


def test_what_cannot_be_timed_is_left_as_it_was(sim):
    target = sim.attached("once", "--hold")
    place, last = sim.place("once", FIRST), Listing(sim, "once").place("EXIT")
    target.other("run _ZN6shapes9fill_moreEP5board")
    assert "not launched twice" in sim.refused("timeout", "time", "fill_more", "--timeout", 50)
    assert "whole kernel" in sim.refused("invalid_params", "time", "once+16", status=2)
    sim.refused("no_patch", "compare", 99)
    under = sim.cli("write", place, word(FIRST + 1))["patch"]["id"]
    sim.cli("write", place, word(FIRST + 2))
    assert "revert it first" in sim.refused("overlap", "compare", under)
    at_exit = sim.cli("write", last, "--control", "stall=9")["patch"]["id"]
    assert "entry or exits" in sim.refused("unsafe", "compare", at_exit)
    assert len(sim.cli("patches")["patches"]) == 3
    target.board.shows(FIRST + 2)
    assert "once: median " in sim.run("time", "once")
    assert " us, or " in sim.run("compare", under + 1, "--launches", 2)
    sim.cli("revert", "--all")
    (new,) = sim.cli("replace", "once", CALLERS)["replacements"]
    assert "has replaced" in sim.refused("overlap", "time", "once")
    assert "a replacement" in sim.refused("unsafe", "compare", new["patch"])
    sim.cli("revert", "--all")
    target.board.shows(FIRST)
