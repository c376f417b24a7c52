"""Searches other schedules of a kernel's arithmetic in a running program, and saves the best."""

import argparse
import random
from statistics import median

import cudalive
from workload import Workload, started

STALL_AT, YIELD_AT, REUSE_AT = 105, 109, 122
ARITHMETIC = ("FFMA", "FMUL", "FADD")
# A shorter stall also hurries the results of the instructions before it: none may be an address.
MARGIN = 6


def movable(target: cudalive.Target, kernel: str) -> list[int]:
    """The instructions whose schedule can make results wrong, but cannot make the kernel fault."""
    lines = target.disassemble(kernel)["instructions"]
    plain = [line["text"].startswith(ARITHMETIC) and not line["label"] for line in lines]
    return [i for i in range(MARGIN, len(lines) - 1) if all(plain[i - MARGIN : i + 2])]


def mutate(words: list[int], places: list[int], chance: random.Random) -> list[int]:
    words, i = list(words), chance.choice(places)
    move = chance.choice(["stall", "yield", "swap"])
    if move == "swap":
        words[i], words[i + 1] = words[i + 1], words[i]
    elif move == "yield":
        words[i] ^= 1 << YIELD_AT
    else:
        stall = min(max((words[i] >> STALL_AT & 15) + chance.choice([-1, 1]), 1), 11)
        words[i] = words[i] & ~(15 << STALL_AT) | stall << STALL_AT
    # A reused operand must be the next instruction's, with no other warp in between.
    for near in (i - 1, i, i + 1):
        words[near] &= ~(15 << REUSE_AT)
    return words


def pack(words: list[int]) -> bytes:
    return b"".join(word.to_bytes(16, "little") for word in words)


def measure(workload: Workload, right: str, repeats: int) -> float | None:
    """The median time, or None if a result was wrong."""
    runs = [workload.run() for _ in range(repeats)]
    if any(run.outcome != "ok" for run in runs):
        raise SystemExit("a variant has stopped the program")
    return median(r.microseconds for r in runs) if {r.digest for r in runs} == {right} else None


def is_faster(target: cudalive.Target, kernel: str, code: bytes) -> bool:
    """Leaves the code in place if it is."""
    patch = target.write(kernel, code)
    result = target.compare(patch.ids[0])
    print(f"in turns: {result['difference_us']:+.2f} us, {result['verdict']}")
    if result["verdict"] != "faster":
        patch.revert()
    return bool(result["verdict"] == "faster")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--save", default="tuned.cubin", metavar="FILE")
    parser.add_argument("kernel")
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    chance, kernel, wrong = random.Random(options.seed), options.kernel, 0
    with started(options.command) as (workload, target, right):
        places = movable(target, kernel)
        code = target.read(kernel)
        best = [int.from_bytes(code[at : at + 16], "little") for at in range(0, len(code), 16)]
        first = record = measure(workload, right, 15)
        if not places or first is None or record is None:
            raise SystemExit("this needs a run of arithmetic, and results that are always the same")
        for _ in range(options.variants):
            variant = mutate(best, places, chance)
            with target.write(kernel, pack(variant)):
                time = measure(workload, right, 1)
                # A second look, since the best of many tries is often only the luckiest.
                if time is not None and time < record:
                    time = measure(workload, right, 15)
            wrong += time is None
            if time is not None and time < record:
                best, record = variant, time
        print(f"{options.variants} variants, {wrong} with wrong results")
        print(f"the best takes {record:.2f} us, and the compiler's {first:.2f} us")
        if pack(best) != code and not is_faster(target, kernel, pack(best)):
            print("no variant beats the compiler's schedule, so that one is kept")
        print("saved", target.save(options.save, kernel)["path"])


if __name__ == "__main__":
    main()
