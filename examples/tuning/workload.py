"""A program like main.c: it answers each line with a digest of its results, and a time."""

import select
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import cudalive


class Run(NamedTuple):
    outcome: str  # "ok", "crash" or "hang"
    digest: str = ""
    microseconds: float = 0


class Workload:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process

    def run(self, timeout: float = 5) -> Run:
        assert self.process.stdin and self.process.stdout
        try:
            self.process.stdin.write(b"\n")
        except BrokenPipeError:
            return Run("crash")
        if not select.select([self.process.stdout], [], [], timeout)[0]:
            return Run("hang")
        words = self.process.stdout.readline().decode().split()
        if not words or words[0] == "error":
            return Run("crash")
        return Run("ok", words[0], float(words[1]))

    def end(self) -> None:
        self.process.kill()
        self.process.wait()


@contextmanager
def started(command: list[str]) -> Iterator[tuple[Workload, cudalive.Target, str]]:
    """Gives the program, the same as a target, and the digest of its right results."""
    argv, pipe = ["cudaliv", "run", "--", *command], subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, bufsize=0) as process:
        workload = Workload(process)
        try:
            first = workload.run(timeout=60)
            if first.outcome != "ok":
                raise SystemExit(f"{command[0]} gave no result; try it by itself")
            with cudalive.attach(process.pid, fast=True) as target:
                yield workload, target, first.digest
        finally:
            workload.end()
