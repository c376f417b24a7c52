"""CuPy's own kernels, cuBLAS and a RawKernel, with a copy after each."""

import cupy
import numpy

from workload import COUNT, SOURCE, serve

matrix = cupy.asarray(numpy.random.default_rng(0).standard_normal((128, 128), dtype="f"))
values = cupy.arange(COUNT, dtype="f")
scale = cupy.RawKernel(SOURCE.read_text(), "scale")
stream, replayed = cupy.cuda.Stream(), cupy.zeros_like(values)


def launch(result):
    scale((COUNT // 256,), (256,), (values, result))


def capture():
    """CuPy keeps the template."""
    with stream:
        stream.begin_capture()
        launch(replayed)
        return stream.end_capture()


def replay(graph):
    with stream:
        replayed.fill(0)
        graph.launch(stream)
        return replayed.get().tobytes()


def step():
    scaled = cupy.zeros_like(values)
    launch(scaled)
    model = cupy.tanh(matrix @ matrix).sum(axis=0).get().tobytes()
    graphs = {"old graph": replay(old), "passing graph": replay(capture())}
    return model, {"eager": scaled.get().tobytes(), **graphs}


launch(replayed)
old = capture()
serve(step)
