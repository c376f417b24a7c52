"""Targets that stop, fork, exec, exit, fault or are otherwise busy with themselves."""

import os
import signal
import sys
import time
from pathlib import Path
from subprocess import PIPE

import pytest

from harness.board import FIRST, OTHER, wait_for
from harness.rig import NOBODY, Rig, alive, cycle, word

FILL_MORE = "_ZN6shapes9fill_moreEP5board"


def stop(target):
    os.kill(target.pid, signal.SIGSTOP)
    os.waitpid(target.pid, os.WUNTRACED)


def test_a_stopped_target_is_refused_and_stays_stopped(rig):
    target = rig.target()
    stop(target)
    assert "kill -CONT" in rig.refused("target_stopped", "attach", target.pid, status=4)
    assert ") T " in Path(f"/proc/{target.pid}/stat").read_text()
    os.kill(target.pid, signal.SIGCONT)
    cycle(rig, target)


def test_a_target_stopped_while_held_is_released_when_it_goes_on(rig):
    target = rig.attached("once", "--hold")
    stop(target)
    assert "still attached" in rig.refused("target_stopped", "detach", status=4)
    os.kill(target.pid, signal.SIGCONT)
    wait_for(lambda: rig.state()["state"] == "idle", "the debugger is not released")
    cycle(rig, target)


def test_a_fork_while_held(rig):
    target = rig.attached("once", "--hold")
    assert target.tell("fork") == "ok"
    assert rig.cli("attach", "--match", f"{rig.folder}/board0")["pid"] == target.pid
    cycle(rig, target)


@pytest.mark.parametrize("moment", ["during", "between", "both"])
def test_children_that_outlive_holds_do_not_hang_the_next(rig, moment):
    """One worker serves every hold, and each child keeps the descriptors that it was born with."""
    target = rig.attached()
    place = rig.place("once", FIRST)
    for n in range(1, 4):
        rig.cli("attach", target.pid, "--hold")
        assert moment == "between" or target.tell("fork") == "ok"
        rig.cli("write", place, word(FIRST + n))
        rig.cli("attach", target.pid, "--linger", 0)
        wait_for(lambda: rig.state()["state"] == "idle", "still held")
        assert moment == "during" or target.tell("fork") == "ok"
        target.board.shows(FIRST + n)
    rig.cli("revert", "--all")
    target.board.shows(FIRST)


FORKER = """import ctypes, os, signal, sys
signal.alarm(300)
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert not cuda.cuInit(0) and not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
libc = ctypes.CDLL(None)
getattr(libc, "__cxa_atexit")(libc.puts, farewell := ctypes.c_char_p(b"own handler"), None)
print("ready", flush=True)
for line in sys.stdin:
    if not (child := os.fork()):
        signal.alarm(10)
        libc.exit(7)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
libc.exit(0)"""


@pytest.mark.parametrize("held", [True, False], ids=["held", "released"])
@pytest.mark.parametrize("loaded", [False, True], ids=["fresh", "with the debugger library"])
def test_a_child_can_exit_and_so_can_its_parent(rig, held, loaded):
    prelude = 'import ctypes; ctypes.CDLL("libcudadebugger.so.1")\n' * loaded
    target = rig.program([sys.executable, "-c", prelude + FORKER])
    assert target.line() == "ready"
    for _ in range(2):
        rig.cli("attach", target.pid, "--hold")
        assert held or rig.cli("detach")
        assert [target.tell("fork"), target.line()] == ["own handler", "7"]
    target.process.stdin.close()
    assert target.line() == "own handler" and target.process.wait(20) == 0


@pytest.mark.debugger
def test_the_debugger_library_registers_no_exit_handler(sim):
    target = sim.program([sys.executable, "-c", FORKER])
    assert target.line() == "ready"
    sim.faults.arm("debugger library loaded", stall=True)
    attach = sim.start_cli("attach", target.pid)
    sim.faults.await_stall()
    assert [target.tell("fork"), target.line()] == ["own handler", "7"]
    sim.faults.release()
    assert attach.wait(20) == 0


