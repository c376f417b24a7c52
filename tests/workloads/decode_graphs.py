"""A transformers decode loop under torch.compile's CUDA graphs. The soak patches Inductor code."""

import os

import torch
from llama import config, decode
from torch._inductor.cudagraph_trees import get_manager
from transformers import StaticCache

from workload import COUNT, find_ptx, serve

# With a static cache, generate() compiles the model.
cache = StaticCache(config=config, max_cache_len=32)
values = torch.arange(COUNT, dtype=torch.float32, device="cuda")


@torch.compile(options={"triton.cudagraphs": True, "triton.autotune_pointwise": False})
def scale(x):
    return x * 1027.0


def step():
    cache.reset()
    return decode(past_key_values=cache), {"old graph": scale(values).cpu().numpy().tobytes()}


def describe():
    assert len(list(get_manager(0).get_roots())) >= 2, "a function runs without a CUDA graph"
    return find_ptx(os.environ["TRITON_CACHE_DIR"])


serve(step, describe)
