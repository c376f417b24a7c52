"""Compiling the tests' CUDA sources as a user's build would."""

import hashlib
import re
import subprocess

from .locks import locked
from .rig import CACHE, ROOT, gpu_capability

PROGRAMS = ROOT / "tests/programs"
PAIRS, CALLERS = PROGRAMS / "pairs.cu", PROGRAMS / "callers.cu"


HEADERS = [PROGRAMS / "board.h", PROGRAMS / "shapes.h", ROOT / "examples/headroom.cuh"]


def compile_to(source, *flags, kind="cubin", arch=None):
    """Kept in the build folder, by the source and the flags. -rdc=true links too."""
    arch = arch or (gpu_capability() or "9.0").replace(".", "")
    inputs = [path.read_bytes() for path in [source, *HEADERS]]
    key = hashlib.sha256(repr((inputs, flags, arch)).encode()).hexdigest()[:16]
    result = CACHE / f"{source.stem}-{key}.{kind}"
    with locked(result.name):
        if not result.exists():
            linking = ["-dlink"] if "-rdc=true" in flags and kind == "cubin" else []
            what = [] if kind == "program" else [f"-{kind}"]
            command = ["nvcc", f"-arch=sm_{arch}", *what, *linking, *flags, source, "-o", result]
            subprocess.run(command, check=True)
    return result


def large_plugin():
    return compile_to(PROGRAMS / "plugin.cu", "-DVALUE=0x100", "-DBALLAST")


def shared_plugin():
    flags = ["-DVALUE=0x100", "-Xcompiler=-fPIC,-fno-gnu-unique"]
    return compile_to(PROGRAMS / "plugin.cu", *flags, kind="shared")


def list_pairs():
    """The number of each kernel of pairs.cu, and whether the simulated driver can run it."""
    found = re.findall(
        r"^#if (HAS|SIMPLE)\((\d+)\)\n(?:(?!#if [HS]).*\n)*?KERNEL\((\w+)\)",
        PAIRS.read_text(),
        re.M,
    )
    return {name: (int(number), kind == "SIMPLE") for kind, number, name in found}


class PairTarget:
    def __init__(self, rig, *flags, **options):
        self.start(
            rig, compile_to(PAIRS, *flags), [4, 1, 0] if rig.simulated else [4, 128, 512], **options
        )
        for name in ["bias", "gain", "taps"]:
            self.ask(f"set {name}")

    def start(self, rig, cubin, shape, **options):
        program = rig.build / "tests/programs/pair_target"
        self.target = rig.program([program, cubin, *shape], **options)

    def ask(self, command, error=0):
        """All that the program prints, which ends with the digest of a kernel's output."""
        lines = [self.target.tell(command)]
        while not lines[-1].startswith("= "):
            assert lines[-1], "the program has ended"
            lines.append(self.target.line())
        assert lines[-1].endswith(f" error {error}"), (command, lines)
        return lines

    def results(self, name):
        return [self.ask(f"run {name}"), self.ask(f"replay {name}")]
