"""A pipelined Triton matrix product."""

import os

import torch
import triton
import triton.language as tl

from workload import COUNT, Graphs, find_ptx, serve

SIZE, TILE = 512, 64


@triton.jit
def matmul(a, b, c, size: tl.constexpr, tile: tl.constexpr):
    rows = (tl.program_id(0) * tile + tl.arange(0, tile))[:, None]
    columns = (tl.program_id(1) * tile + tl.arange(0, tile))[None, :]
    total = tl.zeros((tile, tile), tl.float32)
    for start in range(0, size, tile):
        inner = start + tl.arange(0, tile)
        left = tl.load(a + rows * size + inner[None, :])
        total += tl.dot(left, tl.load(b + inner[:, None] * size + columns))
    tl.store(c + rows * size + columns, total)


@triton.jit
def scale(source, result):
    places = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(result + places, tl.load(source + places) * 1027.0)


torch.manual_seed(0)
# With small integers every sum is exact, however many warps and stages the soak chooses.
a, b = torch.randint(-8, 9, (2, SIZE, SIZE), device="cuda").half()
values = torch.arange(COUNT, dtype=torch.float32, device="cuda")
replayed = torch.zeros_like(values)
torch.cuda.synchronize()


def launch_in(stream):
    with torch.cuda.stream(torch.cuda.ExternalStream(stream.value)):
        scale[(COUNT // 512,)](values, replayed)


graphs = Graphs(launch_in, replayed.data_ptr())


def step():
    product, scaled = torch.zeros(SIZE, SIZE, device="cuda"), torch.zeros_like(values)
    matmul[SIZE // TILE, SIZE // TILE](a, b, product, SIZE, TILE, num_stages=3)
    scale[(COUNT // 512,)](values, scaled)
    ways = {"eager": scaled.cpu().numpy().tobytes(), **graphs.results()}
    return product.cpu().numpy().tobytes(), ways


serve(step, lambda: find_ptx(os.environ["TRITON_CACHE_DIR"]), tunable=["matmul", __file__])
