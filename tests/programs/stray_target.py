"""stray_target.py cupy|triton|graph FAR: scatters by indices, one of which a line sets to FAR.

`graph` replays Triton's kernel from a graph of PyTorch's. It says "ready", and at the end whether
the program got an error.
"""

import select
import signal
import sys

PLACE, BLOCK, FAR = 5 * 64 + 37, 64, int(sys.argv[2])
SOURCE = """
extern "C" __global__ void scatter(const int *places, float *out)
{
	out[places[blockIdx.x * blockDim.x + threadIdx.x]] = 1;
}
"""

signal.alarm(120)
if sys.argv[1] == "cupy":
    import cupy

    places, out = cupy.arange(8 * BLOCK, dtype="i"), cupy.zeros(8 * BLOCK, dtype="f")
    kernel, wait = cupy.RawKernel(SOURCE, "scatter", ("-lineinfo",)), cupy.cuda.Device().synchronize

    def launch():
        kernel((8,), (BLOCK,), (places, out))
else:
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def scatter(places, out, BLOCK: tl.constexpr):
        at = tl.load(places + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
        tl.store(out + at, 1.0)  # the stray store

    places = torch.arange(8 * BLOCK, dtype=torch.int32, device="cuda")
    out, wait = torch.zeros(8 * BLOCK, device="cuda"), torch.cuda.synchronize

    def launch():
        scatter[(8,)](places, out, BLOCK, num_warps=2)


launch()
if sys.argv[1] == "graph":
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch()
    launch = graph.replay
print("ready", flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    launch()
    wait()
try:
    # This first use of a kernel comes while the fault is awaited.
    places[PLACE] = FAR
    launch()
    wait()
    print("no error", flush=True)
except Exception as error:
    print(str(error).splitlines()[0], flush=True)
