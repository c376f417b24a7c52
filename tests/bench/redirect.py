"""The speed of redirects on this GPU, as ratios within one run.

A control is the same ratio for something that cudalive has not touched, and so shows the noise.
"""

import os
import subprocess
import sys
import time
import traceback
from functools import partial
from itertools import chain, product
from statistics import mean, median, stdev

from harness.matmul import KERNELS, SAVES, Matmul, Steps, build_program
from harness.redirects import Talker, Watch, build_target, command, connect, side_by_side
from harness.rig import Rig, gpu_capability
from harness.sources import PROGRAMS, compile_to
from harness.timing import report

SOURCE = PROGRAMS / "pace.cu"
GROUP, PROCESSES = 4, 32
FATES = ["destroyed", "kept"]
SHAPE = {"block": "64", "grid": "cdiv(grid.x*block.x,64)"}
FILL = """extern "C" __global__ void fill(int count, float value, float *out)
{
	for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
		out[i] = value + 1;
}
"""

missed_goals = []


def judge(name, ours, theirs, unit, most, remark="", ratio=None):
    """With no limit for the ratio, it only reports."""
    ratio = ratio or ours / theirs
    missed = most and ratio > most
    goal = f"at most {most}" if most else ""
    report(name, ours, theirs, unit, f"{goal}{' MISSED' if missed else ''} {remark}".strip(), ratio)
    missed_goals.extend([name] if missed else [])


def in_turns(measures, rounds):
    """A row of their results for each round. Each round starts with another, against drift."""
    rows = []
    for start in range(rounds):
        order = [(start + i) % len(measures) for i in range(len(measures))]
        results = {i: measures[i]() for i in order}
        rows.append([results[i] for i in sorted(results)])
    return rows


def summarise(rows):
    """For rows of ours, a baseline and a control: two medians, and two ratios to the baseline."""
    ours, theirs, _ = map(median, zip(*rows, strict=True))
    return ours, theirs, *(median(row[i] / row[1] for row in rows) for i in (0, 2))


class Pace(Talker):
    """programs/pace_target.cu or pace_target.py."""

    mark = 1

    def answer(self, mark=None):
        us, seen = self.line().split()
        assert int(seen) == (mark or self.mark), f"{self.question}: {seen}, not {mark or self.mark}"
        return float(us)

    def us(self, question, mark=None):
        self.send(question)
        return self.answer(mark)

    def loop(self):
        return self.us("loop")

    def redirect(self, call, mark):
        """The milliseconds that the request takes."""
        path, start = str(cubin(mark)), time.perf_counter()
        result = call("code.replace", pid=self.pid, kernel="stamp", path=path, **SHAPE)
        elapsed, self.mark = time.perf_counter() - start, mark
        check_redirect(result)
        return elapsed * 1000


def cubin(mark):
    return compile_to(SOURCE, f"-DMARK={mark}")


def control_cubin():
    return compile_to(SOURCE, "-DMARK=2", "-Dstamp=loaded_stamp")


def start_pace(rig):
    return Pace(rig, build_target("pace"))


def check_redirect(result):
    strategies = {item["strategy"] for item in result.get("replacements", [])}
    assert strategies == {"redirect"} and result["route"] == "agent", result


def check_counts(rig, *flags):
    patches = command(rig, "patches", *flags)["patches"]
    assert patches and all(p["launches"] > 0 and p["missed"] == 0 for p in patches), patches


def scatter(ratios):
    error = stdev(ratios) / len(ratios) ** 0.5
    return f"standard error {error:.4f}; from {min(ratios):.3f} to {max(ratios):.3f}"


def launch_trial(rig, start, pattern, redirect):
    """Three groups of like processes on one core. Each ratio is divided by that before the attach.

    A process's own pace drifts by as much as the goal allows, which a group evens out.
    """
    groups = [[start() for _ in range(GROUP)] for _ in range(3)]
    for program in chain(*groups):
        os.sched_setaffinity(program.ready().pid, {max(os.sched_getaffinity(0))})

    def measure(bias=1, control_bias=1):
        loops = [lambda group=group: mean(program.loop() for program in group) for group in groups]
        ours, theirs, ratio, control = summarise(in_turns(loops, 15))
        return ours, theirs, ratio / bias, control / control_bias

    biases = measure()[2:]
    for subject in groups[0]:
        subject.attach()
    attached = measure(*biases)
    for subject in groups[0]:
        kernels = command(rig, "kernels", pattern, "--loaded", "-p", subject.pid)["kernels"]
        kernel = max(kernels, key=lambda kernel: kernel["launches"])
        assert kernel["launches"] > 0, f"no hook has seen a launch: {kernels}"
        redirect(subject, kernel)
    redirected = measure(*biases)
    for subject in groups[0]:
        check_counts(rig, "-p", subject.pid)
        command(rig, "detach", "--revert", "-p", subject.pid)
    side_by_side(lambda program: program.target.stop(), list(chain(*groups)))
    return {"attached": attached, "redirected": redirected}


