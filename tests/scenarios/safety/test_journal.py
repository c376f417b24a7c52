"""Patches outlive the daemon."""

import os
import resource
import shutil
from pathlib import Path

import pytest

from harness.board import FIRST, OTHER, SECOND, wait_for
from harness.rig import alive, word
from harness.rpc import RpcError
from harness.workspace import unshare


def patched_and_orphaned(rig):
    daemon, target = rig.daemon(), rig.attached()
    rig.cli("write", rig.place("once", FIRST), word(FIRST + 1))
    worker = rig.state()["worker"]
    daemon.kill()
    daemon.wait()
    wait_for(lambda: not alive(worker), "the worker stays")
    target.board.shows(FIRST + 1)
    (journal,) = rig.folder.glob("cudalive/*.journal")
    return target, journal


def test_a_new_daemon_lists_and_reverts(rig):
    target, journal = patched_and_orphaned(rig)
    assert rig.cli("status")["detached"] == [target.pid]
    assert f"attach {target.pid}" in rig.refused("not_attached", "patches")
    assert [p["id"] for p in rig.cli("patches", "-p", target.pid)["patches"]] == [1]
    rig.cli("revert", 1)
    target.board.shows(FIRST)
    rig.cli("detach")
    assert not journal.exists()


def test_a_record_that_was_cut_short_is_ignored(sim):
    target, journal = patched_and_orphaned(sim)
    text = journal.read_text()
    assert text.startswith("cudalive-journal 2\n") and text.endswith("applied 1\n")
    journal.write_text(text[:-4])
    assert sim.cli("attach", target.pid)["patches"] == 1
    sim.cli("shutdown")
    sim.cli("revert", "-p", target.pid, 1)
    target.board.shows(FIRST)


def test_an_unreadable_journal_is_named_and_kept(sim):
    target, journal = patched_and_orphaned(sim)
    text = journal.read_text()
    for damaged, cause in [
        (text.replace("journal 2", "journal 3"), "version 3"),
        (text + "?\n", "line 4"),
        ("\0" * len(text), "damaged"),
        (text.replace("applied", "\0" * 7), "damaged"),
        ("no journal", "damaged"),
    ]:
        journal.write_text(damaged)
        message = sim.refused("bad_format", "attach", target.pid)
        assert cause in message and str(journal) in message
        assert journal.read_text() == damaged


def test_a_patch_without_a_binding_is_kept_until_it_is_reverted(sim):
    target, journal = patched_and_orphaned(sim)
    record = journal.read_text().splitlines()[1]
    with journal.open("a") as file:
        print(record.partition(" binding ")[0].replace("edit 1", "edit 2"), file=file)
    _, unbound = sim.cli("patches", "-p", target.pid)["patches"]
    assert (unbound["id"], unbound["state"], unbound["ranges"]) == (2, "waiting", [])
    sim.cli("revert", 1)
    sim.cli("detach")
    assert sim.cli("revert", "-p", target.pid, "--all")["reverted"] == [2]
    target.board.shows(FIRST)


def test_diff_shows_the_patches_of_a_lost_journal(rig):
    target, journal = patched_and_orphaned(rig)
    journal.unlink()
    rig.cli("attach", target.pid)
    assert "on record" in rig.run("patches") and "cudaliv diff" in rig.run("revert", "--all")
    (lost,) = rig.cli("diff")["differences"]
    assert (lost["kernel"], lost["patch"]) == ("once", None)
    rig.cli("write", lost["address"], lost["original"])
    target.board.shows(FIRST)


def test_a_journal_that_is_deleted_under_the_daemon_is_written_again(sim):
    target = sim.attached()
    sim.cli("write", sim.place("once", FIRST), word(FIRST + 1))
    shutil.rmtree(sim.folder / "cudalive")
    sim.cli("shutdown")
    target.board.shows(FIRST + 1)
    assert sim.cli("revert", "-p", target.pid, "--all")["reverted"] == [1]
    target.board.shows(FIRST)


