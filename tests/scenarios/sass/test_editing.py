"""Lines that are inserted, deleted and moved in a running program."""

import json
import os
import random
import re
import sys

import pytest

from harness.board import FIRST, OTHER, SECOND, wait_for
from harness.listing import Listing, calls_result
from harness.rig import ROOT
from harness.sources import PROGRAMS, compile_to

STORE = r"STG.*\+0x20\]"


def add_before_store(rig, kernel, amount, *flags):
    listing = Listing(rig, kernel, *flags)
    value = re.search(r"(R\d+) ;", listing.lines[listing.find(STORE)])[1]
    text = f"IADD3 {value}, {value}, {amount}, RZ"
    return ["write", listing.place(STORE), "--insert", "--asm", text, *flags]


def with_calls(rig):
    target = rig.target("idle", wait=False)
    target.tell("")
    rig.cli("attach", target.pid)
    target.tell(f"load {rig.module('calls')}")
    assert target.other("plugin") == {calls_result()}
    return target


@pytest.mark.parametrize("mode", ["spin", "once", "graph"])
def test_inserted_lines_take_effect(rig, mode):
    target, kernel = rig.attached(mode), "spin" if mode == "spin" else "once"
    original = rig.run("disasm", kernel)
    target.board.shows(FIRST)
    for step in (1, 2):
        patch = rig.cli(*add_before_store(rig, kernel, 0x10000), stderr=None)["patch"]
        assert patch["ranges"][0]["annex"]
        target.board.shows(FIRST + step * 0x10000)
    lines = rig.cli("disasm", kernel)["instructions"]
    assert [i["patch"] for i in lines if i["inserted"] and "0x10000" in i["text"]] == [2, 2]
    rig.refused("overlap", "revert", 1)
    rig.cli("shutdown")
    target.board.shows(FIRST + 0x20000)
    rig.cli("revert", 2, "-p", target.pid)
    target.board.shows(FIRST + 0x10000)
    rig.cli("revert", 1)
    target.board.shows(FIRST)
    assert rig.run("disasm", kernel) == original
    assert target.stop() == 0


def test_loops_calls_and_returns_survive_insertions(rig):
    target = with_calls(rig)
    listing = Listing(rig, "plugin")
    value = listing.register("0x100")
    listing.before(r"^/\*0000", "NOP").before(r"^\.L2:", "NOP")
    listing.before(r"^/\*00d0.*CALL", f"IADD3 {value}, {value}, 2, RZ")
    listing.after(r"^/\*00d0.*CALL", "NOP").before("RET", f"IADD3 {value}, {value}, 0x30, RZ")
    listing.apply()
    expected = calls_result(step=9, extra=0x30)
    assert target.other("plugin") == {expected}
    assert Listing(rig, "plugin").apply()["patch"] is None

    saved = rig.folder / "saved.cubin"
    assert rig.cli("save", saved, stderr=None)["warnings"] == []
    rig.cli("revert", "--all")
    assert target.other("plugin") == {calls_result()}
    target.tell(f"load {saved}")
    assert target.other("plugin") == {expected}


def test_new_loops_loads_and_deletions(rig):
    target = with_calls(rig)
    listing = Listing(rig, "plugin")
    listing.cut(r"0x7 ;")
    loop = ["ldg.e.strong.sys r0, desc[ur4][r2.64+0x1020]", "MOV R0, RZ"]
    loop += ["again: IADD3 R5, R5, 0x1000, RZ", "IADD3 R0, R0, 1, RZ"]
    loop += ["ISETP.NE.AND P0, PT, R0, 5, PT", "@P0 BRA again"]
    diff = listing.before("STG", *loop).apply()["diff"]
    assert [line["text"] for line in diff if line["change"] == "-"] == ["VIADD R5, R5, 0x7"]
    assert target.other("plugin") == {calls_result(step=0) + 0x5000}

    listing = Listing(rig, "plugin")
    for pattern in ["0x1000", r"^/\*00a0.*NOP"]:
        listing.cut(pattern)
    assert "less than 4 cycles" in listing.refused("unsafe")
    listing.apply("--force")
    assert target.other("plugin") == {calls_result(step=0)}
    assert "deleted" in rig.refused("out_of_range", "write", "plugin+0xa0", "--nop")
    rig.cli("write", "plugin+0x40", "--asm", "MOV R5, 0x101", stderr=None)
    assert target.other("plugin") == {calls_result(step=0) + 81}
    rig.cli("revert", "--all")
    assert target.other("plugin") == {calls_result()}