def hooked_launches(name, trial, count):
    """On a busy host, one trial errs by more than the goal allows."""
    trials = [trial() for _ in range(count)]
    for state, most in [("attached", 1.02), ("redirected", None)]:
        ours, theirs, ratios, controls = zip(*(trial[state] for trial in trials), strict=True)
        title = f"{name} launch, {state}: untouched"
        remark = f"({scatter(ratios)}. Control {mean(controls):.3f}, {scatter(controls)})"
        judge(title, mean(ours) * 1000, mean(theirs) * 1000, "ns", most, remark, mean(ratios))


def saves(rig, name, program, ways):
    """The program launches without a pause, and tells when the new mark first came."""
    source = rig.folder / SOURCE.name
    source.write_text(SOURCE.read_text())
    watch = Watch(rig, source)
    for way in ways:
        rests, compiles = [], []
        for _ in range(7):
            program.mark += 1
            program.send(f"await {program.mark} {way}")
            text = f"#define MARK {program.mark}\n{SOURCE.read_text()}"
            time.sleep(0.05)
            start = time.monotonic()
            check_redirect(result := watch.save(text))
            compiles.append(result["compile_ms"])
            rests.append(program.answer() / 1000 - start * 1000 - compiles[-1])
        remark = f"(the first {rests[0]:.0f}; the compile {median(compiles):.0f})"
        judge(f"save to result less compile, {name} {way}", median(rests), 50, "ms", 1, remark)
    check_counts(rig)
    watch.target.process.kill()


def launch_loop(rig):
    def redirect(subject, _):
        subject.redirect(connect(rig), 2)

    trial = partial(launch_trial, rig, partial(start_pace, rig), "stamp", redirect)
    hooked_launches("C++", trial, 12)


def pytorch_loop(rig):
    argv = [sys.executable, PROGRAMS / "pace_target.py", cubin(1)]

    def redirect(subject, kernel):
        (source := rig.folder / "fill.cu").write_text(FILL)
        words = [kernel["address"], source, "--from", "fill", "-p", subject.pid]
        check_redirect(command(rig, "replace", *words))
        subject.mark = 2

    trial = partial(launch_trial, rig, partial(Pace, rig, *argv), "FillFunctor<float>", redirect)
    hooked_launches("PyTorch", trial, 6)


def save_to_result(rig):
    program = start_pace(rig).ready()
    program.attach()
    saves(rig, "C++", program, ["eager", "graph"])


def pytorch_save(rig):
    program = Pace(rig, sys.executable, PROGRAMS / "pace_target.py", cubin(1)).ready()
    program.attach()
    saves(rig, "PyTorch", program, ["eager"])


def replays_in_one_process(rig):
    """For each size and kind of graph, its microseconds and its ratio to the rebuilt kind.

    The control, "loaded", is never redirected. Its kernel has a module of its own, as a
    redirect's has.
    """
    program = Pace(rig, build_target("pace"), control_cubin()).ready()
    replays, copies, kinds = {2000: 2, 10: 100}, {2000: 1, 10: 8}, ["rebuilt", "loaded", *FATES]

    def names(kind, nodes):
        return [f"{kind}{nodes}.{copy}" for copy in range(copies[nodes])]

    def build(kinds):
        for nodes, kind in product(replays, kinds):
            for name in names(kind, nodes):
                program.us(f"build {name} {nodes} {kind}")

    def replay(kind, nodes):
        return mean(program.us(f"replay {name} {replays[nodes]}") for name in names(kind, nodes))

    build(FATES)
    program.attach()
    program.redirect(connect(rig), 2)
    build(["rebuilt", "loaded"])
    times, ratios = {}, {}
    for nodes in replays:
        rows = in_turns([partial(replay, kind, nodes) for kind in kinds], 21)[1:]
        for i, kind in enumerate(kinds):
            times[nodes, kind] = median(row[i] for row in rows)
            ratios[nodes, kind] = median(row[i] / row[0] for row in rows)
    check_counts(rig)
    command(rig, "detach", "--revert")
    program.target.stop()
    return times, ratios


