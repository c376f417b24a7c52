"""top, time, compare and nan on a transformers decode loop, against their goals.

find.py [top|timing|nan]... [eager|graph]...
"""

import json
import re
import sys
import time
from bisect import bisect
from itertools import pairwise
from math import ceil, sqrt
from statistics import mean, median, stdev

from harness.chain import Waiting, lines_of
from harness.decode import Decoder
from harness.goals import check, judge, missed
from harness.rig import Rig
from harness.sources import PROGRAMS, compile_to
from harness.timing import report

STEPS, WINDOW_S, WINDOWS, ROUNDS = 20, 2, 12, 4000
NEIGHBOURS, LATEST_START_S = 5, 0.1


def take_ends(decoder):
    answer = decoder.ask("take")
    assert answer["digests"] == [decoder.digest], "the logits have changed"
    return answer["ends"]


def mean_step_ms(ends, start, end):
    inside = [at for at in ends if start <= at <= end]
    return (inside[-1] - inside[0]) * 1000 / (len(inside) - 1)


def step_ms(decoder):
    """The mean time of the steps of the next second."""
    start = time.monotonic()
    time.sleep(1)
    return mean_step_ms(take_ends(decoder), start, start + 1)


def lost_ms(ends, start, timed_steps):
    """What the steps that top times take beyond their neighbours, with CUPTI's start and end."""
    steps = [(end - earlier) * 1000 for earlier, end in pairwise(ends)]
    first = bisect(ends, start) - 1
    before = median(steps[first - NEIGHBOURS : first])
    last = first + ceil(timed_steps + LATEST_START_S * 1000 / before)
    usual = mean([before, median(steps[last : last + NEIGHBOURS])])
    return sum(steps[first:last]) - usual * (last - first)


def cost_of_top(rig, decoder, mode):
    """A host's speed can change by half within a second, so neighbouring steps tell the most."""
    ratios, losses, delays = [], [], []
    for _ in range(WINDOWS):
        time.sleep(WINDOW_S / 2)
        start = time.monotonic()
        result = rig.cli("top", "--for", f"{WINDOW_S}s")
        end, ends = time.monotonic(), take_ends(decoder)
        assert result["source"] == "cupti", result["warnings"]
        watched = mean_step_ms(ends, start, end)
        timed = sum(row["timed"] for row in result["kernels"])
        counted = sum(row["launches"] for row in result["kernels"])
        losses.append(lost_ms(ends, start, timed / counted * WINDOW_S * 1000 / watched))
        ratios.append(watched / mean_step_ms(ends, start - WINDOW_S / 2, start))
        delays.append(end - start - WINDOW_S)
    window_ms = WINDOW_S * 1000
    print(f"{mode}: each window's lost ms:", *(f"{loss:.0f}" for loss in losses))
    name = f"{mode}: a window of top, less the lost time"
    judge(name, window_ms, window_ms - median(losses), "ms", most=1.05)
    ratio, error = mean(ratios), stdev(ratios) / sqrt(WINDOWS)
    name = f"{mode}: whole windows do not contradict that"
    check(name, ratio - 2 * error <= 1.05, f"{ratio:.3f} ± {error:.3f}")
    judge(f"{mode}: top's longest delay, 1 s", max(delays) * 1000, 1000, "ms", most=1)


def top_of_steps(rig, decoder):
    command = rig.start_cli("top", "--json", "--for", f"{WINDOW_S}s")
    time.sleep(0.5)
    assert decoder.is_right(f"steps {STEPS}")
    result = json.loads(command.communicate()[0])
    return result, {row["name"]: row for row in result["kernels"]}


def top(rig, mode):
    decoder = Decoder(rig, mode).wait()
    rig.run("attach", decoder.pid)
    decoder.ask("run")
    cost_of_top(rig, decoder, mode)
    print(rig.run("top", "--for", "1s"))
    decoder.ask("stop")
    result, rows = top_of_steps(rig, decoder)
    profiled = sorted(decoder.ask(f"profile {STEPS}"), key=lambda row: -row[1] * row[2])[:10]
    check(f"{mode}: the profiler works afterwards", len(profiled) == 10)
    for name, count, us in profiled:
        row = rows[name]
        judge(f"{mode}: {row['short'][-38:]}", row["mean_us"], us, "us", 0.95, 1.05)
        if row["launches"] != count:
            check(f"{mode}: its count is {row['launches']}, of {count}", False)
    check(f"{mode}: counts", all(rows[name]["launches"] == count for name, count, _ in profiled))
    result, rows = top_of_steps(rig, decoder)
    excess = [rows[name]["median_us"] - us for name, _, us in profiled]
    print(f"{mode}: by {result['source']}, times are longer by {min(excess):.1f} to", end=" ")
    print(f"{max(excess):.1f} us, and by {median(excess):.1f} in the median")
    assert decoder.is_right()


def vector_add(rig):
    target = rig.program([compile_to(PROGRAMS / "vector_add.cu", "-O3", kind="program")])
    by_events = median(float(target.tell(str(1 << 24)).split()[0]) for _ in range(3))
    rig.run("attach", target.pid)
    for source in "auto", "cupti", "events", "probes":
        timing = rig.start_cli("time", "--json", "vector_add", "--source", source)
        while timing.poll() is None:
            assert target.tell(str(1 << 24)).split()[1] == "0"
        result = json.load(timing.stdout)
        name = f"time {source} ({result['source']}), the program's events"
        if source == "auto":
            judge(name, result["median_us"], by_events, "us", 0.97, 1.03)
        else:
            report(name, result["median_us"], by_events, "us")


