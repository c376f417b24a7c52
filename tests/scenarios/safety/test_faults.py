"""Whatever happens to cudalive, the target runs on, with all of a patch or none of it."""

import collections
import ctypes
import json
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.board import FIRST, SECOND, wait_for
from harness.faults import IN_KERNEL
from harness.marks import thorough
from harness.rig import alive, word
from harness.rpc import request

PIDFD_GETFD = 438


def padding(rig):
    return f"once+{rig.cli('kernels', 'once')['kernels'][0]['size'] - 32}"


def two_part_change(rig, number=1):
    first, second = rig.place("once", FIRST), rig.place("once", SECOND)
    # The third range is padding, so that the change is more than one request to the driver.
    return [first, word(FIRST + number), second, word(SECOND + number), padding(rig), "19"]


def outcome(target):
    """Whether the change is in place. The target must be running all of it or none."""
    (first,), (second,) = target.board.fresh("first"), target.board.fresh("second")
    assert first - FIRST == second - SECOND
    assert (target.board.torn, target.board.error) == (0, 0)
    return first != FIRST


def recover(rig, target):
    """Checks that the list of patches tells the truth, and reverts them."""
    in_place = outcome(target)
    rig.cli("attach", target.pid)
    assert outcome(target) == in_place
    assert [p["state"] for p in rig.cli("patches")["patches"]] == ["applied"] * in_place
    assert len(rig.cli("diff", "once")["differences"]) == 3 * in_place
    rig.cli("detach", "--revert")
    assert not outcome(target)


def workers_of(daemon):
    tasks = f"/proc/{daemon.pid}/task"
    children = []
    for task in os.listdir(tasks):
        try:
            with open(f"{tasks}/{task}/children") as file:
                children += map(int, file.read().split())
        except OSError:
            pass
    return children


class Flow:
    """Attach, write, revert, write and detach, with a fault at one step of the driver."""

    def __init__(self, rig):
        self.rig, self.daemon, self.target = rig, rig.daemon(), rig.attached()
        change = two_part_change(rig)
        rig.cli("detach")
        pid, self.client = self.target.pid, rig.start_cli("--version")
        self.commands = [["attach", pid, "--hold"], ["write", *change], ["revert", "--all"]]
        self.commands += [["write", *change], ["detach"]]

    def steps(self):
        self.rig.faults.take_log()
        for command in self.commands:
            self.rig.cli(*command)
        counts = collections.Counter(self.rig.faults.take_log())
        recover(self.rig, self.target)
        # It is part of suspendDevice. Its failure ends the debugger's use, which has its own tests.
        del counts["suspend request"]
        # How often these repeat depends on timing; the rest is the same in every run.
        for name, least in {"acknowledgeSyncEvents": 2, "initialize": 1}.items():
            counts[name] = least
        for name in ["suspendDevice", "resumeDevice"]:
            counts[name] = min(counts[name], 4)
        for name in ["getNumSMs", "getDeviceInfoSizes", "getDeviceInfo"]:
            counts[name] = min(counts[name], 4)
        return [(name, skip) for name, count in counts.items() for skip in range(count)]

    def run(self, at_stall):
        # The worker takes some steps between commands, so the stall is awaited on the side.
        with ThreadPoolExecutor() as pool:
            stall = pool.submit(self.await_stall, at_stall)
            self.run_commands()
            stall.result()

    def await_stall(self, at_stall):
        self.rig.faults.await_stall()
        if at_stall:
            at_stall(self.client)
            self.rig.faults.release()

    def run_commands(self):
        for command in self.commands:
            before = outcome(self.target)
            self.client = self.rig.start_cli(*command, "--no-start")
            status = self.client.wait(60)
            if status == 0 and command[0] in ("write", "revert"):
                assert outcome(self.target) == (command[0] == "write")
            elif status in (1, 4):
                assert outcome(self.target) == before, "a failure must change nothing"
            if status:
                return

    def end_daemon(self, how):
        workers = workers_of(self.daemon)
        self.daemon.send_signal(how)
        time.sleep(0.01)
        self.rig.faults.release()
        self.daemon.wait(20)
        wait_for(lambda: not any(map(alive, workers)), "a worker stays")


