"""forked_target.py eager|graph BLOCKS LONG SHORT: two launches that wait for so many nanoseconds.

They run side by side. All warps but the last block's first end at once.
"""

import select
import sys

import cupy

SOURCE = r"""
static __device__ unsigned long long now()
{
    unsigned long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}

extern "C" __global__ void waiter(unsigned nanoseconds)
{
    if (threadIdx.x >= 32 || blockIdx.x + 1 < gridDim.x)
        return;
    for (unsigned long long start = now(); now() - start < nanoseconds;)
        ;
}
"""

blocks, *waits = map(int, sys.argv[2:])
kernel = cupy.RawKernel(SOURCE, "waiter")
main, side = (cupy.cuda.Stream(non_blocking=True) for _ in waits)


def fork():
    side.wait_event(main.record())
    for stream, wait in zip((main, side), waits, strict=True):
        with stream:
            kernel((blocks,), (128,), (cupy.uint32(wait),))
    main.wait_event(side.record())


fork()
graph = None
if sys.argv[1] == "graph":
    main.begin_capture()
    fork()
    graph = main.end_capture()
print("ready", flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    if graph:
        graph.launch(main)
    else:
        fork()
    main.synchronize()
