"""library_calls_target.py KIND: keeps making one kind of call, for five minutes at most.

To any line it answers with the digest of the result.
"""

import select
import signal
import sys
import zlib


def batched_solve():
    """cuBLAS gets tables of pointers."""
    import torch

    sides = torch.rand(64, 16, 8, device="cuda")
    matrices = torch.rand(64, 16, 16, device="cuda").triu() + torch.eye(16, device="cuda")
    return lambda: torch.linalg.solve_triangular(matrices, sides, upper=True).cpu().numpy()


def tensor_maps():
    import torch
    import triton
    from triton.tools.tensor_descriptor import TensorDescriptor

    @triton.jit
    def doubling(source, result):
        place = [triton.language.program_id(0) * 64, 0]
        result.store(place, source.load(place) * 2)

    source = torch.rand(1 << 17, 64, device="cuda")
    result = torch.empty_like(source)

    def step():
        maps = [TensorDescriptor.from_tensor(tensor, [64, 64]) for tensor in (source, result)]
        doubling[(len(source) // 64,)](*maps)
        return result[::512].cpu().numpy()

    return step


def cupy_arrays():
    import cupy

    values = cupy.arange(1 << 20, dtype=cupy.float32)
    return lambda: cupy.sqrt(values).get()


def jax_arrays():
    """All arrays lie in one allocation, which has most of the GPU's memory."""
    import jax
    import numpy

    values, function = jax.numpy.ones((2048, 2048)), jax.jit(lambda x: jax.numpy.tanh(x + 1))
    return lambda: numpy.asarray(function(values))


signal.alarm(300)
step = globals()[sys.argv[1]]()
print(zlib.crc32(step().tobytes()), flush=True)
while True:
    if not select.select([sys.stdin], [], [], 0.001)[0]:
        step()
    elif sys.stdin.readline():
        print(zlib.crc32(step().tobytes()), flush=True)
    else:
        break
