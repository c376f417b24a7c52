"""The nvdisasm that stands by, and how little it is given. A script around it counts its starts."""

import os
import re
import shlex
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from harness.board import wait_for
from harness.listing import Listing
from harness.rig import PROGRAMS, alive
from harness.sass import disassemble, functions
from harness.threads import family
from harness.workspace import build, wrap_tool

# Thousands of different instructions, with branches forwards and backwards.
LONG = """extern "C" __global__ void steps(volatile int *p) {
#pragma unroll
for (int i = 0; i < 300; i++) while (p[i] != i) p[i + 1] = p[i + 2] * (i + 3) ^ 7 * i; }"""
SENTINEL_SIZE = 16


class Watched:
    """A daemon with the tests' forms, and no outputs of nvdisasm."""

    def __init__(self, rig, before=""):
        self.rig, self.log = rig, rig.folder / "starts"
        self.log.touch()
        note = '[ "$1" = --version ] || stat -L -c "$$ %s" /proc/$$/fd/3 >>"$HERE/starts"'
        wrap_tool(rig, "nvdisasm", f'{note}\n{before}\nexec "$REAL" "$@"')
        self.daemon = rig.daemon()

    def starts(self):
        """The process and the input's size in words, for each."""
        rows = [map(int, line.split()) for line in self.log.read_text().splitlines()]
        return [(pid, (size - SENTINEL_SIZE) // 16) for pid, size in rows]

    def standing(self):
        return [pid for pid, _ in self.starts() if alive(pid)]


@pytest.fixture
def watched(sim):
    tool = Watched(sim)
    sim.cli("open", PROGRAMS / "kernels.cubin")
    return tool


def test_one_start_serves_listings_edits_and_probes(sim):
    tool = Watched(sim)
    sim.attached()
    Listing(sim, "once").before("STG", "FMUL RZ, RZ, 3").apply()
    assert "FMUL RZ, RZ, 3" in sim.run("disasm", "once")
    sim.cli("revert", "--all")
    sim.cli("probe", "once+0x10", "--print", "laneid")
    sim.cli("write", "once+0x20", "ff" * 16)
    assert ".raw ffff" in sim.run("disasm", "once")
    assert len(tool.starts()) == 1


@pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGKILL])
def test_it_ends_with_the_daemon(sim, watched, end):
    sim.run("disasm", "once")
    (pid,) = watched.standing()
    watched.daemon.send_signal(end)
    wait_for(lambda: not alive(pid), "nvdisasm is still there")


def test_one_that_has_died_is_reaped_and_replaced(sim, watched):
    sim.run("disasm", "once")
    (pid,) = watched.standing()
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{pid}").exists(), "nvdisasm was not reaped")
    assert "EXIT" in sim.run("disasm", "count") and "BRA" in sim.run("disasm", "spin")
    assert len(watched.starts()) == 2 and len(watched.standing()) == 1


def is_sent_a_job(daemon):
    """A job has files for its input and outputs."""
    for fd in Path(f"/proc/{daemon}/fd").iterdir():
        # Another file may be closed meanwhile, which says nothing about the job.
        with suppress(FileNotFoundError):
            if "memfd:input" in os.readlink(fd):
                return True
    return False


@pytest.mark.parametrize("event", ["death", "cancelling"])
def test_a_job_that_gets_no_answer(sim, watched, event):
    sim.run("disasm", "once")
    (pid,) = watched.standing()
    os.kill(pid, signal.SIGSTOP)
    try:
        command = sim.start_cli("disasm", "count")
        wait_for(lambda: is_sent_a_job(watched.daemon.pid), "there is no job")
        if event == "cancelling":
            command.send_signal(signal.SIGTERM)
            command.wait(timeout=60)
            wait_for(lambda: not is_sent_a_job(watched.daemon.pid), "the job goes on")
    finally:
        os.kill(pid, signal.SIGKILL if event == "death" else signal.SIGCONT)
    assert (b"EXIT" in command.communicate()[0]) == (event == "death")
    assert "BRA" in sim.run("disasm", "spin")
    (pid,) = watched.standing()
    wait_for(lambda: list(family(pid)) == [pid], "a job is left")


def test_an_answer_about_other_code_is_not_taken(sim):
    """This nvdisasm stands by, but its jobs all print one text."""
    program = """import socket
s = socket.socket(fileno=4)
s.send(b"x")
while fds := socket.recv_fds(s, 1, 4)[1]:
    open(fds[0], "w").write("/*0000*/ BPT.TRAP ;\\n")
    socket.socket(fileno=fds[3]).send(bytes(1))"""
    python = f"python3 -c {shlex.quote(program)}"
    tool = Watched(sim, f"case $LD_PRELOAD in /proc/*) exec {python};; esac")
    sim.cli("open", PROGRAMS / "kernels.cubin")
    listing = sim.run("disasm", "once")
    assert "EXIT" in listing and "BPT" not in listing and len(tool.starts()) == 2


def test_a_long_kernel_reads_as_in_one_run(sim):
    cubin = build(sim, "steps", LONG)
    (code,) = functions(cubin.read_bytes())
    sim.cli("open", cubin)
    lines = sim.cli("disasm", "steps")["instructions"]
    places = {line["label"]: hex(int(line["offset"], 16)) for line in lines if line["label"]}
    texts = [re.sub(r"\.L\d+", lambda label: places[label[0]], line["text"]) for line in lines]
    assert len({line["bytes"] for line in lines}) > 1600 and len(places) > 300
    assert texts == disassemble(90, code)


def test_nvdisasm_is_given_no_word_twice(sim):
    def edit():
        sim.cli("open", cubin)
        Listing(sim, "steps").before("STG", "FMUL RZ, RZ, 3").apply()
        sim.cli("asm", "--arch", 90, input=b"FMUL R0, R0, 3\n" * 5000, stderr=None)

    cubin = build(sim, "steps", LONG)
    (code,) = functions(cubin.read_bytes())
    different = len({code[at : at + 16] for at in range(0, len(code), 16)})
    # The assembler learns beforehand.
    edit()
    sim.run("shutdown")
    tool = Watched(sim, "unset LD_PRELOAD")
    edit()
    assert different <= sum(words for _, words in tool.starts()) < different + 100
