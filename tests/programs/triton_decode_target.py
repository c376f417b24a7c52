"""A transformers decode loop under torch.compile's CUDA graphs, with ./triton_kernels.py in it.

It answers each line of input with the tokens of one generate(), and a digest of each one's logits.
The first token comes from the prompt's pass, which is neither compiled nor in a graph.
"""

import json
import signal
import sys
import zlib
from pathlib import Path

import numpy
import torch
from torch._inductor.cudagraph_trees import get_manager
from transformers import StaticCache

sys.path[:0] = ["", str(Path(__file__).parents[1] / "workloads")]
import triton_kernels as kernels  # noqa: E402
from llama import TOKENS, config, decode, model  # noqa: E402


@torch.library.custom_op("cudalive::linear", mutates_args=())
def linear(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return kernels.linear(x, weight, x.dtype)


@linear.register_fake
def _(x, weight):
    return x.new_empty(*x.shape[:-1], weight.shape[0])


class Linear(torch.nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.weight = weight

    def forward(self, x):
        return linear(x, self.weight)


def step():
    cache.reset()
    logits = numpy.frombuffer(decode(past_key_values=cache), numpy.float32).reshape(TOKENS, -1)
    return {"tokens": logits.argmax(1).tolist(), "logits": [zlib.crc32(row) for row in logits]}


signal.alarm(300)
for layer in model.model.layers:
    original, layer.mlp.down_proj = layer.mlp.down_proj, Linear(layer.mlp.down_proj.weight)
with torch.no_grad():
    sample = torch.randn(1, 8, config.intermediate_size).to(original.weight)
    torch.testing.assert_close(layer.mlp.down_proj(sample), original(sample), atol=0.02, rtol=0.02)
# With a static cache, generate() compiles the model.
cache = StaticCache(config=config, max_cache_len=32)
for _ in range(3):
    step()
assert list(get_manager(0).get_roots()), "the model runs without a CUDA graph"
print("ready", flush=True)
for _ in sys.stdin:
    print(json.dumps(step()), flush=True)
