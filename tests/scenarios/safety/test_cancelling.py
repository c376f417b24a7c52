"""Ctrl-C cancels what has not been committed, and tells what has."""

import json
import signal
import time

import pytest

from harness.board import FIRST, SECOND, wait_for
from harness.rig import alive, word
from harness.rpc import request
from harness.workspace import (
    MIX_PLACE,
    PAUSE,
    Loader,
    attach_mix,
    build,
    mix,
    mix_constant,
    open_mix,
    wrap_tool,
)

CANCEL = {"jsonrpc": "2.0", "method": "request.cancel"}
PAUSED_TOOL = f'echo $$ >"$HERE/tool"; {PAUSE}; exec "$REAL" "$@"'


def heed_ctrl_c():
    """A shell starts its background jobs with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def start(rig, *arguments):
    return rig.start_cli(arguments[0], "--json", *arguments[1:], preexec_fn=heed_ctrl_c)


def interrupt(command, how=signal.SIGINT):
    """What the command has printed."""
    command.send_signal(how)
    output = command.communicate(timeout=60)[0]
    assert command.returncode == -how
    return json.loads(output)


def assert_cancels(command, how=signal.SIGINT):
    assert interrupt(command, how)["error"]["data"]["name"] == "cancelled"


def await_pause(rig):
    wait_for((rig.folder / "paused").exists, "the compiler does not start", 60)


def await_busy(rig):
    wait_for(lambda: rig.state()["patches"] is None, "the command does not start")


def start_replace(rig, *arguments):
    """A replace whose compiler is at work, until the file "go" is made."""
    (rig.folder / "new.cu").write_text(mix("0x2222"))
    command = start(rig, "replace", "mix", "new.cu", *arguments)
    await_pause(rig)
    return command


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=["int", "term"])
def test_a_cancelled_compiler_ends(sim, how):
    wrap_tool(sim, "ptxas", PAUSED_TOOL)
    open_mix(sim)
    sim.cli("write", MIX_PLACE, "33330000")
    replace = start_replace(sim)
    assert_cancels(replace, how)
    tool = int((sim.folder / "tool").read_text())
    wait_for(lambda: not alive(tool), "the compiler goes on")
    assert mix_constant(sim) == "0x3333"
    assert sim.cli("revert", "--all")["reverted"] == [1]
    assert mix_constant(sim) == "0x1111"


def test_revert_does_not_wait_for_a_running_compiler(sim):
    wrap_tool(sim, "ptxas", PAUSED_TOOL)
    open_mix(sim)
    sim.cli("write", MIX_PLACE, "33330000")
    replace = start_replace(sim)
    assert sim.state()["patches"] == 1, "the target is busy"
    assert sim.cli("revert", "--all")["reverted"] == [1]
    assert mix_constant(sim) == "0x1111"
    (sim.folder / "go").touch()
    assert replace.wait(60) == 0
    assert mix_constant(sim) == "0x2222"


def test_no_compiler_runs_while_the_debugger_is_held(sim):
    wrap_tool(sim, "ptxas", PAUSED_TOOL)
    program = Loader(sim)
    program.load(build(sim, "first", mix("0x1111", "first")), "first")
    sim.cli("attach", program.pid, "--linger", 0)
    program.load(build(sim, "old", mix("0x1111")), "mix")
    start_replace(sim)
    wait_for(lambda: sim.state()["state"] == "idle", "the debugger is held", 1)


def test_a_change_in_many_processes_is_cancelled_in_all(sim):
    wrap_tool(sim, "ptxas", PAUSED_TOOL)
    targets = [sim.target(), sim.target()]
    (sim.folder / "new.cu").write_text('extern "C" __global__ void once(int *p) { p[9] = 1; }')
    replace = start(sim, "replace", "once", "new.cu", "--match", f"{sim.folder}/board")
    await_pause(sim)
    processes = interrupt(replace)["processes"]
    assert [process["error"]["data"]["name"] for process in processes] == ["cancelled"] * 2
    assert sim.cli("status")["targets"] == sim.cli("status")["detached"] == []
    for target in targets:
        target.board.shows(FIRST)


def test_a_write_that_waits_for_warps_is_cancelled(rig):
    target = rig.attached("gated")
    change = [rig.place("gated", FIRST), word(FIRST + 1), rig.place("gated", SECOND), word(7)]
    write = start(rig, "write", *change, "--timeout", 600_000)
    await_busy(rig)
    time.sleep(0.3)
    assert_cancels(write)
    target.board.gate = 1
    target.board.shows(SECOND, "second")
    assert rig.cli("patches")["patches"] == rig.cli("diff")["differences"] == []


def test_args_that_waits_for_a_launch_is_cancelled_and_so_is_a_write_behind_it(rig):
    attach_mix(rig)
    asking = start(rig, "args", "mix", "--timeout", 600_000)
    await_busy(rig)
    waiting = start(rig, "write", MIX_PLACE, "44440000")
    time.sleep(0.3)
    waiting.send_signal(signal.SIGINT)
    assert waiting.wait(60) == -signal.SIGINT
    assert_cancels(asking)
    assert rig.cli("diff")["differences"] == []


def test_a_change_that_ctrl_c_comes_too_late_for_is_reported(sim):
    target = sim.attached("once", "--hold")
    place = sim.place("once", FIRST)
    sim.cli("read", "once")
    sim.faults.arm("write request", stall=True)
    write = start(sim, "write", place, word(FIRST + 1))
    sim.faults.await_stall()
    write.send_signal(signal.SIGINT)
    time.sleep(0.1)
    sim.faults.release()
    assert json.loads(write.communicate()[0])["patch"]["id"] == 1
    assert write.returncode == -signal.SIGINT
    target.board.shows(FIRST + 1)
    sim.cli("revert", 1)
    target.board.shows(FIRST)


def test_a_cancel_meets_only_the_request_before_it(sim):
    open_mix(sim)
    client = sim.connect()
    writes = [request("code.write", id=n, at=MIX_PLACE, bytes=f"0{n}") for n in (1, 2, 3)]
    client.send(b"".join(json.dumps(m).encode() + b"\n" for m in [*writes[:2], CANCEL, writes[2]]))
    assert ["result" in client.receive() for _ in writes] == [True, False, True]
    assert len(client("patch.list")["patches"]) == 2


def test_the_request_of_a_client_that_has_gone_is_carried_out(sim):
    open_mix(sim)
    client = sim.connect()
    client.send(request("code.write", at=MIX_PLACE, bytes="22220000"))
    client.close()
    wait_for(lambda: mix_constant(sim) == "0x2222", "it was dropped")


def start_measuring(rig, *arguments):
    """Returns once the timer's probes are in. The kernel is never launched, so it waits."""
    command = start(rig, *arguments, "--timeout", 600_000)
    (journal,) = rig.folder.glob("cudalive/*.journal")
    wait_for(lambda: "\nprobe " in journal.read_text(), "no probe comes", 300)
    return command


