"""A Python that has Triton, and programs/triton_target.py."""

import importlib.util
import json
import sys

import pytest

from .rig import CACHE, ROOT

FETCHED = ROOT / ".deps/triton"
FRONT_END = ROOT / "daemon/triton"


def triton_python():
    if importlib.util.find_spec("triton"):
        return sys.executable
    if not (FETCHED / ".complete").exists():
        pytest.skip("needs Triton, which scripts/test installs")
    return FETCHED / "bin/python"


class TritonTarget:
    def __init__(self, rig, env=None):
        self.rig, self.cache = rig, rig.folder / ".triton/cache"
        CACHE.mkdir(exist_ok=True)
        command = [triton_python(), ROOT / "tests/programs/triton_target.py", CACHE]
        self.target = rig.program(command, env={"TRITON_HOME": str(rig.folder)} | (env or {}))

    def run(self, line):
        """The words that the line's launches have stored, by their index."""
        answer = json.loads(self.target.tell(line))
        assert isinstance(answer, dict), answer
        return {int(index): word for index, word in answer.items()}

    def values(self, line):
        return set(self.run(line).values())

    def attach(self, *flags):
        self.rig.cli("attach", self.target.pid, *flags)
