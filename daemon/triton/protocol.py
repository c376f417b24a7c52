"""What cudalived asks of the front end, and what it gets back."""

from dataclasses import dataclass, field
from typing import Any


class Refusal(BaseException):
    """An error for the daemon. `name` is an error name of base/error.h.

    As a BaseException, it passes the handlers of Triton and of the user's code.
    """

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name

    def as_json(self) -> dict[str, str]:
        return {"name": self.name, "message": str(self).encode(errors="replace").decode()}


@dataclass
class Request:
    pid: int
    path: str
    # Loaded kernels: name, address, cubin (its module's image, in the current folder), is_launched.
    kernels: list[dict[str, Any]]
    learns: bool = False  # only find out how the kernels were compiled
    is_named: bool = False  # the user has named the kernels
    is_exact: bool = False  # the user has named them by an address
    can_redirect: bool = True  # otherwise the launches stay as they are
    source_name: str | None = None  # --from
    # set (a list of NAME=VALUE), shape (its parts by their names), same_launch.
    flags: dict[str, Any] = field(default_factory=dict)
    # The same flags for each "cudalive:" comment of the file, with its line, or with an error.
    comments: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Reply:
    # kernels (indices in the request), cubin (a file in the current folder, or None if the resident
    # code is unchanged), from, shape, parameters.
    compiled: list[dict[str, Any]] = field(default_factory=list)
    # kernel (its name), and the name and message of an error.
    refused: list[dict[str, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: dict[str, str] | None = None

    def refuse(self, kernel: str, refusal: Refusal) -> None:
        self.refused.append({"kernel": kernel, **refusal.as_json()})

    def warn(self, text: str) -> None:
        text = text.encode(errors="replace").decode()
        if text not in self.warnings:
            self.warnings.append(text)
