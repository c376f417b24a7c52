"""programs/chain_target.py, and commands that wait for something to happen in it."""

import json
import sys

from .sources import PROGRAMS, compile_to

SOURCE = PROGRAMS / "chain.cu"


def line_of(remark, source=SOURCE):
    """Such as "chain.cu:14", for the line that ends with the remark."""
    (number,) = (
        n for n, line in enumerate(source.read_text().splitlines(), 1) if line.endswith(remark)
    )
    return f"{source.name}:{number}"


def lines_of(place):
    return [line.rpartition("/")[2] for line in place["chain"]]


class Chain:
    """The element `index` belongs to `block` and `thread`."""

    def __init__(self, rig, mode="eager", *more, flags=(), **options):
        threads, thread = (1, 0) if rig.simulated else (64, 37)
        self.block, self.thread, self.index = [5, 0, 0], [thread, 0, 0], 5 * threads + thread
        # On a GPU, the addresses that stand for shared memory begin at a random distance from the
        # buffers. A global access that strays into them gives 717.
        self.stray_errors = ["error 700"] if rig.simulated else ["error 700", "error 717"]
        command = [sys.executable, PROGRAMS / "chain_target.py", compile_to(SOURCE, "-lineinfo")]
        kernels = ["first", "square", "pass_on", *more, "scatter"]
        self.target = rig.program([*command, mode, 8, threads, *kernels], **options)
        self.digest, *buffers = self.target.line().split()
        self.buffers, self.tell = list(map(int, buffers)), self.target.tell
        rig.cli("attach", self.target.pid, *flags)

    def is_right(self):
        return self.tell("step") == self.digest


class Waiting:
    """nan or catch, once it has said that it waits."""

    def __init__(self, rig, *arguments):
        self.process = rig.start_cli(*arguments, bufsize=0)
        self.await_words(b"Ctrl-C")

    def await_words(self, words):
        while words not in (line := self.process.stderr.readline()):
            assert line, self.process.stdout.read()

    def text(self):
        output, errors = self.process.communicate(timeout=120)
        assert self.process.returncode == 0, output + errors
        return output.decode()

    def result(self):
        return json.loads(self.text())
