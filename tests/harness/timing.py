"""For the benchmarks."""

import time


def milliseconds(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def report(name, ours, theirs, unit, goal="", ratio=None):
    ratio = ratio or ours / theirs
    print(f"{name:46} {ours:9.1f} {theirs:9.1f} {unit:10} {ratio:6.3f}  {goal}", flush=True)
