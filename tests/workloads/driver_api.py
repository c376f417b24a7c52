"""The driver API alone. The simulated driver, a test double, can run this one too."""

import ctypes
import os
import struct

from workload import Extension, check, graphs_and_latecomer, pointers, serve

# The simulated driver runs one thread a block, and sm_90 only.
COUNT = 16
ARCH = "sm_90" if "CUDASIM_CONTROL" in os.environ else "native"

cuda = ctypes.CDLL("libcuda.so.1")
context, source, result = pointers(0, 0, 0)
values = struct.pack(f"{COUNT}f", *range(COUNT))
size = ctypes.c_size_t(len(values))
check(cuda.cuInit(0))
check(cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
check(cuda.cuCtxSetCurrent(context))
for memory in source, result:
    check(cuda.cuMemAlloc_v2(ctypes.byref(memory), size))
check(cuda.cuMemcpyHtoD_v2(source, values, size))
extension = Extension(ARCH).load()
graphs, late = graphs_and_latecomer(extension, source.value, result.value, COUNT, 1, ARCH)


def fetch(memory):
    copy = ctypes.create_string_buffer(len(values))
    check(cuda.cuCtxSetCurrent(context))
    check(cuda.cuMemcpyDtoH_v2(copy, memory, size))
    return copy.raw


def step():
    check(cuda.cuMemcpyHtoD_v2(source, values, size))
    check(cuda.cuMemcpyHtoD_v2(result, bytes(len(values)), size))
    extension.launch(source.value, result.value, COUNT, threads=1)
    return fetch(source), {"eager": fetch(result), **graphs.results()}


serve(step, count=COUNT, late=late)