def test_lines_that_change_places_need_no_annex(sim):
    target = sim.attached("spin")
    listing = Listing(sim, "spin")
    old = bytes.fromhex(sim.cli("read", listing.place("0x11110000"), 32)["bytes"])
    line = listing.cut("0x11110000").replace("stall=2", "stall=4")
    (change,) = listing.after("0x22220000", line).apply("--now")["patch"]["ranges"]
    assert not change["annex"] and bytes.fromhex(change["after"])[:16] == old[16:]
    target.board.shows(FIRST)
    target.board.shows(SECOND, "second")


def test_a_register_that_a_store_has_yet_to_read_is_not_changed(sim):
    sim.cli("open", compile_to(PROGRAMS / "stacked.cu", "-O3", arch="90"))
    listing = Listing(sim, "banked")
    at = listing.find("LDS") - 1
    shared = re.findall(r"\bR\d+", listing.lines[at])[-1]
    address = listing.register("STG")
    change = f"MOV {address}, RZ"
    message = listing.after("STG", change).refused("unsafe")
    assert f"{address} is changed before the store at" in message
    # A barrier in the global queue does not tell that a shared store has had its turn.
    listing = Listing(sim, "banked").before("LDS", "LDL R20, [R1]", f"MOV {shared}, RZ")
    assert f"{shared} is changed before" in listing.refused("unsafe")
    Listing(sim, "banked").after("LDS", f"MOV {shared}, RZ").apply()
    sim.cli("revert", "--all")
    sim.cli("write", listing.place("STG"), "--control", "read=5")
    Listing(sim, "banked").after("STG", change).apply()
    listing = Listing(sim, "banked")
    assert listing.find("STG") < listing.find(change) < listing.find("EXIT")


def test_what_cannot_move_is_refused_with_the_reason(sim):
    target = with_calls(sim)
    listing = Listing(sim, "plugin").before(r"^\.L3:", "NOP", "other: NOP")
    assert "move a label" in listing.before(r"^/\*0040", "@!PT BRA other").refused("unsafe")
    listing = Listing(sim, "plugin").after(r"^/\*0070.*CALL", "NOP", "other:")
    assert "returns past" in listing.before(r"^/\*0040", "@!PT BRA other").refused("unsafe")
    assert "R40 is beyond" in Listing(sim, "plugin").before("STG", "MOV R40, 1").refused("unsafe")
    listing = Listing(sim, "plugin").before("STG", "MOVE R0, R1")
    assert f"line {listing.find('MOVE') + 1}, column 1" in listing.refused("cannot_encode")
    insertion = ["write", "plugin+0x40", "--insert", "--asm", "NOP\n MOVE"]
    assert "line 2, column 2" in sim.refused("cannot_encode", *insertion, stderr=None)
    sim.refused("bad_format", "edit", "plugin", "--file", "-", input=b"// nothing")
    assert Listing(sim, "plugin").before("STG", "NOP").apply("--dry-run")["diff"]
    assert sim.cli("patches")["patches"] == []
    assert target.other("plugin") == {calls_result()}


def test_an_exported_insertion_applies_to_another_process(rig):
    one, two = rig.attached(), rig.target()
    rig.cli(*add_before_store(rig, "once", 0x10000), stderr=None)
    rig.cli("export", rig.folder / "patches.json")
    rig.cli("detach", "--revert")
    rig.cli("attach", two.pid)
    # So that the annex cannot lie where it lay.
    rig.cli(*add_before_store(rig, "once", 0x50000), stderr=None)
    rig.cli("revert", "--all")
    two.board.shows(FIRST)
    rig.cli("apply", rig.folder / "patches.json")
    two.board.shows(FIRST + 0x10000)
    one.board.shows(FIRST)
    rig.cli("revert", "--all")
    two.board.shows(FIRST)


