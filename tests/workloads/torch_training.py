"""Trains a small network for an epoch, again and again, with newly forked loader workers."""

import copy

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from workload import COUNT, Extension, graphs_and_latecomer, serve

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
layers = nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.GELU(), nn.Flatten(), nn.Linear(16 * 196, 10)
model = nn.Sequential(*layers).cuda()
start = copy.deepcopy(model.state_dict())
data = TensorDataset(torch.randn(256, 3, 16, 16), torch.randint(10, (256,)))
loader = DataLoader(data, batch_size=64, num_workers=2, pin_memory=True)
values = torch.arange(COUNT, dtype=torch.float32, device="cuda")
replayed = torch.zeros_like(values)
torch.cuda.synchronize()
extension = Extension().load()
graphs, late = graphs_and_latecomer(extension, values.data_ptr(), replayed.data_ptr())


def step():
    model.load_state_dict(start)
    optimiser = torch.optim.AdamW(model.parameters())
    for images, labels in loader:
        optimiser.zero_grad()
        logits = model(images.cuda(non_blocking=True))
        nn.functional.cross_entropy(logits, labels.cuda(non_blocking=True)).backward()
        optimiser.step()
    scaled = torch.zeros_like(values)
    extension.launch(values.data_ptr(), scaled.data_ptr())
    weights = nn.utils.parameters_to_vector(model.parameters()).detach()
    ways = {"eager": scaled.cpu().numpy().tobytes(), **graphs.results()}
    return weights.cpu().numpy().tobytes(), ways


serve(step, late=late)
