"""triton_target.py CACHE: runs Triton kernels without PyTorch, through any libcuda.

Each line of input is Python, and is answered with what the launches in it have stored into `out`:
a JSON object of the words that are not 0, by their index.
"""

import ctypes
import json
import os
import signal
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

WORDS = 4096
cuda = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    assert (result := getattr(cuda, name)(*arguments)) == 0, f"{name} gives {result}"


def made_by(name, *arguments):
    call(name, ctypes.byref(handle := ctypes.c_void_p()), *arguments)
    return handle


class Buffer:
    def __init__(self, dtype=tl.int32, offset=0):
        self.dtype, self.offset = dtype, offset

    def data_ptr(self):
        return memory.value + self.offset


def flatten(types, values):
    for type, value in zip(types, values, strict=True):
        if isinstance(type, tuple):
            yield from flatten(type, value)
        elif type.startswith("*"):
            yield ctypes.c_uint64(value.data_ptr())
        elif type != "constexpr":
            yield ctypes.c_float(value) if type == "fp32" else ctypes.c_int64(value)


class Launcher:
    def __init__(self, source, metadata):
        self.types, self.metadata = source.signature.values(), metadata

    def __call__(self, x, y, z, stream, function, _packed, _launch, _enter, _exit, *arguments):
        if not Driver.launches:
            return
        values = [*flatten(self.types, arguments), ctypes.c_uint64(), ctypes.c_uint64()]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        block, shared = (32 * self.metadata.num_warps, 1, 1), self.metadata.shared
        call("cuLaunchKernel", function, x, y, z, *block, shared, None, pointers, None)


def load_binary(name, cubin, shared, device):
    module = made_by("cuModuleLoadData", cubin)
    return module, made_by("cuModuleGetFunction", module, name.encode()), 0, 0, 1024


class Driver:
    """What Triton asks of its own, which needs PyTorch and a C compiler."""

    launches = True  # the simulated driver runs only simple kernels, so others are just loaded
    launcher_cls = Launcher
    utils = SimpleNamespace(
        load_binary=load_binary, get_device_properties=lambda _: {"max_shared_mem": 1 << 17}
    )

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return None

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_benchmarker(self):
        """The first configuration wins."""
        return lambda launch, quantiles: launch() or [1, 1, 1]


def run(line, scope):
    words = (ctypes.c_int32 * WORDS)()
    call("cuMemcpyHtoD_v2", memory, words, ctypes.c_size_t(4 * WORDS))
    exec(line, scope)
    call("cuStreamSynchronize", None)
    call("cuMemcpyDtoH_v2", words, memory, ctypes.c_size_t(4 * WORDS))
    return {index: word for index, word in enumerate(words) if word}


def keep_key(folder):
    """Each process would spend a second on hashing Triton's library."""
    path = Path(folder) / f"triton-key-{Path(triton.__file__).stat().st_ctime_ns}"
    if not path.exists():
        (draft := path.with_suffix(f".{os.getpid()}")).write_text(triton.runtime.cache.triton_key())
        draft.replace(path)
    triton.runtime.cache.triton_key = path.read_text


signal.alarm(300)
keep_key(sys.argv[1])
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1), 0, 0, 0)  # PR_SET_PTRACER_ANY
call("cuInit", 0)
call("cuCtxSetCurrent", made_by("cuDevicePrimaryCtxRetain", 0))
memory = made_by("cuMemAlloc_v2", ctypes.c_size_t(4 * WORDS))
triton.runtime.driver.set_active(Driver())
sys.path[0] = ""
sys.dont_write_bytecode = True
scope = {"out": Buffer(), "Buffer": Buffer, "Driver": Driver, "tl": tl, "triton": triton}
for line in sys.stdin:
    try:
        print(json.dumps(run(line, scope)), flush=True)
    except Exception:
        print(json.dumps(traceback.format_exc()), flush=True)