@pytest.mark.parametrize(
    "fault", ["error", thorough("stall"), "kill_client", "term_daemon", "kill_daemon"]
)
def test_a_fault_at_every_step(sim, fault):
    flow = Flow(sim)
    at_stall = {
        "error": None,
        "stall": lambda client: (sim.cli("status", "--quick"), time.sleep(0.06)),
        "kill_client": lambda client: client.send_signal(signal.SIGINT),
        "term_daemon": lambda client: flow.end_daemon(signal.SIGTERM),
        "kill_daemon": lambda client: flow.end_daemon(signal.SIGKILL),
    }[fault]
    steps = flow.steps()
    assert len(steps) > 60
    for name, skip in steps:
        print("fault at", name, skip)
        sim.faults.arm(name, skip, stall=fault != "error")
        flow.run(at_stall)
        sim.faults.release()
        if flow.daemon.poll() is not None:
            flow.daemon = sim.daemon()
        wait_for(
            lambda: all(t["patches"] is not None for t in sim.cli("status", "--quick")["targets"]),
            "busy",
        )
        recover(sim, flow.target)


def test_a_driver_that_does_not_answer_leaves_the_state_unknown(sim):
    sim.daemon("--driver-timeout-ms", 1000)
    target = sim.attached("once", "--hold")
    change = two_part_change(sim)
    sim.cli("read", "once")
    sim.faults.arm("write request", skip=1, stall=True)
    sim.refused("state_unknown", "write", *change, "--timeout", 100, status=5)
    sim.refused("timeout", "patches")
    sim.faults.release()
    assert outcome(target)
    recover(sim, target)


def test_an_undo_that_fails_is_reported_and_can_be_reverted(sim):
    target = sim.attached("once", "--hold")
    place = sim.place("once", FIRST)
    sim.cli("read", "once")
    change = [place, word(FIRST + 1), padding(sim), "19"]
    sim.faults.arm("write request", skip=1, times=100)
    sim.refused("state_unknown", "write", *change, status=5)
    sim.faults.release()
    target.board.shows(FIRST + 1)
    assert sim.cli("patches")["patches"][0]["state"] == "partial"
    sim.cli("revert", 1)
    target.board.shows(FIRST)


def test_a_call_into_the_target_that_outlasts_its_deadline(sim):
    target = sim.attached()
    place = sim.place("once", FIRST)
    sim.faults.arm("cudbgApiDetach", stall=True)
    assert "still attached" in sim.refused("timeout", "detach")
    target.board.shows(FIRST)
    sim.faults.release()
    wait_for(lambda: sim.state()["state"] == "idle", "the debugger is not released")
    sim.cli("write", place, word(FIRST + 1))
    target.board.shows(FIRST + 1)
    sim.cli("revert", 1)
    target.board.shows(FIRST)


@pytest.mark.parametrize("step", ["cudbgApiAttach", "cudbgApiDetach"])
def test_a_stall_of_the_kernel_driver_does_not_count_against_a_call(sim, step):
    attaching = step == "cudbgApiAttach"
    target = sim.target() if attaching else sim.attached("once", "--hold")
    sim.faults.arm(step, stall=IN_KERNEL)
    command = sim.start_cli(*(["attach", target.pid] if attaching else ["detach"]))
    sim.faults.await_stall()
    # Two stalls in a row outlast the 5 s that a call has.
    time.sleep(6)
    sim.faults.release()
    assert command.wait(20) == 0
    target.board.shows(FIRST)


def test_a_borrowed_thread_finds_its_way_back_without_the_worker(sim):
    daemon, target = sim.daemon(), sim.target()
    sim.faults.arm("cudbgApiAttach", stall=True)
    attach = sim.start_cli("attach", target.pid)
    sim.faults.await_stall()
    os.kill(workers_of(daemon)[0], signal.SIGKILL)
    assert attach.wait(20) == 5
    sim.faults.release()
    time.sleep(0.1)
    target.board.shows(FIRST)
    assert target.tell("signals") == "0 0 1 ok"


