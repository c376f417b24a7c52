"""The debugger library's connection to the program, whichever of their threads is the quicker."""

import os
import socket
from pathlib import Path

import pytest

from harness.board import FIRST, wait_for
from harness.rig import PROGRAMS, cycle


def log_of(rig):
    return (rig.folder / "daemon.log").read_text()


@pytest.mark.parametrize("slow", [{}, {"SLOW_SUBSCRIPTION": "1"}], ids=["bind", "subscription"])
def test_a_slow_worker_loses_neither_events_nor_the_means_to_detach(rig, slow):
    """The simulated driver needs no delay to be too quick."""
    if not rig.simulated:
        rig.env |= {"LD_PRELOAD": str(PROGRAMS / "libslow_debugger.so"), **slow}
    rig.daemon()
    cycle(rig, rig.target(), flags=["--hold"])
    assert "cleanup" not in log_of(rig)


@pytest.mark.parametrize(
    ("step", "what"), [("detach descriptor", "refused"), ("detach complete", "did not finish")]
)
def test_the_program_goes_on_without_the_drivers_cleanup(sim, step, what):
    sim.daemon()
    target = sim.target()
    sim.faults.arm(step)
    cycle(sim, target, flags=["--hold"])
    cycle(sim, target, flags=["--hold"])
    assert log_of(sim).count(f"{what} its cleanup") == 1


def listeners_of(pid):
    """A set, since the kernel's table can repeat a row while other sockets come and go."""
    sockets = {os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()}
    tables = "".join(table.read_text() for table in Path("/proc/net").glob("tcp*"))
    rows = map(str.split, tables.splitlines())
    return {row[1] for row in rows if f"socket:[{row[9]}]" in sockets}


def test_the_librarys_port_lets_nobody_in(rig):
    target = rig.attached("once", "--hold")
    worker = rig.state()["worker"]
    (listener,) = wait_for(lambda: listeners_of(worker), "the worker has no port")
    address, port = listener.split(":")
    assert address == "0100007F"
    with pytest.raises(TimeoutError):
        socket.create_connection(("127.0.0.1", int(port, 16)), timeout=0.3)
    rig.cli("detach")
    target.board.shows(FIRST)
