"""For the scenarios and the benchmark of redirects, which go on after a check has failed."""

import contextlib
import hashlib
import json
import select
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from . import threads
from .board import wait_for
from .rpc import RpcError
from .sources import PROGRAMS, compile_to

PATIENCE_S, START_S = 20, 90


class Stuck(Exception):
    """A process has ended or hangs, so that no later check can mean anything."""


def abandon(rig, what):
    """Shows where the rig's processes are, and ends them, since a shutdown would wait for them."""
    running = [process for process in rig.processes if process.poll() is None]
    for process in running:
        print(*threads.describe(process.pid).splitlines()[:24], sep="\n")
    for process in running:
        process.kill()
    raise Stuck(f"{what} within its time limit")


def command(rig, name, *words):
    """Like Rig.cli, with less patience."""
    process = rig.start_cli(name, "--json", *words)
    try:
        output, errors = process.communicate(timeout=PATIENCE_S)
    except subprocess.TimeoutExpired:
        abandon(rig, f"cudaliv {name} has not ended")
    assert not process.returncode, f"cudaliv {name} {words}: {(output + errors).decode()}"
    return json.loads(output)


def connect(rig):
    """Likewise for Rig.connect."""
    client = rig.connect()
    client.socket.settimeout(PATIENCE_S)

    def call(method, **params):
        try:
            return client(method, **params)
        except TimeoutError:
            abandon(rig, f"{method} has had no reply")

    return call


class Talker:
    """A program that answers each line of its input."""

    def __init__(self, rig, *argv, env=None):
        self.rig, self.errors = rig, rig.folder / f"program{len(rig.targets)}.stderr"
        with self.errors.open("w") as errors:
            self.target = rig.program(argv, env=env, stderr=errors)
        self.pid, self.question = self.target.pid, "its start"

    def line(self, timeout=PATIENCE_S):
        if not select.select([self.target.process.stdout], [], [], timeout)[0]:
            abandon(self.rig, f"process {self.pid} has not answered {self.question!r}")
        if line := self.target.line():
            return line
        status, said = self.target.stop(), self.errors.read_text()[-2000:]
        raise Stuck(f"process {self.pid} ended with {status} at {self.question!r}: {said}")

    def send(self, question):
        self.question = question
        with contextlib.suppress(BrokenPipeError):
            self.target.send(question)

    def ask(self, question):
        self.send(question)
        return self.line()

    def ready(self):
        assert (line := self.line(START_S)) == "ready", line
        return self

    def attach(self):
        result = command(self.rig, "attach", self.pid)
        assert result["route"] == "agent" and result["fast"], result


def framework(rig, name, env=None):
    return Talker(rig, sys.executable, PROGRAMS / "framework_target.py", name, env=env)


class Watch(Talker):
    def __init__(self, rig, source, *flags):
        super().__init__(rig, rig.build / "cudaliv", "watch", "--json", source, *flags)
        self.source = source
        wait_for(lambda: "watching" in self.errors.read_text(), self.errors.read_text, PATIENCE_S)

    def save(self, text):
        self.question = f"a save of {self.source.name}"
        self.source.write_text(text)
        return json.loads(self.line())


class Checks:
    """A with block that fails at its end, with all that went wrong in it."""

    def __init__(self):
        self.failures = []

    def fail(self, text):
        print("FAILED", text, flush=True)
        self.failures.append(text)

    def equal(self, what, found, wanted):
        if found != wanted:
            self.fail(f"{what}: {found!r}, where {wanted!r} is right")

    @contextlib.contextmanager
    def step(self, what):
        try:
            yield
        except (AssertionError, RpcError) as failure:
            self.fail(f"{what}: {failure}")

    def redirected(self, what, result):
        """For the result of a replace."""
        assert "error" not in result, result["error"]["message"]
        print(what, "gave", result)
        strategies = {replacement["strategy"] for replacement in result["replacements"]}
        self.equal(f"{what}: the strategies", strategies, {"redirect"})
        self.equal(f"{what}: the route", result["route"], "agent")
        self.equal(f"{what}: the refused kernels", result["refused"], [])

    def counted(self, what, rig, patches=1):
        """Each patch is a redirect that has been launched, and that no launch has missed."""
        found = command(rig, "patches")["patches"]
        fields = ["id", "state", "strategy", "shape", "launches", "missed", "miss"]
        print(what, "has", brief := [{name: patch[name] for name in fields} for patch in found])
        right = [
            (patch["state"], patch["strategy"], patch["missed"]) == ("applied", "redirect", 0)
            and patch["launches"] > 0
            for patch in found
        ]
        if right != [True] * patches:
            self.fail(f"{what}: not {patches} redirects with launches and no miss: {brief}")
        return found

    def reverted(self, rig):
        with self.step("revert"):
            self.equal("revert: the route", command(rig, "revert", "--all")["route"], "agent")
            self.equal("the patches after the revert", command(rig, "patches")["patches"], [])

    def __enter__(self):
        return self

    def __exit__(self, kind, error, _):
        if isinstance(error, Stuck):
            self.failures.append(str(error))
        if self.failures and (not kind or isinstance(error, Stuck)):
            raise AssertionError("\n".join(self.failures)) from None


def side_by_side(function, items):
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(function, items))


def build_target(name, *flags):
    """The program NAME_target.cu, which includes NAME.cu and checked.h."""
    included = b"".join((PROGRAMS / file).read_bytes() for file in [f"{name}.cu", "checked.h"])
    key = f"-DINCLUDED=0x{hashlib.sha256(included).hexdigest()[:8]}"
    return compile_to(PROGRAMS / f"{name}_target.cu", key, *flags, kind="program")
