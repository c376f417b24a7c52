"""Runs the kernels of ./triton_kernels.py at each line of input, eagerly and in an old graph.

It answers with the factor between each result and the true one, or with "wrong".
"""

import json
import signal
import sys

import torch

sys.path.insert(0, "")
import triton_kernels as kernels  # noqa: E402

signal.alarm(300)
torch.manual_seed(0)
# Small whole numbers, so that every sum is exact.
x, weight = torch.randint(1, 4, (40, 512)).float(), torch.randint(1, 4, (256, 512)).float()
values = torch.arange(1.0, 5001.0)
truth = {"matmul": x @ weight.T, "scale": values}
x, weight, values = x.bfloat16().cuda(), weight.bfloat16().cuda(), values.cuda()


def step():
    return {
        "matmul": kernels.linear(x, weight, torch.float32),
        "scale": kernels.scaled(values, 3.0),
    }


def factor(name, result):
    seen = result.cpu()
    result.zero_()
    found = (seen.flatten()[0] / truth[name].flatten()[0]).item()
    return found if torch.equal(seen, truth[name] * found) else "wrong"


step()
torch.cuda.synchronize()
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    replayed = step()
print("ready", flush=True)
for _ in sys.stdin:
    graph.replay()
    ways = {"graph": replayed, "eager": step()}
    answer = {way: {n: factor(n, r) for n, r in results.items()} for way, results in ways.items()}
    print(json.dumps(answer), flush=True)
