"""What a user has around cudalive: small sources and their builds, a program, and the tools."""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from .locks import locked
from .rig import CACHE


def build(rig, name, source, *flags, arch="sm_90", kind="cubin"):
    """Writes NAME.cu, which includes none of the test's files, and gives the path of NAME.KIND.

    The same source and flags are compiled once. For any other build there is nvcc().
    """
    key = hashlib.sha256(repr((name, source, flags, arch, kind)).encode()).hexdigest()[:16]
    kept, result = CACHE / f"{name}-{key}.{kind}", rig.folder / f"{name}.{kind}"
    (rig.folder / f"{name}.cu").write_text(source)
    with locked(kept.name):
        if not kept.exists():
            nvcc(rig, f"-{kind}", f"-arch={arch}", *flags, f"{name}.cu", "-o", kept)
    return shutil.copyfile(kept, result)


def save(rig, name, text):
    (rig.folder / name).write_text(text)
    return name


def output_of(*argv, cwd=None):
    return subprocess.run(argv, cwd=cwd, capture_output=True, text=True, check=True).stdout


def nvcc(rig, *arguments):
    subprocess.run(["nvcc", *map(str, arguments)], cwd=rig.folder, check=True)


def toolkit_folder():
    """The toolkit that nvcc says it lies in. The nvcc on the PATH may be a script elsewhere."""
    command = ["nvcc", "--dryrun", "-E", "-x", "cu", os.devnull]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return Path(re.search(r"_HERE_=(.*)", said)[1]).resolve().parent


def mix(value, name="mix"):
    """A kernel whose constant tells how it was compiled. In sm_90 code that lies at MIX_PLACE."""
    return f'extern "C" __global__ void {name}(int *p) {{ p[blockIdx.x] ^= {value}; }}\n'


MIX_PLACE = "mix+0x64"


def mix_constant(rig, kernel="mix"):
    return re.search(r"LOP3\.LUT R\d+, R\d+, (0x\w+)", rig.run("disasm", kernel))[1]


def open_mix(rig):
    rig.cli("open", build(rig, "old", mix("0x1111")))


class Loader:
    """A process that loads modules when it is told to."""

    def __init__(self, rig):
        self.target = rig.program([rig.build / "tests/programs/load_target"])
        self.pid = self.target.pid

    def load(self, path, *kernels):
        assert self.target.tell("\t".join([str(path), *kernels])) == "loaded"


def attach_mix(rig, *flags):
    program = Loader(rig)
    program.load(build(rig, "old", mix("0x1111")), "mix")
    rig.cli("attach", program.pid, *flags)
    return program


def wrap_tool(rig, tool, script):
    """A daemon that starts later runs this shell script for the tool, which is $REAL.

    $HERE is the rig's folder.
    """
    path = rig.folder / "wrappers/bin" / tool
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\nREAL='{shutil.which(tool)}' HERE='{rig.folder}'\n{script}\n")
    path.chmod(0o755)
    rig.env["PATH"] = f"{path.parent}:{os.environ['PATH']}"


# For wrap_tool: makes the file "paused", and waits for the file "go".
PAUSE = 'touch "$HERE/paused"; for _ in $(seq 1200); do [ -e "$HERE/go" ] || sleep 0.05; done'


def unshare(*flags):
    """The command that gives another one namespaces of its own."""
    if subprocess.run(["unshare", *flags, "true"], capture_output=True).returncode:
        pytest.skip("needs namespaces")
    return ["unshare", *flags]
