"""doctor names each obstacle with its cure, and attach fails in the same words."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness.board import FIRST, wait_for
from harness.rig import NOBODY, Rig
from harness.workspace import unshare

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def obstacle(rig, pid, name, cure):
    failed = [check for check in rig.cli("doctor", pid, status=4)["checks"] if not check["ok"]]
    assert rig.refused(name, "attach", pid, status=4) == failed[0]["message"]
    assert cure in failed[0]["message"]
    assert rig.cli("status")["targets"] == []


def test_a_healthy_process(rig):
    target = rig.target()
    assert rig.cli("doctor", target.pid)["ok"]
    (listed,) = (p for p in rig.cli("ps")["processes"] if p["pid"] == target.pid)
    assert listed["attachable"] and not listed["attached"]
    rig.cli("attach", target.pid, "--hold")
    assert rig.cli("doctor", target.pid)["ok"]
    assert f"{target.pid:<8} attached" in rig.run("ps")
    target.board.shows(FIRST)


def test_the_self_test(rig):
    checks = {
        check["check"]: check["message"] for check in rig.cli("doctor", "--self-test")["checks"]
    }
    assert checks["write"].endswith("0x5a17c0df") and checks["revert"].endswith("0x5a17c0de")


def test_no_driver(sim):
    probe = [sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1')"]
    if subprocess.run(probe, capture_output=True).returncode == 0:
        pytest.skip("this machine has a driver")
    target = sim.target()
    del sim.env["LD_LIBRARY_PATH"]
    obstacle(sim, target.pid, "no_driver", "install it")


def test_no_debugger_library(sim):
    sim.env["CUDASIM_NO_DEBUGGER"] = "1"
    obstacle(sim, sim.target().pid, "no_debugger_library", "mount the host's copy")


def test_a_process_that_a_profiler_has_run_in(rig):
    target = rig.target()
    assert target.tell("profile") == "ok"
    obstacle(rig, target.pid, "other_debugger", "a profiler")
    target.board.shows(FIRST)


def test_a_process_that_torch_has_profiled(gpu):
    code = """import torch
with torch.profiler.profile():
    torch.ones(9, device="cuda").sum().item()
print(flush=True), input()"""
    target = gpu.program([sys.executable, "-c", code])
    target.line(120)
    obstacle(gpu, target.pid, "other_debugger", "libcupti")


def test_not_a_cuda_process(sim):
    other = sim.program(["cat"])
    obstacle(sim, other.pid, "not_cuda", "cudaliv ps")
    other.stop()
    obstacle(sim, other.pid, "no_process", "cudaliv ps")


def test_a_process_whose_main_thread_has_ended(sim):
    """Every process with threads passes through this state as it exits."""
    script = (
        "import ctypes, sys, threading; threading.Thread(target=sys.stdin.read).start(); "
        "ctypes.CDLL(None).pthread_exit(None)"
    )
    target = sim.program([sys.executable, "-c", script])
    status = Path(f"/proc/{target.pid}/status")
    wait_for(lambda: "zombie" in status.read_text(), "the main thread does not end")
    obstacle(sim, target.pid, "no_process", "main thread")


def test_another_tmpdir(sim):
    (sim.folder / "other").mkdir()
    target = sim.target(env={"TMPDIR": str(sim.folder / "other")})
    obstacle(sim, target.pid, "other_namespace", f"TMPDIR={sim.folder}/other")
    (listed,) = (p for p in sim.cli("ps")["processes"] if p["pid"] == target.pid)
    assert not listed["attachable"] and "TMPDIR" in listed["reason"]


def test_another_libcuda(sim):
    target = sim.target(env={"LD_LIBRARY_PATH": sim.env["LD_LIBRARY_PATH"] + "/descriptor"})
    obstacle(sim, target.pid, "other_libcuda", "LD_LIBRARY_PATH")


def test_mps(sim):
    with socket.socket(socket.AF_UNIX) as control:
        control.bind(str(sim.folder / "control"))
        target = sim.target(env={"CUDA_MPS_PIPE_DIRECTORY": str(sim.folder)})
        obstacle(sim, target.pid, "mps", "stop MPS")


def test_another_debugger(sim):
    target = sim.target()
    seize = f"import ctypes; print(ctypes.CDLL(None).ptrace(0x4206, {target.pid}, 0, 0)); input()"
    tracer = sim.program([sys.executable, "-uc", seize])
    assert tracer.line() == "0"
    obstacle(sim, target.pid, "other_debugger", f"pid {tracer.pid}")
    tracer.tell("")


def test_another_daemon(sim):
    target = sim.target()
    other = ["--socket", sim.folder / "other"]
    sim.cli("attach", target.pid, *other)
    obstacle(sim, target.pid, "other_debugger", "another cudalived")
    sim.cli("shutdown", *other)


@needs_root
def test_another_pid_namespace(sim):
    sim.target(wrapper=unshare("--pid", "--fork", "--kill-child", "--mount-proc"))
    (inner,) = (p["pid"] for p in sim.cli("ps")["processes"] if str(sim.folder) in p["command"])
    obstacle(sim, inner, "other_namespace", "nsenter -a")


@needs_root
def test_another_mount_namespace(sim):
    sim.env["TMPDIR"] += "/scratch"
    os.mkdir(sim.env["TMPDIR"])
    script = 'mount -t tmpfs none "$TMPDIR" && exec "$@"'
    target = sim.target(wrapper=[*unshare("--mount"), "sh", "-c", script, "sh"])
    obstacle(sim, target.pid, "other_namespace", "nsenter -m")


@needs_root
def test_another_user(sim):
    target = sim.target()
    with Rig(simulated=True, user=NOBODY) as plain:
        obstacle(plain, target.pid, "ptrace_denied", "run cudaliv as that user")


@needs_root
@pytest.mark.parametrize(
    ("scope", "cure"), [(1, "cudaliv run"), (2, "--cap-add SYS_PTRACE"), (3, "reboot")]
)
def test_yama(scope, cure):
    """The daemon sees a made-up Yama setting; the denial comes from an undumpable target."""
    script = (
        "mount -t tmpfs none /proc/sys/kernel && mkdir /proc/sys/kernel/yama && "
        'echo "$0" >/proc/sys/kernel/yama/ptrace_scope && exec "$@"'
    )
    drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    with Rig(simulated=True, user=NOBODY) as plain:
        daemon = [*unshare("--mount"), "sh", "-c", script, scope, *drop, plain.build / "cudalived"]
        plain.spawn(daemon, user=0, group=0)
        wait_for(plain.answers, "the daemon does not listen")
        hide = "import ctypes; print(ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)); input()"
        target = plain.program(["/usr/bin/python3", "-uc", hide], stderr=subprocess.DEVNULL)
        assert target.line() == "0"
        obstacle(plain, target.pid, "ptrace_denied", cure)