def busywork(rounds, addend):
    return compile_to(PROGRAMS / "busywork.cu", f"-DROUNDS={rounds}", f"-DADDEND={addend}")


def timing(rig, mode):
    decoder = Decoder(rig, mode, busywork(ROUNDS, 12345)).wait()
    rig.run("attach", decoder.pid)
    decoder.ask("run")
    for share, verdict in (1.05, "slower"), (1, "noise"):
        # Identical code would be no patch, so a constant differs.
        cubin = busywork(int(share * ROUNDS), 12347)
        (new,) = rig.cli("replace", "busywork", cubin)["replacements"]
        result = rig.cli("compare", new["patch"], "--launches", 10)
        name = f"{mode}: compare calls {share} times the work {verdict}"
        ratio, step = result["with"]["median_us"] / result["without"]["median_us"], result["step"]
        remark = f"{ratio:.4f} by {result['source']}; step {step['change']:+.4f}, {step['verdict']}"
        remark += f", p = {step['chance']:.3f}"
        check(name, result["verdict"] == verdict, remark)
        rig.run("revert", "--all")
    assert decoder.is_right("stop")


# What is planted, and nan's flags. Then part of the kernel's name, the cause, and the operation.
CAUSES = [
    ("division", [], "DivFunctor", "made", ("FFMA", "FMUL", "FADD", "MUFU")),
    ("f16", ["--inf"], "MulFunctor", "made", "F2F"),
    ("f16", [], "CUDAFunctor_add<c10::Half>", "made", ("FFMA", "FADD")),
    ("triton", ["--inf"], "naive_softmax", "made", "MUFU.EX2"),
    ("triton", [], "naive_softmax", "made", "FMUL"),
    ("f64", [], "log_kernel", "made", ("DFMA", "DMUL", "DADD")),
    ("bf16", [], "rsqrt_kernel", "made", "MUFU.RSQ"),
    ("tensor", [], "nvjet|gemm", "tensor", ("HGMMA", "HMMA")),
    ("memory", [], "MulFunctor", "memory", "LDG"),
]


def describe(found):
    origin = found["origin"] or found["store"]
    values = ", ".join(f"{item['name']}={item['value']}" for item in origin["operands"])
    where = f"block {origin['block'][0]} thread {origin['thread'][0]}"
    place = f"{origin['place']['text']} {lines_of(origin['place'])}"
    return f"{found['cause']} in {found['kernel']['short']}: {place} with {values}, {where}"


def nan(rig, mode):
    decoder = Decoder(rig, mode, "planted").wait()
    rig.env["XDG_CACHE_HOME"] = str(rig.folder)
    rig.run("attach", decoder.pid)
    decoder.ask("run")
    plain, start = step_ms(decoder), time.monotonic()
    search = Waiting(rig, "nan", "--json", "--for", "2s")
    judge(f"{mode}: a machine's first nan starts, 10 s", time.monotonic() - start, 10, "s", most=1)
    watched = step_ms(decoder)
    result = search.result()
    # A loop that has only just started may be slow, which would hide the watch's cost.
    plain = min(plain, *(step_ms(decoder) for _ in range(3)))
    judge(f"{mode}: a step during nan, alone", watched, plain, "ms", most=2)
    kernels = result["kernels"]
    gaps = [f"{kernel['short']}: {kernel['gap']}" for kernel in kernels if kernel["gap"]]
    stores = sum(len(kernel["stores"]) for kernel in kernels)
    check(
        f"{mode}: a clean run is called so",
        not result["found"],
        f"{stores} stores in {len(kernels)} kernels {gaps}",
    )
    for plant, flags, names, cause, operation in CAUSES:
        # A graph shows how one starts, and eager steps how one is found that goes on already.
        search = mode == "graph" and Waiting(rig, "nan", "--json", "--for", "5s", *flags)
        decoder.ask(f"plant {plant}")
        found = (search or Waiting(rig, "nan", "--json", "--for", "5s", *flags)).result()["found"]
        is_right = found and found["cause"] == cause
        is_right = is_right and re.search(names, found["kernel"]["name"])
        is_right = is_right and re.sub(r"^@\S+ ", "", found["origin"]["place"]["text"]).startswith(
            operation
        )
        check(f"{mode}: nan {' '.join(flags)} finds {plant}", is_right, found and describe(found))
        decoder.ask("plant none")
    decoder.ask("stop")
    check(
        f"{mode}: the logits are as before",
        decoder.is_right() and not rig.cli("diff")["differences"],
    )


def main():
    measurements = {"top": top, "timing": timing, "nan": nan}
    names = [name for name in sys.argv[1:] if name in measurements] or measurements
    modes = [mode for mode in ("eager", "graph") if mode in sys.argv] or ["eager", "graph"]
    if "timing" in names:
        with Rig(simulated=False, route="auto") as rig:
            vector_add(rig)
    for name in names:
        for mode in modes:
            with Rig(simulated=False, route="auto") as rig:
                measurements[name](rig, mode)
    print("Goals missed:", ", ".join(missed) or "none")
    return bool(missed)


sys.exit(main())
