"""A process or a file, with a method for each protocol method that takes a pid."""

import builtins
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from .capture import Capture
from .connection import ENCODER, Connection, FilePath, Json, params_from
from .errors import Error
from .trace import Trace

Bytes = builtins.bytes | str
Shape = int | str | Sequence[int | str]
Sweep = str | Mapping[str, Sequence[object]]

# After these errors, no patched code runs any more.
OVER = ("target_exited", "gpu_fault")
# Longer patches go to the daemon in a file.
LONGEST_INLINE = 1 << 20


def as_list(value: str | Sequence[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def as_text(part: Shape | None) -> str | None:
    if part is None or isinstance(part, str):
        return part
    return ",".join(map(str, part)) if isinstance(part, Sequence) else str(part)


def trial_params(arguments: Mapping[str, Any]) -> Json:
    """The parameters of kernel.try. The shape, types and sweep may be given as Python values."""
    params = dict(arguments)
    for part in "grid", "block", "shared", "cluster", "args":
        params[part] = as_text(params[part])
    if isinstance(sweep := params["sweep"], Mapping):
        params["sweep"] = " ".join(f"{name}={as_text(values)}" for name, values in sweep.items())
    params["types"] = params["types"] and as_list(params["types"])
    return params


def warned(result: Json) -> Json:
    """Issues the result's warnings at the line that called the method."""
    for text in result.get("warnings", ()):
        warnings.warn(text, RuntimeWarning, stacklevel=3)
    return result


def new_ids(result: Json) -> list[int]:
    ids = [result["patch"]["id"]] if result.get("patch") else []
    items = (*result.get("replacements", ()), *result.get("probes", ()))
    ids += [patch["id"] for patch in result.get("waiting", ())]
    return ids + [item["patch"] for item in items if item["patch"]]


class Patch:
    """The patches of one change. Leaving a with block reverts them."""

    def __init__(self, target: "Target", result: Json) -> None:
        self.target, self.result = target, result
        self.ids = new_ids(result)

    def revert(self) -> None:
        self.target.take_back(self.ids)

    def keep(self) -> "Patch":
        """Leaves the patches in place when this object's or the target's with block ends."""
        self.target.own.difference_update(self.ids)
        return self

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *_: object) -> None:
        self.target.take_back([i for i in self.ids if i in self.target.own])


class Trial(Patch):
    """What try_() has found, with the patches that `apply` has made."""

    @property
    def verdict(self) -> str:
        return str(self.result["verdict"])

    @property
    def is_right(self) -> bool:
        return self.verdict in ("same", "within_tolerance")


class Target:
    """Leaving a with block reverts its patches, and detaches unless it was attached before."""

    def __init__(self, connection: Connection, info: Json, was_attached: bool) -> None:
        self.connection, self.info, self.pid = connection, info, int(info["pid"])
        self.closes_connection = False
        self._own: dict[int, set[int]] = {}
        self._attached_by = None if was_attached else os.getpid()

    @property
    def own(self) -> set[int]:
        """The patches that this process has made through this Target. A forked child has none."""
        return self._own.setdefault(os.getpid(), set())

    def __enter__(self) -> "Target":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.connection.settle()
            self.take_back(sorted(self.own))
            if self._attached_by == os.getpid():
                self.detach()
        finally:
            if self.closes_connection:
                self.connection.close()

    def _call(self, method: str, arguments: Mapping[str, Any]) -> Json:
        return self.connection.call(method, params_from(arguments) | {"pid": self.pid})

    def _note(self, result: Json) -> None:
        own = self.own
        own.difference_update(result.get("superseded", ()))
        own.update(new_ids(result))

    def _change(self, method: str, arguments: Mapping[str, Any]) -> Patch:
        params = params_from(arguments) | {"pid": self.pid}
        return Patch(self, self.connection.call(method, params, self._note))

    def take_back(self, ids: list[int]) -> None:
        """Reverts these patches, apart from any that are already gone."""
        try:
            if ids:
                self.revert(ids)
        except Error as error:
            if error.name in ("no_patch", "module_gone"):
                there = {patch["id"] for patch in self.patches() if patch["state"] != "gone"}
                if there.intersection(ids):
                    self.revert(sorted(there.intersection(ids)))
            elif error.name not in OVER:
                raise
        self.own.difference_update(ids)

    def detach(
        self, *, revert: bool | None = None, now: bool | None = None, timeout_ms: int | None = None
    ) -> Json:
        result = self._call("target.detach", locals())
        self.own.clear()
        self._attached_by = None
        return result

    def kernels(
        self,
        pattern: str | None = None,
        *,
        loaded: bool | None = None,
        functions: bool | None = None,
    ) -> list[Json]:
        """The kernels, or with `functions` the device functions."""
        return list(self._call("kernel.list", locals())["functions" if functions else "kernels"])

    def read(self, at: str, length: int | None = None, *, original: bool | None = None) -> bytes:
        return bytes.fromhex(self._call("code.read", locals())["bytes"])

    def write(
        self,
        at: str | None = None,
        bytes: Bytes | None = None,
        *,
        expect: Bytes | None = None,
        ranges: Sequence[Mapping[str, Bytes]] | None = None,
        asm: str | None = None,
        insert: bool | None = None,
        nop: bool | None = None,
        flip_bit: int | None = None,
        control: str | None = None,
        force: bool | None = None,
        dry_run: bool | None = None,
        no_flush: bool | None = None,
        now: bool | None = None,
        timeout_ms: int | None = None,
    ) -> Patch:
        return self._change("code.write", locals())

    def disassemble(self, kernel: str) -> Json:
        return self._call("sass.disassemble", locals())

    def edit(
        self,
        kernel: str,
        text: str | None = None,
        *,
        path: FilePath | None = None,
        digest: str | None = None,
        dry_run: bool | None = None,
        force: bool | None = None,
        now: bool | None = None,
        timeout_ms: int | None = None,
    ) -> Patch:
        return self._change("sass.edit", locals())

    def replace(
        self,
        path: FilePath,
        kernel: str | None = None,
        *,
        from_: str | None = None,
        flags: Sequence[str] | None = None,
        folder: FilePath = ".",
        dry_run: bool | None = None,
        force: bool | None = None,
        now: bool | None = None,
        timeout_ms: int | None = None,
        same_launch: bool | None = None,
        keep_going: bool | None = None,
        no_database: bool | None = None,
        environment: Sequence[str] | None = None,
        grid: Shape | None = None,
        block: Shape | None = None,
        shared: int | str | None = None,
        cluster: Shape | None = None,
        args: Shape | None = None,
        strategy: str | None = None,
        set: Sequence[str] | None = None,
        wait: bool | None = None,
        no_check: bool | None = None,
    ) -> Patch:
        """grid, block, shared, cluster and args take a number, an expression or a sequence."""
        grid, block, shared, cluster, args = map(as_text, (grid, block, shared, cluster, args))
        return self._change("code.replace", locals())

    def try_(
        self,
        path: FilePath,
        kernel: str | None = None,
        *,
        apply: bool | None = None,
        if_: str | None = None,
        timeout_ms: int | None = None,
        same_launch: bool | None = None,
        strategy: str | None = None,
        set: Sequence[str] | None = None,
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
    ) -> Trial:
        """`sweep` may be a mapping from each setting's name to its values."""
        return Trial(self, warned(self._change("kernel.try", trial_params(locals())).result))

    def capture(
        self,
        kernel: str,
        path: FilePath,
        *,
        count: int | None = None,
        if_: str | None = None,
        timeout_ms: int | None = None,
    ) -> list[Capture]:
        captures = self._call("launch.capture", locals())["captures"]
        return [Capture(self.connection, info) for info in captures]

    def baseline(
        self,
        path: FilePath,
        *,
        flags: Sequence[str] | None = None,
        folder: FilePath = ".",
        no_database: bool | None = None,
        environment: Sequence[str] | None = None,
    ) -> Json:
        """From now on, replace() refuses a kernel whose launch code differs from this text."""
        return self._call("source.baseline", locals())

    def flush(self, method: str | None = None) -> Json:
        return self._call("code.flush", locals())

    def diff(self, kernel: str | None = None) -> list[Json]:
        return list(warned(self._call("code.diff", locals()))["differences"])

    def patches(self) -> list[Json]:
        return list(self._call("patch.list", {})["patches"])

    def revert(
        self,
        ids: Sequence[int] | None = None,
        *,
        all: bool | None = None,
        dry_run: bool | None = None,
        now: bool | None = None,
        timeout_ms: int | None = None,
    ) -> Json:
        result = self._call("patch.revert", locals())
        self.own.difference_update(result["reverted"], result["gone"])
        return result

    def export(self, ids: Sequence[int] | None = None, *, tentative: bool | None = None) -> Json:
        return self._call("patch.export", locals())

    def mark_saved(self) -> Json:
        return self._call("patch.mark_saved", {})

    def apply(
        self,
        patches: Json | None = None,
        *,
        path: FilePath | None = None,
        dry_run: bool | None = None,
        now: bool | None = None,
        timeout_ms: int | None = None,
        wait: bool | None = None,
    ) -> Patch:
        arguments = dict(locals())
        text = ENCODER.encode(patches)
        if len(text) <= LONGEST_INLINE:
            return self._change("patch.apply", arguments)
        with open(os.memfd_create("patches"), "w") as file:
            print(text, file=file, flush=True)
            copy = f"/proc/{os.getpid()}/fd/{file.fileno()}"
            return self._change("patch.apply", arguments | {"patches": None, "path": copy})

    def save(self, path: FilePath, kernel: str | None = None) -> Json:
        return self._call("file.save", locals())

    def warps(self, kernel: str | None = None) -> list[Json]:
        return list(self._call("warp.list", locals())["launches"])

    def arguments(self, kernel: str, *, timeout_ms: int | None = None) -> Json:
        return self._call("launch.arguments", locals())

    def peek(
        self,
        at: str,
        count: int | None = None,
        *,
        type: str | None = None,
        kernel: str | None = None,
        block: str | None = None,
        thread: str | None = None,
    ) -> list[int | float | str]:
        return list(self._call("data.read", locals())["values"])

    def poke(
        self,
        at: str,
        values: str | Sequence[float | str],
        *,
        type: str | None = None,
        kernel: str | None = None,
        block: str | None = None,
        thread: str | None = None,
    ) -> Json:
        values = [values] if isinstance(values, str) else list(map(str, values))
        return self._call("data.write", locals())

    def probe(
        self,
        at: str | Sequence[str],
        *,
        print: str | None = None,
        if_: str | None = None,
        path: FilePath | None = None,
        call: str | None = None,
        registers: str | None = None,
        flags: Sequence[str] | None = None,
        folder: FilePath = ".",
        keep_going: bool | None = None,
        dry_run: bool | None = None,
        force: bool | None = None,
        timeout_ms: int | None = None,
        no_database: bool | None = None,
        environment: Sequence[str] | None = None,
    ) -> Patch:
        at = as_list(at)
        return self._change("probe.add", locals())

    def probes(self) -> list[Json]:
        return list(self._call("probe.list", {})["probes"])

    def trace(
        self,
        ids: Sequence[int] | None = None,
        *,
        limit: int | None = None,
        duration_ms: int | None = None,
    ) -> Trace:
        return Trace(self.connection.path, params_from(locals()) | {"pid": self.pid})

    def top(
        self,
        *,
        duration_ms: int | None = None,
        trace: FilePath | None = None,
        source: str | None = None,
    ) -> Json:
        trace = trace and os.path.abspath(trace)
        return self._call("kernel.top", locals())

    def nan(
        self,
        kernel: str | None = None,
        *,
        inf: bool | None = None,
        duration_ms: int | None = None,
        timeout_ms: int | None = None,
        dry_run: bool | None = None,
    ) -> Json:
        return warned(self._call("nan.find", locals()))

    def catch(self, *, duration_ms: int | None = None) -> Json:
        return warned(self._call("fault.catch", locals()))

    def time(
        self,
        kernel: str,
        *,
        launches: int | None = None,
        timeout_ms: int | None = None,
        source: str | None = None,
    ) -> Json:
        return warned(self._call("kernel.time", locals()))

    def compare(
        self,
        patch: int,
        *,
        kernel: str | None = None,
        rounds: int | None = None,
        launches: int | None = None,
        timeout_ms: int | None = None,
        source: str | None = None,
    ) -> Json:
        return warned(self._call("patch.compare", locals()))
