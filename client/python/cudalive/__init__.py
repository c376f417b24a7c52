"""Change the kernels of a running CUDA program, through cudalived."""

from .capture import Buffer, Capture
from .client import Client, attach, open_file
from .connection import Json
from .errors import CannotAttach, Error, GroupFailed, InvalidParams, NoDaemon, StateUnknown
from .target import Patch, Target, Trial
from .trace import Record, Trace

__all__ = [
    "Buffer",
    "CannotAttach",
    "Capture",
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
    "Trial",
    "attach",
    "open_file",
]
