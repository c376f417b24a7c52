"""A kernel's listing, changed as a user would change it."""

import re


class Listing:
    def __init__(self, rig, kernel, *flags):
        self.rig, self.kernel, self.flags = rig, kernel, flags
        self.lines = rig.run("disasm", kernel, *flags, stderr=None).splitlines()

    def find(self, pattern):
        return next(i for i, line in enumerate(self.lines) if re.search(pattern, line))

    def register(self, pattern):
        """The first register of the first line that matches."""
        return re.search(r"\bR\d+", self.lines[self.find(pattern)])[0]

    def place(self, pattern):
        return f"{self.kernel}+0x{self.lines[self.find(pattern)][2:6]}"

    def before(self, pattern, *new):
        self.lines[self.find(pattern) : self.find(pattern)] = new
        return self

    def after(self, pattern, *new):
        self.lines[self.find(pattern) + 1 : self.find(pattern) + 1] = new
        return self

    def cut(self, pattern):
        return self.lines.pop(self.find(pattern))

    def arguments(self, *flags):
        path = self.rig.folder / "my listing.sass"
        path.write_text("\n".join(self.lines))
        return "edit", self.kernel, "--file", path, *self.flags, *flags

    def apply(self, *flags):
        return self.rig.cli(*self.arguments(*flags), stderr=None)

    def refused(self, name):
        return self.rig.refused(name, *self.arguments(), stderr=None)


def calls_result(step=7, times=3, extra=0):
    """What the kernel "plugin" of programs/calls.cu stores, with its constants changed."""
    value = 0x100
    for _ in range(times):
        value = value * 3 + 0x50 + extra + step
    return value * 3 + 0x50 + extra
