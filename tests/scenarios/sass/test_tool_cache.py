"""The cache of nvdisasm's outputs, judged by how often a stand-in for nvdisasm is run."""

import os
import shutil

import pytest

from harness.rig import NOBODY, PROGRAMS, Rig

WRAPPER = """#!/bin/sh
folder=$(dirname "$0")
[ "$1" = --version ] && { cat "$folder/version"; exec "$REAL_NVDISASM" --version; }
echo >>"$folder/runs"
. "$folder/before"
unset LD_PRELOAD
exec "$REAL_NVDISASM" "$@"
"""


class Counted:
    """A rig whose nvdisasm counts its runs and never stands by, and whose cache starts empty."""

    def __init__(self, rig, folder=None):
        self.rig, self.folder = rig, folder or rig.folder
        self.program, self.entries = self.folder / "nvdisasm", self.folder / "cudalive/outputs"
        rig.env["REAL_NVDISASM"] = shutil.which("nvdisasm")
        rig.env["PATH"] = f"{self.folder}:{rig.env['PATH']}"
        rig.env["XDG_CACHE_HOME"] = str(self.folder)
        if not folder:
            self.program.write_text(WRAPPER)
            self.program.chmod(0o755)
            for name in ["runs", "version", "before"]:
                (self.folder / name).touch()
        rig.cli("open", PROGRAMS / "kernels.cubin")

    def runs(self, kernel="once"):
        """How often nvdisasm runs for the kernel's listing, which is kept in `listing`."""
        (self.folder / "runs").write_text("")
        self.listing = self.rig.run("disasm", kernel)
        return len((self.folder / "runs").read_text())


@pytest.fixture
def tool(sim):
    return Counted(sim)


def test_an_output_serves_later_daemons_for_the_same_code_alone(sim, tool):
    assert tool.runs() == 1
    first = tool.listing
    sim.run("shutdown")
    sim.cli("open", PROGRAMS / "kernels.cubin")
    assert tool.runs() == 0 and tool.listing == first
    sim.cli("write", sim.place("once", 0x11110000), "01")
    assert tool.runs() == 1 and "0x11110001" in tool.listing
    assert tool.entries.stat().st_mode & 0o777 == 0o700


def test_another_nvdisasm_is_asked_anew(tool):
    assert tool.runs() == 1
    tool.program.write_text(WRAPPER + "\n")
    assert [tool.runs(), tool.runs()] == [1, 0]
    (tool.folder / "version").write_text("what the script leads to has changed\n")
    assert [tool.runs(), tool.runs()] == [1, 0]


def test_a_damaged_entry_is_made_again(tool):
    tool.runs("count")
    (other,) = tool.entries.iterdir()
    tool.runs()
    (entry,) = set(tool.entries.iterdir()) - {other}
    good, listing = entry.read_bytes(), tool.listing
    older_format = good.replace(b"cudalive-tools 2", b"cudalive-tools 1")
    for bad in [b"", good[:-1], good.replace(b"STG", b"STS"), older_format, other.read_bytes()]:
        entry.write_bytes(bad)
        assert tool.runs() == 1 and tool.listing == listing and entry.read_bytes() == good


def test_only_a_failure_that_the_code_causes_is_kept(sim, tool):
    for failure in ["echo out of memory >&2; exit 1", "echo at address 0x0 >&2; kill -KILL $$"]:
        (tool.folder / "before").write_text(failure)
        sim.refused("missing_tool", "disasm", "once")
        assert list(tool.entries.iterdir()) == []
    (tool.folder / "before").write_text("")
    sim.cli("write", "once+16", "ff" * 16)
    assert [tool.runs(), tool.runs()] == [2, 0] and ".raw ffff" in tool.listing


@pytest.mark.parametrize("flaw", ["file", "link", "readable", "foreign"])
def test_a_folder_that_is_not_private_is_not_used(tool, flaw):
    if flaw == "foreign" and os.geteuid() != 0:
        pytest.skip("needs root")
    tool.entries.parent.mkdir(exist_ok=True)
    folder = tool.entries if flaw in ("readable", "foreign") else tool.folder / "elsewhere"
    folder.mkdir(0o700)
    {
        "file": tool.entries.touch,
        "link": lambda: tool.entries.symlink_to(folder),
        "readable": lambda: folder.chmod(0o755),
        "foreign": lambda: os.chown(folder, NOBODY, NOBODY),
    }[flaw]()
    assert tool.runs() == 1 and "EXIT" in tool.listing and list(folder.iterdir()) == []


def test_an_entry_that_cannot_be_written_is_a_miss(tool):
    tool.runs()
    (entry,), listing = tool.entries.iterdir(), tool.listing
    entry.unlink()
    entry.mkdir()
    assert tool.runs() == 1 and tool.listing == listing


def test_the_entries_used_longest_ago_make_room(sim, tool):
    tool.runs()
    # A daemon looks through the folder at its first entry, and then only now and again.
    sim.run("shutdown")
    sim.cli("open", PROGRAMS / "kernels.cubin")
    (used,) = tool.entries.iterdir()
    os.utime(used, (0, 0))
    for age in range(1, 11):
        with (tool.entries / f"old{age}").open("w") as file:
            file.truncate(30 << 20)
        os.utime(file.name, (1000 - age, 1000 - age))
    assert [tool.runs(), tool.runs("count"), tool.runs()] == [0, 1, 0]
    left = {path.name for path in tool.entries.glob("old*")}
    assert left == {f"old{age}" for age in range(1, 9)}


def test_daemons_share_the_folder(sim, tool):
    with Rig(simulated=True) as second:
        other = Counted(second, tool.folder)
        commands = [rig.start_cli("disasm", "once") for rig in (sim, second)]
        (listing,) = {command.communicate()[0].decode() for command in commands}
        assert other.runs() == 0 and other.listing == listing and "EXIT" in listing
    assert len(list(tool.entries.iterdir())) == 1
