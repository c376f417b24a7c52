"""examples/matmul: one program under watch, and programs rebuilt with each of its steps."""

import re
import shlex
from typing import NamedTuple

from .examples import EXAMPLES
from .redirects import Talker, Watch, side_by_side
from .sources import compile_to

FOLDER = EXAMPLES / "matmul"
KERNELS = ["sgemm", "softmax"]
# The steps of the two kernels in each save.
SAVES = [(1, 1), (2, 2), (3, 2), (4, 3), (5, 3), (6, 4)]


class Run(NamedTuple):
    step: int
    digest: str
    wrong: int
    us: float


def step_sources(save):
    steps = zip(KERNELS, save, strict=True)
    return {kernel: (FOLDER / f"steps/{kernel}{step}.cu").read_text() for kernel, step in steps}


def launch_macro(kernel, source):
    """The shape in the source's comment, whose expressions are C++ too."""
    words = shlex.split(re.search(r"// cudalive: (.*)", source)[1])
    shape = dict(zip(words[::2], words[1::2], strict=True))
    launch = f"dim3({shape['--grid']}), dim3({shape['--block']}), {shape.get('--shared', 0)}"
    return f"#define {kernel.upper()}_LAUNCH {launch}\n"


def build_program(rig, save):
    """With no save, the example as it is."""
    kernels = (FOLDER / "kernels.cu").read_text()
    if save:
        kernels = "".join(launch_macro(*item) + item[1] for item in step_sources(save).items())
    source = rig.folder / f"matmul{save[0] if save else 0}.cu"
    source.write_text((FOLDER / "main.cu").read_text().replace('#include "kernels.cu"', kernels))
    return compile_to(source, kind="program")


class Matmul(Talker):
    def runs(self, question=""):
        """By kernel and way. With no question, those that the program reports as it starts."""
        if question is not None:
            self.send(question)
        lines = [self.line().split() for _ in range(2 * len(KERNELS))]
        return {(w[0], w[1]): Run(int(w[3]), w[5], int(w[7]), float(w[8])) for w in lines}

    def pause(self):
        self.runs(None)
        return self.runs("pause")


class Steps:
    def __init__(self, rig):
        self.rig, self.source = rig, rig.folder / "kernels.cu"
        self.source.write_text((FOLDER / "kernels.cu").read_text())
        first, *others = side_by_side(lambda save: build_program(rig, save), [None, *SAVES])
        self.rebuilt = {save: Matmul(rig, path) for save, path in zip(SAVES, others, strict=True)}
        paused = side_by_side(Matmul.pause, self.rebuilt.values())
        self.expected = dict(zip(SAVES, paused, strict=True))
        self.program = Matmul(rig, first)
        self.before = self.program.runs(None)

    def watch(self):
        self.program.attach()
        self.watcher = Watch(self.rig, self.source)

    def save(self, save):
        return self.watcher.save("".join(step_sources(save).values()))
