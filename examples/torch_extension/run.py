"""Replays a CUDA graph with a custom activation for ten minutes, and prints each new result."""

import time
from pathlib import Path

import torch
from torch.utils.cpp_extension import load


def main() -> None:
    sources = [str(Path(__file__).with_name(name)) for name in ["binding.cpp", "activation.cu"]]
    load("cudalive_example", sources, is_python_module=False)
    values = torch.tensor([-2.0, -1.0, 1.0, 2.0], device="cuda")
    torch.ops.example.activate(values * 2)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = torch.ops.example.activate(values * 2)
    shown = None
    end = time.monotonic() + 600
    while time.monotonic() < end:
        graph.replay()
        if (seen := result.tolist()) != shown:
            print(shown := seen, flush=True)
        time.sleep(0.001)


if __name__ == "__main__":
    main()
