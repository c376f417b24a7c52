"""rank_target.py CUBIN: the first launches of a PyTorch kernel, and of `scale` from that cubin.

Under torchrun, even ranks launch eagerly, and odd ones in a graph that was captured before any
launch. Each writes what it saw to rankN.json. Alone, it answers each line with the same JSON.
"""

import ctypes
import json
import os
import signal
import sys
import zlib
from pathlib import Path

import torch

COUNT, BLOCK = 4096, 256


def check(result):
    assert result == 0, f"CUDA error {result}"


signal.alarm(240)
rank = os.environ.get("RANK")
values = torch.arange(1, COUNT + 1, dtype=torch.float32).cuda()
slopes = torch.linspace(-4, 4, COUNT).cuda()
scaled = torch.zeros(COUNT).cuda()
cuda, module, scale = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
check(cuda.cuModuleLoad(ctypes.byref(module), os.fsencode(sys.argv[1])))
check(cuda.cuModuleGetFunction(ctypes.byref(scale), module, b"scale"))


def step():
    arguments = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (values, scaled)]
    pointers = (ctypes.c_void_p * 2)(*map(ctypes.addressof, arguments))
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    check(cuda.cuLaunchKernel(scale, COUNT // BLOCK, 1, 1, BLOCK, 1, 1, 0, stream, pointers, None))
    return torch.nn.functional.hardsigmoid(slopes)


def replayed():
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()
    graph.replay()
    torch.cuda.synchronize()
    return result


def describe(result):
    factors = sorted(set((scaled.cpu() / values.cpu()).tolist()))
    return json.dumps({"factors": factors[:4], "digest": zlib.crc32(result.cpu().numpy())})


if rank:
    Path(f"rank{rank}.json").write_text(describe(replayed() if int(rank) % 2 else step()))
else:
    step()
    print("ready", flush=True)
    while sys.stdin.readline():
        print(describe(step()), flush=True)