def test_a_thread_that_changes_its_context_amid_a_detach_goes_on(sim):
    target = sim.attached("once", "--hold")
    assert target.other("elsewhere 0") == {OTHER + 3}
    sim.cli("kernels")
    # The only event that is left to acknowledge is the end of the detach.
    sim.faults.arm("acknowledgeSyncEvents", stall=True)
    detach = sim.start_cli("detach")
    sim.faults.await_stall()
    target.send("elsewhere 0")
    time.sleep(0.2)
    sim.faults.release()
    assert target.line(10) == "ok"
    assert detach.wait(20) == 0
    cycle(sim, target)


def test_a_release_cleans_up_and_leaves_room_for_cuda_gdb(gpu):
    def leftovers():
        counts = [len(os.listdir(f"/proc/{target.pid}/{kind}")) for kind in ("fd", "task")]
        return counts, Path("/proc/net/unix").read_text().count("@nv_target_process_")

    target = gpu.target()
    cycle(gpu, target)
    first = leftovers()
    for _ in range(5):
        cycle(gpu, target)
    assert leftovers() == first
    commands = ["-ex", "info cuda contexts", "-ex", "detach"]
    gdb = gpu.spawn(["cuda-gdb", "-nx", "-batch", "-p", target.pid, *commands], stdout=PIPE)
    assert b" active" in gdb.communicate(timeout=60)[0]
    cycle(gpu, target)


@pytest.mark.parametrize("flags", [["--hold"], ["--linger", 0]], ids=["held", "released"])
@pytest.mark.parametrize("end", ["exec", "exit"])
def test_a_target_that_ends(rig, flags, end):
    target = rig.attached("once", *flags)
    wait_for(lambda: "--hold" in flags or rig.state()["state"] == "idle", "still held")
    worker = rig.state()["worker"]
    if end == "exec":
        target.send("exec")
    else:
        assert target.stop() == 0
    wait_for(lambda: rig.state()["state"] == "exited", "the end is not noticed")
    rig.refused("target_exited", "write", "once", "00")
    rig.cli("detach")
    wait_for(lambda: not alive(worker), "the worker stays")
    assert alive(target.pid) == (end == "exec")
    target.process.kill()


@pytest.mark.parametrize(
    "step", ["cudbgApiAttach", "initialize", "write request", "cudbgApiDetach"]
)
@pytest.mark.debugger
def test_a_target_that_is_killed_midway(sim, step):
    target = sim.attached("once", "--linger", 0)
    place, worker = sim.place("once", FIRST), sim.state()["worker"]
    wait_for(lambda: sim.state()["state"] == "idle", "still held")
    sim.faults.arm(step, stall=True)
    write = sim.start_cli("write", place, word(FIRST + 1))
    sim.faults.await_stall()
    target.process.kill()
    assert target.process.wait(10) == -signal.SIGKILL
    assert write.wait(20) == (0 if step == "cudbgApiDetach" else 1)
    wait_for(lambda: not alive(worker), "the worker stays")
    assert sim.state()["state"] == "exited"


@pytest.mark.alone
def test_a_reused_pid_is_another_process(sim):
    last_pid = Path("/proc/sys/kernel/ns_last_pid")
    if not os.access(last_pid, os.W_OK):
        pytest.skip("needs the right to choose a pid")
    old = sim.attached()
    place = sim.place("once", FIRST)
    sim.cli("write", place, word(FIRST + 1))
    old.board.shows(FIRST + 1)
    old.stop()
    time.sleep(0.02)
    for _ in range(20):
        last_pid.write_text(str(old.pid - 1))
        if (new := sim.target()).pid == old.pid:
            break
        new.stop()
    assert new.pid == old.pid
    sim.refused("target_exited", "write", "-p", old.pid, place, word(FIRST + 2))
    new.board.shows(FIRST)
    assert sim.cli("attach", new.pid)["patches"] == 0


def test_a_target_that_has_not_started_cuda(rig):
    target = rig.target("late", wait=False)
    rig.refused("target_not_ready", "attach", target.pid, status=4)
    target.board.gate = 1
    while "error" in (answer := rig.cli("attach", target.pid, status=None)):
        assert answer["error"]["data"]["name"] == "target_not_ready"
    wait_for(lambda: target.board.rounds, "the program does not get going")
    cycle(rig, target)


