"""Strings that the target's Triton keeps about the kernels that it has compiled.

Triton's cache has only a hash of a kernel's constants, but the process holds them as text. Any
data of the program's can look like that text, so it is never run, and only suggests what to hash.
"""

import ast
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from target import Target

LONGEST = 32 << 10
# A str object of 64 hex digits, from its length on. Python's versions differ in what follows that.
HASH = re.compile(rb"@\0\0\0\0\0\0\0.{16}(?:.{8})??([0-9a-f]{64})\0", re.DOTALL)


def around(data: bytes, needle: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The text before each occurrence, and from it on, as far as the nearest NULs."""
    at = data.find(needle)
    while at >= 0:
        before, after = data[max(at - LONGEST, 0) : at], data[at : at + LONGEST]
        yield before.rpartition(b"\0")[2], after.partition(b"\0")[0]
        at = data.find(needle, at + 1)


def parameter_names(text: bytes) -> tuple[str, ...] | None:
    """The parameter names of the def that the text starts with."""
    for end in list(re.finditer(rb"\)\s*(->[^:\n]*)?:", text))[:8]:
        try:
            (function,) = ast.parse(text[: end.end()].decode(errors="replace") + " pass").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
        assert isinstance(function, ast.FunctionDef)
        return tuple(argument.arg for argument in function.args.args)
    return None


class Heap:
    """Searches the target's heap. Each property reads the memory at its first use."""

    def __init__(self, target: Target, kernels: set[str]) -> None:
        self.target, self.kernels = target, kernels

    @functools.cached_property
    def launches(self) -> list[tuple[str, str]]:
        """The keys of JITFunction's kernel_cache: a list of (type, specialisation), and options."""
        found = set()
        for data in self.target.heap():
            for before, after in around(data, b")]{'"):
                if (start := before.find(b"[(")) >= 0:
                    found.add((before[start:] + b")]", after[2:]))
        return [(a.decode(errors="replace"), b.decode(errors="replace")) for a, b in sorted(found)]

    @functools.cached_property
    def sources(self) -> tuple[list[str], dict[str, set[tuple[str, ...]]]]:
        """Possible hashes of JIT functions, and the parameter names in each kernel's old source."""
        hashes: set[bytes] = set()
        parameters: dict[str, set[tuple[str, ...]]] = {name: set() for name in self.kernels}
        names = "|".join(map(re.escape, self.kernels))
        header = re.compile(rf"def ({names}) *\([^\0]{{1,{LONGEST}}}".encode())
        for data in self.target.heap():
            hashes.update(HASH.findall(data))
            at = 0
            while match := header.search(data, at):
                if found := parameter_names(match[0]):
                    parameters[match[1].decode()].add(found)
                at = match.end(1)
        return sorted(map(bytes.decode, hashes)), parameters

    @functools.cached_property
    def cache_folders(self) -> list[Path]:
        """The TRITON_CACHE_DIR folders that the program set after its start, if the user's own."""
        found = {
            after.partition(b"=")[2]
            for data in self.target.heap()
            for _, after in around(data, b"TRITON_CACHE_DIR=")
        }
        folders = [self.target.folder / os.fsdecode(path) for path in sorted(found) if path]
        return [one for one in folders if os.path.isdir(one) and one.stat().st_uid == os.geteuid()]
