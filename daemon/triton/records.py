"""Finding a loaded kernel in Triton's cache, by its content."""

import json
import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from protocol import Refusal


@dataclass
class Argument:
    """A parameter of the compiled kernel. A tuple or a tensor descriptor makes several."""

    name: str
    type: str  # as MLIR has it
    is_divisible: bool


@dataclass
class Record:
    """What the cache has of one compilation."""

    folder: Path
    metadata: dict[str, Any]
    num_warps: int  # as requested; the metadata's count includes warp specialisation
    ptx_version: int
    file: str | None  # the source that first led to this entry
    arguments: list[Argument]
    source_ir: str  # as the code generator made it
    ir_path: Path  # the IR of the first stage after source_ir
    ir: str = ""  # that stage, from toolchain.read_ir()


def sections(image: bytes) -> dict[bytes, bytes]:
    try:
        (table,) = struct.unpack_from("<Q", image, 0x28)
        size, count, strings = struct.unpack_from("<HHH", image, 0x3A)
        rows = [struct.unpack_from("<I20xQQ", image, table + i * size) for i in range(count)]
        names = image[rows[strings][1] :][: rows[strings][2]]
    except (struct.error, IndexError, OverflowError):
        return {}
    return {names[name:].partition(b"\0")[0]: image[at : at + size] for name, at, size in rows}


def similarity(image: bytes, other: bytes, kernel: str) -> int:
    """Rates how alike two cubins are, from 0 (the kernel's code differs) to 3 (identical).

    The driver need not keep the rest of a cubin as it is.
    """
    if image == other:
        return 3
    ours, theirs, code = sections(image), sections(other), f".text.{kernel}".encode()
    if code not in ours or ours[code] != theirs.get(code):
        return 0
    return 2 if ours.get(b".debug_line") == theirs.get(b".debug_line") else 1


def unescape(text: str) -> str:
    """Decodes the escapes in an MLIR string."""

    def byte(match: re.Match[bytes]) -> bytes:
        return bytes.fromhex(match[1].decode()) if len(match[1]) == 2 else match[1]

    return os.fsdecode(re.sub(rb"\\([0-9A-F]{2}|.)", byte, text.encode()))


def read_record(cubin: Path) -> Record:
    def text(suffix: str) -> str:
        return cubin.with_suffix(suffix).read_text(encoding="utf-8", errors="replace")

    def find(pattern: str, where: str) -> str:
        if match := re.search(pattern, where):
            return match[1]
        raise ValueError(f"nothing matches {pattern}")

    try:
        metadata, source = json.loads(text(".json")), text(".source")
        num_warps = int(find(r'"ttg\.num-warps" = (\d+)', text(".ttgir")))
        ptx_version = int(find(r"\.version (\d+\.\d+)", text(".ptx")).replace(".", ""))
        header = find(r"tt\.func public (.*)", source)
    except (OSError, ValueError) as error:
        raise Refusal(
            "bad_format",
            f"Triton's cache lacks its IR in {cubin.parent} ({error}); restart the program with "
            "Triton 3.6, and without TRITON_STORE_BINARY_ONLY",
        ) from None
    file = re.search(r'(?m)^#loc = loc\("(.*)":\d+:\d+\)$', source)
    arguments = [
        Argument(unescape(name), type, "tt.divisibility" in attributes)
        for type, attributes, name in re.findall(r'%[^ :]+: (.*?)( \{.*?\})? loc\("(.*?)"', header)
    ]
    first = cubin.with_suffix(".ttir")
    return Record(
        cubin.parent,
        metadata,
        num_warps,
        ptx_version,
        unescape(file[1]) if file else None,
        arguments,
        source,
        first if first.exists() else cubin.with_suffix(".ttgir"),
    )


class Caches:
    def __init__(self) -> None:
        self.entries: dict[str, list[str]] = {}
        self.cubins: dict[tuple[str, str], list[tuple[Path, bytes]]] = {}

    def _cubins(self, folder: str, kernel: str) -> list[tuple[Path, bytes]]:
        if folder not in self.entries:
            self.entries[folder] = sorted(os.listdir(folder))
        if (folder, kernel) not in self.cubins:
            paths = (f"{folder}/{entry}/{kernel[:150]}.cubin" for entry in self.entries[folder])
            readable = [Path(path) for path in paths if os.access(path, os.R_OK)]
            self.cubins[folder, kernel] = [(path, path.read_bytes()) for path in readable]
        return self.cubins[folder, kernel]

    def find(self, folders: list[Path], kernel: str, image: bytes) -> list[Record]:
        """The records that best match the cubin.

        There can be several, from compilations that differ only in what has no effect on the
        cubin.
        """
        real = dict.fromkeys(os.path.realpath(folder) for folder in folders)
        found = [
            (similarity(image, content, kernel), path)
            for folder in real
            if os.access(folder + "/", os.R_OK | os.X_OK)
            for path, content in self._cubins(folder, kernel)
        ]
        best = max((degree for degree, _ in found), default=0)
        paths = {path.parent.name: path for degree, path in found if degree and degree == best}
        records, refusal = [], None
        for path in paths.values():
            try:
                records.append(read_record(path))
            except Refusal as incomplete:
                refusal = incomplete
        if refusal and not records:
            raise refusal
        return records
