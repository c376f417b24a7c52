"""Kernels of PyTorch, CuPy and JAX programs are redirected, in their old graphs too."""

import json

import pytest

from harness.redirects import Checks, command, framework
from workloads.workload import FACTOR, TILED, find_ptx, ptx_literal, tiled_shape

XLA_FLAGS = {
    "direct": "--xla_gpu_enable_command_buffer=",
    "command_buffer": "--xla_gpu_enable_command_buffer=FUSION --xla_gpu_graph_min_graph_size=1",
}


def check_factors(rig, checks, program, replace):
    """replace(factor) gives the arguments of the command."""
    before = json.loads(program.ask(""))

    def shows(what, factor):
        for way, seen in json.loads(program.ask("")).items():
            checks.equal(f"{what}: {way}", seen, before[way] | {"factors": [str(factor)]})

    shows("before", FACTOR)
    program.attach()
    shows("attached", FACTOR)
    for factor in [5.0, 9.0]:
        with checks.step(what := f"the factor {factor}"):
            checks.redirected(what, command(rig, "replace", *replace(factor)))
            shows(what, factor)
            shows(f"{what}, again", factor)
            checks.counted(what, rig)
    checks.reverted(rig)
    shows("reverted", FACTOR)


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_another_block_and_grid_eagerly_and_in_an_old_graph(gpu, name):
    def replace(factor):
        source = gpu.folder / "tiled.cu"
        source.write_text(TILED.read_text().replace(f"{FACTOR}f", f"{factor}f"))
        return "scale", source, *tiled_shape()

    gpu.daemon()
    with Checks() as checks:
        check_factors(gpu, checks, framework(gpu, name).ready(), replace)


@pytest.mark.parametrize("way", XLA_FLAGS)
def test_a_fusion_of_xlas_with_changing_buffers(gpu, way):
    def replace(factor):
        kernel, ptx = find_ptx(gpu.folder / "xla")
        edited = gpu.folder / "fusion.ptx"
        edited.write_text(ptx.read_text().replace(ptx_literal(FACTOR), ptx_literal(factor)))
        return kernel, edited

    gpu.daemon()
    env = {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "XLA_FLAGS": f"--xla_dump_to=xla --xla_dump_emitter_re=ptx {XLA_FLAGS[way]}",
    }
    with Checks() as checks:
        program = framework(gpu, "jax", env).ready()
        thunks = "".join(path.read_text() for path in gpu.folder.glob("xla/*thunk_sequence*"))
        checks.equal("XLA has a command buffer", "kCommandBuffer" in thunks, way != "direct")
        check_factors(gpu, checks, program, replace)
