"""The kernels of triton_decode_target.py and triton_graph_target.py. Tests edit a copy of this."""

import torch
import triton
import triton.language as tl

ROWS, COLUMNS, DEPTH = 16, 64, 64


@triton.jit(do_not_specialize=["rows"])
def matmul(x, w, y, rows, N: tl.constexpr, K: tl.constexpr, TILE: tl.constexpr, STEP: tl.constexpr):
    row = tl.program_id(0) * 16 + tl.arange(0, 16)[:, None]
    column = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((16, TILE), tl.float32)
    for start in range(0, K, STEP):
        inner = start + tl.arange(0, STEP)
        left = tl.load(x + row * K + inner[None, :], mask=row < rows, other=0.0)
        total = tl.dot(left, tl.load(w + column * K + inner[:, None]), total)
    tl.store(y + row * N + column, total, mask=row < rows)


def linear(x, weight, dtype):
    flat = x.reshape(-1, x.shape[-1]).contiguous()
    (rows, depth), columns = flat.shape, len(weight)
    y = torch.empty(*x.shape[:-1], columns, dtype=dtype, device=x.device)
    grid = triton.cdiv(rows, ROWS), columns // COLUMNS
    matmul[grid](flat, weight, y, rows, columns, depth, COLUMNS, DEPTH, num_warps=4, num_stages=2)
    return y


@triton.autotune([triton.Config({"TILE": 128 * w}, num_warps=w) for w in (1, 2, 4)], key=["count"])
@triton.jit
def scale(x, y, count, FACTOR: tl.constexpr, TILE: tl.constexpr):
    places = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(y + places, tl.load(x + places, mask=places < count) * FACTOR, mask=places < count)


def scaled(x, factor):
    y = torch.empty_like(x)
    scale[lambda meta: (triton.cdiv(x.numel(), meta["TILE"]),)](x, y, x.numel(), factor)
    return y