def test_a_target_is_not_idle_until_its_worker_has_left_the_api(sim):
    target = sim.target()
    sim.faults.arm("finalize", stall=True)
    sim.cli("attach", target.pid, "--linger", 0)
    sim.faults.await_stall()
    assert sim.state()["state"] == "held"
    sim.faults.release()
    wait_for(lambda: sim.state()["state"] == "idle", "still held")


def test_an_attach_outwaits_the_worker_of_a_dead_daemon(sim):
    daemon, target = sim.daemon(), sim.attached("once", "--hold")
    sim.cli("write", sim.place("once", FIRST), word(FIRST + 1))
    sim.faults.arm("finalize", stall=True)
    daemon.kill()
    daemon.wait()
    sim.faults.await_stall()
    assert "still letting go" in sim.run("doctor", target.pid, status=None)
    attach = sim.start_cli("attach", target.pid)
    # Another daemon's worker is waited for only 2 s.
    with pytest.raises(subprocess.TimeoutExpired):
        attach.wait(3)
    sim.faults.release()
    assert attach.wait(20) == 0
    target.board.shows(FIRST + 1)
    sim.cli("revert", 1)
    target.board.shows(FIRST)


def test_detach_answers_only_once_its_worker_has_left_the_api(sim):
    target = sim.attached("once", "--hold")
    sim.faults.arm("finalize", stall=True)
    detach = sim.start_cli("detach")
    sim.faults.await_stall()
    with pytest.raises(subprocess.TimeoutExpired):
        detach.wait(0.5)
    sim.faults.release()
    assert detach.wait(20) == 0
    target.board.shows(FIRST)


def test_a_thread_that_changes_its_context_amid_a_release_goes_on(sim):
    target = sim.target()
    assert target.tell("elsewhere 0") == "ok"
    sim.cli("attach", target.pid, "--hold")
    sim.faults.arm("requestCleanupOnDetach", stall=True)
    detach = sim.start_cli("detach")
    sim.faults.await_stall()
    target.send("elsewhere 0")
    time.sleep(0.2)
    sim.faults.release()
    assert detach.wait(20) == 0 and target.line(20) == "ok"


def test_a_release_waits_for_a_launch_that_is_still_talking_to_the_debugger(sim):
    target = sim.attached("once", "--hold")
    sim.faults.arm("queued launch")
    sim.cli("detach")
    assert sim.faults.reached == 1
    assert target.tell("signals") == "0 0 1 ok"
    target.board.shows(FIRST)


@pytest.mark.soak
@pytest.mark.parametrize("cores", [2, None], ids=["two_cores", "all_cores"])
def test_releases_amid_many_launching_threads(gpu, cores):
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    target, call = gpu.attached("busy", wrapper=["taskset", "-c", allowed]), gpu.connect()
    assert target.tell("launchers") == "ok"
    call("target.attach", pid=target.pid, linger_ms=0)
    for _ in range(100):
        call("code.flush")
        wait_for(lambda: gpu.state()["state"] != "held", "still held")
        rounds = target.board.side_rounds
        wait_for(lambda r=rounds: target.board.side_rounds > r + 2, "the program stands still")
    assert gpu.state()["holds"] >= 100 and not target.board.wrong


def test_an_attach_waits_for_a_worker_that_is_slow_to_end(sim):
    """A stall delays the closing of its files. Here a copy of its claim stays open instead."""
    target = sim.attached()
    worker = sim.state()["worker"]
    (claim,) = (
        int(fd.name)
        for fd in Path(f"/proc/{worker}/fd").iterdir()
        if os.readlink(fd) == f"/proc/{target.pid}/mem"
    )
    with open(os.pidfd_open(worker)) as handle:
        copy = ctypes.CDLL(None).syscall(PIDFD_GETFD, handle.fileno(), claim, 0)
    if copy < 0:
        pytest.skip("needs pidfd_getfd")
    sim.cli("detach")
    attach = sim.start_cli("attach", target.pid)
    time.sleep(2.3)
    os.close(copy)
    assert attach.wait(20) == 0, attach.stderr.read()
    target.board.shows(FIRST)


