"""forked_target.py eager|graph BLOCKS FIRST SECOND [BETWEEN]: two launches of so many nanoseconds.

They run side by side. All warps but the last block's first end at once. The second comes after
BETWEEN launches of another kernel.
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

extern "C" __global__ void filler() {}
"""

blocks, first, second = map(int, sys.argv[2:5])
between = int(sys.argv[5]) if sys.argv[5:] else 0
kernel, filler = (cupy.RawKernel(SOURCE, name) for name in ("waiter", "filler"))
main, side = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))


def fork():
    side.wait_event(main.record())
    with main:
        kernel((blocks,), (128,), (cupy.uint32(first),))
    with side:
        for _ in range(between):
            filler((1,), (1,), ())
        kernel((blocks,), (128,), (cupy.uint32(second),))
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
