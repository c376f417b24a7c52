"""programs/decode_target.py."""

import json
import sys

from .sources import PROGRAMS


class Decoder:
    def __init__(self, rig, *arguments):
        self.target = rig.program([sys.executable, PROGRAMS / "decode_target.py", *arguments])
        self.pid = self.target.pid

    def wait(self):
        """Returns once it has warmed up. Every step's logits should have the `digest`."""
        assert self.target.line(180) == "ready"
        (self.digest,) = self.ask("steps 2")["digests"]
        return self

    def ask(self, line):
        return json.loads(self.target.tell(line))

    def is_right(self, line="steps 2"):
        return self.ask(line)["digests"] == [self.digest]