@pytest.mark.parametrize("command", [("time", "mix"), ("compare", 1)], ids=["time", "compare"])
def test_a_measurement_that_is_ended_leaves_nothing(rig, command):
    program = attach_mix(rig)
    rig.cli("write", MIX_PLACE, "22220000")
    measuring = start_measuring(rig, *command)
    assert rig.cli("shutdown")["warnings"] == []
    assert json.loads(measuring.communicate()[0])["error"]["data"]["name"] == "cancelled"
    assert [patch["id"] for patch in rig.cli("patches", "-p", program.pid)["patches"]] == [1]
    measuring = start(rig, *command, "--timeout", 600_000)
    wait_for(lambda: (rig.state()["patches"] or 0) > 1, "no probe comes", 60)
    assert_cancels(measuring, signal.SIGTERM)
    assert mix_constant(rig) == "0x2222"
    rig.cli("revert", 1)
    assert rig.cli("diff")["differences"] == []


def test_shutdown_waits_for_a_slow_driver_to_take_the_timer_out(sim):
    program = attach_mix(sim, "--hold")
    start_measuring(sim, "time", "mix")
    time.sleep(0.3)
    sim.faults.arm("suspendDevice", stall=True)
    shutdown = sim.start_cli("shutdown")
    sim.faults.await_stall()
    time.sleep(3.5)
    sim.faults.release()
    assert shutdown.wait(60) == 0
    sim.cli("attach", program.pid)
    assert sim.cli("patches")["patches"] == sim.cli("diff")["differences"] == []


WITH_BLOCK = """
import cudalive, sys
with cudalive.attach(int(sys.argv[1]), hold=True) as target:
    print("attached", flush=True)
    sys.stdin.readline()
    %s
"""


def start_with_block(rig, program, line):
    script = rig.python(WITH_BLOCK % line, program.pid, preexec_fn=heed_ctrl_c)
    assert script.line() == "attached"
    return script


def assert_left_as_it_was(rig, script, program):
    assert script.process.wait(60) == -signal.SIGINT
    assert rig.cli("patches", "-p", program.pid)["patches"] == []
    assert rig.cli("status")["targets"] == []
    rig.cli("attach", program.pid)
    assert mix_constant(rig) == "0x1111"


def test_ctrl_c_in_a_with_block_cancels_a_replace(sim):
    wrap_tool(sim, "ptxas", PAUSED_TOOL)
    program = attach_mix(sim)
    sim.cli("detach")
    (sim.folder / "new.cu").write_text(mix("0x2222"))
    script = start_with_block(sim, program, "target.replace('new.cu', 'mix')")
    script.send("")
    await_pause(sim)
    script.process.send_signal(signal.SIGINT)
    assert_left_as_it_was(sim, script, program)


def test_a_with_block_reverts_the_write_that_ctrl_c_came_too_late_for(sim):
    program = attach_mix(sim)
    sim.cli("detach")
    script = start_with_block(sim, program, f"target.write('{MIX_PLACE}', '22220000')")
    sim.cli("read", "mix")
    sim.faults.arm("write request", stall=True)
    script.send("")
    sim.faults.await_stall()
    script.process.send_signal(signal.SIGINT)
    time.sleep(0.1)
    sim.faults.release()
    assert_left_as_it_was(sim, script, program)


INTERRUPTED_WRITES = """
import contextlib, cudalive, random, signal, sys, time
signal.signal(signal.SIGALRM, signal.default_int_handler)
target = cudalive.Client().open_file(sys.argv[1])
for value in range(1, 2000):
    with contextlib.suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-4))
        target.write(sys.argv[2], value.to_bytes(4, "little"))
        while True:
            time.sleep(0.001)
    target.connection.settle()
print(target.own == {patch["id"] for patch in target.patches()}, bool(target.own), flush=True)
"""


def test_the_python_client_knows_its_patches_whenever_ctrl_c_comes(sim):
    script = sim.python(INTERRUPTED_WRITES, build(sim, "old", mix("0x1111")), MIX_PLACE)
    assert script.line() == "True True"
