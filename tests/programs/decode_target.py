"""decode_target.py eager|graph [planted|CUBIN]: a decode loop of a Llama with a billion weights.

With a cubin of busywork.cu, each step runs that kernel too. The graph is captured before the
program says "ready". It obeys a line at a time, and answers each with JSON:

| Line | Does | Answer |
|---|---|---|
| steps N | N steps | As for take |
| run, stop | Takes steps from now on, or no more | As for take |
| take | Nothing | The end of each step since the last answer, and the digests of their logits |
| profile N | N steps under torch.profiler | Each kernel's name, count and mean microseconds |
| plant CAUSE | With `planted`: steps make a NaN from now on, or "none" | As for take |
"""

import ctypes
import json
import select
import signal
import sys
import time
import zlib

import torch
import triton
import triton.language as tl
from transformers import LlamaConfig, LlamaForCausalLM, StaticCache

WIDTH, POSITION, PLACE = 2048, 8, 777


@triton.jit
def naive_softmax(values, out, WIDTH: tl.constexpr):
    at = tl.arange(0, WIDTH)
    powers = tl.exp(tl.load(values + at))
    shares = powers / tl.sum(powers)  # the planted line
    tl.store(out + at, shares)


def ones(dtype, *shape):
    return torch.ones(*(shape or [WIDTH]), dtype=dtype, device="cuda")


class Plants:
    """Harmless work in the midst of the model, until one of its inputs is changed."""

    def __init__(self):
        self.parts, self.wholes, self.scores = (ones(torch.float32) for _ in range(3))
        self.halves, self.doubles = ones(torch.float16), ones(torch.float64)
        self.variances = ones(torch.bfloat16)
        self.left, self.right = ones(torch.bfloat16, 64, 64), ones(torch.bfloat16, 64, WIDTH)
        self.right[0] = 0
        weight = model.model.layers[5].post_attention_layernorm.weight
        self.causes = {
            "division": [(self.parts, PLACE, 0), (self.wholes, PLACE, 0)],
            "f16": [(self.halves, PLACE, 300)],
            "triton": [(self.scores, PLACE, 100)],
            "f64": [(self.doubles, PLACE, -1)],
            "bf16": [(self.variances, PLACE, -1)],
            "tensor": [(self.left, (0, 0), float("inf"))],
            "memory": [(weight, PLACE, float("nan"))],
            "none": [],
        }
        self.changed = []

    def plant(self, cause):
        for tensor, place, _ in self.changed:
            tensor[place] = 1
        self.changed = self.causes[cause]
        for tensor, place, value in self.changed:
            tensor[place] = value

    def __call__(self, _module, _inputs, hidden):
        squares, shares = self.halves * self.halves, torch.empty_like(self.scores)
        naive_softmax[(1,)](self.scores, shares, WIDTH)
        terms = [self.parts / self.wholes, squares - squares, shares, self.doubles.log()]
        terms += [self.variances.rsqrt(), (self.left @ self.right)[0]]
        for term in terms:
            hidden = hidden + (term.to(hidden.dtype) * 2**-12)
        return hidden


class Busywork:
    def __init__(self, cubin):
        self.cuda, self.result = ctypes.CDLL("libcuda.so.1"), ones(torch.int32)
        module, self.kernel = ctypes.c_void_p(), ctypes.c_void_p()
        assert not self.cuda.cuModuleLoad(ctypes.byref(module), cubin.encode())
        assert not self.cuda.cuModuleGetFunction(ctypes.byref(self.kernel), module, b"busywork")

    def __call__(self, _module, _inputs, hidden):
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        address = ctypes.c_void_p(self.result.data_ptr())
        arguments = ctypes.byref(ctypes.pointer(address))
        shape = 1, 1, 1, 32, 1, 1, 0
        assert not self.cuda.cuLaunchKernel(self.kernel, *shape, stream, arguments, None)
        return hidden * self.result[0]


def forward():
    for layer in cache.layers:
        if torch.is_tensor(getattr(layer, "cumulative_length", None)):
            layer.cumulative_length.fill_(POSITION)
    return model(token, position_ids=position, past_key_values=cache).logits


def step():
    if graph:
        graph.replay()
    logits = graphed if graph else forward()
    digests.add(zlib.crc32(logits.cpu().view(torch.int16).numpy()))
    ends.append(time.monotonic())


def profile(count):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(count):
            step()
    kernels = (e for e in profiler.key_averages() if not e.key.startswith(("Memcpy", "Memset")))
    return [[e.key, e.count, e.device_time] for e in kernels if e.device_time_total]


def obey(verb, argument=""):
    for _ in range(int(argument) if verb == "steps" else 0):
        step()
    if verb == "plant":
        extra.plant(argument)
    answer = profile(int(argument)) if verb == "profile" else {"ends": ends, "digests": [*digests]}
    print(json.dumps(answer), flush=True)
    ends.clear()
    digests.clear()


signal.alarm(600)
torch.manual_seed(0)
torch.set_grad_enabled(False)
config = LlamaConfig(
    hidden_size=WIDTH,
    intermediate_size=8192,
    num_hidden_layers=16,
    num_attention_heads=32,
    num_key_value_heads=8,
)
with torch.device("cuda"):
    model = LlamaForCausalLM._from_config(config, dtype=torch.bfloat16).eval()
    prompt, position = torch.randint(3, 1000, (1, POSITION)), torch.tensor([[POSITION]])
cache, token = StaticCache(config=config, max_cache_len=64), prompt[:, :1].clone()
model(prompt, past_key_values=cache)
if sys.argv[2:]:
    extra = Plants() if sys.argv[2] == "planted" else Busywork(sys.argv[2])
    model.model.layers[3].mlp.register_forward_hook(extra)
ends, digests, graph, is_running = [], set(), None, False
for _ in range(3):
    step()
if sys.argv[1] == "graph":
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        graphed = forward()
    step()
ends.clear()
digests.clear()
print("ready", flush=True)
while True:
    if is_running and not select.select([sys.stdin], [], [], 0)[0]:
        step()
    elif words := sys.stdin.readline().split():
        is_running = words[0] == "run" or (is_running and words[0] != "stop")
        obey(*words)
    else:
        break
