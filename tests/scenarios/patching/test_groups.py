"""One change in many processes."""

import json
import os

import pytest

from harness.board import FIRST, wait_for
from harness.rig import NOBODY, Rig, word
from harness.sources import PROGRAMS


def ranks(rig, count, **options):
    """The targets in the order of their PIDs, which can wrap, and what matches them alone."""
    targets = [rig.target(**options) for _ in range(count)]
    return sorted(targets, key=lambda target: target.pid), ["--match", rig.folder]


def all_show(targets, value):
    for target in targets:
        target.board.shows(value)


def states(result):
    return [process["state"] for process in sorted(result["processes"], key=lambda p: p["pid"])]


def place_in(rig, target):
    rig.cli("attach", target.pid)
    place = rig.place("once", FIRST)
    rig.cli("detach")
    return place


def source_with(rig, value):
    path = rig.folder / f"new{value}.cu"
    text = f"b->first[blockIdx.x] = FIRST + {value};"
    path.write_text(f'#include "board.h"\nextern "C" __global__ void once(board *b) {{ {text} }}')
    return ["once", path, "--", f"-I{PROGRAMS}"]


def test_one_command_patches_four_processes_and_one_reverts_them(rig):
    targets, match = ranks(rig, 4)
    place = place_in(rig, targets[0])
    all_show(targets, FIRST)
    text = rig.run("write", place, word(FIRST + 1), *match)
    assert sorted(text.splitlines()) == sorted(f"{t.pid:<8} done, patch 1 applied" for t in targets)
    all_show(targets, FIRST + 1)
    assert rig.cli("status")["targets"] == []
    assert states(rig.cli("revert", "--all", *match)) == ["done"] * 4
    all_show(targets, FIRST)


def test_a_patch_file_in_one_shot_and_again(sim):
    targets, match = ranks(sim, 3)
    sim.cli("attach", targets[0].pid)
    sim.cli("write", sim.place("once", FIRST), word(FIRST + 1))
    file = json.dumps(sim.cli("export")).encode()
    sim.cli("shutdown")
    text = sim.run("apply", "-", *match, input=file)
    assert (text.count("applied"), text.count("no change was needed")) == (2, 1)
    all_show(targets, FIRST + 1)
    sim.cli("revert", "--all", *match)
    all_show(targets, FIRST)


def test_all_are_checked_before_any_is_changed(sim):
    targets, match = ranks(sim, 3)
    place = place_in(sim, targets[0])
    sim.cli("attach", targets[2].pid)
    sim.cli("write", place, word(FIRST + 5))
    result = sim.cli("write", place, word(FIRST + 1), "--expect", word(FIRST), *match, status=1)
    assert states(result) == ["checked", "checked", "failed"] and not result["ok"]
    all_show(targets[:2], FIRST)
    assert [target["pid"] for target in sim.cli("status")["targets"]] == [targets[2].pid]
    assert "process matches" in sim.refused(
        "no_process", "write", place, "00", "--match", "no such", status=4
    )
    for flags in [[*match, "--all"], [*match, "-p", targets[2].pid], ["--match", ""]]:
        sim.refused("invalid_params", "write", place, "00", *flags, status=2)


@pytest.mark.debugger
def test_a_dry_run_reports_a_detach_that_fails(sim):
    (target,), match = ranks(sim, 1)
    sim.faults.arm("cudbgApiDetach", stall=True)
    result = sim.cli("replace", *match, "--dry-run", *source_with(sim, 1), status=1)
    assert not result["ok"] and "still attached" in result["processes"][0]["error"]["message"]
    sim.faults.release()
    target.board.shows(FIRST)


def test_a_failure_rolls_the_others_back(sim):
    targets, match = ranks(sim, 3)
    place = place_in(sim, targets[0])
    for target in targets:
        sim.cli("attach", target.pid, "--hold")
        sim.cli("read", "once", "-p", target.pid)
    sim.faults.arm("write arrives", skip=1)
    result = sim.cli("write", place, word(FIRST + 1), *match, status=1)
    assert states(result) == ["rolled_back", "failed", "rolled_back"]
    all_show(targets, FIRST)
    assert [target["patches"] for target in sim.cli("status")["targets"]] == [0, 0, 0]


def test_a_rollback_brings_an_earlier_replacement_back(sim):
    targets, match = ranks(sim, 2)
    assert states(sim.cli("replace", *match, "--dry-run", *source_with(sim, 1))) == ["checked"] * 2
    all_show(targets, FIRST)
    assert sim.run("replace", *match, *source_with(sim, 1)).count("patch 1 replaced once") == 2
    all_show(targets, FIRST + 1)
    redirect = ["--strategy", "redirect"] if sim.route == "auto" else []
    # The check of each process loads the new kernel once.
    sim.faults.arm(*(("memory for a module", 2) if redirect else ("writeGlobalMemory",)))
    result = sim.cli("replace", *match, *redirect, *source_with(sim, 2), status=1)
    assert states(result) == ["failed", "rolled_back"]
    all_show(targets, FIRST + 1)
    sim.cli("revert", "--all", *match)
    all_show(targets, FIRST)


def test_processes_on_different_gpus_are_attached_side_by_side(sim):
    sim.env["CUDASIM_TWO_GPUS"] = "1"
    targets, match = ranks(sim, 2)
    place = place_in(sim, targets[0])
    sim.faults.arm("initialize", times=2, stall=True)
    writing = sim.start_cli("write", place, word(FIRST + 1), *match)
    wait_for(lambda: len(sim.cli("status", "--quick")["targets"]) == 2, "one waits for the other")
    sim.faults.release()
    assert writing.wait(30) == 0
    all_show(targets, FIRST + 1)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for a user with no other process")
@pytest.mark.alone
def test_all_means_the_users_own(sim):
    stranger = sim.target()
    with Rig(simulated=True, user=NOBODY) as plain:
        targets, _ = ranks(plain, 2)
        place = place_in(plain, targets[0])
        assert states(plain.cli("write", place, word(FIRST + 1), "--all")) == ["done"] * 2
        all_show(targets, FIRST + 1)
        plain.cli("revert", "--all", "--everywhere")
        all_show([*targets, stranger], FIRST)
