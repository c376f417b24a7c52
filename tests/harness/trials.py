"""programs/trial_target.py, and new code for its kernels."""

import json
import sys
from pathlib import Path

from .sources import PROGRAMS, compile_to

TRIED, PLANTED = PROGRAMS / "tried.cu", PROGRAMS / "planted.cu"
MATMUL = PROGRAMS / "triton_matmul_target.py"
STORE = "out[i] = in[i] * GAIN; // store"
STATUSES = {"same": 0, "within_tolerance": 0, "different": 6, "faulted": 7, "hung": 8}
# New statements for scale. The loop reads an input that never changes, for a minute at most.
STRAY = "out[i + (i == 5 ? 1LL << 33 : 0)] = in[i] * GAIN; // store"
ENDLESS = """for (long long turn = 0; turn < 1LL << 28 && *(volatile float *)in > 0; turn++)
    *(volatile float *)out = 0;"""


class Tried:
    def __init__(self, rig, kernel="scale", *flags, source=TRIED, waits=True):
        self.rig, self.kernel, self.source = rig, kernel, source
        script = PROGRAMS / "trial_target.py"
        self.target = rig.program([sys.executable, script, compile_to(source), kernel, *flags])
        self.pid = self.target.pid
        if waits:
            self.wait()

    def wait(self):
        assert self.target.line() == "ready"
        self.before = self.ask()
        self.rig.cli("attach", self.pid)
        return self

    def ask(self, word="result"):
        return json.loads(self.target.tell(word))

    def is_as_before(self):
        return self.ask() == self.before

    def edited(self, statement=STORE, name="new.cu"):
        """A copy of tried.cu in which scale has that statement."""
        (path := self.rig.folder / name).write_text(TRIED.read_text().replace(STORE, statement))
        return path

    def trial(self, verdict, *arguments):
        """Checks the verdict and its exit status, and gives the one kernel's trial."""
        result = self.rig.cli("try", *arguments, status=STATUSES[verdict])
        assert result["verdict"] == verdict, result
        (trial,) = result["trials"]
        return trial

    def capture(self, *flags, name="one.launch"):
        self.rig.cli("capture", self.kernel, "-o", self.rig.folder / name, *flags)
        return self.rig.folder / name


def planted(rig, count=1 << 20, *flags):
    shape = ["--count", count, "--threads", 256, "--tile", 1024, "--shared", 4096]
    return Tried(rig, "mirror", *shape, *flags, source=PLANTED)


class Matmul:
    GRID = "cdiv(size,BLOCK),cdiv(size,BLOCK)"

    def __init__(self, rig, dtype="float16"):
        self.target = rig.program([sys.executable, MATMUL, dtype])
        assert self.target.line(120) == "ready"
        self.before = self.target.tell("result")
        rig.cli("attach", self.target.pid)

    def is_as_before(self):
        return self.target.tell("result") == self.before


def sandboxes(rig):
    """The process ids of those that its daemon has started."""
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        try:
            fields = dict(line.split(":\t") for line in status.read_text().splitlines()[:7])
            is_its = str(rig.socket).encode() in status.with_name("environ").read_bytes()
        except (OSError, ValueError):
            continue
        found += [int(fields["Pid"])] * (is_its and fields["Name"] == "cudalive-sandbo")
    return found
