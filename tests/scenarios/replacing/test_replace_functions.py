"""Device functions, and the boundary between launches."""

import time

import pytest

from harness.board import FIRST, SECOND, wait_for
from harness.sources import CALLERS, compile_to

BUILDS = {
    "direct": ["-lineinfo"],
    "pointer": ["-DPOINTER"],
    "rdc": ["-DPOINTER", "-rdc=true"],
}


def new_function(rig, version, body="base * (zero + 1)"):
    path = rig.folder / "value.cu"
    path.write_text(
        "extern __device__ unsigned zero;\n"
        f"__device__ __noinline__ unsigned value(unsigned base) {{ return {body} + {version}; }}\n"
    )
    return path


def shows(target, version):
    target.board.shows(FIRST + version)
    target.board.shows(SECOND + version, "second")


@pytest.mark.parametrize("mode", ["once", "graph", "spin"])
@pytest.mark.parametrize("build", BUILDS)
def test_a_function_from_another_file_reaches_every_caller(rig, build, mode):
    target = rig.attached(
        mode, "--linger", 3000, module=compile_to(CALLERS, "-DVERSION=1", *BUILDS[build])
    )
    shows(target, 1)
    for version in [2, 3]:
        result = rig.cli(
            "replace",
            "value",
            new_function(rig, version),
            "--timeout",
            300 if mode == "spin" else 5000,
        )
        shows(target, version)
        assert any("keeps running" in text for text in result["warnings"]) == (mode == "spin")
    (patch,) = rig.cli("patches")["patches"]
    assert result["superseded"] == [1] and patch["replacement"]["name"] == "value(unsigned int)"
    rig.cli("revert", patch["id"], "--timeout", 300 if mode == "spin" else 5000)
    shows(target, 1)


@pytest.mark.parametrize("build", ["pointer", "rdc"])
def test_functions_are_listed_with_their_pointers(sim, build):
    sim.attached(module=compile_to(CALLERS, *BUILDS[build]))
    (listed,) = sim.cli("kernels", "value", "--functions", "--loaded")["functions"]
    expected = (listed["address"], None) if build == "rdc" else ("0x8", "once")
    assert (listed["pointer"], listed["kernel"]) == expected
    sim.cli("replace", listed["address"], new_function(sim, 1))
    assert "replaced value(unsigned int)" in sim.run("kernels", "--functions")


def test_a_function_that_outgrows_its_convention_takes_its_callers_along(rig):
    target = rig.attached("graph", module=compile_to(CALLERS, "-lineinfo"))
    body = "base + (base ^ zero) * (base + zero) * zero * (zero + 5) * blockIdx.x"
    assert "not loaded yet" in rig.run("replace", "value", new_function(rig, 3, body))
    shows(target, 3)
    rig.cli("revert", "--all")
    shows(target, 0)


def test_a_kernel_that_never_returns_is_changed_through_its_function(rig):
    target = rig.attached("spin", module=compile_to(CALLERS, "-DVERSION=1"))
    other = rig.folder / "other.cu"
    other.write_text('extern "C" __global__ void spin(unsigned *p) { *p = 1; }')
    assert "spin kept running" in rig.refused("busy", "replace", "spin", other, "--timeout", 200)
    assert rig.cli("patches")["patches"] == rig.cli("diff", "spin")["differences"] == []
    shows(target, 1)
    rig.cli("replace", CALLERS, "--timeout", 200, "--", "-DVERSION=4")
    shows(target, 4)
    rig.cli("revert", "--all", "--now")
    shows(target, 1)


def versions(*flags):
    return [compile_to(CALLERS, f"-DVERSION={version}", *flags) for version in range(3)]


@pytest.mark.soak
@pytest.mark.parametrize("mode", ["waves", "waves_graph"])
def test_no_launch_mixes_old_and_new(rig, mode):
    cubins, rounds = versions(), 20 if rig.simulated else 150
    target, call = rig.attached(mode, "--hold", module=cubins[0]), rig.connect()
    memory, suspensions = [], []
    for i in range(rounds):
        suspensions.append(
            call("code.replace", kernel="waves", path=str(cubins[1 + i % 2]))["suspensions"]
        )
        target.board.shows(FIRST + 1 + i % 2)
        assert not target.board.torn, i
        if i in (0, rounds - 1):
            memory.append(rig.gpu_mib())
    print(f"{rounds} replacements; GPU MiB {memory}; most suspensions {max(suspensions)}")
    assert memory[0] == memory[1] and len(call("patch.list")["patches"]) == 1
    call("patch.revert", all=True)
    target.board.shows(FIRST)
    assert not target.board.torn


