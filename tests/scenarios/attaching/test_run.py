"""cudaliv run opens to ptrace the processes that load libcuda, and no others."""

import os
import pty
import shutil
import signal
import subprocess
import sys

import pytest

from harness.board import wait_for
from harness.rig import BUILD


def test_run_passes_through_terminal_signals_and_status(sim):
    leader, terminal = pty.openpty()
    script = 'test -t 0 && trap "exit 7" TERM && echo "$1" && while :; do sleep 0.01; done'
    process = sim.start_cli("run", "--", "sh", "-c", script, "sh", "--json; $x", stdin=terminal)
    assert process.stdout.readline() == b"--json; $x\n"
    process.send_signal(signal.SIGTERM)
    assert process.wait(10) == 7
    os.close(leader)
    os.close(terminal)
    assert "cannot run" in sim.run("run", "no-such-program", status=127)


def test_run_reaches_the_programs_children(rig):
    target = rig.target(wrapper=[rig.build / "cudaliv", "run", "--", "sh", "-c", '"$@"; :', "sh"])
    attached = rig.cli("attach", "--match", f"{rig.folder}/board0")
    with open(f"/proc/{attached['pid']}/maps") as maps:
        assert "libcudalive-attachable.so" in maps.read()
    wait_for(lambda: target.board.rounds, "the program does not run")


def test_run_escapes_the_name_that_it_prints(sim):
    assert "cannot run \\x1b[2Jmissing" in sim.run("run", "--", "\x1b[2Jmissing", status=127)


SCRIPT = """
import ctypes, os, subprocess, sys
def is_open():
    lines = [line.split() for line in open(os.environ["PTRACER_LOG"])]
    return [state for pid, state in lines if int(pid) == os.getpid()][-1:] == ["open"]
def in_fork(step):
    if not os.fork():
        step()
        os._exit(0)
    os.wait()
def tell(*_):
    print(is_open(), end=" ", flush=True)
tell()
if len(sys.argv) > 1:
    ctypes.CDLL("libm.so.6"), in_fork(tell)
    ctypes.CDLL(sys.argv[1]), tell(), in_fork(tell)
    in_fork(lambda: os.execv(sys.executable, sys.orig_argv[:3]))
    print()
"""


@pytest.mark.parametrize("how", ["opened", "needed"])
def test_only_what_loads_libcuda_is_opened(rig, how):
    """Before and after the load, a process and its fork; then a program that it starts."""
    env = {"LD_PRELOAD": str(BUILD / "tests/programs/libptracer_log.so"), "PTRACER_LOG": "log"}
    library = rig.folder / "libcuda.so.1"
    if rig.simulated:
        # Python cannot load a test double that was built with sanitizers.
        subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", library], check=True)
    else:
        library = library.name
    if how == "needed":
        needs = ["-Wl,--no-as-needed", library if rig.simulated else f"-l:{library}"]
        library = rig.folder / "extension.so"
        subprocess.run(["cc", "-shared", *needs, "-o", library], check=True)
    (rig.folder / "log").touch()
    argv = [rig.build / "cudaliv", "run", "--", sys.executable, "-c", SCRIPT, library]
    assert rig.program(argv, env=env).line() == "False False True True False"


@pytest.mark.parametrize("name", ["my tools", "a:b"])
def test_run_from_a_folder_that_the_loader_would_split(sim, name):
    folder = sim.folder / name
    folder.mkdir()
    for file in ["cudaliv", "libcudalive-attachable.so"]:
        shutil.copy(sim.build / file, folder)
    argv = [folder / "cudaliv", "run", "--", "env", "LD_LIBRARY_PATH=/usr/lib", "cat"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = sim.spawn([*argv, "/proc/self/maps"], {"XDG_CACHE_HOME": str(sim.folder)}, **pipes)
    maps, errors = process.communicate()
    assert f"{folder}/libcudalive-attachable.so" in maps and not errors
