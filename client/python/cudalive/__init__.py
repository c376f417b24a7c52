"""Change the kernels of a running CUDA program, through cudalived."""

from .client import Client, attach, open_file
from .connection import Json
from .errors import CannotAttach, Error, GroupFailed, InvalidParams, NoDaemon, StateUnknown
from .target import Patch, Target
from .trace import Record, Trace

__all__ = [
    "CannotAttach",
    "Client",
    "Error",
    "GroupFailed",
    "InvalidParams",
    "Json",
    "NoDaemon",
    "Patch",
    "Record",
    "StateUnknown",
    "Target",
    "Trace",
    "attach",
    "open_file",
]
