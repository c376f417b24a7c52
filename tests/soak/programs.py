"""Starting the programs of tests/workloads, and checking their answers."""

import json
import select
import struct
import sys
import zlib
from pathlib import Path

from harness.rig import ROOT
from harness.sources import compile_to

FOLDER = ROOT / "tests/workloads"
REAL = [
    "torch_training",
    "decode_eager",
    "decode_graphs",
    "triton_matmul",
    "cupy_arrays",
    "jax_gradients",
    "threads",
]
SIMULATED = ["driver_api"]
START_S = 300


class Failure(Exception):
    """Its kind is "hang", "crash", "failed command" or "wrong digest"."""

    def __init__(self, kind, text):
        super().__init__(f"{kind}: {text}")
        self.kind = kind


class Program:
    def __init__(self, rig, name, patience_s):
        self.patience_s, self.log = patience_s, rig.folder / "program.stderr"
        source = FOLDER / f"{name}.cu"
        if source.exists():
            argv = [compile_to(source, "-O2", kind="program"), source]
        else:
            argv = [sys.executable, source.with_suffix(".py")]
        # The programs share the GPU, and the soak reads what their compilers write.
        env = {
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "XLA_FLAGS": "--xla_dump_to=xla --xla_dump_emitter_re=ptx "
            "--xla_gpu_graph_min_graph_size=1",
            "TRITON_CACHE_DIR": f"{rig.folder}/triton",
        }
        with self.log.open("w") as log:
            self.target = rig.program(argv, env=env, stderr=log, start_new_session=True)
        self.pid, self.folder = self.target.pid, rig.folder
        self.model = self.ways = None

    def await_start(self):
        facts = self.receive(START_S)
        self.kernel, self.count = facts["kernel"], facts["count"]
        self.source = self.folder / Path(facts["source"])
        self.late, self.tunable = facts.get("late"), facts.get("tunable")

    def receive(self, timeout):
        if not select.select([self.target.process.stdout], [], [], timeout)[0]:
            raise Failure("hang", f"the program has not answered in {timeout} s")
        if not (line := self.target.line()):
            raise Failure("crash", f"the program has ended: {self.log.read_text()[-2000:]}")
        return json.loads(line)

    def check(self, factor, question=""):
        """The program must answer, with its model's first result and values times this factor."""
        try:
            self.target.send(question)
        except BrokenPipeError:
            self.receive(0)
        answer = self.receive(self.patience_s)
        self.model = self.model or answer["model"]
        values = struct.pack(f"{self.count}f", *(i * factor for i in range(self.count)))
        self.ways = self.ways or list(answer["scaled"])
        digests = dict.fromkeys([question] if question else self.ways, zlib.adler32(values))
        expected = {"model": self.model, "scaled": digests, "wrong": 0}
        if answer != expected:
            raise Failure("wrong digest", f"{answer}, where the factor {factor} gives {expected}")