@pytest.mark.debugger
def test_room_is_used_again_and_allocated_once(sim):
    target = sim.attached("spin")
    lines = "\n".join(["NOP"] * 1000)
    place, annexes = Listing(sim, "spin").place(STORE), set()
    sim.faults.take_log()
    for round in range(5):
        patch = sim.cli("write", place, "--insert", "--asm", lines, stderr=None)["patch"]
        annexes.add(patch["ranges"][0]["annex"])
        assert sim.faults.take_log().count("cuMemCreate") == (round == 0)
        target.board.shows(FIRST)
        sim.cli("revert", "--all")
        if round == 3:
            sim.cli("shutdown")
            sim.cli("attach", target.pid)
    assert len(annexes) == 3


def test_room_with_a_warp_in_it_is_not_overwritten(sim):
    target = sim.attached("spin")
    place = Listing(sim, "spin").place(STORE)
    wait = (
        "on: LDG.E.STRONG.SYS R0, desc[UR4][R4.64+4]\nISETP.EQ.AND P0, PT, R0, RZ, PT\n@P0 BRA on"
    )
    sim.cli("write", place, "--insert", "--asm", "NOP\n" + wait, stderr=None)
    sim.cli("detach", "--revert")
    sim.cli("attach", target.pid)
    insertion = add_before_store(sim, "spin", 0x10000)
    sim.refused("busy", *insertion, "--now", "--timeout", 200, stderr=None)
    target.board.gate = 1
    target.board.shows(FIRST)
    sim.cli(*insertion, stderr=None)
    target.board.shows(FIRST + 0x10000)


@pytest.mark.parametrize(
    "step", ["cuMemCreate", "cuMemAddressReserve", "cuMemSetAccess", "writeGlobalMemory"]
)
def test_an_insertion_that_gets_no_memory_changes_nothing(sim, step):
    if step == "writeGlobalMemory" and sim.route != "debugger":
        pytest.skip("only the debugger takes that step")
    target = sim.attached()
    insertion = add_before_store(sim, "once", 0x10000)
    sim.faults.arm(step, skip=step == "writeGlobalMemory")
    sim.run(*insertion, status=1)
    target.board.shows(FIRST)
    assert sim.cli("patches")["patches"] == []
    sim.run(*insertion)
    target.board.shows(FIRST + 0x10000)


def test_an_insertion_during_a_capture(rig):
    target = with_calls(rig)
    assert target.other("run _ZN6shapes9fill_moreEP5board") == {OTHER + 3}
    target.board.clear("other")
    target.tell("capture_globally")
    target.tell("launch _ZN6shapes9fill_moreEP5board")
    Listing(rig, "plugin").before("STG", "IADD3 R5, R5, 1, RZ").apply()
    assert target.tell("replay") == "ok"
    wait_for(lambda: target.board.values("other") == {OTHER + 3}, "the graph does not run")
    assert target.other("plugin") == {calls_result() + 1}
    rig.cli("revert", "--all")
    assert target.other("plugin") == {calls_result()}


def editor(rig, code):
    script = rig.folder / "my editor.py"
    script.write_text(f"import sys, os\ntext = open(sys.argv[1]).read()\n{code}\n")
    return {"EDITOR": f"{sys.executable} '{script}'", "VISUAL": ""}


