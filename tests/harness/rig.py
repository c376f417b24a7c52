"""A private folder, daemon and targets, on the simulated driver or on a GPU."""

import contextlib
import functools
import json
import os
import re
import select
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .board import FIRST, Board, map_struct, wait_for
from .faults import Faults
from .rpc import Client

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CUDALIVE_BUILD", ROOT / "build")).resolve()
PROGRAMS = BUILD / "tests/programs"
CACHE = (BUILD / "cache").resolve()
NOBODY = 65534

met_forms = set()


@functools.cache
def is_sanitized():
    """Whether the build under test has sanitizers."""
    return b"libasan" in (BUILD / "cudaliv").read_bytes()


def is_routine(args):
    """Whether this process has given that command with those flags before, and wants its JSON.

    With sanitizers the client takes ten times as long to start. Such commands come by the thousand,
    and the client only passes them on, so a sanitized build has a plain client for them.
    """
    form = (*args[:1], *(arg for arg in map(str, args) if arg.startswith("-")))
    was_met = form in met_forms
    met_forms.add(form)
    return was_met and "--json" in form and "--file" not in form


def ask_gpu(what):
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", f"--query-gpu={what}", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True)
    return answer.stdout.split()[0] if answer.returncode == 0 and answer.stdout.split() else None


@functools.cache
def gpu_capability():
    """Such as "9.0", or None without a GPU."""
    return ask_gpu("compute_cap")


def word(value):
    return value.to_bytes(4, "little").hex()


