"""cudalive's speed on this GPU, as ratios within one run. docs/tested.md has the method."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from statistics import median

from agent import (
    LONG_PAUSE_S,
    cupy_writes,
    cycles,
    many_modules,
    many_patches,
    module_churn,
    profiler,
    routes,
)

from harness.board import FIRST, wait_for
from harness.examples import Extension
from harness.pytorch import hardsigmoid_edit
from harness.rig import Rig, Target, gpu_capability, word
from harness.sources import PROGRAMS, compile_to
from harness.timing import milliseconds, report


def time_round(rig, target, edit, route):
    """The milliseconds of an attach, a write and a detach."""
    commands = [["attach", target.pid, *route], ["write", *edit], ["detach"]]
    times = [milliseconds(lambda c=command: rig.run(*c)) for command in commands]
    assert rig.cli("attach", target.pid, *route)["patches"] == 1
    rig.run("detach", "--revert")
    time.sleep(random.uniform(0, 0.1))
    return times


def against_cuda_gdb(rig, name, start, find_edit, rounds, gdb_rounds, goal):
    """A twin gives the edit, so that the first attach finds a process that nothing has touched."""
    twin, target = start(), start()
    rig.run("attach", twin.pid)
    edit = find_edit()
    rig.run("detach")
    twin.stop()
    rows = {"the first time": [time_round(rig, target, edit, [])]}
    rows["agent"] = [time_round(rig, target, edit, []) for _ in range(rounds)]
    flags = ["--route", "debugger"]
    rows["debugger"] = [time_round(rig, target, edit, flags) for _ in range(rounds)]
    gdb = median(milliseconds(lambda: rig.attach_cuda_gdb(target)) for _ in range(gdb_rounds))
    for route, times in rows.items():
        own = median(map(sum, times))
        parts = " + ".join(f"{median(column):.0f}" for column in zip(*times, strict=True))
        aim = f"at least {goal} " * (route == "agent") + f"({parts})"
        report(f"{name}, cuda-gdb: {route}", own, gdb, "ms", aim, gdb / own)


def small_program(rig):
    def find_edit():
        return [rig.place("once", FIRST), word(FIRST + 1)]

    against_cuda_gdb(rig, "small program", lambda: rig.target(runtime=True), find_edit, 7, 3, 4)


def pytorch(rig):
    against_cuda_gdb(rig, "PyTorch", rig.torch_target, lambda: hardsigmoid_edit(rig)[:2], 15, 1, 60)


def held_write(rig):
    target = rig.attached("once", "--hold", runtime=True)
    place, call = rig.place("once", FIRST), rig.connect()
    writes, bare = [], []
    for i in range(1, 101):
        writes.append(milliseconds(lambda i=i: call("code.write", at=place, bytes=word(FIRST + i))))
        target.board.shows(FIRST + i)
        bare.append(call("code.flush", method="suspend")["elapsed_ms"])
        target.board.shows(FIRST + i)
    ours, theirs = median(writes), median(bare)
    report("held write, bare suspend and resume", ours, theirs, "ms", "at most 1.3")


def launches_a_second(target, seconds):
    start, rounds = time.perf_counter(), target.board.rounds
    time.sleep(seconds)
    return (target.board.rounds - rounds) / (time.perf_counter() - start)


def hold_costs(rig):
    """What the driver costs a launch loop during a hold, and what it keeps afterwards."""
    target, holds = rig.target(runtime=True), []
    plain = 1e6 / launches_a_second(target, 0.5)
    for _ in range(5):
        rig.run("attach", target.pid, "--hold")
        held = 1e6 / launches_a_second(target, 0.5)
        rig.run("detach")
        holds.append((held, rig.gpu_mib()))
    times, memory = zip(*holds, strict=True)
    report("a launch and its wait in a hold, before", median(times), plain, "us")
    report("GPU memory after five holds, after one", memory[-1], memory[0], "MiB")


def save_to_result(rig):
    extension = Extension(rig)
    first, target = extension.save(None), extension.start()
    assert target.line(300) == first
    rig.run("attach", target.pid)
    watch = Target(rig.start_cli("watch", "--json", extension.source, bufsize=0))
    watch.process.stderr.readline()

    def save(slope):
        assert extension.save(slope) == target.line()

    totals = [milliseconds(lambda i=i: save(i / 8)) for i in range(1, 7)]
    watch.process.kill()
    target.stop()
    restart = milliseconds(lambda: (extension.save(0.875), extension.start().line(300)))
    report(
        "save to result, rebuild and restart",
        median(totals),
        restart,
        "ms",
        ratio=restart / median(totals),
    )


def rate_of_a_turn(target):
    """The launches a second of a stopped target that is let run for a moment."""
    os.kill(target.pid, signal.SIGCONT)
    time.sleep(0.005)
    rate = launches_a_second(target, 0.025)
    os.kill(target.pid, signal.SIGSTOP)
    return rate


def rates_in_turns(pair):
    """Each one's median rate, and the median of their ratios. Short turns cancel any drift."""
    for target in pair:
        os.kill(target.pid, signal.SIGSTOP)
    turns = [[rate_of_a_turn(target) for target in pair] for _ in range(50)]
    for target in pair:
        os.kill(target.pid, signal.SIGCONT)
    return *map(median, zip(*turns, strict=True)), median(ours / twins for ours, twins in turns)


