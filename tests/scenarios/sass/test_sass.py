"""Code as text: the assembler, listings, and writes of instructions."""

import re
import subprocess

import pytest

from harness.board import FIRST, OTHER
from harness.marks import thorough
from harness.rig import PROGRAMS, ROOT, Rig, word
from harness.sass import Score, assemble, disassemble, functions, joined, line_with, without_control


@pytest.mark.parametrize("arch", [80, 90, 100, thorough(120)])
def test_compiled_kernels_assemble_from_their_text(sim, arch):
    cubin, source = sim.folder / "library.cubin", ROOT / "tests/programs/library.cu"
    subprocess.run(["nvcc", f"-arch=sm_{arch}", "-cubin", source, "-o", cubin], check=True)
    score = Score()
    score.add(sim, arch, b"".join(functions(cubin.read_bytes())))
    assert score.counts.total() > 1000 and not score.counts["wrong"], score.examples
    assert score.share("refused") < 0.01, score.examples
    assert not score.counts["twin"], score.examples


@pytest.mark.parametrize(
    "tool", [["nvdisasm"], ["nvdisasm", "-hex", "-c"], ["cuobjdump", "-sass"]], ids="".join
)
def test_listings_of_the_toolkit_are_read(sim, tool):
    cubin = PROGRAMS / "kernels.cubin"
    listing = subprocess.run([*tool, cubin], capture_output=True, text=True, check=True).stdout
    code = joined(assemble(sim, listing.replace("\n", "\r\n")))
    assert without_control(code) == without_control(b"".join(functions(cubin.read_bytes())))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("fmul r0,r0,3.0", "FMUL R0, R0, 3"),
        ("\ufeff  FMUL\tR0, R0, 0x40400000; // three", "FMUL R0, R0, 3"),
        ("FMUL R0, -|R1|, .5f", "FMUL R0, -|R1|, 0.5"),
        ("FSEL R0, R1, 0xfff00000, P0", "FSEL R0, R1, -QNAN , P0"),
        ("@!p1 iadd3 r1, r2, 4294967295, rz", "@!P1 IADD3 R1, R2, -0x1, RZ"),
        ("LDS R1, [ R2 - 16 ]", "LDS R1, [R2+-0x10]"),
        ("LDS R1, [RZ+0]", "LDS R1, [RZ]"),
        ("\u00a0MOV\u00a0R0,\u00a0R1", "MOV R0, R1"),
        ("again: BRA again", "BRA 0x0"),
        ("s2r r0, sr_gemask", "S2R R0, SR_GEMASK"),
    ],
)
def test_text_as_people_type_it(sim, typed, meant):
    assert disassemble(90, joined(assemble(sim, typed))) == [meant]


def test_what_is_uncertain_is_refused_with_its_place(sim):
    refusals = {
        "FMULL R0, R0, R1": "column 1: sm_90 has no instruction FMULL",
        "FMUL R0, R0, 1e39": "column 14: 1e39 does not fit",
        "FMUL R0, R0, 0x3": "column 14: 0x3 is hex in a float",
        "FMUL R0, R0, +QNAN": "column 14: +QNAN does not say which NaN",
        "DMUL R0, R0, 0.1": "column 14: 0.1 does not fit",
        "MOV R0, 3.0": "column 9: 3.0 is a float",
        "MOV R255, R0": "column 5: R255 does not fit",
        "IMAD.WIDE R2, R0, 0xffffffff, R2": "column 19: 0xffffffff does not fit",
        "LDS R0, [R1+0x1000000]": "does not fit",
        "BRA .L_x_1": "column 5: there is no label .L_x_1",
        "@UP0 MOV R0, R1": "takes a guard such as @P0",
        "[stal=1] NOP": "column 2: 'stal' is no control field",
        "NOP; NOP": "column 6: text follows the semicolon",
        "MOV R0, 32@lo(g)": "relocation",
    }
    text = "\n".join([*refusals, "", "NOP"])
    *entries, last = assemble(sim, text, "--keep-going", status=1)
    assert last.keys() == {"line", "bytes"}
    for number, (entry, reason) in enumerate(zip(entries, refusals.values(), strict=True), 1):
        assert entry["error"].startswith(f"line {number}, ") and reason in entry["error"]
    assert "line 14" in sim.refused("cannot_encode", "asm", "--arch", 90, input=text.encode())
    sim.refused("invalid_params", "asm", input=b"NOP", status=2)


