"""triton_matmul_target.py float16|float32: keeps launching a matmul whose tiles are too small.

It ends after ten minutes. To any line it answers with the digest of its product. The factors are
small whole numbers, so every sum is exact, whatever its order.
"""

import select
import signal
import sys
import zlib

import torch
import triton
import triton.language as tl

SIZE, FIRST_BLOCK = 2048, 32


@triton.jit
def matmul(a, b, c, size, BLOCK: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, size, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows[:, None] * size + inner)
        right = tl.load(b + inner[:, None] * size + columns)
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(c + rows[:, None] * size + columns, total)


def step():
    for _ in range(8):
        grid = SIZE // FIRST_BLOCK, SIZE // FIRST_BLOCK
        matmul[grid](a, b, c, SIZE, BLOCK=FIRST_BLOCK, DEPTH=32, num_stages=2)
    torch.cuda.synchronize()


signal.alarm(600)
dtype = getattr(torch, sys.argv[1])
a, b = (torch.randint(-3, 4, (SIZE, SIZE), device="cuda").to(dtype) for _ in range(2))
c = torch.zeros(SIZE, SIZE, device="cuda")
step()
print("ready", flush=True)
while True:
    if not select.select([sys.stdin], [], [], 0)[0]:
        step()
    elif sys.stdin.readline():
        c.zero_()
        step()
        print(zlib.crc32(c.cpu().numpy()), flush=True)
    else:
        break
