"""What the agent leaves to the debugger, and what it does when it or the program is stuck."""

import os
import select
import signal
import time

import pytest

from harness.agent import FILL_MORE, attach, by_agent, change_and_revert, idle_target
from harness.board import FIRST, OTHER, SECOND, wait_for
from harness.rig import word
from harness.watched import watched_cubin


def test_beside_a_kernel_that_never_returns_only_code_needs_the_debugger(rig):
    target = attach(rig, rig.target("spin", env={"CUDA_MODULE_LOADING": "EAGER"}))
    assert by_agent(rig, "kernels", "spin")["kernels"][0]["loaded"]
    place = rig.place("spin", FIRST)
    # The program's other streams still run, which they do not once the debugger has been taken.
    assert target.other(f"run {FILL_MORE}") == {OTHER + 3} and rig.state()["holds"] == 0
    result = rig.cli("write", place, word(FIRST + 1))
    assert result["route"] == "debugger" and "keeps running" in result["warnings"][0]
    target.board.shows(FIRST + 1)
    assert "keeps running" in rig.refused("no_fast_route", "flush", "--method", "agent")
    rig.cli("revert", 1)
    target.board.shows(FIRST)


def test_a_block_that_lasts_keeps_the_agent_out_until_it_ends(rig):
    target = idle_target(rig)
    target.board.gate = 1
    target.tell("run gated")
    attach(rig, target, "--fast")
    place = rig.place("gated", SECOND)
    target.board.gate = 0
    target.board.clear("first")
    target.tell("launch gated")
    wait_for(lambda: target.board.values() == {FIRST}, "it does not start")
    by_agent(rig, "read", "gated")
    result = rig.cli("write", place, word(SECOND + 0x10000))
    assert result["route"] == "debugger" and "keeps running" in result["warnings"][0]
    target.board.gate = 1
    target.tell("wait")
    assert target.board.values("second") == {SECOND + 0x10000}
    by_agent(rig, "revert", "--all")
    target.tell("run gated")
    assert target.board.values("second") == {SECOND}


def test_a_long_kernel_is_waited_for(rig):
    target = idle_target(rig)
    target.tell("launch gated")
    wait_for(lambda: target.board.values() == {FIRST}, "it does not start")
    attach(rig, target)
    write = rig.start_cli("write", rig.place("gated", SECOND), word(SECOND + 0x10000))
    time.sleep(0.4)
    target.board.gate = 1
    assert write.wait(30) == 0 and rig.state()["holds"] == 0
    assert target.board.values("second") == {SECOND}
    target.tell("run gated")
    assert target.board.values("second") == {SECOND + 0x10000}
    by_agent(rig, "revert", 1)
    target.tell("run gated")
    assert target.board.values("second") == {SECOND}


@pytest.mark.parametrize("capture", ["capture", "capture_globally"])
@pytest.mark.parametrize("route", ["agent", "debugger"])
def test_a_capture_goes_on(rig, capture, route):
    """The agent cannot load its kernel during one, and needs no load once it has it."""
    target = idle_target(rig)
    assert target.other(f"run {FILL_MORE}") == {OTHER + 3}
    if route == "agent":
        attach(rig, target, "--fast")
    assert [target.tell(capture), target.tell(f"launch {FILL_MORE}")] == ["ok", "ok"]
    attach(rig, target)
    assert rig.cli("write", rig.place(FILL_MORE, OTHER + 3), word(OTHER + 4))["route"] == route
    target.other("replay")
    target.other("wait")
    assert target.other(f"run {FILL_MORE}") == {OTHER + 4}
    by_agent(rig, "revert", 1)
    assert target.other(f"run {FILL_MORE}") == {OTHER + 3}


def test_threads_that_copy_without_a_break_do_not_keep_the_agent_out(rig):
    target = rig.target()
    assert target.tell(f"load {watched_cubin()}") == "ok" and target.tell("copy") == "ok"
    attach(rig, target)
    change_and_revert(rig, target)
    by_agent(rig, "poke", "weights", 77)
    assert by_agent(rig, "peek", "weights")["values"][0] == 77


