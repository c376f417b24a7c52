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
from collections.abc import Mapping
from typing import Any

from .errors import NoDaemon, StateUnknown, error_from

Json = dict[str, Any]
FilePath = str | os.PathLike[str]

# Being woken takes longer than an agent's write.
SPIN_SECONDS = 200e-6


def find_socket() -> str:
    folder = os.environ.get("XDG_RUNTIME_DIR") or f"/tmp/cudalive-{os.geteuid()}"
    return os.environ.get("CUDALIVE_SOCKET") or f"{folder}/cudalive.sock"


def no_daemon(message: str) -> NoDaemon:
    return NoDaemon(message, 1001, "no_daemon")


def start_daemon(path: str) -> None:
    program = shutil.which("cudaliv")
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
    """Python's arguments as the daemon takes them. None leaves one out, and from_ is "from"."""
    return {
        name.rstrip("_"): os.path.abspath(value) if name in ("path", "folder") else value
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


class Connection:
    def __init__(self, path: FilePath | None = None, start: bool = True) -> None:
        self.path = os.fspath(path or find_socket())
        self._socket = connect(self.path, start)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._unread = bytearray()
        self._last_id = 0
        self._lock = threading.RLock()

    def close(self) -> None:
        self._socket.close()

    def send(self, method: str, params: Json) -> None:
        self._last_id += 1
        request = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}
        # A daemon that has refused the connection has said why.
        with contextlib.suppress(BrokenPipeError):
            self._socket.sendall(ENCODER.encode(request).encode() + b"\n")

    def receive(self) -> Json:
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched, until = len(self._unread), time.perf_counter() + SPIN_SECONDS
            while not self._poll.poll(0) and time.perf_counter() < until:
                pass
            with contextlib.suppress(ConnectionError):
                self._unread += self._socket.recv(1 << 16)
            if len(self._unread) == searched:
                raise StateUnknown(
                    "the daemon ended before it answered; attach again, and list the patches",
                    1400,
                    "state_unknown",
                )
        message: Json = json.loads(self._unread[:end].decode())
        del self._unread[: end + 1]
        return message

    def call(self, method: str, params: Json) -> Json:
        with self._lock:
            self.send(method, params)
            # Passes over notifications, and the reply to a call that Ctrl-C has cut short.
            while (reply := self.receive()).get("id", 0) not in (self._last_id, None):
                pass
        if "error" in reply:
            raise error_from(reply["error"])
        result: Json = reply["result"]
        return result