def idle_target(rig):
    """A target beside an untouched twin on the same core, less their difference at the start."""
    rows, core = {"control": [], "agent": [], "debugger": []}, {max(os.sched_getaffinity(0))}
    for _ in range(3):
        pair = target, _ = [rig.target(runtime=True) for _ in range(2)]
        for each in pair:
            for thread in os.listdir(f"/proc/{each.pid}/task"):
                os.sched_setaffinity(int(thread), core)
        *_, bias = rates_in_turns(pair)
        for route, row in rows.items():
            if route != "control":
                rig.cli("attach", target.pid, "--linger", 0, "--route", route)
                assert rig.cli("flush")["route"] == route
                wait_for(lambda: rig.state()["state"] == "idle", "still held")
            time.sleep(LONG_PAUSE_S)
            ours, twins, ratio = rates_in_turns(pair)
            row.append((ours, twins, ratio / bias))
        rig.run("detach")
        for each in pair:
            each.stop()
    names = ["untouched", "with an idle agent", "debugger released"]
    for name, margin, row in zip(names, [1, 1, 2], rows.values(), strict=True):
        ours, twins, ratios = zip(*row, strict=True)
        goal = f"within {margin}% (runs: {min(ratios):.3f} to {max(ratios):.3f})"
        report(f"{name}, its twin", median(ours), median(twins), "launches/s", goal, median(ratios))


def counting_probe(rig):
    target = rig.program([compile_to(PROGRAMS / "vector_add.cu", "-O3", kind="program")])
    counts, plain, probed = [1 << 24, 1 << 20], [], []

    def run():
        times, wrong, launches = zip(*(target.tell(str(n)).split() for n in counts), strict=True)
        assert set(wrong) == {"0"}
        return list(map(float, times)), int(launches[0]) * sum(counts)

    for _ in range(3):
        plain.append(run()[0])
        for command in [["attach", target.pid], ["probe", "vector_add", "--count"], ["detach"]]:
            rig.run(*command)
        times, threads = run()
        probed.append(times)
        rig.run("attach", target.pid)
        assert [probe["hits"] for probe in rig.cli("probes")["probes"]] == [threads]
        rig.run("detach", "--revert")
    for i, count in enumerate(counts):
        ours, theirs = (median(row[i] for row in rows) for rows in [probed, plain])
        name = f"probed add of {count >> 20} Mi floats, unprobed"
        report(name, ours, theirs, "us", "at most 1.2")


def main():
    if not gpu_capability() or not shutil.which("cuda-gdb"):
        sys.exit("This benchmark needs a GPU, cuda-gdb and PyTorch; run it where they are.")
    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"])
    print(f"{'':46} {'cudalive':>9} {'baseline':>9} {'':10} {'ratio':>6}  goal")
    measures = [small_program, pytorch, held_write, hold_costs, idle_target, save_to_result]
    measures += [counting_probe, routes, many_patches, cupy_writes, many_modules]
    for measure in [*measures, cycles, profiler, module_churn]:
        if len(sys.argv) == 1 or measure.__name__ in sys.argv:
            with Rig(simulated=False, route="auto") as rig:
                rig.daemon()
                measure(rig)


if __name__ == "__main__":
    main()