def test_a_write_to_memory_outlasts_a_stall_of_the_gpu(sim):
    target = sim.target()
    assert target.tell(f"load {watched_cubin()}") == "ok"
    attach(sim, target)
    by_agent(sim, "peek", "weights")
    sim.faults.take_log()
    by_agent(sim, "poke", "weights", 76)
    sim.faults.arm("prompt copy", skip=sim.faults.take_log().count("prompt copy") - 1)
    by_agent(sim, "poke", "weights", 77)
    assert sim.faults.reached and by_agent(sim, "peek", "weights")["values"][0] == 77


def test_an_unmap_waits_for_a_copy_that_the_agent_has_given_up_on(rig):
    target = idle_target(rig)
    looked_at, other = (target.tell("map").split()[0] for _ in range(2))
    assert target.other(f"run {FILL_MORE}") == {OTHER + 3}
    attach(rig, target)
    by_agent(rig, "peek", looked_at)
    target.tell("launch gated")
    wait_for(lambda: target.board.values() == {FIRST}, "it does not start")
    # From here on, the driver holds new copies back until that kernel ends.
    rig.cli("flush", "--method", "suspend")
    assert rig.cli("peek", looked_at)["route"] == "debugger"
    rig.cli("detach")
    assert target.tell(f"unmap {other}") == "ok"
    target.send(f"unmap {looked_at}")
    assert not select.select([target.process.stdout], [], [], 4.5)[0]
    target.board.gate = 1
    assert target.line() == "ok"
    assert target.other(f"run {FILL_MORE}") == {OTHER + 3}


def test_a_revert_that_fails_leaves_the_agents_route_open(sim):
    target = attach(sim, sim.target(), "--reserve", 1000, "--linger", 0)
    assert target.other(f"run {FILL_MORE}") == {OTHER + 3}
    place, source = sim.place("once", FIRST), sim.folder / "other.cu"
    source.write_text("__global__ void other(unsigned *board) { board[1032 + blockIdx.x] = 7; }")
    jump = ["--from", "other", "--strategy", "entry-jump"]
    assert sim.cli("replace", "fill_more", source, *jump)["route"] == "debugger"
    by_agent(sim, "write", place, word(FIRST + 1))
    target.board.shows(FIRST + 1)
    wait_for(lambda: sim.state()["state"] == "idle", "still held")
    assert sim.state()["holds"] == 1
    sim.faults.used_mib = 81000
    sim.refused("limit_exceeded", "revert", 1)
    by_agent(sim, "revert", 2)
    target.board.shows(FIRST)
    assert target.other(f"run {FILL_MORE}") == {7}
    sim.faults.used_mib = 0
    sim.cli("revert", 1)
    assert target.other(f"run {FILL_MORE}") == {OTHER + 3}


@pytest.mark.parametrize("step", ["urgent launch", "cuCtxGetId"])
def test_a_failure_in_the_agent(sim, step):
    target = attach(sim, sim.target(), "--fast")
    place = sim.place("once", FIRST)
    sim.faults.arm(step)
    result = sim.cli("write", place, word(FIRST + 1))
    assert result["route"] == "debugger" and "went through the debugger" in result["warnings"][0]
    target.board.shows(FIRST + 1)
    by_agent(sim, "revert", "--all")
    target.board.shows(FIRST)


def test_a_write_that_a_stopped_program_missed_never_happens(sim):
    target = attach(sim, sim.target())
    place = sim.place("once", FIRST)
    sim.cli("write", place, word(FIRST + 1))
    os.kill(target.pid, signal.SIGSTOP)
    os.waitpid(target.pid, os.WUNTRACED)
    sim.refused("target_stopped", "write", place, word(FIRST + 2), status=4)
    os.kill(target.pid, signal.SIGCONT)
    time.sleep(0.3)
    target.board.shows(FIRST + 1)
    assert by_agent(sim, "revert", "--all")["reverted"] == [1]
    target.board.shows(FIRST)
    target.stop()
    sim.refused("target_exited", "write", place, word(FIRST + 2))


