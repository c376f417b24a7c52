"""The agent's route beside the debugger's, what it leaves behind, and how costs grow."""

import json
import os
import select
import struct
import time
from pathlib import Path
from statistics import median, quantiles

import cudalive
from harness.board import FIRST, wait_for
from harness.pytorch import hardsigmoid_edit, profiled_steps
from harness.rig import word
from harness.rpc import request
from harness.timing import milliseconds, report
from soak.programs import Program
from workloads.workload import FACTOR

# After the first, the daemon and the agent doze. After the second, they sleep deeply.
PAUSE_S, LONG_PAUSE_S = 0.003, 0.3


class Writer:
    """Times each write from the request's sending to the reply's arrival."""

    def __init__(self, rig, target):
        self.place, self.client, self.board = rig.place("once", FIRST), rig.connect(), target.board
        self.client.socket.settimeout(None)
        self.poll, self.count = select.poll(), 0
        self.poll.register(self.client.socket, select.POLLIN)

    def write(self, route):
        self.count += 1
        value = FIRST + self.count
        line = json.dumps(request("code.write", at=self.place, bytes=word(value))).encode() + b"\n"
        start = time.perf_counter()
        self.client.socket.send(line)
        while not self.poll.poll(0):
            pass
        elapsed = time.perf_counter() - start
        assert self.client.receive()["result"]["route"] == route
        assert self.board.next_values() == {value}
        return elapsed * 1e6

    def writes(self, route, count, pause=0):
        times = []
        for _ in range(count):
            if pause:
                time.sleep(pause)
            times.append(self.write(route))
        return times


def bare_writes(target, address, count, pause):
    """Gives the times after a pause, those in a row, and the former from the request's sending."""
    times = []
    for value in range(FIRST + 1, FIRST + 1 + count):
        time.sleep(pause)
        sent = time.monotonic()
        target.send(f"{address} {value}")
        while not select.select([target.process.stdout], [], [], 0)[0]:
            pass
        first, last, first_end = map(float, target.line().split())
        times.append((first, last, first_end - sent * 1e6))
        target.board.shows(value)
    target.tell(f"{address} {FIRST}")
    return zip(*times, strict=True)


def python_write(target, place, value):
    start = time.perf_counter()
    patch = target.write(place, word(value))
    elapsed = time.perf_counter() - start
    patch.revert()
    return elapsed * 1e6


def routes(rig):
    target = rig.attached("once", "--hold", name="self_patcher")
    writer = Writer(rig, target)
    address = rig.cli("read", writer.place)["address"]
    held = median(writer.writes("debugger", 30)) / 1000
    rig.run("revert", "--all")
    rig.run("attach", target.pid, "--linger", 0)
    released = []
    for _ in range(5):
        wait_for(lambda: rig.state()["state"] == "idle", "still held")
        time.sleep(0.1)
        released.append(writer.write("debugger") / 1000)
    rig.run("revert", "--all")
    with cudalive.Client(rig.socket) as client, client.attach(target.pid, route="agent") as own:
        fast, bare, fast_paused, bare_paused = [], [], [], []
        fast_rested, bare_rested, asked_rested = [], [], []
        for _ in range(10):
            rested, _, asked = bare_writes(target, address, 4, LONG_PAUSE_S)
            bare_rested += rested
            asked_rested += asked
            paused, in_a_row, _ = bare_writes(target, address, 100, PAUSE_S)
            bare += in_a_row
            bare_paused += paused
            fast += writer.writes("agent", 1000)
            fast_paused += writer.writes("agent", 100, PAUSE_S)
            fast_rested += writer.writes("agent", 4, LONG_PAUSE_S)
            own.revert(all=True)
        scripted = median(python_write(own, writer.place, FIRST + 1) for _ in range(1000))
    rig.run("detach")
    gdb = median(milliseconds(lambda: rig.attach_cuda_gdb(target)) for _ in range(3))
    report("agent's write, bare write and flush", median(fast), median(bare), "us", "at most 3")
    report("the same, 99th percentiles", *(quantiles(t, n=100)[98] for t in [fast, bare]), "us")
    report("the same, each after 3 ms", median(fast_paused), median(bare_paused), "us", "at most 3")
    report("the same, each after 300 ms", median(fast_rested), median(bare_rested), "us")
    report("the same, bare with its wake-up", median(fast_rested), median(asked_rested), "us")
    report("Python's whole write(), bare", scripted, median(bare), "us")
    report("held write, cuda-gdb", held, gdb, "ms")
    report("released write, cuda-gdb", median(released), gdb, "ms")


