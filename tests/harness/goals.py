"""Holding a benchmark's figures to their goals."""

from .timing import report

missed = []


def judge(name, ours, theirs, unit, least=None, most=None):
    ratio = ours / theirs
    goal = f"at most {most}" if least is None else f"{least} to {most}"
    report(name, ours, theirs, unit, goal)
    if not (least or 0) <= ratio <= most:
        missed.append(name)


def check(name, is_met, remark=""):
    print(f"{name:46} {'yes' if is_met else 'NO'}  {remark}", flush=True)
    if not is_met:
        missed.append(name)
