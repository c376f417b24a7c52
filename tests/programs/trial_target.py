"""Keeps launching KERNEL(in, out, n) of a cubin through the driver API, for ten minutes at most.

The input is 1, 2, 3 ... up to 1000, over and over. It obeys lines, and answers with JSON:

| Line | Does | Answer |
|---|---|---|
| result | One more step | The first values of the output, and the digest of all |
| pause, resume | Takes no steps by itself, or does again | As for result |
| times | Nothing | The milliseconds of each step since the last answer |
| copy | Copies both buffers to pinned memory, and within the GPU | The milliseconds of each |
"""

import argparse
import ctypes
import json
import mmap
import select
import signal
import struct
import sys
import threading
import time
import zlib
from ctypes import byref, c_int, c_size_t, c_void_p

PAGE, NON_BLOCKING, GLOBAL_MODE, RELAXED_MODE, MAPPED = 2 << 20, 1, 0, 2, 2

parser = argparse.ArgumentParser()
parser.add_argument("cubin")
parser.add_argument("kernel")
parser.add_argument("--count", type=int, default=16)
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--tile", type=int, help="values for each block; by default its threads")
parser.add_argument("--shared", type=int, default=0)
parser.add_argument("--memory", choices=["plain", "async", "pieces", "host"], default="plain")
parser.add_argument("--graph", action="store_true", help="from a graph without a template")
parser.add_argument("--halves", action="store_true", help="each step launches half of it first")
parser.add_argument("--capturing", action="store_true", help="another thread keeps capturing")
parser.add_argument("--rest", type=float, default=0.002, help="seconds between two steps")
options = parser.parse_args()
cuda, size = ctypes.CDLL("libcuda.so.1"), c_size_t(4 * options.count)


def call(name, *arguments):
    result = getattr(cuda, name)(*arguments)
    assert result == 0, f"{name} gave {result}"


def make(name, *arguments):
    call(name, byref(made := c_void_p()), *arguments)
    return made


def map_pieces():
    """As PyTorch's expandable segments are: page by page, in a large range, and after a hole.

    The last page is mapped, and the GPU has no access to it yet.
    """
    start = make("cuMemAddressReserve", c_size_t(16 << 30), c_size_t(0), c_void_p(), c_size_t(0))
    kind, access = (c_int * 8)(1, 0, 1, 0), (c_int * 3)(1, 0, 3)
    last = 4 + size.value // PAGE
    for page in [0, *range(2, last + 1)]:
        place = c_void_p(start.value + page * PAGE), c_size_t(PAGE)
        memory = make("cuMemCreate", c_size_t(PAGE), kind, c_size_t(0))
        call("cuMemMap", *place, c_size_t(0), memory, c_size_t(0))
        if page != last:
            call("cuMemSetAccess", *place, access, c_size_t(1))
    return c_void_p(start.value + 3 * PAGE - 4096)


def allocate():
    if options.memory == "pieces":
        return map_pieces()
    if options.memory == "async":
        return make("cuMemAllocAsync", size, stream)
    return make("cuMemAllocHost_v2" if options.memory == "host" else "cuMemAlloc_v2", size)


def upload(memory, data):
    call("cuMemcpyHtoD_v2", memory, data, c_size_t(len(data)))
    return memory


def launch(count, into):
    values = first, c_void_p() if options.kernel == "indirect" else output, c_int(count)
    arguments = (c_void_p * 3)(*map(ctypes.addressof, values))
    shape = count // (options.tile or options.threads), 1, 1, options.threads, 1, 1
    call("cuLaunchKernel", kernel, *shape, options.shared, into, arguments, None)


def launch_all(into):
    for count in [options.count // 2] * options.halves + [options.count]:
        launch(count, into)


def capture(into):
    call("cuStreamBeginCapture_v2", into, GLOBAL_MODE)
    launch_all(into)
    time.sleep(0.002)
    call("cuStreamEndCapture", into, byref(template := c_void_p()))
    executable = make("cuGraphInstantiateWithFlags", template, c_size_t(0))
    call("cuGraphDestroy", template)
    return executable


def keep_capturing():
    try:
        call("cuCtxSetCurrent", context)
        own = make("cuStreamCreate", NON_BLOCKING)
        while True:
            call("cuGraphExecDestroy", capture(own))
    finally:
        signal.raise_signal(signal.SIGTERM)


def step():
    global output
    start = time.perf_counter()
    if options.memory == "async" and not graph:
        call("cuMemFreeAsync", output, stream)
        output = allocate()
    call("cuGraphLaunch", graph, stream) if graph else launch_all(stream)
    call("cuStreamSynchronize", stream)
    times.append(1000 * (time.perf_counter() - start))


def result():
    step()
    values = ctypes.create_string_buffer(size.value)
    call("cuMemcpyDtoH_v2", values, output, size)
    return {"values": struct.unpack_from("4f", values), "digest": zlib.crc32(values)}


def time_copy(name, to):
    start = time.perf_counter()
    for memory in source, output:
        call(name, to, memory, size, stream)
    call("cuStreamSynchronize", stream)
    return 1000 * (time.perf_counter() - start)


def time_copies():
    ways = {"host": ("cuMemAllocHost_v2", "DtoH"), "gpu": ("cuMemAlloc_v2", "DtoD")}
    places = {way: (f"cuMemcpy{to}Async_v2", make(name, size)) for way, (name, to) in ways.items()}
    return {way: sorted(time_copy(*place) for _ in range(9))[4] for way, place in places.items()}


signal.alarm(600)
call("cuInit", 0)
call("cuCtxSetCurrent", context := make("cuDevicePrimaryCtxRetain", 0))
stream, module = make("cuStreamCreate", NON_BLOCKING), make("cuModuleLoad", options.cubin.encode())
kernel = make("cuModuleGetFunction", module, options.kernel.encode())
source, output, times = allocate(), allocate(), []
call("cuStreamSynchronize", stream)
period = struct.pack("1000f", *range(1, 1001))
first = upload(source, (period * (options.count // 1000 + 1))[: size.value])
if options.kernel == "indirect":
    first = upload(make("cuMemAlloc_v2", c_size_t(16)), bytes(source) + bytes(output))
if options.kernel == "packed":
    first = c_void_p(~source.value)
if options.kernel == "wild":
    far = ctypes.addressof(ctypes.c_char.from_buffer(pages := mmap.mmap(-1, 4096)))
    call("cuMemHostRegister_v2", c_void_p(far), c_size_t(len(pages)), MAPPED)
    first = c_void_p(~far)
if options.kernel == "weighted":
    upload(make("cuModuleGetGlobal_v2", None, module, b"weight"), struct.pack("f", 5))
graph, is_running = capture(stream) if options.graph else None, True
step()
if options.capturing:
    call("cuThreadExchangeStreamCaptureMode", byref(c_int(RELAXED_MODE)))
    threading.Thread(target=keep_capturing, daemon=True).start()
print("ready", flush=True)
while True:
    if is_running and not select.select([sys.stdin], [], [], options.rest)[0]:
        step()
    elif word := sys.stdin.readline().strip():
        is_running = word == "resume" or (is_running and word != "pause")
        answer = times if word == "times" else time_copies() if word == "copy" else result()
        print(json.dumps(answer), flush=True)
        times.clear()
    else:
        break
