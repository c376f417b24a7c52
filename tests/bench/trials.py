"""capture, try and the check of replace, against their goals.

trials.py [decode|stall|check|ratio|fault]... [eager|graph|expandable]...
"""

import sys
import time
from statistics import median

from harness.decode import Decoder
from harness.goals import check, judge, missed
from harness.redirects import Watch
from harness.rig import Rig
from harness.timing import report
from harness.trials import MATMUL, PLANTED, Matmul, Tried, planted

MIB, SAVES = 1 << 20, 12
WAYS = {
    "eager": ("eager", {}),
    "graph": ("graph", {}),
    "expandable": ("graph", {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}),
}


def new_rig():
    return Rig(simulated=False, route="auto", checks=True)


def decode_in(way):
    with new_rig() as rig:
        rig.env |= WAYS[way][1]
        decoder = Decoder(rig, WAYS[way][0]).wait()
        rig.cli("attach", decoder.pid)
        decoder.ask("steps 2")
        decoder.ask("run")
        kernels = [
            kernel for kernel in rig.cli("kernels", "--loaded")["kernels"] if kernel["launches"]
        ]
        seconds = []
        for kernel in kernels:
            start = time.monotonic()
            result = rig.cli("capture", kernel["address"], "-o", "one.launch", status=None)
            if "error" in result:
                reason = result["error"]["message"].rpartition(" is not captured: ")[2]
                print(f"  {kernel['short']}: {reason}", flush=True)
            else:
                seconds.append(time.monotonic() - start)
        remark = f"{len(seconds)} of {len(kernels)}, in {median(seconds or [0]):.1f} s each"
        check(
            f"decode, {way}: 90% of the kernels trusted", len(seconds) >= 0.9 * len(kernels), remark
        )
        check(f"decode, {way}: the same logits throughout", decoder.is_right("stop"))


def decode(ways):
    for way in ways or WAYS:
        decode_in(way)


def stall_of(mib):
    """The longest that a capture holds a step up, a bare copy to the host, and its seconds."""
    with new_rig() as rig:
        program = Tried(rig, "scale", "--count", mib * MIB // 8, "--threads", 256, "--rest", 0)
        copies, stalls, seconds = program.ask("copy"), [], []
        for _ in range(3):
            program.ask("times")
            start = time.monotonic()
            program.capture()
            seconds.append(time.monotonic() - start)
            steps = program.ask("times")
            stalls.append(max(steps) - median(steps))
        print(f"  {mib} MiB: stalls {[round(s, 2) for s in stalls]} ms; bare copies {copies} ms")
        return median(stalls), copies["host"], median(seconds)


def stall(_):
    figures = {mib: stall_of(mib) for mib in (128, 512, 1280)}
    for mib, (stalled, copy, seconds) in figures.items():
        judge(f"capture of {mib} MiB: stall, over a bare copy", stalled, copy, "ms", most=2)
        judge(
            "  its time for each GiB, over that at 128 MiB",
            seconds * 1024 / mib,
            figures[128][2] * 8,
            "s",
            most=1.25,
        )


def save_ms(rig, *flags):
    """Each save has new code, whose results differ in every value."""
    text = PLANTED.read_text()
    (source := rig.folder / f"planted{len(flags)}.cu").write_text(text)
    watch, times = Watch(rig, source, *flags), []
    for turn in range(SAVES + 1):
        start = time.monotonic()
        result = watch.save(text.replace("/ 7;", f"/ {100 * len(flags) + turn + 8};"))
        times.append((time.monotonic() - start) * 1000)
        assert [c["verdict"] for c in result["checks"]] == ["different"] * (not flags), result
    watch.target.stop()
    return times[0], median(times[1:])


def warm_check(_):
    with new_rig() as rig:
        planted(rig, 128 * MIB // 8, "--rest", 0)
        (first, checked), (_, bare) = save_ms(rig), save_ms(rig, "--no-check")
        print(f"  a save: {checked:.0f} ms, {bare:.0f} with --no-check; the first {first:.0f}")
        judge("a warm check of 128 MiB adds to a save", max(checked - bare, 0), 100, "ms", most=1)


def ratios_of(rig, program, block):
    """The new time in percent of the old: by try with a warm and a cold L2, and by compare."""
    flags = ["matmul", MATMUL, "--set", f"BLOCK={block}", "--grid", program.GRID]
    tried = rig.cli("try", *flags, "--apply")
    compared = rig.cli("compare", tried["replacements"][0]["patch"])
    rig.cli("revert", "--all")
    warm, cold = tried["trials"][0]["warm"], tried["trials"][0]["cold"]
    old, new = compared["without"]["median_us"], compared["with"]["median_us"]
    times = [f"{each['old_us']:.1f} to {each['new_us']:.1f} us" for each in (warm, cold)]
    print(f"  warm {times[0]}; cold {times[1]}; in the program {old:.1f} to {new:.1f} us")
    return warm["ratio"] * 100, cold["ratio"] * 100, new / old * 100


def ratio(_):
    """The goal is for compute-bound kernels.

    In f16 with BLOCK=128, the time depends on how the buffers' physical pages share the L2 cache.
    """
    for dtype in "float32", "float16":
        with new_rig() as rig:
            program = Matmul(rig, dtype)
            for block in 64, 128:
                warm, cold, live = ratios_of(rig, program, block)
                name = f"{dtype}, BLOCK={block}: try's ratio, compare's"
                if (dtype, block) == ("float16", 128):
                    report(name, warm, live, "%")
                else:
                    judge(name, warm, live, "%", 0.95, 1.05)
                report("  with a cold L2", cold, live, "%")


def fault(_):
    """What new code that faults costs the program. There is no goal."""
    with new_rig() as rig:
        program = planted(rig, 1 << 20, "--rest", 0)
        for command in "replace", "try":
            for flags in ["--", "-DOUT_OF_BOUNDS"], ["--shared", 1024]:
                program.ask("times")
                start = time.monotonic()
                said = rig.run(
                    command, "mirror", PLANTED, *flags, status=7 if command == "try" else 1
                )
                seconds, stalled = time.monotonic() - start, max(program.ask("times"))
                check(
                    f"{command} {flags[-1]}: the program lives",
                    program.is_as_before(),
                    f"{seconds:.1f} s, stalled {stalled:.0f} ms",
                )
                assert command != "try" or "thread" in said, said


MEASUREMENTS = {
    "decode": decode,
    "stall": stall,
    "check": warm_check,
    "ratio": ratio,
    "fault": fault,
}

if __name__ == "__main__":
    for name in [word for word in sys.argv[1:] if word not in WAYS] or MEASUREMENTS:
        MEASUREMENTS[name]([word for word in sys.argv[1:] if word in WAYS])
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)
