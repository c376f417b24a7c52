"""The examples, as their recipes run them."""

import shutil
import sys

from .rig import BUILD, ROOT

EXAMPLES = ROOT / "examples"
RELU, LEAKY = "fmaxf(in[i], 0.0f)", "fmaxf(in[i], %rf * in[i])"


class Extension:
    """A copy that stays in the build folder, since its binding takes long to compile."""

    def __init__(self, rig):
        self.rig, self.folder = rig, BUILD / "cache/torch_extension"
        if not self.folder.exists():
            shutil.copytree(EXAMPLES / "torch_extension", self.folder)
        self.source = self.folder / "activation.cu"
        self.save(None)

    def save(self, slope):
        text = (EXAMPLES / "torch_extension/activation.cu").read_text()
        self.source.write_text(text.replace(RELU, LEAKY % slope) if slope else text)
        return str([-4.0 * (slope or 0) + 0.0, -2.0 * (slope or 0) + 0.0, 2.0, 4.0])

    def start(self):
        env = {"TORCH_EXTENSIONS_DIR": str(self.folder / "built")}
        return self.rig.program([sys.executable, self.folder / "run.py"], env=env)
