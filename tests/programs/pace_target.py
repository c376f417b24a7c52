"""pace_target.py CUBIN: "loop" and "await MARK eager" of pace_target.cu, in PyTorch.

The loop launches PyTorch's own kernel of fill_(1). The cubin is that of pace.cu.
"""

import ctypes
import signal
import sys
import time
from statistics import median

import torch

THREADS, BATCH, BATCHES, PATIENCE_S = 128, 400, 5, 15

signal.alarm(300)
values = torch.empty(THREADS, device="cuda")
pinned = torch.zeros(THREADS, dtype=torch.int32).pin_memory()


def batch():
    start = time.perf_counter()
    for _ in range(BATCH):
        values.fill_(1.0)
    elapsed = time.perf_counter() - start
    torch.cuda.synchronize()
    return elapsed * 1e6 / BATCH


def await_mark(mark):
    deadline, seen = time.monotonic() + PATIENCE_S, None
    while seen != mark and time.monotonic() < deadline:
        assert not cuda.cuLaunchKernel(stamp, 1, 1, 1, THREADS, 1, 1, 0, None, arguments, None)
        torch.cuda.synchronize()
        seen = pinned[-1].item()
    return time.monotonic() * 1e6, seen


batch()
cuda, module, stamp = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
assert not cuda.cuModuleLoad(ctypes.byref(module), sys.argv[1].encode())
assert not cuda.cuModuleGetFunction(ctypes.byref(stamp), module, b"stamp")
out = ctypes.c_void_p(pinned.data_ptr())
arguments = (ctypes.c_void_p * 1)(ctypes.addressof(out))
await_mark(1)
print("ready", flush=True)
while words := sys.stdin.readline().split():
    if words[0] == "loop":
        print(median(batch() for _ in range(BATCHES)), int(values[-1].item()), flush=True)
    else:
        print(*await_mark(int(words[1])), flush=True)
