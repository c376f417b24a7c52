"""An ordinary PyTorch training loop. For each line of input it prints a digest of a fixed sum.

After "profile" it takes steps only when it is told to, and "count" gives the profiler's kernels.
"""

import hashlib
import select
import signal
import sys

import torch

signal.alarm(300)
torch.manual_seed(0)
model = torch.nn.Sequential(
    torch.nn.Linear(256, 512), torch.nn.LayerNorm(512), torch.nn.GELU(), torch.nn.Linear(512, 10)
).cuda()
optimiser = torch.optim.AdamW(model.parameters())
inputs = torch.randn(64, 256, device="cuda")
labels = torch.randint(10, (64,), device="cuda")
left, right = torch.randn(2, 1 << 16, device="cuda")


def step():
    optimiser.zero_grad()
    torch.nn.functional.cross_entropy(model(inputs), labels).backward()
    optimiser.step()
    return torch.nn.functional.hardsigmoid(left + right)


def digest(tensor):
    return hashlib.sha256(tensor.cpu().numpy().tobytes()).hexdigest()


def profile():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        print("profiling", flush=True)
        while sys.stdin.readline().strip() != "count":
            print(digest(step()), flush=True)
    names = [event.name for event in profiler.events() if event.device_type.name == "CUDA"]
    return sum(not name.startswith(("cudalive", "Mem")) for name in names)


print(digest(step()), flush=True)
while True:
    step()
    torch.cuda.synchronize()
    if select.select([sys.stdin], [], [], 0)[0]:
        if not (line := sys.stdin.readline()):
            break
        print(profile() if line.strip() == "profile" else digest(step()), flush=True)
