"""cudaliv capture and replay, and try on a capture file."""

import os
import shutil
import stat
import struct
import subprocess

import pytest

from harness.board import wait_for
from harness.rig import ROOT
from harness.trials import STRAY, Tried, planted, sandboxes

FIRST_FORMAT = ROOT / "tests/data/capture-1/scale.launch"


def unpacked(rig, path):
    """Each argument's first four floats, from before the launch and from after it."""
    (folder := rig.folder / f"{path.name}.unpacked").mkdir()
    rig.cli("status")
    described = rig.connect()("launch.describe", path=str(path), unpack=str(folder))
    states = [(folder / name).read_bytes() for name in ("before", "after")]
    return {
        buffer["argument"]: [struct.unpack_from("4f", state, buffer["offset"]) for state in states]
        for buffer in described["buffers"]
        if buffer["kind"] == "argument"
    }


@pytest.mark.parametrize("way", [[], ["--graph"]], ids=["eager", "graph"])
def test_a_capture_outlasts_its_program(rig, way):
    program = Tried(rig, "scale", *way)
    path = program.capture(name="my kernel.launch")
    assert program.is_as_before() and stat.S_IMODE(path.stat().st_mode) == 0o600
    assert path.stat().st_size < 100000
    assert unpacked(rig, path) == {0: [(1, 2, 3, 4)] * 2, 1: [(3, 6, 9, 12)] * 2}
    wait_for(lambda: not sandboxes(rig), "the sandbox outlasts the capture")
    program.target.stop()
    rig.run("shutdown")
    assert "left the memory as it did in the program" in rig.run("replay", path)
    program.trial("same", path.name, program.edited("out[i] = in[i] + 2 * in[i];"))
    trial = program.trial("different", path, program.edited(";"))
    assert trial["differences"][0]["count"] == 16
    assert program.trial("faulted", path, program.edited(STRAY))["fault"]["block"] == [5, 0, 0]
    assert not rig.cli("status")["targets"]
    assert "no program" in rig.refused("invalid_params", "try", path, "new.cu", "--apply", status=2)


@pytest.mark.parametrize("way", [[], ["--graph"]], ids=["eager", "graph"])
def test_count_and_if_pick_launches(rig, way):
    program = Tried(rig, "scale", "--halves", *way)
    flags = ["-o", "s.launch", "--count", 2, "--if", "grid.x<16"]
    captures = rig.cli("capture", "scale", *flags)["captures"]
    assert [os.path.basename(each["path"]) for each in captures] == ["s.1.launch", "s.2.launch"]
    assert [each["grid_size"] for each in captures] == [[8, 1, 1]] * 2
    assert program.is_as_before()


@pytest.mark.parametrize("kernel", ["indirect", "weighted"])
def test_pointers_in_memory_and_variables_are_followed(rig, kernel):
    program = Tried(rig, kernel)
    assert "left the memory as" in rig.run("replay", program.capture())
    assert program.is_as_before()


@pytest.mark.parametrize("way", [[], ["--graph"]], ids=["eager", "graph"])
def test_a_replacement_goes_on_running_and_is_captured_too(rig, way):
    program = Tried(rig, "scale", *way)
    rig.cli("replace", "scale", program.edited("out[i] = in[i] * 7;"), "--no-check")
    path = program.capture()
    assert unpacked(rig, path)[1][1] == (7, 14, 21, 28)
    assert "left the memory as" in rig.run("replay", path)
    assert program.ask()["values"] == [7, 14, 21, 28]
    assert rig.cli("patches")["patches"][0]["missed"] == 0
    rig.cli("revert", "--all")
    assert program.is_as_before()


@pytest.mark.parametrize(
    ("kernel", "name", "reason"),
    [
        ("packed", "untrusted_capture", "come out otherwise in the sandbox"),
        ("wild", "untrusted_capture", "faults in the sandbox"),
        ("idle", "untrusted_capture", "an empty kernel would pass too"),
        ("ncclDevKernel_Generic", "unsafe", "communication kernel"),
    ],
)
def test_what_cannot_be_trusted_is_refused_with_its_reason(rig, kernel, name, reason):
    program = Tried(rig, kernel)
    assert reason in rig.refused(name, "capture", kernel, "-o", "one.launch")
    assert reason in rig.refused(name, "try", kernel, program.edited())
    assert program.is_as_before() and not (rig.folder / "one.launch").exists()


def test_an_edit_that_changes_the_results_spoils_the_trust(sim):
    program = Tried(sim)
    sim.cli("write", sim.place("scale", 0x40400000), "0000a040")
    message = sim.refused("untrusted_capture", "capture", "scale", "-o", "one.launch")
    assert "edits or probes cause that, revert them" in message
    assert "bytes of argument 1" in message and program.ask()["values"] == [5, 10, 15, 20]