def old_graphs(rig):
    """A short graph's ratio differs between processes by more than the goal allows, either way."""
    times, ratios = zip(*(replays_in_one_process(rig) for _ in range(PROCESSES)), strict=True)
    for nodes, kind in (key for key in ratios[0] if key[1] != "rebuilt"):
        ours, theirs = (mean(one[nodes, k] for one in times) for k in (kind, "rebuilt"))
        each = [one[nodes, kind] for one in ratios]
        remark = f"({scatter(each)})"
        what, most = (f"template {kind}", 1.01) if kind in FATES else ("the control", None)
        judge(f"{nodes:,} nodes, {what}: recaptured", ours, theirs, "us", most, remark, mean(each))


def change_times(rig, nodes, fate):
    """For each change, the request's milliseconds and what it adds to the graph's next launch."""
    program, call = start_pace(rig).ready(), connect(rig)

    def launch_ms():
        return program.us("replay graph 1") / 1000

    program.us(f"build graph {nodes} {fate}")
    own = median(program.us(f"instantiate {nodes}") / 1000 for _ in range(5))
    usual = median(launch_ms() for _ in range(5))
    program.attach()
    at_attach = launch_ms() - usual
    times = [(program.redirect(call, 2 + i % 2), launch_ms() - usual) for i in range(6)]
    check_counts(rig)
    command(rig, "detach", "--revert")
    program.mark = 1
    launch_ms()
    program.target.stop()
    request, launch = map(median, zip(*times[1:], strict=True))
    remark = f"({request:.1f} + {launch:.1f}; the first {sum(times[0]):.1f}, "
    return request + launch, own, remark + f"and {at_attach:.1f} at the attach)"


def graph_changes(rig):
    """Every node launches the kernel that is replaced."""
    for fate in FATES:
        small, own_small, remark = change_times(rig, 2000, fate)
        judge(f"change of 2,000 nodes, template {fate}", small, 60, "ms", 1, remark)
        large, own_large, remark = change_times(rig, 20000, fate)
        judge("the same for 20,000", large, 600, "ms", 1, remark)
        # The driver's own work outgrows the processor's caches too.
        remark = f"(it takes {own_small:.1f} and {own_large:.1f} ms)"
        growth = "its growth: that of a bare recapture"
        judge(growth, large / small, own_large / own_small, "times", 1.2, remark)


def compare_steps(programs, save, kernels, compiler):
    rows = in_turns([program.runs for program in programs], 6)
    for kernel, way in (key for key in rows[0][0] if key[0] in kernels):
        runs = [[result[kernel, way] for result in row] for row in rows]
        step = save[KERNELS.index(kernel)]
        assert {run[:3] for row in runs for run in row} == {(step, runs[0][1].digest, 0)}, runs[0]
        ours, theirs, ratio, control = summarise([[run.us for run in row] for row in runs])
        name = f"{kernel} {step} by {compiler}, {way}: rebuilt"
        judge(name, ours, theirs, "us", 1.02, f"(control {control:.3f})", ratio)


def matmul_steps(rig):
    steps, earlier = Steps(rig), (0, 0)
    controls = {save: Matmul(rig, build_program(rig, save)) for save in SAVES}
    side_by_side(Matmul.pause, controls.values())
    steps.program.runs("pause")
    steps.watch()
    for save in SAVES:
        programs = [steps.program, steps.rebuilt[save], controls[save]]
        changed = [
            name for name, old, new in zip(KERNELS, earlier, save, strict=True) if old != new
        ]
        check_redirect(result := steps.save(save))
        compare_steps(programs, save, changed, result["compiler"])
        check_counts(rig)
        earlier = save


MEASURES = [launch_loop, old_graphs, graph_changes, save_to_result, matmul_steps]
MEASURES += [pytorch_loop, pytorch_save]


def run(measure):
    """True if it ran to its end."""
    start = time.monotonic()
    try:
        with Rig(simulated=False, route="auto") as rig:
            rig.daemon()
            measure(rig)
    except Exception:
        print(f"{measure.__name__} FAILED:\n{traceback.format_exc(limit=-4)}")
        return False
    print(f"({measure.__name__} took {time.monotonic() - start:.0f} s)")
    return True


def main():
    names = {measure.__name__: measure for measure in MEASURES}
    if unknown := set(sys.argv[1:]) - names.keys():
        sys.exit(f"There is no measurement {', '.join(unknown)}; choose from {', '.join(names)}.")
    if not gpu_capability():
        sys.exit("This benchmark needs a GPU and PyTorch; run it where they are.")
    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"])
    side_by_side(lambda mark: cubin(mark) if mark else build_target("pace"), range(4))
    print(f"{'':46} {'cudalive':>9} {'baseline':>9} {'':10} {'ratio':>6}  goal")
    failed = [name for name in sys.argv[1:] or names if not run(names[name])]
    print(f"Goals missed: {'; '.join(missed_goals) or 'none'}.")
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
