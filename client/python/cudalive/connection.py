"""JSON-RPC on the daemon's socket."""

import contextlib
import json
import os
import select
import shutil
import socket
import subprocess
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from .errors import NoDaemon, StateUnknown, error_from

Json = dict[str, Any]
FilePath = str | os.PathLike[str]

# How long to spin for a reply, since waking from sleep takes longer than an agent's write.
SPIN_SECONDS = 200e-6
# A longer request may be half sent when Ctrl-C comes, which would corrupt the next request.
SENT_AT_ONCE = 1 << 14
PATHS = ("path", "folder", "capture", "unpack")
# nvcc reads these variables. They are sent along, since the daemon has its starter's environment.
COMPILER_VARIABLES = (
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
)


def find_socket() -> str:
    """Finds the socket as cudaliv does.

    XDG_RUNTIME_DIR is checked, since under su, sudo or a batch job it may be absent or another
    user's.
    """
    folder = f"/tmp/cudalive-{os.geteuid()}"
    with contextlib.suppress(OSError):
        runtime = os.environ.get("XDG_RUNTIME_DIR", "")
        folder = runtime if os.stat(runtime).st_uid == os.geteuid() else folder
    return os.environ.get("CUDALIVE_SOCKET") or f"{folder}/cudalive.sock"


def no_daemon(message: str) -> NoDaemon:
    return NoDaemon(message, 1001, "no_daemon")


def find_cudaliv() -> str | None:
    """Finds the cudaliv that was installed with this package, or else the one on the PATH."""
    # Imported late, since this import takes longer than the rest of the package.
    from importlib import metadata

    with contextlib.suppress(metadata.PackageNotFoundError):
        for file in metadata.files("cudalive") or []:
            if file.match("bin/cudaliv") and (program := shutil.which(str(file.locate()))):
                return program
    return shutil.which("cudaliv")


def start_daemon(path: str) -> None:
    program = find_cudaliv()
    if not program:
        raise no_daemon(f"no daemon listens on {path}; start cudalived, or put cudaliv on the PATH")
    done = subprocess.run([program, "status", "--quick", "--socket", path], capture_output=True)
    if done.returncode == 3:
        raise no_daemon(done.stderr.decode(errors="replace").strip())


def connect(path: str, start: bool) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as link:
        try:
            link.connect(path)
        except OSError as error:
            if not start:
                raise no_daemon(f"cannot connect to {path}: {error}; start cudalived") from None
            start_daemon(path)
            return connect(path, False)
        peer = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if int.from_bytes(peer[4:8], "little") != os.geteuid():
            raise no_daemon(f"another user listens on {path}; set CUDALIVE_SOCKET to another path")
        return link.dup()


def params_from(arguments: Mapping[str, Any]) -> Json:
    """Converts Python arguments to parameters. None is left out, and from_ becomes "from"."""
    if arguments.get("environment", ()) is None:
        settings = [
            f"{name}={os.environ[name]}" for name in COMPILER_VARIABLES if name in os.environ
        ]
        arguments = {**arguments, "environment": settings}
    return {
        name.rstrip("_"): os.path.abspath(value) if name in PATHS else value
        for name, value in arguments.items()
        if value is not None and name != "self"
    }


def encode_other(value: object) -> object:
    if isinstance(value, bytes | bytearray | memoryview):
        return value.hex()
    if isinstance(value, range | set | frozenset):
        return list(value)
    raise TypeError(f"cudalive takes no {type(value).__name__}; give a str, int, bytes or list")


ENCODER = json.JSONEncoder(separators=(",", ":"), default=encode_other)


CANCEL = b'{"jsonrpc":"2.0","method":"request.cancel"}\n'


class Connection:
    """A connection to the daemon. A forked child gets its own socket at its first call."""

    def __init__(self, path: FilePath | None = None, start: bool = True) -> None:
        self.path = os.path.abspath(path or find_socket())
        self._lock = threading.RLock()
        self._last_id = 0
        # What to do with the result of each request that has no reply yet.
        self._pending: dict[int, Callable[[Json], None] | None] = {}
        self._connect(start)
        CONNECTIONS.add(self)

    def _connect(self, start: bool) -> None:
        self._socket = connect(self.path, start)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._unread = bytearray()
        self._must_connect = False

    def _drop_socket(self) -> None:
        self._must_connect |= self._socket.fileno() >= 0
        self._socket.close()
        self._pending.clear()

    def _after_fork(self) -> None:
        self._lock = threading.RLock()
        self._drop_socket()

    def close(self) -> None:
        self._must_connect = False
        self._socket.close()

    def send(self, method: str, params: Json) -> None:
        if self._must_connect:
            self._connect(start=False)
        request = {"jsonrpc": "2.0", "id": self._last_id + 1, "method": method, "params": params}
        line = ENCODER.encode(request).encode() + b"\n"
        self._last_id += 1
        try:
            self._socket.sendall(line)
        except BrokenPipeError:
            pass  # A daemon that has refused the connection has said why.
        except BaseException:
            if len(line) > SENT_AT_ONCE:
                self._drop_socket()
            raise

    def receive(self) -> Json:
        if self._must_connect:
            raise no_daemon("a forked process cannot read its parent's replies; ask again")
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched, until = len(self._unread), time.perf_counter() + SPIN_SECONDS
            while not self._poll.poll(0) and time.perf_counter() < until:
                pass
            with contextlib.suppress(ConnectionError):
                # No bytecode runs between the two calls, so Ctrl-C cannot lose what was read.
                any(map(self._unread.extend, map(self._socket.recv, [1 << 16])))
            if len(self._unread) == searched:
                raise StateUnknown(
                    "the daemon ended before it answered; attach again, and list the patches",
                    1400,
                    "state_unknown",
                )
        message: Json = json.loads(self._unread[:end].decode())
        # If Ctrl-C comes before the line is dropped, `note` gets the result twice, harmlessly.
        if "result" in message and (note := self._pending.get(message["id"])):
            note(message["result"])
        del self._unread[: end + 1]
        return message

    def _await_reply(self) -> Json:
        """Passes over notifications, and the replies to calls that Ctrl-C has cut short."""
        while True:
            reply = self.receive()
            number = reply.get("id", 0)
            # A message that is refused whole gets a reply without its id.
            number = min(self._pending, default=self._last_id) if number is None else number
            self._pending.pop(number, None)
            if number == self._last_id:
                self._pending.clear()
                return reply

    def call(self, method: str, params: Json, note: Callable[[Json], None] | None = None) -> Json:
        """Ctrl-C cancels the request. If it was too late for that, `note` still gets the result."""
        with self._lock:
            try:
                self._pending[self._last_id + 1] = note
                self.send(method, params)
                reply = self._await_reply()
            except BaseException:
                with contextlib.suppress(OSError):
                    self._socket.send(CANCEL, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
                raise
        if "error" in reply:
            raise error_from(reply["error"])
        result: Json = reply["result"]
        return result

    def settle(self) -> None:
        """Waits for the outcome of the calls that Ctrl-C has cut short."""
        if any(self._pending.values()):
            self.call("request.cancel", {})


CONNECTIONS: "weakref.WeakSet[Connection]" = weakref.WeakSet()


def after_fork() -> None:
    for connection in CONNECTIONS:
        connection._after_fork()


os.register_at_fork(after_in_child=after_fork)