@pytest.mark.parametrize("flags", [["-rdc=true"], []], ids=["rdc", "whole"])
def test_no_launch_mixes_two_versions_of_a_function(rig, flags):
    cubins = versions("-DCALLING", *flags)
    target = rig.attached("waves_graph", "--hold", module=cubins[0])
    for i in range(20):
        rig.cli("replace", "value", cubins[1 + i % 2])
        target.board.shows(FIRST + 1 + i % 2)
    rig.cli("revert", "--all")
    target.board.shows(FIRST)
    assert not target.board.torn


def test_without_the_wait_a_launch_does_mix(rig):
    cubins = versions()
    target = rig.attached("waves_graph", "--hold", module=cubins[0])
    for i in range(100):
        rig.cli("replace", "waves", cubins[1 + i % 2], "--now")
        target.board.shows(FIRST + 1 + i % 2)
        if target.board.torn:
            break
    print("mixed after", i + 1)
    assert target.board.torn


def test_room_is_used_again(sim):
    cubins = versions()
    target, call = sim.attached("waves", "--hold", module=cubins[0]), sim.connect()
    for i in range(120):
        call("code.replace", kernel="waves", path=str(cubins[1 + i % 2]))
    target.board.shows(FIRST + 2)
    (journal,) = sim.folder.glob("cudalive/*.journal")
    assert journal.read_text().count("\narena ") == 1 and journal.stat().st_size < 256 << 10


STEPS = [
    "write request",
    "read request",
    "writeGlobalMemory",
    "readGlobalMemory",
    "suspendDevice",
    "resumeDevice",
    "getDeviceInfo",
]


@pytest.mark.parametrize("step", STEPS)
def test_a_failure_while_waiting_leaves_no_gate(sim, step):
    cubins = versions("-DCALLING", "-rdc=true")
    target = sim.attached("waves", "--hold", module=cubins[0])
    sim.cli("replace", "value", cubins[1])
    running = 1
    for skip in range(100):
        sim.faults.arm(step, skip)
        answer = sim.cli("replace", "value", cubins[3 - running], status=None)
        reached = sim.faults.reached
        sim.faults.release()
        running = running if "error" in answer else 3 - running
        target.board.shows(FIRST + running)
        assert sim.cli("diff", "waves")["differences"] == []
        assert len(sim.cli("patches")["patches"]) == 1
        if not reached:
            break
    assert 0 < skip < 99
    sim.cli("revert", "--all")
    target.board.shows(FIRST)


def test_a_suspension_that_the_driver_gives_up_on_leaves_no_gate(sim):
    cubins = versions("-DCALLING", "-rdc=true")
    target = sim.target("waves", module=cubins[0])
    for skip in range(100):
        sim.cli("attach", target.pid, "--hold")
        assert sim.cli("diff", "waves")["differences"] == []
        sim.faults.arm("suspend request", skip)
        answer = sim.cli("replace", "value", cubins[1], status=None)
        sim.faults.release()
        if "error" not in answer:
            break
        assert "could not suspend" in answer["error"]["message"]
        target.board.shows(FIRST)
        sim.cli("detach")
    assert 1 < skip < 99
    target.board.shows(FIRST + 1)
    sim.cli("revert", "--all")
    target.board.shows(FIRST)


def test_the_daemon_killed_while_a_gate_stands(sim):
    cubins = versions()
    daemon, target = sim.daemon(), sim.attached("waves", "--hold", module=cubins[0])
    sim.cli("replace", "waves", cubins[1])
    sim.faults.arm("writeGlobalMemory", skip=1, stall=True)
    client = sim.start_cli("replace", "waves", cubins[2])
    sim.faults.await_stall()
    daemon.kill()
    assert client.wait(10) == 5
    time.sleep(0.05)
    sim.faults.release()
    (value,) = wait_for(target.board.fresh, "no output")
    sim.cli("attach", target.pid)
    (patch,) = sim.cli("patches")["patches"]
    target.board.shows(FIRST + patch["id"])
    sim.cli("revert", "--all")
    target.board.shows(FIRST)
    assert not target.board.torn and value != FIRST