def test_a_target_that_cuda_gdb_has_been_attached_to(rig):
    target = rig.target(env={"CUDASIM_AFTER_CUDA_GDB": "1"})
    if not rig.simulated:
        rig.attach_cuda_gdb(target)
    cycle(rig, target)


@pytest.mark.debugger
def test_attach_waits_for_a_driver_lock(sim):
    sim.faults.arm("cuModuleLoadData", stall=True)
    target = sim.target(wait=False)
    sim.faults.await_stall()
    attach = sim.start_cli("attach", target.pid)
    wait_for(lambda: sim.faults.logged > 8, "no retries")
    sim.faults.release()
    assert attach.wait(20) == 0
    wait_for(lambda: target.board.rounds, "the program does not get going")
    cycle(sim, target)


@pytest.mark.debugger
def test_a_replay_that_meets_a_changing_module_does_not_crash(sim):
    target = sim.target()
    sim.faults.arm("replay")
    cycle(sim, target)
    assert sim.faults.reached and target.tell("signals") == "0 0 1 ok"


@pytest.mark.debugger
def test_attach_waits_for_a_thread_that_a_detach_has_left(sim):
    target = sim.target()
    target.tell("linger")
    wait_for(lambda: target.board.gate, "the thread does not start")
    sim.cli("attach", target.pid)
    assert not target.board.gate


@pytest.mark.soak
def test_cycles_while_modules_come_and_go(rig):
    target = rig.attached("churn")
    place = rig.place(rig.cli("kernels", "once", "--loaded")["kernels"][0]["address"], FIRST)
    for i in range(1, 41):
        rig.cli("attach", target.pid)
        rig.cli("write", place, word(FIRST + i))
        target.board.shows(FIRST + i)
        rig.cli("detach", "--revert")
        target.board.shows(FIRST)


def test_a_capture_survives(rig):
    target = rig.target()
    assert target.other(f"run {FILL_MORE}") == {OTHER + 3}
    target.tell("capture")
    target.tell(f"launch {FILL_MORE}")
    rig.cli("attach", target.pid)
    rig.cli("write", rig.place("fill_more", OTHER + 3), word(OTHER + 4))
    rig.cli("detach")
    assert target.tell("replay") == "ok"
    wait_for(lambda: target.board.values("other") == {OTHER + 4}, "the graph does not run")
    rig.cli("revert", "--all", "-p", target.pid)
    assert target.other(f"run {FILL_MORE}") == {OTHER + 3}


def test_copies_in_other_contexts_are_patched_by_address(rig):
    rig.env["CUDASIM_TWO_GPUS"] = "1"
    target = rig.target()
    elsewhere = f"elsewhere {int(rig.simulated)}"
    assert target.other(f"run {FILL_MORE}") == target.other(elsewhere) == {OTHER + 3}
    rig.cli("attach", target.pid)
    here, there = rig.cli("kernels", "fill_more", "--loaded")["kernels"]
    assert there["device"] == int(rig.simulated)
    assert here["address"] in rig.refused("ambiguous", "read", "fill_more")
    rig.cli("write", rig.place(there["address"], OTHER + 3), word(OTHER + 4))
    results = [target.other(f"run {FILL_MORE}"), target.other(elsewhere)]
    assert sorted(map(sorted, results)) == [[OTHER + 3], [OTHER + 4]]
    rig.cli("flush", "--method", "invalidate")
    rig.cli("detach", "--revert")
    assert target.other(f"run {FILL_MORE}") == target.other(elsewhere) == {OTHER + 3}


def test_signals_and_system_calls_are_left_alone(rig):
    target = rig.target()
    sent = 0
    for _ in range(5):
        for command in ["attach", "detach"]:
            process = rig.start_cli(command, target.pid)
            while process.poll() is None:
                os.kill(target.pid, signal.SIGRTMIN)
                sent += 1
                time.sleep(0.001)
            assert process.returncode == 0, process.stderr.read()
    assert target.tell("signals") == f"{sent} 0 1 ok"
    for thread in Path(f"/proc/{target.pid}/task").iterdir():
        assert "TracerPid:\t0\n" in (thread / "status").read_text()