def test_a_full_gpu_is_refused_with_the_figures(sim):
    program = Tried(sim)
    for free, text in (1000, "the capture needs twice"), (1500, "the sandbox needs 1796"):
        sim.faults.used_mib = 81920 - free
        message = sim.refused("limit_exceeded", "capture", "scale", "-o", "one.launch")
        assert f"has {free} MiB free" in message and text in message
    assert program.is_as_before()


def test_a_capture_that_nobody_waits_for_leaves_nothing(sim):
    daemon = sim.daemon()
    program = Tried(sim)
    program.ask("pause")
    assert "no launch came in 100 ms" in sim.refused(
        "timeout", "capture", "scale", "-o", "x", "--timeout", 100
    )
    waiting = sim.start_cli("capture", "scale", "-o", "x", "--if", "grid.x>99", "--timeout", "60s")
    program.ask("resume")
    assert program.is_as_before()
    daemon.kill()
    waiting.wait()
    sim.cli("attach", program.pid)
    assert program.capture().exists() and program.is_as_before()


def test_no_other_file_is_overwritten(sim):
    program = Tried(sim)
    source = program.edited()
    assert "would be lost" in sim.refused("file_error", "capture", "scale", "-o", source)
    assert "__global__" in source.read_text()
    assert "cannot write into" in sim.refused("file_error", "capture", "scale", "-o", "no/where")
    sim.refused("invalid_params", "capture", "scale", status=2)
    program.capture().chmod(0o644)
    assert stat.S_IMODE(program.capture().stat().st_mode) == 0o600


def test_the_first_format_still_opens(sim):
    assert unpacked(sim, FIRST_FORMAT) == {0: [(1, 2, 3, 4)] * 2, 1: [(3, 6, 9, 12)] * 2}
    assert "left the memory as" in sim.run("replay", FIRST_FORMAT)


def test_a_damaged_or_foreign_file_is_named(sim):
    whole, path = FIRST_FORMAT.read_bytes(), sim.folder / "bad.launch"
    (sim.folder / "new.cu").write_text("")
    middle = len(whole) // 2
    files = [
        (b"", "is no capture"),
        (b"\x7fELF" + bytes(100), "is no capture"),
        (whole[:10], "is cut short"),
        (whole[:middle], "is cut short"),
        (whole[:-1], "is cut short"),
        (whole[:16] + b"\x09" + whole[17:], "version 9"),
        (whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :], "is damaged"),
    ]
    for content, text in files:
        path.write_bytes(content)
        assert text in sim.refused("bad_format", "try", path.name, "new.cu")
        assert text in sim.run("replay", path, status=1)
    assert "cannot read" in sim.refused("file_error", "try", "none.launch", "new.cu")


@pytest.mark.parametrize("way", [[], ["--graph"]], ids=["eager", "graph"])
@pytest.mark.parametrize("memory", ["async", "pieces", "host"])
def test_each_kind_of_memory(gpu, memory, way):
    shape = ["--count", 3 << 20, "--threads", 256]
    program = Tried(gpu, "scale", *shape, "--memory", memory, *way)
    assert "left the memory as" in gpu.run("replay", program.capture())
    assert program.is_as_before()


def test_the_programs_own_captures_go_on(rig):
    program = Tried(rig, "scale", "--capturing")
    program.capture("--count", 3)
    assert program.is_as_before()


def test_a_launch_that_is_too_large_is_refused_with_the_figures(gpu):
    program = Tried(gpu, "scale", "--count", 600 << 20, "--threads", 256, "--memory", "plain")
    message = gpu.refused("limit_exceeded", "capture", "scale", "-o", "one.launch")
    assert "reaches 4800 MiB" in message and "4096 MiB" in message
    assert program.target.process.poll() is None


@pytest.mark.parametrize(
    ("tool", "finding"),
    [
        (["ncu", "--clock-control", "none", "--section", "LaunchStats"], "Grid Size"),
        (["compute-sanitizer"], "ERROR SUMMARY: 0 errors"),
        (["cuda-gdb", "-batch", "-ex", "set cuda break_on_launch application"], "mirror"),
    ],
    ids=["ncu", "compute-sanitizer", "cuda-gdb"],
)
def test_replay_runs_under_other_tools(gpu, tool, finding):
    if not shutil.which(tool[0]):
        pytest.skip(f"needs {tool[0]}")
    path = planted(gpu).capture()
    tool += ["-ex", "run", "-ex", "continue", "--args"] * (tool[0] == "cuda-gdb")
    process = gpu.spawn([*tool, gpu.build / "cudaliv", "replay", path], stdout=subprocess.PIPE)
    output = process.communicate(timeout=60)[0].decode()
    assert not process.returncode and finding in output and "left the memory as" in output, output
