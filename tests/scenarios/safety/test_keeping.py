"""Neither export nor the daemon's end loses a file or a patch."""

import json
import resource
import shutil
import signal

import pytest

from harness.board import wait_for
from harness.workspace import MIX_PLACE, attach_mix, build, mix, mix_constant, open_mix


@pytest.fixture
def daemon(sim):
    """It has a file open, with a patch that is not saved."""
    daemon = sim.daemon()
    open_mix(sim)
    sim.cli("write", MIX_PLACE, "22220000")
    return daemon


def assert_applies(rig, path):
    open_mix(rig)
    assert mix_constant(rig) == "0x1111"
    rig.cli("apply", path)
    assert mix_constant(rig) == "0x2222"
    rig.cli("detach", "--revert")


def test_export_replaces_only_a_patch_file_unless_forced(sim, daemon):
    (sim.folder / "other.json").write_text('{"format": "another"}')
    (sim.folder / "link").symlink_to("old.cu")
    for name in ["old.cu", "old.cubin", "other.json", "link"]:
        before = (sim.folder / name).read_bytes()
        assert "--force" in sim.refused("file_error", "export", name)
        assert (sim.folder / name).read_bytes() == before
    (sim.folder / "empty").touch()
    for arguments in [["empty"], ["empty"], ["other.json", "--force"]]:
        sim.cli("export", *arguments)
    sim.cli("detach")
    assert_applies(sim, "empty")
    assert_applies(sim, "other.json")


def test_an_export_that_fails_does_not_count_as_saved(sim, daemon):
    sim.refused("file_error", "export", "no/such/folder/fix.json")
    sim.refused("file_error", "export", "/dev/full")
    with open("/dev/full", "w") as full:
        assert "No space" in sim.run("export", stdout=full, status=1)
    sim.refused("unsaved", "detach")
    assert json.loads(sim.run("export"))["kernels"]
    sim.cli("detach")


def test_a_patch_file_that_is_longer_than_a_message(sim):
    open_mix(sim)
    source = "__device__ int table[9 << 18] = { 1 };\n" + mix("0x2222; table[blockIdx.x]++")
    sim.cli("replace", "mix", build(sim, "large", source))
    sim.run("export", "fix.json")
    assert (sim.folder / "fix.json").stat().st_size > 16 << 20
    sim.cli("detach")
    assert_applies(sim, "fix.json")
    script = """
import cudalive, json
with cudalive.open_file("old.cubin") as target:
    target.apply(json.load(open("fix.json")))
    print(any("0x2222" in line["text"] for line in target.disassemble("mix")["instructions"]))
"""
    assert sim.python(script).line() == "True"


def test_shutdown_keeps_unsaved_patches(sim, daemon):
    said = sim.run("shutdown")
    (kept,) = sim.folder.glob("cudalive/unsaved/*old.cubin.json")
    assert f"unsaved patches are kept in {kept}" in said
    assert_applies(sim, kept)
    assert sim.cli("shutdown")["kept"] == []


def test_sigterm_keeps_them_too(sim, daemon):
    daemon.send_signal(signal.SIGTERM)
    assert daemon.wait(30) == 0
    (kept,) = sim.folder.glob("cudalive/unsaved/*")
    assert_applies(sim, kept)


def test_shutdown_is_refused_if_they_cannot_be_kept(sim, daemon):
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
    assert "old.cubin" in sim.refused("unsaved", "shutdown")
    assert sim.cli("read", MIX_PLACE, 2)["bytes"] == "2222"
    sim.cli("write", MIX_PLACE, "11110000")
    assert sim.cli("shutdown")["kept"] == []


@pytest.mark.parametrize("removed", ["socket", "folder"])
def test_a_daemon_whose_socket_was_removed_listens_again(sim, removed):
    sim.socket = sim.folder / "run/socket"
    sim.env["CUDALIVE_SOCKET"] = str(sim.socket)
    daemon = sim.daemon()
    attach_mix(sim)
    sim.cli("write", MIX_PLACE, "22220000")
    if removed == "socket":
        sim.socket.unlink()
        assert sim.cli("status")["pid"] == daemon.pid
    else:
        shutil.rmtree(sim.socket.parent)
        wait_for(sim.answers, "it does not listen again")
    assert sim.socket.stat().st_mode & 0o077 == 0
    assert mix_constant(sim) == "0x2222"
    sim.cli("revert", "--all")
    assert mix_constant(sim) == "0x1111"


def test_a_daemon_that_has_lost_its_path_makes_way(sim):
    old = sim.daemon()
    program = attach_mix(sim)
    sim.cli("write", MIX_PLACE, "22220000")
    old.send_signal(signal.SIGSTOP)
    for path in sim.folder.glob("socket*"):
        path.unlink()
    new = sim.daemon()
    old.send_signal(signal.SIGCONT)
    assert old.wait(30) == 0
    assert sim.cli("status")["pid"] == new.pid
    assert sim.cli("revert", "--all", "-p", program.pid)["reverted"] == [1]
    assert mix_constant(sim) == "0x1111"
