"""What every workload says to the soak.

A workload repeats one step for as long as it runs. The step has a model, whose result never
changes, and a small kernel that multiplies 0, 1, 2 ... by FACTOR, which the soak patches. That
kernel runs in one or more ways: eagerly, in a graph from the start, and in graphs that come and go.

Its first line of output names that kernel, its source and the count of its values, and may offer
more: "tunable" is a Triton kernel of the model with its file, and "late" a kernel that is loaded
only for a moment, at the line "late". It answers each line of input with the digests of a step that
began after that line, and with the number of steps so far whose model went wrong. All of its output
is JSON.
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
LATE_KERNEL = "latecomer"
LIFETIME_S = 3600
WARM_UP_STEPS = 3
NON_BLOCKING = THREAD_LOCAL = 1


def ptx_literal(value):
    return "0f" + struct.pack(">f", value).hex().upper()


def tiled_shape(count=COUNT, block=64, shared=60000):
    """The flags of a replacement from TILED, if that is compiled for this block and room."""
    return ["--block", str(block), "--grid", f"cdiv({count},2*{block})", "--shared", str(shared)]


def find_ptx(folder):
    """The name and file of the kernel with FACTOR, among those that a JIT compiler has written."""
    files = Path(folder).glob("**/*.ptx")
    (path,) = (path for path in files if ptx_literal(FACTOR) in path.read_text())
    return re.search(r"\.entry\s+(\w+)", path.read_text())[1], path


def check(result):
    assert result == 0, f"CUDA error {result}"


class Graphs:
    """Runs the small kernel in graphs without templates, in the current context.

    launch(stream) puts the kernel into that stream, and has it write at the address `result`.
    """

    def __init__(self, launch, result, count=COUNT):
        self.cuda, self.launch, self.count = ctypes.CDLL("libcuda.so.1"), launch, count
        self.stream, self.context, self.result = pointers(0, 0, result)
        check(self.cuda.cuCtxGetCurrent(ctypes.byref(self.context)))
        check(self.cuda.cuStreamCreate(ctypes.byref(self.stream), NON_BLOCKING))
        self.run(launch)
        self.old = self.capture()

    def capture(self):
        graph, executable, no_flags = pointers(0, 0, 0)
        check(self.cuda.cuStreamBeginCapture_v2(self.stream, THREAD_LOCAL))
        self.launch(self.stream)
        check(self.cuda.cuStreamEndCapture(self.stream, ctypes.byref(graph)))
        check(self.cuda.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, no_flags))
        check(self.cuda.cuGraphDestroy(graph))
        return executable

    def run(self, launch):
        """The bytes that launch(stream) leaves."""
        values = ctypes.create_string_buffer(4 * self.count)
        check(self.cuda.cuMemsetD32Async(self.result, 0, ctypes.c_size_t(self.count), self.stream))
        launch(self.stream)
        # As libraries do around their calls. Under a debugger it waits for that launch.
        check(self.cuda.cuCtxPushCurrent_v2(self.context))
        check(self.cuda.cuCtxPopCurrent_v2(None))
        check(self.cuda.cuStreamSynchronize(self.stream))
        check(self.cuda.cuMemcpyDtoH_v2(values, self.result, ctypes.c_size_t(len(values))))
        return values.raw

    def replay(self, executable):
        return self.run(lambda stream: check(self.cuda.cuGraphLaunch(executable, stream)))

    def results(self):
        passing = self.capture()
        results = {"old graph": self.replay(self.old), "passing graph": self.replay(passing)}
        check(self.cuda.cuGraphExecDestroy(passing))
        return results


class Extension:
    """scale.cu, built by nvcc and launched through the driver in the current context."""

    def __init__(self, arch="native", kernel="scale"):
        command = ["nvcc", f"-arch={arch}", "-cubin", f"-Dscale={kernel}", SOURCE]
        subprocess.run([*command, "-o", f"{kernel}.cubin"], check=True)
        self.cuda, self.kernel = ctypes.CDLL("libcuda.so.1"), kernel

    def load(self):
        self.module, self.function = pointers(0, 0)
        name, function = self.kernel.encode(), ctypes.byref(self.function)
        check(self.cuda.cuModuleLoad(ctypes.byref(self.module), name + b".cubin"))
        check(self.cuda.cuModuleGetFunction(function, self.module, name))
        return self

    def launch(self, source, result, count=COUNT, threads=256, stream=None):
        values = pointers(source, result)
        arguments = (ctypes.c_void_p * 2)(*map(ctypes.addressof, values))
        shape = count // threads, 1, 1, threads, 1, 1
        check(self.cuda.cuLaunchKernel(self.function, *shape, 0, stream, arguments, None))


def graphs_and_latecomer(extension, source, result, count=COUNT, threads=256, arch="native"):
    """Graphs for the extension, and the function that serve() calls at the line "late"."""
    latecomer, launch = Extension(arch, LATE_KERNEL), (source, result, count, threads)
    graphs = Graphs(lambda stream: extension.launch(*launch, stream), result, count)

    def late():
        latecomer.load()
        values = graphs.run(lambda stream: latecomer.launch(*launch, stream))
        check(latecomer.cuda.cuModuleUnload(latecomer.module))
        return values

    return graphs, late


def pointers(*values):
    return [ctypes.c_void_p(value) for value in values]


def serve(step, describe=lambda: ("scale", SOURCE), count=COUNT, late=None, tunable=None):
    """step() gives the bytes of the model's result, and for each way those of the scaled values."""
    signal.alarm(LIFETIME_S)
    for _ in range(WARM_UP_STEPS):
        reference, _ = step()
    kernel, source = describe()
    facts = {"kernel": kernel, "source": str(source), "count": count}
    print(json.dumps(facts | {"late": late and LATE_KERNEL, "tunable": tunable}), flush=True)
    wrong = 0
    while True:
        asked = select.select([sys.stdin], [], [], 0)[0]
        if asked and not (line := sys.stdin.readline()):
            return
        model, scaled = step()
        wrong += model != reference
        if asked:
            scaled = {"late": late()} if line.strip() == "late" else scaled
            digests = {way: zlib.adler32(values) for way, values in scaled.items()}
            answer = {"model": zlib.adler32(model), "scaled": digests, "wrong": wrong}
            print(json.dumps(answer), flush=True)
