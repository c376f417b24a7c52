"""Where the threads of hung processes are."""

import contextlib
import shutil
import subprocess
from pathlib import Path

STACKS_S = 30


def family(pid):
    """The process and its descendants."""
    yield pid
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in children.read_text().split():
                yield from family(int(child))


def describe(pid):
    lines = [f"process {pid}"]
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with contextlib.suppress(OSError):
            state = (task / "stat").read_text().rpartition(")")[2].split()[0]
            facts = [(task / name).read_text().strip() for name in ("comm", "wchan", "syscall")]
            lines.append(" ".join([f"  {task.name}", state, *facts]))
    if shutil.which("eu-stack"):
        with contextlib.suppress(subprocess.TimeoutExpired):
            command = ["eu-stack", "--module", "--build-id", "-n", "24", f"--pid={pid}"]
            stacks = subprocess.run(command, capture_output=True, text=True, timeout=STACKS_S)
            lines.append(stacks.stdout)
    return "\n".join(lines)
