"""framework_target.py torch|cupy|jax: multiplies 1, 2, 3 ... by 1027, beside other work.

It answers each line with JSON: for each way to launch, the factors that it saw and a digest of the
other work. Its graphs are captured before it says "ready".
"""

import ctypes
import json
import signal
import sys
import zlib
from pathlib import Path

import numpy

sys.path.insert(0, str(Path(__file__).parents[1] / "workloads"))
from workload import COUNT, FACTOR, SOURCE, Extension, check  # noqa: E402

VALUES = numpy.arange(1, COUNT + 1, dtype="f")
KERNEL_NODE, COPY_NODE, MEMSET_NODE, WAIT_NODE, RECORD_NODE = 0, 1, 2, 6, 7


def outcome(scaled, *others, values=VALUES):
    factors = sorted({str(factor) for factor in (numpy.asarray(scaled) / values).tolist()})
    return {"factors": factors[:4], "rest": [zlib.crc32(other.tobytes()) for other in others]}


def captured_node_kinds(cuda, stream):
    status, graph, count = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_size_t(1000)
    nodes, kind = (ctypes.c_void_p * count.value)(), ctypes.c_int()
    answers = ctypes.byref(status), None, ctypes.byref(graph), None, None, None
    check(cuda.cuStreamGetCaptureInfo_v3(stream, *answers))
    check(cuda.cuGraphGetNodes(graph, nodes, ctypes.byref(count)))
    for node in nodes[: count.value]:
        check(cuda.cuGraphNodeGetType(ctypes.c_void_p(node), ctypes.byref(kind)))
        yield kind.value


def with_torch():
    import torch

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    weights = torch.randn(256, 256, device="cuda", dtype=torch.bfloat16) / 16
    large = torch.randn(1 << 22, device="cuda")
    sent, fetched = torch.from_numpy(VALUES).pin_memory(), torch.zeros(COUNT).pin_memory()
    values, scaled = torch.zeros(COUNT, device="cuda"), torch.zeros(COUNT, device="cuda")
    hidden, total = torch.zeros(256, 256, device="cuda"), torch.zeros(64, device="cuda")
    side, extension = torch.cuda.Stream(), Extension().load()
    began, ended = torch.cuda.Event(external=True), torch.cuda.Event(external=True)

    def handle():
        return ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)

    def step():
        main = torch.cuda.current_stream()
        began.wait(main)
        side.wait_stream(main)
        with torch.cuda.stream(side):
            start, count = ctypes.c_void_p(total.data_ptr()), ctypes.c_size_t(total.numel())
            check(extension.cuda.cuMemsetD32Async(start, 0x40000000, count, handle()))
            total.add_(large.sum())
        values.copy_(sent, non_blocking=True)
        state = weights
        for _ in range(20):
            state = torch.nn.functional.silu(state @ weights) + weights
        hidden.copy_(state.float())
        extension.launch(values.data_ptr(), scaled.data_ptr(), stream=handle())
        fetched.copy_(scaled, non_blocking=True)
        main.wait_stream(side)
        ended.record(main)

    def run(work):
        fetched.zero_()
        for tensor in values, scaled, hidden, total:
            tensor.zero_()
        began.record()
        work()
        # The event alone tells that the copy to the host has ended.
        ended.synchronize()
        return outcome(fetched.numpy().copy(), hidden.cpu().numpy(), total.cpu().numpy())

    run(step)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
        kinds = set(captured_node_kinds(extension.cuda, handle()))
    assert kinds >= {KERNEL_NODE, COPY_NODE, MEMSET_NODE, WAIT_NODE, RECORD_NODE}, kinds
    return lambda: {"graph": run(graph.replay), "eager": run(step)}


def with_cupy():
    import cupy

    scale = cupy.RawKernel(SOURCE.read_text(), "scale")
    values, stream = cupy.asarray(VALUES), cupy.cuda.Stream()
    scaled, other = cupy.zeros_like(values), cupy.zeros_like(values)

    def step():
        scale((COUNT // 256,), (256,), (values, scaled))
        cupy.sin(values, out=other)

    def run(work):
        with stream:
            scaled.fill(0)
            other.fill(0)
            work()
            return outcome(scaled.get(), other.get())

    run(step)
    with stream:
        stream.begin_capture()
        step()
        graph = stream.end_capture()
    return lambda: {"graph": run(lambda: graph.launch(stream)), "eager": run(step)}


def with_jax():
    import jax
    import jax.numpy as jnp

    assert jax.default_backend() == "gpu"
    matrix = jax.device_put(numpy.linspace(-1, 2, 128 * 128, dtype="f").reshape(128, 128))
    step = jax.jit(lambda x, w: (x * FACTOR, jnp.tanh(w).sum(axis=0)))
    # No buffer is freed, so each call has addresses that no earlier call had.
    kept, addresses = [], set()

    def run():
        values = numpy.roll(VALUES, len(kept))
        given = jax.device_put(values)
        scaled, other = step(given, matrix)
        kept.append((given, scaled, other))
        addresses.add(scaled.unsafe_buffer_pointer())
        assert len(addresses) == len(kept)
        return outcome(scaled, numpy.asarray(other), values=values)

    return lambda: {f"call {i}": run() for i in range(4)}


signal.alarm(300)
answer = {"torch": with_torch, "cupy": with_cupy, "jax": with_jax}[sys.argv[1]]()
answer()
print("ready", flush=True)
while sys.stdin.readline():
    print(json.dumps(answer()), flush=True)
