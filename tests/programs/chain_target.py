"""chain_target.py CUBIN eager|graph BLOCKS THREADS KERNEL...: a step launches each kernel once.

It obeys a line at a time, and answers each with the digest of a step's result, or "error N":

| Line | Does before that step |
|---|---|
| step | Nothing |
| reload | Unloads the module, and loads it again |
| run, stop | Takes steps from now on, or no more |
| input INDEX REAL | Changes an element of the first kernel's input |
| place INDEX INTEGER | Changes one of `places` |
"""

import ctypes
import select
import signal
import sys
import zlib
from ctypes import byref, c_float, c_int, c_size_t, c_void_p

cubin, mode, blocks, threads, *names = sys.argv[1:]
count, cuda = int(blocks) * int(threads), ctypes.CDLL("libcuda.so.1")
size = c_size_t(4 * count)


def made(call, *arguments):
    handle = c_void_p()
    assert not call(byref(handle), *arguments)
    return handle


def launch_all():
    for kernel, *pointers in zip(kernels, buffers, buffers[1:], strict=False):
        arguments = (c_void_p * 3)(*map(ctypes.addressof, [*pointers, places]))
        shape = int(blocks), 1, 1, int(threads), 1, 1, 0
        cuda.cuLaunchKernel(kernel, *shape, stream, arguments, None)


def step():
    result = (c_float * count)()
    cuda.cuGraphLaunch(graph, stream) if graph else launch_all()
    error = cuda.cuStreamSynchronize(stream) or cuda.cuMemcpyDtoH_v2(result, buffers[-1], size)
    return f"error {error}" if error else zlib.crc32(result)


def load():
    module = made(cuda.cuModuleLoad, cubin.encode())
    return module, [made(cuda.cuModuleGetFunction, module, name.encode()) for name in names]


def change(buffer, index, value):
    address = c_void_p(buffer.value + 4 * int(index))
    cuda.cuMemcpyHtoD_v2(address, byref(value), c_size_t(4))
    cuda.cuStreamSynchronize(None)


signal.alarm(300)
assert not cuda.cuInit(0)
assert not cuda.cuCtxSetCurrent(made(cuda.cuDevicePrimaryCtxRetain, 0))
(module, kernels), stream = load(), made(cuda.cuStreamCreate, 1)
places, *buffers = (made(cuda.cuMemAlloc_v2, size) for _ in range(len(names) + 2))
cuda.cuMemcpyHtoD_v2(places, (c_int * count)(*range(count)), size)
cuda.cuMemcpyHtoD_v2(buffers[0], (c_float * count)(*range(count)), size)
cuda.cuStreamSynchronize(None)
graph, is_running = None, False
if mode == "graph":
    cuda.cuStreamBeginCapture_v2(stream, 0)
    launch_all()
    template = made(lambda handle: cuda.cuStreamEndCapture(stream, handle))
    graph = made(cuda.cuGraphInstantiateWithFlags, template, c_size_t(0))
print(step(), *(buffer.value for buffer in buffers), flush=True)
while True:
    if is_running and not select.select([sys.stdin], [], [], 0.002)[0]:
        step()
    elif words := sys.stdin.readline().split():
        is_running = words[0] == "run" or (is_running and words[0] != "stop")
        if words[0] == "reload":
            assert not cuda.cuModuleUnload(module)
            module, kernels = load()
        elif words[0] == "input":
            change(buffers[0], words[1], c_float(float(words[2])))
        elif words[0] == "place":
            change(places, words[1], c_int(int(words[2])))
        print(step(), flush=True)
    else:
        break