def test_edit_runs_the_editor_and_keeps_text_that_fails(sim):
    target = sim.attached("spin")

    def edit(change, status=0):
        code = f"open(sys.argv[1], 'w').write({change})"
        return sim.run("edit", "spin", env=editor(sim, code), status=status)

    assert "no change" in edit("text")
    output = edit("text.replace('0x11110000', '0x11120000')")
    assert re.search(r"^- .*0x11110000 ;\n\+ .*0x11120000 ;\npatch 1 applied", output, re.MULTILINE)
    target.board.shows(FIRST + 0x10000)
    assert not list(sim.folder.glob("*.sass"))

    kept = re.search(r"kept in (.*);", edit("text.replace('0x11120000', 'oops')", status=1))[1]
    with open(kept) as file:
        mended = file.read().replace("oops", "0x11130000")
    sim.cli("edit", "spin", "--file", "-", input=mended.encode(), stderr=None)
    target.board.shows(FIRST + 0x20000)

    meanwhile = f"os.spawnl(os.P_WAIT, '{sim.build}/cudaliv', 'cudaliv', 'revert', '--all')"
    assert "has changed" in sim.run("edit", "spin", env=editor(sim, meanwhile), status=1)
    assert "editor ended" in sim.run("edit", "spin", env=editor(sim, "sys.exit(1)"), status=1)
    target.board.shows(FIRST)


def test_edit_offers_another_try_on_a_terminal(sim):
    target = sim.attached("spin")
    change = "text.replace('oops', '0x11120000').replace('0x11110000', 'oops')"
    ours, theirs = os.openpty()
    os.write(ours, b"y\n")
    env = editor(sim, f"open(sys.argv[1], 'w').write({change})")
    assert sim.start_cli("edit", "spin", env=env, stdin=theirs, stderr=theirs).wait(120) == 0
    assert b"again?" in os.read(ours, 65536)
    target.board.shows(FIRST + 0x10000)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("seed", range(2))
def test_random_insertions_follow_a_model(sim, seed):
    chance, target = random.Random(seed), with_calls(sim)
    results = [calls_result()]
    for round in range(1, 4):
        listing = Listing(sim, "plugin").before("STG", f"IADD3 R5, R5, {round}, RZ")
        for _ in range(6):
            listing.lines.insert(chance.randrange(2, listing.find(r"^/\*0180")), "MOV R6, R6")
        listing.apply()
        results.append(results[-1] + round)
        assert target.other("plugin") == {results[-1]}, json.dumps(listing.lines, indent=0)
    for patch in (3, 2, 1):
        sim.cli("revert", patch)
        assert target.other("plugin") == {results[patch - 1]}


def multiply_instead(listing):
    """PyTorch computes a + alpha * b, and alpha is the factor that recurs."""
    listing.lines = [line.replace("FADD", "FMUL") for line in listing.lines]
    fused = r"FFMA (R\d+), (\S+?)(?:\.reuse)?, (\S+?)(?:\.reuse)?, (R\d+)\S* ;"
    factors = [f for m in re.finditer(fused, "\n".join(listing.lines)) for f in m.group(2, 3)]

    def product(match):
        other = min(match.group(2, 3), key=lambda f: (f[0] != "R", factors.count(f)))
        return f"FMUL {match[1]}, {other}, {match[4]} ;"

    listing.lines = [re.sub(fused, product, line) for line in listing.lines]
    print(*(line for line in listing.apply()["diff"]), sep="\n")


def test_an_add_becomes_a_multiply_in_pytorch_and_triton(gpu):
    pytest.importorskip("triton")
    target = gpu.program([sys.executable, ROOT / "tests/programs/add_target.py"])
    assert target.tell("torch") == target.tell("triton") == "sum"
    gpu.cli("attach", target.pid)
    for way, name in {"triton": "combine", "torch": "CUDAFunctor_add"}.items():
        (kernel,) = gpu.cli("kernels", name, "--loaded")["kernels"]
        multiply_instead(Listing(gpu, kernel["address"]))
        assert target.tell(way) == "product"
    listing = Listing(gpu, "combine")
    for line in [line for line in listing.lines if "FMUL" in line]:
        result = listing.register(re.escape(line))
        listing.after(re.escape(line), f"FADD {result}, {result}, {result}")
    listing.apply()
    assert target.tell("triton") == "twice the product"
    gpu.cli("detach", "--revert")
    assert target.tell("torch") == target.tell("triton") == "sum"
