"""cuBLAS and PyTorch kernels on fixed data. Prints a digest of the results for each input line."""

import hashlib
import signal
import sys

import torch

signal.alarm(300)
torch.manual_seed(0)
KINDS = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
pairs = [torch.randn(2, 1024, 1024).to(kind).cuda() for kind in KINDS]
a, b = pairs[0]


def results():
    yield from (left @ right for left, right in pairs)
    yield pairs[2][0][:64] @ pairs[2][1].T
    yield a @ b[0]
    yield a + b
    yield torch.softmax(a, 1)
    yield torch.nn.functional.layer_norm(a, [1024])
    yield torch.nn.functional.gelu(a)
    yield a.sum(0)
    yield a.cumsum(1)
    yield a.sort(1).values


while True:
    digest = hashlib.sha256()
    for result in results():
        digest.update(result.cpu().view(torch.uint8).numpy().tobytes())
    print(digest.hexdigest(), flush=True)
    if not sys.stdin.readline():
        break
