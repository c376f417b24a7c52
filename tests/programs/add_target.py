"""Adds two vectors with "torch" or "triton", as each line of input says, and names the result."""

import signal
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def combine(left, right, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(left + at) + tl.load(right + at))


def with_triton(a, b):
    out = torch.empty_like(a)
    combine[(len(a) // 1024,)](a, b, out, 1024)
    return out


signal.alarm(300)
left, right = torch.randn(2, 1 << 16)
known = {"sum": left + right, "product": left * right, "twice the product": 2 * (left * right)}
on_gpu = left.cuda(), right.cuda()
for line in sys.stdin:
    result = (with_triton if line.strip() == "triton" else torch.add)(*on_gpu).cpu()
    print(next((name for name in known if torch.equal(result, known[name])), "other"), flush=True)
