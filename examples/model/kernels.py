"""The Triton kernel that the demo changes while its model runs."""

import triton
import triton.language as tl


# Triton reads annotations as its own types, so the pointers have none.
@triton.jit  # type: ignore[untyped-decorator]
def linear(x, weight, out, width: tl.constexpr, tile: tl.constexpr):  # type: ignore[no-untyped-def]
    rows = tl.program_id(0) * tile + tl.arange(0, tile)
    columns = tl.program_id(1) * tile + tl.arange(0, tile)
    total = tl.zeros((tile, tile), tl.float32)
    for start in range(0, width, 32):
        inner = start + tl.arange(0, 32)
        left = tl.load(x + rows[:, None] * width + inner[None, :])
        right = tl.load(weight + columns[None, :] * width + inner[:, None])
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(out + rows[:, None] * width + columns[None, :], total)