def test_a_write_whose_daemon_died_before_the_launch_never_happens(sim):
    daemon = sim.daemon()
    target = attach(sim, sim.target())
    place = sim.place("once", FIRST)
    sim.cli("read", "once")
    sim.faults.arm("urgent launch", stall=True)
    sim.start_cli("write", place, word(FIRST + 1))
    sim.faults.await_stall()
    daemon.kill()
    daemon.wait()
    sim.faults.release()
    assert by_agent(sim, "diff", "-p", target.pid)["differences"] == []
    assert sim.cli("patches")["patches"] == []
    target.board.shows(FIRST)


def test_a_stall_of_the_whole_gpu_is_no_reason_to_take_the_debugger(sim):
    target = attach(sim, sim.target(), "--fast")
    place = sim.place("once", FIRST)
    sim.faults.arm("urgent launch", stall=True)
    write = sim.start_cli("write", place, word(FIRST + 1))
    sim.faults.await_stall()
    # Another process's debugger causes such stalls, of 4 s each.
    time.sleep(4.5)
    sim.faults.release()
    assert write.wait(30) == 0 and sim.state()["holds"] == 0
    target.board.shows(FIRST + 1)
    by_agent(sim, "revert", "--all")
    target.board.shows(FIRST)


def stall_the_agent(sim, target):
    """The hook of the program's first launch makes the same call, and must not get the stall."""
    target.board.shows(FIRST)
    sim.faults.arm("cuCtxGetId", stall=True)


def test_an_attach_outwaits_the_stalled_request_of_a_dead_daemon(sim):
    daemon, target = sim.daemon(), attach(sim, sim.target())
    stall_the_agent(sim, target)
    sim.start_cli("flush", "--no-start", "--method", "agent")
    sim.faults.await_stall()
    daemon.kill()
    daemon.wait()
    again = sim.start_cli("attach", target.pid, "--fast")
    time.sleep(4)
    sim.faults.release()
    assert again.wait(30) == 0
    by_agent(sim, "write", sim.place("once", FIRST), word(FIRST + 1))
    target.board.shows(FIRST + 1)


def test_an_agent_that_is_stuck_does_not_hang_an_unload(sim):
    target = sim.target()
    target.tell(f"load {sim.module('plugin1')}")
    attach(sim, target)
    stall_the_agent(sim, target)
    assert "does not answer" in sim.refused("no_fast_route", "flush", "--method", "agent")
    assert target.tell("unload") == "ok"
    sim.faults.release()
    target.board.shows(FIRST)


def test_an_unload_that_is_under_way_keeps_the_agent_out(sim):
    target = sim.target()
    target.tell(f"load {sim.module('plugin1')}")
    attach(sim, target)
    assert sim.cli("flush", "--method", "agent")["method"] == "agent"
    sim.faults.arm("cuModuleUnload", stall=True)
    target.send("unload")
    sim.faults.await_stall()
    assert "is unloading" in sim.refused("no_fast_route", "flush", "--method", "agent")
    sim.faults.release()
    assert target.line() == "ok"
    assert sim.cli("flush", "--method", "agent")["method"] == "agent"


def test_a_module_that_is_half_loaded_is_listed_once_it_is_whole(sim):
    target = attach(sim, sim.target(), "--fast")
    place = sim.place("once", FIRST)
    sim.faults.arm("cuModuleLoadData", stall=True)
    target.send(f"load {sim.module('plugin1')}")
    sim.faults.await_stall()
    assert by_agent(sim, "kernels", "plugin")["kernels"] == []
    by_agent(sim, "write", place, word(FIRST + 1))
    sim.faults.release()
    assert target.line() == "ok" and target.other("plugin") == {OTHER + 0x100}
    by_agent(sim, "write", sim.place("plugin", OTHER + 0x100), word(OTHER + 1))
    assert target.other("plugin") == {OTHER + 1}
    by_agent(sim, "revert", "--all")
    assert target.other("plugin") == {OTHER + 0x100}


def test_the_agent_goes_on_after_a_suspension_has_failed(sim):
    target = sim.attached()
    sim.faults.arm("suspend request", times=100)
    assert "could not suspend" in sim.refused("driver_error", "warps")
    change_and_revert(sim, target)
    sim.cli("detach")
    assert sim.faults.reached == 1
