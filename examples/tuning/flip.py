"""Flips bits of a running kernel's instructions, one at a time, and tabulates what happens."""

import argparse
import random
import re
from collections import Counter

import cudalive
from workload import Run, Workload, started

OUTCOMES = ["masked", "wrong", "crash", "hang"]


def plan(options: argparse.Namespace) -> list[tuple[str, str, int]]:
    """Each trial's operation, place and bit."""
    with started(options.command) as (_, target, _):
        lines = target.disassemble(options.kernel)["instructions"]
    sites = [
        (re.sub(r"^@\S+ |[ .].*", "", line["text"]), f"{options.kernel}+{line['offset']}")
        for line in lines
        if line["text"] != "NOP" and re.search(options.only, line["text"])
    ]
    if not sites:
        raise SystemExit(f"no instruction matches '{options.only}'; cudaliv disasm lists them")
    chance = random.Random(options.seed)
    return [(*chance.choice(sites), chance.randint(*options.bits)) for _ in range(options.trials)]


def try_flip(workload: Workload, target: cudalive.Target, place: str, bit: int) -> Run:
    try:
        with target.write(place, flip_bit=bit, force=True):
            run = workload.run()
            if run.outcome != "ok":
                workload.end()
            return run
    except cudalive.Error:
        # The program can be dead before the write has been answered.
        if workload.run().outcome == "crash":
            return Run("crash")
        raise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--only", default="", metavar="PATTERN", help="of the instructions' text")
    parser.add_argument("--bits", type=int, nargs=2, default=[0, 127], metavar=("FIRST", "LAST"))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("kernel")
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    trials, table = plan(options), Counter[tuple[str, str]]()
    while trials:
        with started(options.command) as (workload, target, right):
            # After a crash or a hang, and where the damage lasts, the program starts again.
            while trials:
                operation, place, bit = trials.pop()
                run = try_flip(workload, target, place, bit)
                verdict = "masked" if run.digest == right else "wrong"
                table[operation, verdict if run.outcome == "ok" else run.outcome] += 1
                if run.outcome != "ok" or workload.run().digest != right:
                    workload.end()
                    break
    print(f"{'':8}", *(f"{outcome:>7}" for outcome in OUTCOMES))
    for operation in sorted({operation for operation, _ in table}):
        print(f"{operation:8}", *(f"{table[operation, outcome]:7}" for outcome in OUTCOMES))


if __name__ == "__main__":
    main()