def test_a_worker_that_dies_while_idle_is_replaced(rig):
    target = rig.attached("once", "--linger", 0)
    rig.cli("write", rig.place("once", FIRST), word(FIRST + 1))
    wait_for(lambda: rig.state()["state"] == "idle", "still held")
    os.kill(rig.state()["worker"], signal.SIGKILL)
    wait_for(lambda: rig.state()["worker"] is None, "its death is not noticed")
    target.board.shows(FIRST + 1)
    rig.cli("revert", 1)
    target.board.shows(FIRST)


def test_a_new_worker_that_cannot_claim_the_target_is_replaced_too(sim):
    target = sim.attached("once", "--linger", 0)
    place = sim.place("once", FIRST)
    wait_for(lambda: sim.state()["state"] == "idle", "still held")
    os.kill(sim.state()["worker"], signal.SIGKILL)
    wait_for(lambda: sim.state()["worker"] is None, "its death is not noticed")
    os.kill(target.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, target.pid, os.WSTOPPED)
    assert "is stopped" in sim.cli("kernels", status=None)["error"]["message"]
    os.kill(target.pid, signal.SIGCONT)
    target.board.shows(FIRST)
    sim.cli("write", place, word(FIRST + 1))
    target.board.shows(FIRST + 1)
    sim.cli("revert", 1)
    target.board.shows(FIRST)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT], ids=["term", "int"])
def test_a_worker_that_is_told_to_end_lets_go_first(rig, how):
    target = rig.attached("once", "--hold")
    os.kill(rig.state()["worker"], how)
    wait_for(lambda: rig.state()["worker"] is None, "it does not end")
    assert rig.state()["state"] == "idle"
    target.board.shows(FIRST)


def test_a_worker_killed_while_it_holds_is_reported_by_name(rig):
    target = rig.attached("once", "--hold")
    target.board.shows(FIRST)
    os.kill(rig.state()["worker"], signal.SIGKILL)
    wait_for(lambda: rig.state()["state"] == "worker_lost", "its death is not noticed")
    assert "restart" in rig.run("status", status=5)
    rig.refused("worker_lost", "kernels", status=5)
    assert rig.cli("detach")["warnings"]
    rounds = target.board.rounds
    time.sleep(0.2)
    print("launches in the next 0.2 s:", target.board.rounds - rounds)
    print(rig.run("attach", target.pid, status=5 if rig.simulated else None))


@pytest.mark.parametrize("route", ["batch", "scattered"])
def test_an_unproven_route_is_never_written_through(sim, route):
    sim.env["CUDASIM_ROUTE"] = route
    target = sim.attached()
    sim.refused("route_unproven", "write", sim.place("once", FIRST), word(FIRST + 1))
    target.board.shows(FIRST)
    assert sim.faults.take_log().count("write request") == 1, "only the driver's own breakpoint"
    assert not sim.cli("doctor", "--self-test", status=1)["ok"]


@pytest.mark.soak
def test_the_daemon_killed_at_random_moments(rig):
    chance = random.Random(1)
    daemon, target = rig.daemon(), rig.attached("churn" if rig.simulated else "busy")
    change = two_part_change(rig)
    ranges = [{"at": at, "bytes": data} for at, data in zip(change[::2], change[1::2], strict=True)]
    calls = [("target.attach", {"pid": target.pid})]
    calls += [("code.write", {"ranges": ranges}), ("patch.revert", {"all": True})] * 2
    calls += [("code.write", {"ranges": ranges}), ("target.detach", {})]
    lines = [request(method, **params) for method, params in calls]
    script = "".join(json.dumps(line) + "\n" for line in lines).encode()
    rig.cli("detach")

    start, client = time.monotonic(), rig.connect()
    client.send(script)
    assert [reply for _ in lines if "error" in (reply := client.receive())] == []
    duration = time.monotonic() - start
    recover(rig, target)

    outcomes = collections.Counter()
    for _ in range(15 if rig.simulated else 50):
        rig.connect().send(script)
        time.sleep(chance.uniform(0, duration))
        workers = workers_of(daemon)
        daemon.kill()
        daemon.wait()
        wait_for(lambda pids=workers: not any(map(alive, pids)), "a worker stays")
        outcomes[outcome(target)] += 1
        daemon = rig.daemon()
        recover(rig, target)
    print(
        "kills that left the patch in place, and that left none:", outcomes[True], outcomes[False]
    )
    assert not target.board.wrong
