"""A capture file, and the memory in it."""

import functools
import importlib
import importlib.util
import mmap
import os
import subprocess
import tempfile
from typing import Any

from .connection import Connection, Json, find_cudaliv

# The struct module's format letters, which NumPy takes too. Neither has bf16.
FORMATS = {"u8": "B", "u16": "H", "u32": "I", "u64": "Q", "s8": "b", "s16": "h", "s32": "i"}
FORMATS |= {"s64": "q", "f16": "e", "bf16": "H", "f32": "f", "f64": "d"}


def as_array(memory: memoryview, type: str) -> Any:
    if type not in FORMATS:
        raise ValueError(f"{type!r} is no type; give one of {', '.join(FORMATS)}")
    size = int(type.lstrip("usbf")) // 8
    memory = memory[: len(memory) - len(memory) % size]
    if not importlib.util.find_spec("numpy"):
        letter: Any = FORMATS["u16" if type == "f16" else type]
        return memory.cast(letter)
    numpy = importlib.import_module("numpy")
    values = numpy.frombuffer(memory, FORMATS[type])
    return (values.astype("I") << 16).view("f") if type == "bf16" else values


class Buffer:
    """The memory from a pointer's target up to the next buffer or the end of its allocation.

    Its values are NumPy arrays where NumPy is installed, with bf16 as float32. Otherwise they are
    memoryviews, which hold f16 and bf16 as raw bits. If no type is given, the values are bytes,
    unless the kernel's mangled name gives their type.
    """

    def __init__(self, capture: "Capture", info: Json) -> None:
        self.capture, self.info = capture, info

    def _values(self, state: str, type: str | None) -> Any:
        start = self.info["offset"]
        memory = self.capture.memory[state][start : start + self.info["size"]]
        return as_array(memory, type or self.info["type"] or "u8")

    def before(self, type: str | None = None) -> Any:
        return self._values("before", type)

    def after(self, type: str | None = None) -> Any:
        return self._values("after", type)


class Capture:
    """A capture file, usable wherever a path is. `info` is the result of launch.describe."""

    def __init__(self, connection: Connection, info: Json) -> None:
        self.connection, self.info, self.path = connection, info, str(info["path"])

    def __fspath__(self) -> str:
        return self.path

    @property
    def buffers(self) -> list[Buffer]:
        return [Buffer(self, info) for info in self.info["buffers"]]

    def argument(self, index: int) -> Buffer:
        """The buffer that this argument points to. For a structure, its first buffer."""
        for buffer in self.buffers:
            if (buffer.info["kind"], buffer.info["argument"]) == ("argument", index):
                return buffer
        raise LookupError(f"argument {index} has no buffer of its own; see the capture's buffers")

    @functools.cached_property
    def memory(self) -> dict[str, memoryview]:
        """All captured memory, under the keys "before" and "after" the launch."""
        states = {}
        with tempfile.TemporaryDirectory() as folder:
            self.connection.call("launch.describe", {"path": self.path, "unpack": folder})
            for state in "before", "after":
                with open(os.path.join(folder, state), "rb") as file:
                    states[state] = memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
        return states

    def replay(self, *tool: str) -> "subprocess.CompletedProcess[str]":
        """Runs cudaliv replay, under a command such as ncu if one is given."""
        command = [*tool, find_cudaliv() or "cudaliv", "replay", self.path]
        return subprocess.run(command, capture_output=True, text=True, errors="replace")
