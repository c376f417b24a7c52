"""The journal and the patch file that an earlier release wrote open whole."""

import json
import re

from harness.rig import ROOT, word

DATA = ROOT / "tests/data/7036cc0"
RANGE = r"^patch \d+ \d+ (\w+)00 \d+ \w+ (\w+)"
KERNELS = ["written", "extended", "replaced", "probed"]
AS_BUILT = [0x11110000, 0x22220000, 0x33330000, 0x44440000]
CHANGED = [0x11110001, 0x22220002, 0x33330007, 0x44440000]


def without_addresses(patches):
    """With the fields that the first release had."""
    return [
        {name: p[name] for name in ["id", "state", "time", "replacement", "probe"]}
        | {"ranges": [r | {"address": None} for r in p["ranges"]]}
        for p in patches
    ]


def outputs(target):
    return [value for name in KERNELS for value in target.other(f"run {name}")]


def start(sim):
    target = sim.target("idle", wait=False, module=DATA / "old.cubin")
    # The kernel that loads first has the lowest address, which its branch to the insertion needs.
    assert target.tell("run extended") == "ok"
    assert outputs(target) == AS_BUILT
    return target


def make_changes(sim):
    sim.cli("write", "written+0x34", word(0x11110001))
    sim.cli("write", "extended+0x70", "--insert", "--asm", "IADD3 R7, R7, 0x2, RZ")
    sim.cli("replace", "replaced", DATA / "new.cubin")
    sim.cli("probe", "probed+0x70", "--print", "R7")


def adopt(old, new, addresses):
    """The old journal, with the numbers that belong to a process taken from the new one.

    Those are the kernels' addresses, the arenas' tokens, and the addresses in host memory.
    """
    old_names = {address: name for name, address in re.findall(RANGE, old, re.M)}
    old = re.sub(
        "|".join(old_names),
        lambda found: addresses[bytes.fromhex(old_names[found[0]]).decode()],
        old,
    )
    arena = re.compile(r"^arena 0 (\w+) (\d+) (\w+)( host)?$", re.M)
    for before, now in zip(arena.finditer(old), arena.finditer(new), strict=True):
        old = old.replace(before[3], now[3])
        if before[4]:
            ring = re.search(r"^probe .* (\w+) (\w+)$", old, re.M)
            for address in [before[1], *ring.groups()]:
                moved = int(address, 16) - int(before[1], 16) + int(now[1], 16)
                old = old.replace(address, hex(moved))
    return old


def test_a_journal_of_version_1(sim):
    """The same commands give a new process the code that the old journal describes."""
    target = start(sim)
    sim.cli("attach", target.pid, "--route", "debugger")
    make_changes(sim)
    addresses = {kernel["name"]: kernel["address"] for kernel in sim.cli("kernels")["kernels"]}
    sim.cli("shutdown")
    (journal,) = sim.folder.glob("cudalive/*.journal")
    journal.write_text(adopt((DATA / "journal").read_text(), journal.read_text(), addresses))
    assert journal.read_text().startswith("cudalive-journal 1\n")

    listed = without_addresses(json.loads((DATA / "list.json").read_text()))
    assert without_addresses(sim.cli("patches", "-p", target.pid)["patches"]) == listed
    assert journal.read_text().startswith("cudalive-journal 2\n")
    sim.cli("shutdown")
    assert without_addresses(sim.cli("patches", "-p", target.pid)["patches"]) == listed
    assert outputs(target) == CHANGED
    record = json.loads(sim.run("trace", "--json", "--for", 0).splitlines()[0])
    assert (record["values"][0]["value"], record["time_ns"]) == (0x44440000, None)
    assert sim.cli("probes")["probes"][0]["hits"] == target.board.blocks
    exported = json.loads((DATA / "patches.json").read_text())
    assert sim.cli("export") == exported

    assert sim.cli("revert", "--all")["reverted"] == [1, 2, 3, 4]
    assert outputs(target) == AS_BUILT
    assert sim.cli("diff")["differences"] == []


def test_a_patch_file_of_version_1(sim):
    target = start(sim)
    sim.cli("apply", DATA / "patches.json", "-p", target.pid)
    assert outputs(target) == CHANGED
    changed = [[r["kernel"] for r in patch["ranges"]] for patch in sim.cli("patches")["patches"]]
    assert [sorted(kernels) for kernels in changed] == [["extended", "written"], ["replaced"]]
    sim.cli("revert", "--all")
    assert outputs(target) == AS_BUILT
