"""What every workload says to the soak.

A workload repeats one step for as long as it runs. The step has a model, whose result never
changes, and a small kernel that multiplies 0, 1, 2 ... by FACTOR, which the soak patches.

Its first line of output names that kernel, its source and the count of its values. It answers each
line of input with the digests of a step that began after that line, and with the number of steps so
far whose model went wrong. All lines are JSON.
"""

import ctypes
import json
import re
import select
import signal
import struct
import subprocess
import sys
import zlib
from pathlib import Path

FACTOR = 1027.0
COUNT = 4096
SOURCE = Path(__file__).with_name("scale.cu")
TILED = SOURCE.with_name("scale_tiled.cu")
TILED_SHAPE = ["--block", "64", "--grid", f"cdiv({COUNT},128)", "--shared", "60000"]
LIFETIME_S = 3600
WARM_UP_STEPS = 3


def ptx_literal(value):
    return "0f" + struct.pack(">f", value).hex().upper()


def find_ptx(folder):
    """The name and file of the kernel with FACTOR, among those that a JIT compiler has written."""
    files = Path(folder).glob("**/*.ptx")
    (path,) = (path for path in files if ptx_literal(FACTOR) in path.read_text())
    return re.search(r"\.entry\s+(\w+)", path.read_text())[1], path


def check(result):
    assert result == 0, f"CUDA error {result}"


class Extension:
    """scale.cu, built by nvcc and launched through the driver in the current context."""

    def __init__(self, arch="native"):
        subprocess.run(["nvcc", f"-arch={arch}", "-cubin", SOURCE, "-o", "scale.cubin"], check=True)
        self.cuda, module, self.function = ctypes.CDLL("libcuda.so.1"), *pointers(0, 0)
        check(self.cuda.cuModuleLoad(ctypes.byref(module), b"scale.cubin"))
        check(self.cuda.cuModuleGetFunction(ctypes.byref(self.function), module, b"scale"))

    def launch(self, source, result, count=COUNT, threads=256, stream=None):
        values = pointers(source, result)
        arguments = (ctypes.c_void_p * 2)(*map(ctypes.addressof, values))
        shape = count // threads, 1, 1, threads, 1, 1
        check(self.cuda.cuLaunchKernel(self.function, *shape, 0, stream, arguments, None))


def pointers(*values):
    return [ctypes.c_void_p(value) for value in values]


def serve(step, describe=lambda: ("scale", SOURCE), count=COUNT):
    """step() gives the bytes of the model's result and of the scaled values."""
    signal.alarm(LIFETIME_S)
    for _ in range(WARM_UP_STEPS):
        reference, _ = step()
    kernel, source = describe()
    print(json.dumps({"kernel": kernel, "source": str(source), "count": count}), flush=True)
    wrong = 0
    while True:
        asked = select.select([sys.stdin], [], [], 0)[0]
        if asked and not sys.stdin.readline():
            return
        model, scaled = step()
        wrong += model != reference
        if asked:
            answer = {"model": zlib.adler32(model), "scaled": zlib.adler32(scaled), "wrong": wrong}
            print(json.dumps(answer), flush=True)
