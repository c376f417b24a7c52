"""Types the commands of docs/tutorial.md into a shell, and expects the output that it shows."""

import contextlib
import itertools
import os
import re
import select
import signal
import subprocess

import pytest

from harness.rig import ROOT, is_sanitized

PAGE = (ROOT / "docs/tutorial.md").read_text()
# Pids, sizes, counts and durations differ between runs, in sentences and in tables.
VARYING = [
    r"(?:(?<=attached to )|(?<=detached from )|(?<=process ))\d+",
    r"[\d.]+(?= (?:bytes|registers|launches|MiB|s)\b)",
    r"(?<=  )\d+(?=  )",
]
PATIENCE_S = 60


def steps():
    """Each command of the page, with the lines that it prints."""
    text = "".join(re.findall(r"(?ms)^```console\n(.*?)^```", PAGE))
    found = re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", text)
    return [(command, shown.splitlines()) for command, shown in found]


def matches(shown, printed):
    """Ignores the width of spaces, the numbers that vary, and what stands for "..."."""
    parts = re.sub("|".join(VARYING), "...", shown).split()
    pattern = " +".join(map(re.escape, parts)).replace(re.escape("..."), ".*")
    return re.fullmatch(pattern, printed.strip())


class Shell:
    """A bash in a folder that has the examples. Background jobs print to the same pipe."""

    def __init__(self, rig):
        (rig.folder / "examples").symlink_to(ROOT / "examples")
        env = {"PATH": f"{rig.build}:{rig.env['PATH']}"}
        self.bash = rig.program(["bash"], env=env, stderr=subprocess.STDOUT, start_new_session=True)

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.bash.pid, signal.SIGKILL)

    def line(self, awaited):
        assert select.select([self.bash.process.stdout], [], [], PATIENCE_S)[0], f"no {awaited!r}"
        line = self.bash.process.stdout.readline().decode()
        assert line, "the shell has ended"
        print(line, end="")
        return line.rstrip()

    def run(self, command):
        print("$", command)
        self.bash.send(f'{command}\necho "ended with $?"')
        lines = []
        while not (line := self.line("end")).startswith("ended with "):
            lines.append(line)
        assert line == "ended with 0", (command, lines)
        return lines

    def expect(self, command, shown):
        """Other lines, such as warnings, may come between those shown."""
        printed = self.run(command)
        # `watch` prints its first line, and its answer to an edit, after the command has ended.
        if command.endswith("&") or command.startswith("sed "):
            printed = itertools.chain(printed, iter(lambda: self.line(shown), None))
        lines = iter(printed)
        for wanted in shown:
            assert any(matches(wanted, line) for line in lines), (command, wanted)

    def await_new_results(self):
        """Waits for a launch that has begun after the previous command."""
        count = "$(cat scale.log 2>/dev/null | wc -l)"
        self.run(
            f"seen={count}; while kill -0 $program && (({count} < seen + 2)); do sleep 0.02; done"
        )


@pytest.mark.plain_build
def test_the_tutorial(rig):
    if rig.simulated and is_sanitized():
        pytest.skip("a plain program cannot load a test double that was built with sanitizers")
    kernel = re.search(r"(?s)```cuda\n(.*?)```", PAGE)[1]
    assert kernel in (ROOT / "examples/scale/scale.cu").read_text()
    results = []
    with contextlib.closing(Shell(rig)) as shell:
        for command, shown in steps():
            if command.startswith("tail "):
                shell.await_new_results()
                assert shell.run(command) == shown
                results.append(shown[0].partition(" = ")[2])
            else:
                shell.expect(command, shown)
    original, by_10, by_100 = "3 6 9 12", "10 20 30 40", "100 200 300 400"
    assert results == [original, original, by_10, by_100, by_100, original]
