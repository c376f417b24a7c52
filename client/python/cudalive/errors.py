"""The daemon's errors, with a class for each exit status of cudaliv."""

from typing import Any


class Error(Exception):
    """The request failed. Unless it is StateUnknown, nothing has changed."""

    def __init__(self, message: str, code: int, name: str) -> None:
        super().__init__(message, code, name)
        self.message, self.code, self.name = message, code, name

    def __str__(self) -> str:
        return self.message


class InvalidParams(Error):
    """The request's parameters were invalid."""


class NoDaemon(Error):
    """No daemon could be reached or started."""


class CannotAttach(Error):
    """The process cannot be attached; the message says why."""


class StateUnknown(Error):
    """All or none of the change is in place; Target.patches() tells which."""


class GroupFailed(Error):
    """One of many processes failed. `processes` says what became of each."""

    processes: list[dict[str, Any]]


def error_from(error: dict[str, Any]) -> Error:
    code = error["code"]
    kinds = {-32602: InvalidParams, 1001: NoDaemon}
    families = {11: CannotAttach, 14: StateUnknown}
    kind = kinds.get(code) or families.get(code // 100, Error)
    return kind(error["message"], code, error["data"]["name"])
