"""Each line of SASS is an instruction, is known to be harmless, or is an error that names it."""

import re

from harness.sass import assemble, disassemble, joined, line_with
from harness.workspace import open_mix

FMUL = "20780000000040400000400000deff03"


def test_lines_as_people_type_them(sim):
    same = {
        "[stall=4 yield wait=0,2] FMUL R0, R0, 3": [
            "[stall = 4 yield wait = 0, 2] FMUL R0, R0, 3 ;",
            "[ STALL=4, Yield = 1, wait=0 ,2 ] FMUL R0, R0, 3 ; // R0 = 3 * R0",
            f"[stall=4 yield wait=0,2] .raw {FMUL}",
        ],
        "FMUL R0, R0, 3": [
            f".RAW {FMUL.upper()} ;",
            "FMUL R0, R0, 3 ; #1 of the loop",
            "FMUL R0, /* a = b */ R0, 3 # thrice",
            'FMUL R0, R0, 3 (*"a note\nof two lines"*)',
        ],
        "BRA 0x0": ["/*add*/ BRA 0x0", ".TARGET SM_90A\n.align 16\n.global k\nk: BRA k"],
    }
    text = "".join(f"/*0000*/ {plain}\n" for plain in same)
    meant = dict(zip(same, assemble(sim, text), strict=True))
    typed = [(line, plain) for plain, lines in same.items() for line in lines]
    # The address of the NOP before it puts each line at 0.
    text = "".join(f"Function : k\n/*{2**64 - 16:x}*/ NOP\n{line}\n" for line, _ in typed)
    for (line, plain), entry in zip(typed, assemble(sim, text)[1::2], strict=True):
        assert entry["bytes"] == meant[plain]["bytes"], line
    assert meant["FMUL R0, R0, 3"]["bytes"] == FMUL


def test_no_line_is_dropped(sim):
    refusals = {
        "FMUL R0, R0, 3 ; R0 = 3 * R0": "text follows the semicolon",
        f".raw {FMUL} ; NOP": "text follows the semicolon",
        "R0 = 3 * R0": "does not belong",
        "host R0 = 1": "does not belong",
        ".byte 0x18, 0x79": "data cannot stand among instructions",
        ".DWORD 0x7918": "data cannot stand among instructions",
        f".rawer {FMUL}": "the directive .rawer is not known",
        ".rept 4": "the directive .rept is not known",
        ".L1": "end it with a colon",
        ".align 128": "adds no padding",
        ".global k ; NOP": "takes no semicolon",
        ".target sm_90 NOP": "one architecture and no more",
        "..... NOP": "is not known",
        "member R0 = 1": "does not belong",
        "#if 0": "no preprocessor",
        "\033[1mNOP\033[0m": "colour code",
        "BAR.SYNC 0x1 #64": "does not belong",
        "[wait=0 wait=1] NOP": "wait is given twice",
        "[stall=] NOP": "stall takes 0 to 15",
        "MOV R0, -0xffffffffffffffff": "too large",
        "/* a comment that is never closed": "is not closed",
    }
    first, *entries = assemble(sim, "\n".join(["NOP", *refusals]), "--keep-going", status=1)
    assert "bytes" in first
    for number, (entry, reason) in enumerate(zip(entries, refusals.values(), strict=True), 2):
        assert entry["error"].startswith(f"line {number}, ") and reason in entry["error"]


def test_flaws_that_span_lines(sim):
    refusals = {
        "NOP ;\nFMUL R0, R0, 3 ; /* open\nEXIT ;\n": "line 2, column 18: this comment is not",
        "NOP ; /* open\nEXIT ;\n/*0020*/ NOP ;\n": "line 1, column 7: this comment is not",
        "/*0000*/ NOP ;\n/*0010*/ FMUL R0, R0, 3": "line 2, column 10: the listing seems cut",
        "/*0000*/ NOP ;\n/*0010*/ ": "the listing seems cut",
        ".section .text\nNOP\n.word 1\n": "line 3, column 1: data cannot",
        ".section .nv.info\n.word 1\nNOP\n.word 1\n": "line 4, column 1: data cannot",
        "code for sm_90\nNOP\ncode for sm_80\nNOP\n": "line 4, column 1: this is code for sm_80",
    }
    for text, reason in refusals.items():
        assert reason in sim.refused("bad_format", "asm", "--arch", 90, input=text.encode())
    code = joined(assemble(sim, "NOP ; /* these\nEXIT ;\nare out */ NOP ;\nEXIT"))
    assert disassemble(90, code) == ["NOP", "NOP", "EXIT"]


def test_edit_keeps_a_line_with_an_equals_sign(sim):
    open_mix(sim)
    old, listing, file = line_with(sim, "mix", "LOP3"), sim.run("disasm", "mix"), "edited.sass"
    (sim.folder / file).write_text(listing.replace("!PT ;", "!PT ; R5 = R0 ^ 0x1111"))
    assert "text follows the semicolon" in sim.refused("bad_format", "edit", "mix", "--file", file)
    assert line_with(sim, "mix", "LOP3") == old
    (sim.folder / file).write_text(re.sub(r"\[stall=\d+(?=.*LOP3)", "[stall = 9", listing))
    sim.cli("edit", "mix", "--file", file)
    new = line_with(sim, "mix", "LOP3")
    assert new["text"] == old["text"] and new["control"].startswith("[stall=9 ")
    sim.cli("revert", "--all")
    assert line_with(sim, "mix", "LOP3") == old