def many_patches(rig):
    target = rig.attached("once")
    writer = Writer(rig, target)
    rig.run("attach", target.pid, "--fast")
    times = writer.writes("agent", 10_200)
    late, early = median(times[10_000:]), median(times[100:300])
    report("write after 10,000 patches, after 100", late, early, "us", "about 1")


def scripted_writes(rig, pid, place, values, check):
    """The milliseconds of a script that makes the writes, and of leaving its with block."""
    with cudalive.Client(rig.socket) as client:
        with client.attach(pid, fast=True) as own:
            start = time.perf_counter()
            routes = {own.write(place, value).result["route"] for value in values}
            writing = time.perf_counter() - start
            assert routes == {"agent"}
            check()
            start = time.perf_counter()
        return writing * 1000, (time.perf_counter() - start) * 1000


def cupy_writes(rig):
    count = 10_000
    target = rig.attached("once")
    values = [word(FIRST + i + 1) for i in range(count)]
    place = rig.place("once", FIRST)
    own = scripted_writes(rig, target.pid, place, values, lambda: target.board.shows(FIRST + count))
    target.board.shows(FIRST)
    rig.run("detach")
    target.stop()

    program = Program(rig, "cupy_arrays", patience_s=30)
    program.await_start()
    program.check(FACTOR)
    rig.run("attach", program.pid)
    place = rig.place("scale", int.from_bytes(struct.pack("<f", FACTOR), "little"))
    values = [struct.pack("<f", 2 + i % 1000) for i in range(count)]
    cupy = scripted_writes(rig, program.pid, place, values, lambda: program.check(1001))
    program.check(FACTOR)
    report("10,000 writes into CuPy, into a launch loop", cupy[0], own[0], "ms", "at most 3")
    report("reverting them by id, making them", cupy[1], cupy[0], "ms", "at most 1")


def footprint(rig, pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return {
        "GPU memory": (rig.gpu_mib(), "MiB"),
        "resident memory": (int(status.split("VmRSS:")[1].split()[0]), "KiB"),
        "of it, anonymous": (int(status.split("RssAnon:")[1].split()[0]), "KiB"),
        "threads": (len(os.listdir(f"/proc/{pid}/task")), ""),
        "descriptors": (len(os.listdir(f"/proc/{pid}/fd")), ""),
    }


def cycles(rig):
    target, call, prints = rig.torch_target(), rig.connect(), []
    call("target.attach", pid=target.pid)
    edit = hardsigmoid_edit(rig)
    ranges = [{"at": at, "bytes": new} for at, new in zip(edit[::2], edit[1::2], strict=True)]
    call("target.detach")
    for cycle in range(1001):
        assert call("target.attach", pid=target.pid)["route"] == "agent"
        assert call("code.write", ranges=ranges)["route"] == "agent"
        assert target.tell("") != target.first_digest
        assert call("patch.revert", all=True)["route"] == "agent"
        call("target.detach")
        assert target.tell("") == target.first_digest
        if cycle in (0, 1000):
            time.sleep(0.5)
            prints.append(footprint(rig, target.pid))
    for name, (first, unit) in prints[0].items():
        report(f"{name}: 1,000 cycles on, after one", prints[1][name][0], first, unit, "1")


def profiler(rig):
    counts = profiled_steps(rig)
    for when in ["attaching", "attached", "after"]:
        report(f"profiled kernels: {when}, before", counts[when], counts["before"], "", "1")


def module_churn(rig):
    target, served = rig.target("churn"), 0
    (kernel,) = rig.cli("kernels", "once", "--loaded", "-p", target.pid)["kernels"]
    place, call = rig.place(kernel["address"], FIRST), rig.connect()
    for value in range(FIRST + 1, FIRST + 201):
        call("target.detach", revert=True)
        target.board.shows(FIRST)
        call("target.attach", pid=target.pid)
        served += call("code.write", at=place, bytes=word(value))["route"] == "agent"
        target.board.shows(value)
    report("agent's writes amid unloads, attaches", served, 200, "", "1")


def many_modules(rig):
    target, figures = rig.target(), []
    for count in [20, 180]:
        for _ in range(count):
            assert target.tell(f"load {rig.module('kernels')}") == "ok"
            assert target.tell("plugin _ZN6shapes9fill_moreEP5board") == "ok"
        times = []
        for _ in range(3):
            rig.run("shutdown")
            daemon = rig.daemon()
            times.append(milliseconds(lambda: rig.run("attach", target.pid)))
        status = Path(f"/proc/{daemon.pid}/status").read_text()
        figures.append((median(times), int(status.split("VmHWM:")[1].split()[0])))
        rig.run("detach")
    few, many = figures
    report("attach with 200 modules, with 20", many[0], few[0], "ms", "at most 10")
    report("the daemon's memory, likewise", many[1], few[1], "KiB", "at most 10")
