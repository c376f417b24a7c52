"""The memory that a test shares with its target's kernels: programs/board.h."""

import ctypes
import mmap
import os
import time

FIRST = 0x11110000
SECOND = 0x22220000
OTHER = 0x33330000


def wait_for(condition, what, timeout=10):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out: {what() if callable(what) else what}"
        time.sleep(0.001)
    return value


def map_struct(kind, file):
    os.ftruncate(file, ctypes.sizeof(kind))
    return kind.from_buffer(mmap.mmap(file, 0))


class Board(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_uint32)
        for name in ("stop", "gate", "blocks", "rounds", "error", "torn", "wrong", "side_rounds")
    ] + [(name, ctypes.c_uint32 * 512) for name in ("first", "second", "other")]

    def values(self, row="first"):
        return set(getattr(self, row)[: self.blocks])

    def clear(self, row):
        ctypes.memset(getattr(self, row), 0, 4 * self.blocks)

    def fresh(self, row="first"):
        """What the blocks store from now on, which also shows that they run."""
        # Twice, since a block may have had the older value in a register the first time.
        for _ in range(2):
            self.clear(row)
            wait_for(lambda: 0 not in self.values(row), lambda: f"no output; error {self.error}")
        return self.values(row)

    def next_values(self):
        """What each block stores next. It spins, for tests that do this very often."""
        self.clear("first")
        deadline = time.monotonic() + 10
        while 0 in (values := self.values()):
            assert time.monotonic() < deadline, f"no output; error {self.error}"
            os.sched_yield()
        return values

    def shows(self, value, row="first"):
        assert self.fresh(row) == {value}
        assert (self.error, self.wrong) == (0, 0)