def test_learning_shows_progress_and_a_damaged_cache_is_learned_again(sim):
    sim.env["XDG_CACHE_HOME"] = str(sim.folder)

    def run():
        output = sim.run("asm", "--arch", "sm_90", input=b"FMUL R0, R0, 3")
        sim.run("shutdown")
        return output

    first, second = run(), run()
    assert "learning sm_90" in first and first.startswith(second) and "learning" not in second
    (cache,) = sim.folder.glob("cudalive/sm_90-nvdisasm-*.forms")
    content = bytearray(cache.read_bytes())
    content[len(content) // 2] ^= 1
    cache.write_bytes(content)
    assert run() == first


def test_a_listing_assembles_to_the_resident_bytes(sim):
    target = sim.attached("spin")
    sim.cli("write", sim.place("spin", FIRST), "01")
    listing = sim.run("disasm", "spin")
    assert re.search(r"^/\*\w+\*/ \[stall=\d+.*0x11110001 ;  // patch 1$", listing, re.MULTILINE)
    assert re.search(r"^\.L1:$", listing, re.MULTILINE) and "BRA .L1" in listing
    assert joined(assemble(sim, listing)).hex() == sim.cli("read", "spin")["bytes"]
    target.board.shows(FIRST + 1)


def test_a_listing_names_source_lines(sim):
    target = sim.attached()
    target.tell(f"load {sim.module('plugin2')}")
    assert target.other("plugin") == {OTHER + 0x200}
    assert "plugin.cu:6\n" in sim.run("disasm", "plugin")


@pytest.mark.parametrize("mode", ["once", "spin"])
def test_an_instruction_is_written_as_text(rig, mode):
    target = rig.attached(mode)
    old = line_with(rig, mode, word(FIRST))
    place, register = f"{mode}+{old['offset']}", re.search(r"R\d+", old["text"])[0]
    target.board.shows(FIRST)
    rig.cli("write", place, "--asm", f"iadd3 {register}, rz, 1234, rz", stderr=None)
    target.board.shows(1234)
    assert line_with(rig, mode, "0x4d2")["control"] == old["control"]
    rig.cli("write", place, "--flip-bit", 32)
    target.board.shows(1235)
    rig.cli("write", place, "--control", "stall=15 wait=5")
    assert line_with(rig, mode, "0x4d3")["control"] == "[stall=15 yield wait=5]"
    target.board.shows(1235)
    rig.cli("revert", "--all")
    target.board.shows(FIRST)


def test_nop_and_branches_to_the_listings_labels(sim):
    target = sim.attached("spin")
    board, store = target.board, line_with(sim, "spin", "STG.E.STRONG.SYS desc[UR4][R6.64+0x20]")
    for change in [["--nop"], ["--asm", "BRA .L1"]]:
        sim.cli("write", f"spin+{store['offset']}", *change, stderr=None)
        board.clear("first")
        board.clear("second")
        sim.cli("flush")
        assert "--nop" not in change or board.fresh("second")
        assert board.values() == {0}
        sim.cli("revert", "--all")
        board.shows(FIRST)


def test_hazards_are_refused_unless_forced(sim):
    target = sim.attached()
    constant = "once+" + line_with(sim, "once", word(FIRST))["offset"]
    address = line_with(sim, "once", "IMAD.WIDE")
    waiting, block = f"once+{address['offset']}", address["text"].split(", ")[1]
    hazards = [
        ([constant, "--asm", "MOV R40, 1"], "R40 is beyond"),
        ([constant, "--asm", "BRA 0x4000"], "0x4000 is not an instruction of this function"),
        ([constant, "--asm", f"MOV R0, {block}"], f"{block} is used before barrier"),
        ([constant, "--asm", "MUFU.RCP R0, RZ"], "needs a write barrier"),
        ([constant, "--asm", "[stall=1] MOV R0, 1\nMOV R0, R0"], "R0 is used less than 4 cycles"),
        ([constant, "--asm", ".raw " + "ff" * 16], "not a legal instruction"),
        ([waiting, "--control", "wait=none"], "is used before barrier"),
        ([waiting, "--control", "stall=1"], "the stall is shortened"),
    ]
    for arguments, reason in hazards:
        assert reason in sim.refused("unsafe", "write", *arguments, stderr=None)
    sim.refused("out_of_range", "write", "once+4", "--nop")
    sim.refused("bytes_differ", "write", constant, "--nop", "--expect", "00")
    sim.refused("invalid_params", "write", constant, "--nop", "--flip-bit", 1, status=2)
    assert sim.cli("patches")["patches"] == []
    target.board.shows(FIRST)
    assert sim.cli("write", waiting, "--control", "stall=1", "--force")["patch"]["id"] == 1


def test_daemons_that_learn_at_once_share_the_work(sim):
    with Rig(simulated=True) as other:
        rigs = {sim: b"FMUL R0, R0, 3", other: b"S2R R0, SR_GEMASK"}
        commands = []
        for rig, text in rigs.items():
            rig.env["XDG_CACHE_HOME"] = str(sim.folder)
            (rig.folder / "text").write_bytes(text)
            commands.append(rig.start_cli("asm", "--arch", "sm_90", "text"))
        progress = b"".join(command.communicate(timeout=300)[1] for command in commands)
        assert [command.returncode for command in commands] == [0, 0]
    assert progress.count(b"sweeping its opcodes") == 1
    sim.run("shutdown")
    assert "learning" not in sim.run("asm", "--arch", "sm_90", input=b"\n".join(rigs.values()))
