"""A transformers decode loop, one launch at a time."""

import torch
from llama import decode

from workload import COUNT, Extension, graphs_and_latecomer, serve

values = torch.arange(COUNT, dtype=torch.float32, device="cuda")
replayed = torch.zeros_like(values)
torch.cuda.synchronize()
extension = Extension().load()
graphs, late = graphs_and_latecomer(extension, values.data_ptr(), replayed.data_ptr())


def step():
    scaled = torch.zeros_like(values)
    extension.launch(values.data_ptr(), scaled.data_ptr())
    ways = {"eager": scaled.cpu().numpy().tobytes(), **graphs.results()}
    return decode(), ways


serve(step, late=late)
