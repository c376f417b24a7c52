"""A client of the daemon, with a method for each protocol method that needs no target."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .capture import Capture
from .connection import Connection, FilePath, Json, params_from
from .errors import GroupFailed, error_from
from .target import Shape, Sweep, Target, trial_params, warned


class Client:
    """Starts cudalived through cudaliv when none runs, unless `start` is false."""

    def __init__(self, socket: FilePath | None = None, *, start: bool = True) -> None:
        self.connection = Connection(socket, start)

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: str, arguments: Mapping[str, Any]) -> Json:
        return self.connection.call(method, params_from(arguments))

    def _take(self, method: str, params: Json) -> Target:
        attached = [target["pid"] for target in self.status(quick=True)["targets"]]
        info = self.connection.call(method, params)
        return Target(self.connection, info, info["pid"] in attached)

    def attach(
        self,
        pid: int | None = None,
        *,
        match: str | None = None,
        fast: bool | None = None,
        hold: bool | None = None,
        linger_ms: int | None = None,
        reserve_mib: int | None = None,
        route: str | None = None,
    ) -> Target:
        return self._take("target.attach", params_from(locals()))

    def open_file(self, path: FilePath, arch: str | None = None) -> Target:
        return self._take("file.open", params_from(locals()))

    def open_capture(self, path: FilePath, *, unpack: FilePath | None = None) -> Capture:
        return Capture(self.connection, self._call("launch.describe", locals()))

    def try_capture(
        self,
        capture: FilePath,
        path: FilePath,
        *,
        from_: str | None = None,
        flags: Sequence[str] | None = None,
        folder: FilePath = ".",
        rtol: float | None = None,
        atol: float | None = None,
        types: str | Sequence[str] | None = None,
        sweep: Sweep | None = None,
        limit_ms: int | None = None,
        force: bool | None = None,
        no_database: bool | None = None,
        environment: Sequence[str] | None = None,
        grid: Shape | None = None,
        block: Shape | None = None,
        shared: int | str | None = None,
        cluster: Shape | None = None,
        args: Shape | None = None,
    ) -> Json:
        """Like Target.try_(), but on a capture file, with no running program."""
        return warned(self._call("kernel.try", trial_params(locals())))

    def change_many(
        self, method: str, params: Json, *, match: str | None = None, all: bool | None = None
    ) -> list[Json]:
        """Makes the change in all of the processes, or raises. No with block reverts it."""
        params = params_from(params)
        processes: list[Json] = self._call("group.change", locals())["processes"]
        for process in sorted(processes, key=lambda process: process["state"] != "unknown"):
            if process["error"]:
                cause = error_from(process["error"])
                error = GroupFailed(f"process {process['pid']}: {cause}", cause.code, cause.name)
                error.processes = processes
                raise error
        return processes

    def top_many(
        self,
        match: str,
        *,
        duration_ms: int | None = None,
        trace: FilePath | None = None,
        source: str | None = None,
    ) -> Json:
        trace = trace and os.path.abspath(trace)
        return self._call("group.top", locals())

    def discover(self) -> Json:
        return self._call("rpc.discover", {})

    def status(self, pid: int | None = None, *, quick: bool | None = None) -> Json:
        return self._call("daemon.status", locals())

    def stop(self) -> Json:
        return self._call("daemon.stop", {})

    def cancel(self) -> Json:
        """Returns once every earlier request has ended. Ctrl-C cancels a call by itself."""
        return self._call("request.cancel", {})

    def processes(self) -> list[Json]:
        return list(self._call("process.list", {})["processes"])

    def find(self, match: str) -> int:
        """The pid of the one CUDA process with this name, or this text in its command line."""
        pid: int = self._call("process.find", locals())["pid"]
        return pid

    def doctor(
        self, pid: int | None = None, *, self_test: bool | None = None, route: str | None = None
    ) -> Json:
        return self._call("doctor.check", locals())

    def assemble(
        self,
        text: str | None = None,
        *,
        arch: str | None = None,
        path: FilePath | None = None,
        address: int | None = None,
        keep_going: bool | None = None,
    ) -> list[Json]:
        return list(self._call("sass.assemble", locals())["instructions"])

    def inputs(
        self,
        path: FilePath,
        *,
        flags: Sequence[str] | None = None,
        folder: FilePath = os.curdir,
        no_database: bool | None = None,
        environment: Sequence[str] | None = None,
    ) -> list[str]:
        return list(self._call("source.inputs", locals())["inputs"])


def with_own_client(take: Callable[[Client], Target]) -> Target:
    client = Client()
    try:
        target = take(client)
    except BaseException:
        client.close()
        raise
    target.closes_connection = True
    return target


def attach(
    pid: int | None = None,
    *,
    match: str | None = None,
    fast: bool | None = None,
    hold: bool | None = None,
    linger_ms: int | None = None,
    reserve_mib: int | None = None,
    route: str | None = None,
) -> Target:
    """Client.attach(), on a connection that the target's with block closes."""
    arguments = dict(locals())
    return with_own_client(lambda client: client.attach(**arguments))


def open_file(path: FilePath, arch: str | None = None) -> Target:
    """Client.open_file(), on a connection that the target's with block closes."""
    return with_own_client(lambda client: client.open_file(path, arch))
