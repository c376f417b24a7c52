"""forked_target.py eager|graph BLOCKS FIRST SECOND [BETWEEN]: two launches of so many nanoseconds.

They run side by side. All threads but some of the last block's first warp end at once. The second
comes after BETWEEN launches of another kernel, which last until shortly before the first ends.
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

static __device__ void wait(unsigned nanoseconds)
{
    for (unsigned long long start = now(); now() - start < nanoseconds;)
        ;
}

extern "C" __global__ void waiter(unsigned nanoseconds)
{
    bool is_last = blockIdx.x + blockIdx.y + blockIdx.z + 3 == gridDim.x + gridDim.y + gridDim.z;
    if (is_last && threadIdx.x % 2 && !threadIdx.y && !threadIdx.z)
        wait(nanoseconds);
}

extern "C" __global__ void filler(unsigned nanoseconds)
{
    wait(nanoseconds);
}
"""

blocks, first, second = map(int, sys.argv[2:5])
between = int(sys.argv[5]) if sys.argv[5:] else 0
grid, block = (blocks // 10, 5, 2) if blocks > 1 else (1,), (15, 3, 3)
kernel, filler = (cupy.RawKernel(SOURCE, name) for name in ("waiter", "filler"))
main, side = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))


def fork():
    side.wait_event(main.record())
    with main:
        kernel(grid, block, (cupy.uint32(first),))
    with side:
        for _ in range(between):
            filler((1,), (1,), (cupy.uint32((first - second // 2) // between),))
        kernel(grid, block, (cupy.uint32(second),))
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
