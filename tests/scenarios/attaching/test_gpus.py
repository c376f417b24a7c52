"""Finding the program's GPU among several, among MIG instances and in NVML, and sharing it."""

import time

import pytest

from harness.board import FIRST, OTHER, wait_for
from harness.rig import word

SECOND_INSTANCE = "MIG-c0000200-0000-0000-0000-000000000000"


def on_the_second_gpu(sim):
    """The program has code on both GPUs, and on the second in a context that is not primary."""
    sim.env["CUDASIM_TWO_GPUS"] = "1"
    target = sim.target("idle", wait=False)
    assert target.other("elsewhere 1") == {OTHER + 3}
    source = sim.folder / "other.cu"
    source.write_text("__global__ void other(unsigned *board) { board[1032 + blockIdx.x] = 7; }")
    return target, ["replace", "fill_more", source, "--from", "other"]


def test_new_code_lands_on_the_gpu_that_runs_it(sim):
    target, replace = on_the_second_gpu(sim)
    sim.cli("attach", target.pid)
    sim.cli(*replace)
    assert target.other("elsewhere 1") == {7}
    sim.cli("revert", 1)
    assert target.other("elsewhere 1") == {OTHER + 3}


def test_the_agent_writes_on_the_gpu_that_has_the_code(sim):
    target, _ = on_the_second_gpu(sim)
    assert sim.cli("attach", target.pid, "--fast")["fast"]
    (kernel,) = sim.cli("kernels", "fill_more", "--loaded")["kernels"]
    place = sim.place(kernel["address"], OTHER + 3)
    assert sim.cli("write", place, word(OTHER + 4))["route"] == "agent"
    assert target.other("elsewhere 1") == {OTHER + 4}
    sim.cli("revert", 1)
    assert target.other("elsewhere 1") == {OTHER + 3}


def test_the_eviction_runs_on_the_programs_instance(sim):
    sim.env["CUDASIM_MIG"] = "1"
    target = sim.attached("once", "--hold", env={"CUDA_VISIBLE_DEVICES": SECOND_INSTANCE})
    place = sim.place("once", FIRST)
    sim.cli("read", "once")
    target.board.shows(FIRST)
    assert not sim.cli("write", place, word(FIRST + 1), "--no-flush")["flushed"]
    target.board.shows(FIRST)
    sim.cli("flush", "--method", "invalidate")
    target.board.shows(FIRST + 1)
    sim.cli("revert", 1)
    target.board.shows(FIRST)


@pytest.mark.debugger
@pytest.mark.parametrize("machine", ["CUDASIM_MIG", "CUDASIM_FORBIDDEN_GPU"])
def test_the_reserve_holds_where_nvml_shows_only_a_part(sim, machine):
    sim.env |= {machine: "1"} | ({} if "MIG" in machine else {"CUDASIM_TWO_GPUS": "1"})
    target = sim.target("idle", wait=False)
    assert target.other("elsewhere 0" if "MIG" in machine else "elsewhere 1") == {OTHER + 3}
    sim.cli("attach", target.pid, "--linger", 0)
    sim.faults.used_mib = 81900
    wait_for(lambda: sim.state()["state"] == "idle", "still held")
    assert "MiB free" in sim.refused("limit_exceeded", "kernels")


@pytest.mark.debugger
def test_attach_tells_when_no_reserve_can_be_kept(sim):
    sim.env["CUDASIM_FORBIDDEN_GPU"] = "1"
    (warning,) = sim.cli("attach", sim.target().pid)["warnings"]
    assert "no reserve is kept" in warning


def start_contending_writes(sim):
    """The first target's write stalls amid its suspension, and the second's waits for its turn."""
    targets = [sim.attached("once", "--hold") for _ in range(2)]
    place = sim.place("once", FIRST, "-p", targets[0].pid)
    sim.faults.arm("write request", stall=True)
    writes = [sim.start_cli("write", "-p", targets[0].pid, place, word(FIRST + 1))]
    sim.faults.await_stall()
    sim.faults.take_log()
    writes.append(sim.start_cli("write", "-p", targets[1].pid, place, word(FIRST + 1)))
    time.sleep(0.5)
    return targets, writes


def test_workers_on_one_gpu_suspend_it_in_turn(sim):
    targets, writes = start_contending_writes(sim)
    assert "suspendDevice" not in sim.faults.take_log()
    sim.faults.release()
    for target, write in zip(targets, writes, strict=True):
        assert write.wait(30) == 0
        target.board.shows(FIRST + 1)
        sim.cli("revert", "-p", target.pid, "--all")
        target.board.shows(FIRST)


@pytest.mark.debugger
def test_a_program_goes_on_while_its_worker_waits_for_its_turn(sim):
    (_, second), writes = start_contending_writes(sim)
    # A load returns once the worker has acknowledged it.
    assert second.tell(f"load {sim.module('plugin1')}") == "ok"
    assert "suspendDevice" not in sim.faults.take_log()
    second.board.shows(FIRST)
    sim.faults.release()
    assert [write.wait(30) for write in writes] == [0, 0]
    second.board.shows(FIRST + 1)
    sim.cli("revert", "-p", second.pid, "--all")
    second.board.shows(FIRST)


def test_a_stall_in_the_driver_does_not_use_up_a_timeout(sim):
    target = sim.attached("once", "--hold")
    assert target.other("run _ZN6shapes9fill_moreEP5board") == {OTHER + 3}
    sim.cli("read", "fill_more")
    sim.faults.arm("resumeDevice", stall=True)
    args = sim.start_cli("args", "fill_more", "--timeout", 2000)
    sim.faults.await_stall()
    time.sleep(2.5)
    sim.faults.take_log()
    sim.faults.release()
    wait_for(lambda: sim.faults.logged > 10, "it does not go on")
    assert target.other("run _ZN6shapes9fill_moreEP5board") == {OTHER + 3}
    assert args.wait(30) == 0


@pytest.mark.debugger
@pytest.mark.parametrize("flags", [["--hold"], ["--linger", 0]], ids=["held", "released"])
def test_a_suspension_that_the_driver_gives_up_on_is_undone_and_not_repeated(sim, flags):
    target = sim.attached("once", *flags)
    place = sim.place("once", FIRST)
    sim.cli("write", place, word(FIRST + 1))
    wait_for(lambda: "--hold" in flags or sim.state()["state"] == "idle", "still held")
    sim.faults.arm("suspend request", times=100)
    for _ in range(2):
        assert "could not suspend" in sim.refused("driver_error", "write", place, word(FIRST + 2))
        target.board.shows(FIRST + 1)
        wait_for(lambda: sim.state()["state"] == "idle", "still held")
    assert "could not suspend" in sim.run("status")
    sim.cli("detach")
    assert sim.faults.reached == 1
    sim.faults.release()
    assert sim.cli("attach", target.pid)["patches"] == 1
    sim.cli("revert", "--all")
    target.board.shows(FIRST)
