"""Captures of the frameworks' own kernels. bench/trials.py takes all of a decode loop's."""

import sys

import pytest

from harness.board import wait_for
from harness.sources import PROGRAMS

EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
ASYNCHRONOUS = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
CASES = {
    "tables of pointers": ("batched_solve", "trsm", {}),
    "tables of pointers, expandable": ("batched_solve", "trsm", EXPANDABLE),
    "tensor maps, expandable": ("tensor_maps", "doubling", EXPANDABLE),
    "tensor maps, cudaMallocAsync": ("tensor_maps", "doubling", ASYNCHRONOUS),
    "CuPy": ("cupy_arrays", "sqrt", {}),
    "JAX": ("jax_arrays", "", {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.2"}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_frameworks_launch_is_captured_and_replayed(gpu, case):
    kind, pattern, env = CASES[case]
    target = gpu.program([sys.executable, PROGRAMS / "library_calls_target.py", kind], env=env)
    digest = target.line(120)
    gpu.cli("attach", target.pid)

    def launched():
        return [k for k in gpu.cli("kernels", pattern, "--loaded")["kernels"] if k["launches"]]

    kernel = wait_for(launched, "no launch has come")[0]
    (capture,) = gpu.cli("capture", kernel["address"], "-o", "one.launch")["captures"]
    print(kernel["short"], capture["bytes"], len(capture["buffers"]))
    assert "left the memory as" in gpu.run("replay", "one.launch")
    assert target.tell("digest") == digest