@pytest.fixture
def fill_disk(sim):
    """Puts the state folder on a disk of 1 MiB. Calling it fills that, and gives the filler."""
    disk = sim.folder / "disk"
    disk.mkdir()
    script = 'mount -t tmpfs -o size=1m tmpfs "$0" && echo mounted && exec cat'
    holder = sim.program([*unshare("--map-root-user", "--mount"), "sh", "-c", script, disk])
    assert holder.line() == "mounted"
    sim.env["XDG_STATE_HOME"] = disk = f"/proc/{holder.pid}/root{disk}"

    def fill():
        with open(f"{disk}/filler", "wb", buffering=0) as filler:
            assert filler.write(bytes(2 << 20)) < 1 << 20
        return Path(filler.name)

    return fill


@pytest.mark.parametrize("freed", [False, True], ids=["still_full", "freed"])
def test_revert_works_on_a_full_disk(sim, fill_disk, freed):
    target = sim.attached("once", "--hold")
    client, place = sim.connect(), sim.place("once", FIRST)
    client("code.write", at=sim.place("once", SECOND), bytes=word(SECOND + 1))
    later = [client("code.write", at=place, bytes=word(FIRST + 1 + i)) for i in range(400)]
    filler = fill_disk()
    with pytest.raises(RpcError, match="free some space"):
        while len(later) < 500:
            later.append(client("code.write", at=place, bytes=word(FIRST + 1 + len(later))))
    target.board.shows(FIRST + len(later))
    client("patch.revert", ids=[result["patch"]["id"] for result in later])
    target.board.shows(FIRST)
    if freed:
        filler.unlink()
    sim.cli("shutdown")
    result = sim.cli("revert", "-p", target.pid, "--all")
    assert result["reverted"] == [1] and bool(result["gone"]) != freed
    target.board.shows(SECOND, "second")


def test_nothing_changes_without_its_record(sim):
    daemon, target = sim.daemon(), sim.attached()
    place = sim.place("once", FIRST)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
    assert "journal" in sim.refused("file_error", "write", place, word(FIRST + 1))
    target.board.shows(FIRST)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    sim.cli("write", place, word(FIRST + 2))
    target.board.shows(FIRST + 2)
    sim.cli("shutdown")
    sim.cli("revert", "-p", target.pid, "--all")
    target.board.shows(FIRST)


def test_a_disk_that_fills_amid_a_long_record(sim):
    daemon, target = sim.daemon(), sim.attached()
    assert target.other("run _ZN6shapes9fill_moreEP5board") == {OTHER + 3}
    source = sim.folder / "other.cu"
    source.write_text("__global__ void other(unsigned *board) { board[1032 + blockIdx.x] = 7; }")
    replace = ["replace", "fill_more", source, "--from", "other"]
    sim.cli(*replace)
    sim.cli("revert", 1)
    (journal,) = sim.folder.glob("cudalive/*.journal")
    *_, record = journal.read_text().split("\napplied 1")[0].splitlines()
    assert record.startswith("replacement 1")
    # The limit must not be what stops the compiler's files.
    sim.cli("write", sim.place("once", FIRST), word(FIRST + 1))
    while journal.stat().st_size < 2 * len(record):
        sim.cli("revert", sim.cli("write", "once+0x170", "19")["patch"]["id"])
    room = journal.stat().st_size + len(record) // 2
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    assert "journal" in sim.refused("file_error", *replace)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    sim.cli("write", sim.place("once", SECOND), word(SECOND + 1))
    target.board.shows(SECOND + 1, "second")
    sim.cli("shutdown")
    assert len(sim.cli("revert", "-p", target.pid, "--all")["reverted"]) == 2
    target.board.shows(FIRST)
    target.board.shows(SECOND, "second")


def test_the_journal_of_a_dead_process_is_deleted(sim):
    target, journal = patched_and_orphaned(sim)
    assert os.stat(journal).st_mode & 0o077 == 0
    target.stop()
    assert sim.cli("status")["detached"] == []
    assert not journal.exists()
