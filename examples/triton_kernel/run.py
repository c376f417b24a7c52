"""run.py: replays a Triton kernel's graph for ten minutes, and writes its PTX to times.ptx.

run.py FACTOR: compiles the kernel for another factor into times.cubin.
"""

import sys
import time
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl


# Triton reads annotations as its own types, so the pointers have none.
@triton.jit  # type: ignore[untyped-decorator]
def times(source, result, factor: tl.constexpr):  # type: ignore[no-untyped-def]
    places = tl.arange(0, 4)
    tl.store(result + places, tl.load(source + places) * factor)


def main() -> None:
    values = torch.tensor([1.0, 2.0, 3.0, 4.0], device="cuda")
    result = torch.empty_like(values)

    def launch(factor: float) -> Any:
        return times[(1,)](values, result, factor)

    if len(sys.argv) > 1:
        Path("times.cubin").write_bytes(launch(float(sys.argv[1])).asm["cubin"])
        return
    Path("times.ptx").write_text(launch(3.0).asm["ptx"])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch(3.0)
    shown = None
    end = time.monotonic() + 600
    while time.monotonic() < end:
        graph.replay()
        if (seen := result.tolist()) != shown:
            print(shown := seen, flush=True)
        time.sleep(0.001)


if __name__ == "__main__":
    main()
