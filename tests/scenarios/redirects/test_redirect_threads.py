"""Replacements under the continuous launches of eight threads."""

import json
import subprocess
import time

import pytest

from harness.redirects import Checks, Talker, build_target, connect, side_by_side
from harness.sources import PROGRAMS, compile_to

REPLACEMENTS, SETTLED_AFTER, SAMPLE_EVERY, LIMIT_S = 1000, 100, 50, 120
SHAPES = {
    1: {"block": "64", "grid": "cdiv(arg4,64)"},
    2: {"block": "128", "grid": "cdiv(arg4,256)", "shared": "50000"},
}


def gpu_mib(program):
    """The process's own where NVML knows it by this pid, since the GPU may be shared."""
    query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    for row in subprocess.run(query, capture_output=True, text=True, timeout=20).stdout.split("\n"):
        pid, _, mib = row.partition(", ")
        if pid == str(program.pid) and mib.isdigit():
            return int(mib)
    return int(program.ask("memory")) >> 20


class Lanes:
    """Reports only the first failure of each kind in each thread."""

    def __init__(self, checks, program):
        self.checks, self.program, self.reported = checks, program, set()

    def run_only(self, version, when):
        lanes = json.loads(self.program.ask("lanes"))
        for name, lane in lanes.items():
            ran = [i for i in range(3) if lane["versions"] >> i & 1]
            faults = lane["faults"].split() + ["another version"] * (ran != [version])
            for fault in faults:
                if (name, fault) not in self.reported:
                    self.reported.add((name, fault))
                    self.checks.fail(f"{when}: {name}: {fault}; {ran} ran, {version} is in place")
        return {name: lane["launches"] for name, lane in lanes.items()}


def build(version):
    if version == 0:
        return build_target("sequence")
    return compile_to(PROGRAMS / "sequence.cu", f"-DVERSION={version}")


@pytest.mark.soak
def test_a_thousand_replacements_lose_no_launch_and_no_memory(gpu):
    gpu.daemon()
    files, memory, done = side_by_side(build, [0, *SHAPES]), {}, 0
    with Checks() as checks:
        program = Talker(gpu, files[0]).ready()
        lanes = Lanes(checks, program)
        lanes.run_only(0, "before")
        program.attach()
        call, start = connect(gpu), time.monotonic()
        with checks.step("a replacement"):
            for done in range(1, REPLACEMENTS + 1):
                version, what = 2 - done % 2, f"replacement {done}"
                path = str(files[version])
                result = call("code.replace", kernel="count_launch", path=path, **SHAPES[version])
                (replacement,) = result["replacements"]
                assert (replacement["strategy"], result["route"]) == ("redirect", "agent"), result
                lanes.run_only(version, what)
                (patch,) = call("patch.list")["patches"]
                assert patch["launches"] > 0 and patch["missed"] == 0, (what, patch)
                if done % SAMPLE_EVERY == 0:
                    memory[done] = gpu_mib(program)
                assert time.monotonic() - start < LIMIT_S, f"the time is up at {what}"
        print(f"{done} replacements in {time.monotonic() - start:.1f} s; MiB after each: {memory}")
        checks.reverted(gpu)
        print("launches:", lanes.run_only(0, "reverted"))
        # The graphs that come and go may hold some memory at any one moment.
        early = [mib for count, mib in memory.items() if count <= SETTLED_AFTER]
        if early and min(list(memory.values())[-3:]) > max(early):
            checks.fail(f"the GPU's memory has grown: {memory}")