def alive(pid):
    """The main thread can be a zombie while others still keep the descriptors open."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
        return state != "Z" or len(os.listdir(f"/proc/{pid}/task")) > 1
    except OSError:
        return False


def cycle(rig, target, value=FIRST + 1, flags=()):
    """Attaches, patches the kernel "once" and detaches, and checks the output at each step."""
    rig.cli("attach", target.pid, *flags)
    target.board.shows(FIRST)
    rig.cli("write", rig.place("once", FIRST), word(value))
    target.board.shows(value)
    rig.cli("detach", "--revert")
    target.board.shows(FIRST)


class Target:
    def __init__(self, process, board=None):
        self.process, self.board, self.pid = process, board, process.pid

    def line(self, timeout=60):
        assert select.select([self.process.stdout], [], [], timeout)[0], "the target is silent"
        return self.process.stdout.readline().decode().strip()

    def send(self, command):
        self.process.stdin.write(command.encode() + b"\n")

    def tell(self, command):
        self.send(command)
        return self.line()

    def other(self, command):
        """What the blocks store in the row "other" when the target obeys the command."""
        self.board.clear("other")
        assert self.tell(command) == "ok"
        assert self.board.error == 0
        return self.board.values("other")

    def stop(self):
        if self.board:
            self.board.stop = 1
        self.process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        self.process.kill()
        return self.process.wait()


class Rig:
    def __init__(self, simulated, user=None, route="debugger", checks=False):
        """The route is the daemon's default: "auto" is the product's, and so is `checks`."""
        self.simulated, self.user, self.route = simulated, user, route
        self.folder = Path(tempfile.mkdtemp(prefix="cudalive-"))
        self.socket = self.folder / "socket"
        self.build = BUILD if user is None else self._copy_build()
        self.env = {
            **os.environ,
            "CUDALIVE_SOCKET": str(self.socket),
            "CUDALIVE_ROUTE": route,
            "CUDALIVE_NO_CHECK": "" if checks else "1",
            "XDG_STATE_HOME": str(self.folder),
            "XDG_CACHE_HOME": str(CACHE),
            "TMPDIR": str(self.folder),
            # LeakSanitizer can misjudge the thread-local block of a loaded library, and crash.
            "ASAN_OPTIONS": f"log_path={self.folder}/sanitizer:handle_segv=0"
            ":verify_asan_link_order=0:intercept_tls_get_addr=0:quarantine_size_mb=16",
            "UBSAN_OPTIONS": f"log_path={self.folder}/sanitizer:print_stacktrace=1",
        }
        if simulated:
            with (self.folder / "faults").open("w+b") as file:
                os.fchmod(file.fileno(), 0o666)
                self.faults = map_struct(Faults, file.fileno())
            self.env["CUDASIM_CONTROL"] = str(self.folder / "faults")
            self.env["LD_LIBRARY_PATH"] = str(self.build / "tests/sim")
        self.processes, self.targets, self.clients, self.daemon_pids = [], [], [], []

    def _copy_build(self):
        os.chown(self.folder, self.user, self.user)
        unwanted = shutil.ignore_patterns("*.p", "*.a", "meson-*", "unit", "cache")
        return Path(shutil.copytree(BUILD, self.folder / "build", ignore=unwanted))

    def spawn(self, argv, env=None, **options):
        if self.user is not None:
            options = {"user": self.user, "group": self.user, "extra_groups": [], **options}
        options.setdefault("cwd", self.folder)
        process = subprocess.Popen(list(map(str, argv)), env=self.env | (env or {}), **options)
        self.processes = [p for p in self.processes if p.returncode is None] + [process]
        return process

    def start_cli(self, *args, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
        plain = self.build / "cudaliv-plain"
        client = plain if is_routine(args) and plain.exists() else self.build / "cudaliv"
        return self.spawn([client, *args], **pipes | options)

    def run(self, *args, status=0, input=b"", **options):
        """Runs cudaliv, and gives its output and its errors as one text."""
        process = self.start_cli(*args, **options)
        text = b"".join(filter(None, process.communicate(input, timeout=300))).decode()
        assert status is None or process.returncode == status, f"cudaliv {args}: {text}"
        return text

    def cli(self, command, *args, **options):
        text = self.run(command, "--json", *args, **options)
        # Whichever test needs a form first waits for the assembler to learn it.
        return json.loads(re.sub(r"(?m)^cudaliv: learning .*", "", text))

    def refused(self, name, *args, status=1, **options):
        """Checks that the command fails with this error, and gives the message."""
        error = self.cli(*args, status=status, **options)["error"]
        assert error["data"]["name"] == name, error
        return error["message"]

    def connect(self):
        self.clients.append(Client(self.socket))
        return self.clients[-1]

    def answers(self):
        with contextlib.suppress(OSError):
            Client(self.socket).close()
            return True
        return False

    def daemon(self, *args, **options):
        with (self.folder / "daemon.log").open("a") as log:
            process = self.spawn([self.build / "cudalived", *args], stderr=log, **options)
        self.daemon_pids.append(process.pid)
        wait_for(self.answers, "the daemon does not listen")
        return process

    def module(self, name):
        kind = "cubin" if self.simulated or gpu_capability() == "9.0" else "ptx"
        return self.build / f"tests/programs/{name}.{kind}"

    def python(self, script, *arguments, **options):
        """Starts a script that uses the Python client."""
        env = {
            "PYTHONPATH": str(ROOT / "client/python"),
            "PATH": f"{self.build}:{self.env['PATH']}",
        }
        return self.program([sys.executable, "-c", script, *arguments], env=env, **options)

    def program(self, argv, board=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.targets.append(Target(self.spawn(argv, **pipes | options), board))
        return self.targets[-1]

    def target(
        self,
        mode="once",
        runtime=False,
        wait=True,
        wrapper=(),
        module=None,
        name="driver_target",
        **options,
    ):
        path = self.folder / f"board{len(self.targets)}"
        # The driver cannot pin the pages of a file on disk.
        memory = os.memfd_create("board")
        path.symlink_to(f"/proc/self/fd/{memory}")
        board = map_struct(Board, memory)
        program = self.build / "tests/programs" / ("runtime_target" if runtime else name)
        argv = [
            *wrapper,
            program,
            mode,
            path,
            *([] if runtime else [module or self.module("kernels")]),
        ]
        target = self.program(argv, board, pass_fds=[memory], **options)
        os.close(memory)
        assert runtime or target.line() == "started"
        if wait:
            wait_for(lambda: board.error or board.blocks and 0 not in board.values(), "no output")
            assert board.error == 0
        return target

    def torch_target(self):
        target = self.program([sys.executable, ROOT / "tests/programs/torch_target.py"])
        target.first_digest = target.line(120)
        return target

    def attached(self, mode="once", *flags, **options):
        target = self.target(mode, **options)
        self.cli("attach", target.pid, *flags)
        return target

    def place(self, kernel, constant, *flags):
        """Where the kernel's code has this constant."""
        code = bytes.fromhex(self.cli("read", kernel, "--original", *flags)["bytes"])
        assert code.count(bytes.fromhex(word(constant))) == 1
        return f"{kernel}+{code.index(bytes.fromhex(word(constant))):#x}"

    def state(self, index=0):
        return self.cli("status", "--quick", status=None)["targets"][index]

    def gpu_mib(self, which="used"):
        if self.simulated:
            return self.faults.used_mib if which == "used" else 81920 - self.faults.used_mib
        return int(ask_gpu(f"memory.{which}"))

    def attach_cuda_gdb(self, target):
        command = ["cuda-gdb", "-q", "-nx", "-batch", "-p", target.pid, "-ex", "detach"]
        process = self.spawn(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = process.communicate()[0]
        assert b"detached" in output, output

    def _end_daemon(self):
        """Waits for the exit, which is when LeakSanitizer looks for leaks and writes its report."""
        with contextlib.suppress(OSError), contextlib.closing(Client(self.socket)) as client:
            self.daemon_pids.append(client.daemon_pid())
            self.run("shutdown", status=None)
        deadline = time.monotonic() + 10
        while any(map(alive, self.daemon_pids)) and time.monotonic() < deadline:
            time.sleep(0.001)

    def close(self):
        if self.simulated:
            self.faults.release()
        for client in self.clients:
            client.close()
        self._end_daemon()
        for target in self.targets:
            target.stop()
        for process in self.processes:
            process.kill()
            process.wait()
        reports = "".join(path.read_text() for path in self.folder.glob("sanitizer*"))
        # LeakSanitizer says this of a process that is killed while it is being checked at its exit.
        reports = re.sub(r"==\d+==Unable to get registers from thread \d+\.\n", "", reports)
        for log in self.folder.glob("**/*.log"):
            print(text := log.read_text())
            # With ASan linked in, UBSan ignores its log_path.
            reports += "".join(re.findall(r".*runtime error:.*\n", text))
        shutil.rmtree(self.folder, ignore_errors=True)
        assert not reports, reports

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