@pytest.mark.debugger
def test_attach_warns_of_a_kernel_that_keeps_running(rig):
    quick = rig.target()
    assert rig.cli("attach", quick.pid)["warnings"] == []
    rig.cli("detach")
    quick.stop()
    (warning,) = rig.cli("attach", rig.target("spin").pid)["warnings"]
    assert warning.startswith("spin keeps running")


@pytest.mark.parametrize("held", [True, False], ids=["held", "released"])
def test_status_names_the_patch_that_faulted(rig, held):
    target = rig.attached("once", *(["--hold"] if held else ["--linger", 0]))
    assert target.other(f"run {FILL_MORE}") == {OTHER + 3}
    rig.cli("write", "fill_more+0x20", "ff" * 16)
    rig.cli("write", rig.place("once", FIRST), word(FIRST + 1))
    assert rig.cli("status")["targets"][0]["fault"] is None
    wait_for(lambda: held or rig.state()["state"] == "idle", "still held")
    target.send(f"run {FILL_MORE}")
    wait_for(lambda: target.board.error, "the program never learns of its fault", 30)
    fault = rig.cli("status")["targets"][0]["fault"]
    assert (fault["cause"], fault["patch"]) == ("illegal instruction", 1)
    assert "fill_more" in fault["kernel"]
    assert "in code changed by patch 1" in rig.run("status")
    assert len(rig.cli("patches")["patches"]) == 2
    rig.refused("gpu_fault", "write", "once", "00")


def with_stray_store(rig, *flags):
    """fill_more is replaced by a store to a bad address, after which its warps exit at once."""
    target = rig.attached("once", *flags, env={"CUDASIM_LATE_FAULTS": "1"})
    assert target.other(f"run {FILL_MORE}") == {OTHER + 3}
    source = rig.folder / "stray.cu"
    source.write_text("__global__ void stray(void *) { *(volatile int *)8 = 1; }")
    rig.cli("replace", "fill_more", source, "--from", "stray")
    assert rig.cli("status")["targets"][0]["fault"] is None
    return target


def test_a_fault_whose_warp_has_exited_during_a_hold_can_be_reverted(rig):
    target = with_stray_store(rig, "--hold")
    assert target.tell(f"run {FILL_MORE}") == "ok"
    fault = rig.cli("status")["targets"][0]["fault"]
    assert (fault["cause"], fault["patch"]) == ("illegal address", 1)
    rig.cli("attach", target.pid, "--linger", 0)
    wait_for(lambda: rig.state()["state"] == "idle", "still held")
    rig.cli("revert", 1)
    assert target.other(f"run {FILL_MORE}") == {OTHER + 3}


def test_a_fault_whose_warp_had_exited_before_the_hold_is_found(rig):
    target = with_stray_store(rig, "--linger", 0)
    wait_for(lambda: rig.state()["state"] == "idle", "still held")
    target.send(f"run {FILL_MORE}")
    wait_for(lambda: target.board.error, "the program never learns of its fault")
    (state,) = rig.cli("status")["targets"]
    assert state["fault"] and "the newest is patch 1" in state["warnings"][0]
    rig.refused("gpu_fault", "write", "once", "00")


def test_descriptor_attach(sim):
    sim.env["LD_LIBRARY_PATH"] += "/descriptor"
    target = sim.target()
    assert "untested on hardware" in sim.run("doctor", target.pid)
    cycle(sim, target)
    cycle(sim, target)
    assert "cudbgApiAttach" not in sim.faults.take_log()


@pytest.mark.debugger
def test_a_descriptor_attach_that_the_driver_refuses(sim):
    sim.env["LD_LIBRARY_PATH"] += "/descriptor"
    target = sim.target()
    sim.faults.arm("attach procedure", times=1 << 30)
    assert "refuses a debugger" in sim.refused("target_not_ready", "attach", target.pid, status=4)
    sim.faults.arm("attach procedure", times=3)
    cycle(sim, target)
    assert sim.faults.reached == 3


def test_the_main_flow_without_root(rig):
    with Rig(rig.simulated, user=NOBODY if os.geteuid() == 0 else None) as plain:
        target = plain.target()
        assert Path(f"/proc/{target.pid}").stat().st_uid != 0
        cycle(plain, target)
        assert plain.cli("doctor", "--self-test")["ok"]
