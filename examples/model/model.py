"""A small PyTorch model that knows nothing of cudalive. It runs for ten minutes."""

import time

import torch

from kernels import linear

BATCH, WIDTH, LAYERS, TILE = 2048, 1024, 4, 64


def forward(x: torch.Tensor, weights: list[torch.Tensor]) -> torch.Tensor:
    for weight in weights:
        hidden = torch.empty_like(x)
        linear[BATCH // TILE, WIDTH // TILE](x, weight, hidden, WIDTH, TILE)
        x = torch.nn.functional.layer_norm(x + torch.nn.functional.gelu(hidden), [WIDTH])
    return x


def main() -> None:
    torch.manual_seed(0)
    x = torch.randn(BATCH, WIDTH, device="cuda")
    weights = [torch.randn(WIDTH, WIDTH, device="cuda") / WIDTH**0.5 for _ in range(LAYERS)]
    forward(x, weights)
    for _ in range(1200):
        start, steps = time.monotonic(), 0
        while (seconds := time.monotonic() - start) < 0.5:
            first = forward(x, weights)[0, 0].item()
            steps += 1
        print(f"{steps / seconds:.0f} steps a second, output = {first:.6f}", flush=True)


if __name__ == "__main__":
    main()
