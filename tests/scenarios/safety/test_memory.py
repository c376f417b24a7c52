"""What many commands leave behind, in the target and in cudalive."""

import os
import time
from pathlib import Path

import pytest

from harness.board import FIRST, wait_for
from harness.rig import alive, is_sanitized, word

# What the driver keeps of the target's heap at each attach of any debugger, with malloc's overhead.
DRIVER_KIB = 14
# What it leaves open in a worker at each hold, until the daemon replaces that worker.
WORN_WORKER_HOLDS = 32
WORN_WORKER_FDS = 5 * WORN_WORKER_HOLDS
# The driver takes 55 MiB of a worker's heap during a hold. How much of that malloc gives back
# differs from one worker to the next, by megabytes.
OTHER_WORKER_KIB = 4096


def usage(pid):
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return {
        "kib": pages * 4,
        "fds": len(os.listdir(f"/proc/{pid}/fd")),
        "threads": len(os.listdir(f"/proc/{pid}/task")),
    }


def kept_for_any_debugger(rig):
    """The GPU memory that an attach costs: cuda-gdb's, where there is hardware to run it on."""
    target = rig.target()
    before = rig.gpu_mib()
    if rig.simulated:
        rig.cli("attach", target.pid)
        rig.cli("detach")
    else:
        rig.attach_cuda_gdb(target)
    kept = rig.gpu_mib() - before
    target.stop()
    return kept


def assert_no_growth(early, late, allowed_kib, worker_fds):
    for name in early:
        assert late[name]["fds"] <= early[name]["fds"] + (name == "worker") * worker_fds, name
        assert late[name]["threads"] <= early[name]["threads"], name
        assert late[name]["kib"] <= early[name]["kib"] + allowed_kib(name), name


@pytest.mark.soak
@pytest.mark.plain_build
@pytest.mark.parametrize("how", ["detaching", "releasing", "holding"])
def test_cycles_against_a_busy_target_keep_only_what_the_driver_keeps(rig, how):
    rounds = 40 if rig.simulated or how == "releasing" else 500
    # Each hold has new threads of the driver's. In arenas of their own they would leave megabytes
    # of freed memory resident, which would look like a leak.
    daemon, target = rig.daemon(), rig.attached("busy", env={"MALLOC_ARENA_MAX": "1"})
    place, call = rig.place("once", FIRST), rig.connect()
    call("target.detach")
    driver_mib = kept_for_any_debugger(rig)
    samples = []
    for i in range(1, rounds + 1):
        linger = 0 if how == "releasing" else 5000
        call("target.attach", pid=target.pid, hold=how == "holding", linger_ms=linger)
        call("code.write", at=place, bytes=word(FIRST + i))
        target.board.shows(FIRST + i)
        call("patch.revert", all=True)
        target.board.shows(FIRST)
        pids, holds = {"target": target.pid, "daemon": daemon.pid}, i
        if how == "detaching":
            call("target.detach")
        if i not in (rounds // 5, rounds):
            continue
        if how != "detaching":
            wait_for(lambda: how == "holding" or rig.state()["state"] == "idle", "still held")
            pids["worker"], holds = rig.state()["worker"], rig.state()["holds"]
        time.sleep(0.2)
        samples.append((holds, rig.gpu_mib(), {name: usage(pid) for name, pid in pids.items()}))
    print(f"cuda-gdb costs {driver_mib} MiB. Holds, GPU MiB and usage:", *samples, sep="\n")
    assert target.board.side_rounds and not target.board.wrong
    holds, gpu_mib = (samples[1][i] - samples[0][i] for i in range(2))
    assert gpu_mib <= holds * driver_mib
    assert how != "holding" or holds == 0
    slack = 1 << 30 if is_sanitized() else 2048
    drivers_kib = {"target": holds * DRIVER_KIB}
    if holds and not rig.simulated:
        drivers_kib["worker"] = OTHER_WORKER_KIB
    assert_no_growth(
        samples[0][2],
        samples[1][2],
        lambda name: slack + drivers_kib.get(name, 0),
        WORN_WORKER_FDS if holds else 0,
    )


def test_the_debugger_is_not_taken_below_the_reserve(rig):
    target = rig.target()
    assert "MiB free" in rig.refused("limit_exceeded", "attach", target.pid, "--reserve", 1 << 30)
    rig.cli("attach", target.pid, "--linger", 0, "--reserve", rig.gpu_mib("free") - 110)
    for _ in range(8):
        wait_for(lambda: rig.state()["state"] == "idle", "still held")
        if "error" in (answer := rig.cli("read", "once", status=None)):
            break
    assert "--reserve 0" in answer["error"]["message"]
    assert 4 <= rig.state()["holds"] <= 7
    target.board.shows(FIRST)
    rig.cli("attach", target.pid, "--reserve", 0)


def test_status_warns_of_many_holds(sim):
    sim.attached("once", "--linger", 0)
    while sim.state()["holds"] < 25:
        assert sim.state()["warnings"] == []
        sim.cli("read", "once")
    assert "GPU memory" in sim.state()["warnings"][0]


def test_an_idle_worker_is_replaced_after_16_holds(sim):
    target = sim.attached("once", "--linger", 0)
    first = sim.state()["worker"]
    while sim.state()["holds"] <= 16:
        assert sim.state()["worker"] == first
        wait_for(lambda: sim.state()["state"] == "idle", "still held")
        sim.cli("read", "once")
    assert sim.state()["worker"] != first and not alive(first)
    target.board.shows(FIRST)


def test_a_worker_that_is_never_found_idle_is_replaced_too(sim):
    target, call = sim.attached("once", "--linger", 0), sim.connect()
    place = sim.place("once", FIRST)
    # This draws each release out, so that the next command arrives amid it.
    sim.faults.arm("queued launch", times=1000)
    first = sim.state()["worker"]
    for i in range(1, WORN_WORKER_HOLDS + 2):
        call("code.write", at=place, bytes=word(FIRST + i))
        target.board.shows(FIRST + i)
    wait_for(lambda: sim.state()["state"] == "idle", "still held")
    assert sim.state()["worker"] != first and not alive(first)
    call("patch.revert", all=True)
    target.board.shows(FIRST)
