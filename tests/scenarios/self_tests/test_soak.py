"""scripts/soak itself, on the one workload that the simulated driver can run."""

import os
import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from harness.board import wait_for
from harness.rig import BUILD, ROOT
from soak.user import User


def start_soak(out, *flags):
    command = [ROOT / "scripts/soak", "--simulated", "--seed", "1", "--out", out, *map(str, flags)]
    environment = os.environ | {"CUDALIVE_BUILD": str(BUILD)}
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def find_workload(soak):
    search = ["pgrep", "--parent", str(soak.pid), "--full", "workloads/driver_api.py"]
    return subprocess.run(search, capture_output=True, text=True).stdout


@pytest.mark.parametrize("route", ["agent", "debugger"])
def test_a_soak_makes_every_kind_of_change_and_kills_the_daemon(tmp_path, route):
    soak = start_soak(tmp_path, "--holds", 12, "--route", route)
    report = soak.communicate(timeout=600)[0]
    assert soak.returncode == 0, report
    _, kills, holds, *changes = map(int, re.search(r"driver_api([ \d]+)passed", report)[1].split())
    assert kills and holds >= 12 and len(changes) == 4 and all(changes)


def test_a_soak_that_is_terminated_reports_and_ends_its_daemon(tmp_path):
    soak = start_soak(tmp_path, "--route", "agent", "--seconds", 60)
    log = tmp_path / "driver_api.agent.log"
    wait_for(lambda: log.exists() and "attach" in log.read_text(), "it gives no command", 60)
    # Any thread may get a signal for the process. Given a thread's id, Linux prefers that thread.
    (thread,) = set(map(int, os.listdir(f"/proc/{soak.pid}/task"))) - {soak.pid}
    os.kill(thread, signal.SIGTERM)
    # A daemon that stayed would keep this pipe open.
    assert re.search(r"driver_api[ \d]+passed", soak.communicate(timeout=300)[0])
    assert log.read_text().count("SIGKILL") == 1, "it went on after its first round"


def test_a_hang_is_saved_and_the_soak_goes_on(tmp_path):
    soak = start_soak(tmp_path, "--patience", 10, "--route", "debugger")
    log = tmp_path / "driver_api.debugger.log"
    first = int(wait_for(lambda: find_workload(soak), "it does not start", 60))
    wait_for(lambda: "attach" in log.read_text(), "it gives no command", 60)
    os.kill(first, signal.SIGSTOP)
    wait_for(lambda: log.read_text().count(" attach ") == 2, "it does not go on", 120)
    soak.send_signal(signal.SIGINT)
    report = soak.communicate(timeout=300)[0]
    assert soak.returncode == 1 and re.search(r"driver_api[ \d]+hang", report)
    assert re.search(rf"process {first}\n  {first} [Tt] python", log.read_text())


def test_an_answer_longer_than_a_pipe_is_read_while_the_program_is_checked():
    user, checks = SimpleNamespace(program=SimpleNamespace(patience_s=30)), []
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = subprocess.Popen([sys.executable, "-c", "print('x' * 200_000)"], **pipes)
    output, _ = User.await_end(user, command, "catch", lambda: checks.append(True))
    assert len(output) == 200_001 and command.returncode == 0 and checks
