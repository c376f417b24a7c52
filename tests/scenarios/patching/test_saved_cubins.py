"""What save does with the parts of a cubin that hold offsets, or a second form of the code."""

import re
import struct

from harness.listing import Listing
from harness.workspace import build, mix, mix_constant, output_of

SPILL = """
extern "C" __global__ void __maxnreg__(24) spill(volatile float *x) {
    float a[24];
    #pragma unroll
    for (int i = 0; i < 24; i++) a[i] = x[i];
    #pragma unroll
    for (int i = 0; i < 24; i++) x[i] = a[23 - i];
}
"""
LANGUAGE, UNKNOWN = 0x66, 0x7E


def tool(sim, *argv):
    return output_of(*argv, cwd=sim.folder)


def insert_with_attribute(sim, attribute, value):
    """Gives the kernel that attribute in place of EIATTR_SW_WAR, a record of the same size."""
    path = build(sim, "old", mix("0x1111"))
    record = struct.pack("<BBHI", 4, attribute, 4, value)
    image, count = re.subn(rb"(?s)\x04\x36\x04\x00....", lambda _: record, path.read_bytes())
    assert count == 1
    path.write_bytes(image)
    sim.cli("open", path)
    sim.cli("write", "mix+0x60", "--insert", "--asm", "MOV R0, 0x77", stderr=None)


def saved_texts(sim):
    sim.cli("detach")
    sim.cli("open", "saved.cubin")
    texts = [line["text"] for line in sim.cli("disasm", "mix")["instructions"]]
    sim.cli("detach")
    return texts


def test_code_shifts_past_newer_attributes_that_can_hold_no_offset(sim):
    # CUDA 13.5 gives every kernel the first. In the last, 0x20 lies before the insertion.
    for attribute, value in [(LANGUAGE, 0x70), (UNKNOWN, 3), (UNKNOWN, 0x20)]:
        insert_with_attribute(sim, attribute, value)
        assert sim.cli("save", "saved.cubin")["warnings"] == []
        texts = saved_texts(sim)
        assert "MOV R0, 0x77" in texts[6:8] and sum("BRA" in text for text in texts) == 1


def test_an_instruction_that_an_unknown_attribute_may_name_stays_in_place(sim):
    insert_with_attribute(sim, UNKNOWN, 0x80)
    assert "cannot correct" in sim.cli("save", "saved.cubin")["warnings"][0]
    texts = saved_texts(sim)
    assert texts[8] == "EXIT" and texts.index("MOV R0, 0x77") > 8
    insert_with_attribute(sim, UNKNOWN, 0x60)
    assert "attribute 0x7e" in sim.refused("unsafe", "save", "saved.cubin")


def test_the_offsets_of_spills_follow_their_instructions(sim):
    def spills(name):
        found = re.findall(r"SpillRefill.*(0x\w+)", tool(sim, "cuobjdump", "-elf", name))
        return [int(offset, 16) for offset in found]

    sim.cli("open", build(sim, "spill", SPILL))
    Listing(sim, "spill").before(r"^/\*0000", "[stall=1] NOP").apply()
    assert sim.cli("save", "saved.cubin")["warnings"] == []
    assert spills("saved.cubin") == [offset + 16 for offset in spills("spill.cubin")] != []


def test_no_unpatched_second_form_of_the_code_is_saved(sim):
    original = build(sim, "old", mix("0x1111"), "-rdc=true", arch="sm_100")
    assert b".nv.capmerc.text.mix" in original.read_bytes()
    sim.cli("open", original)
    sim.cli("save", "same.cubin")
    assert (sim.folder / "same.cubin").read_bytes() == original.read_bytes()
    sim.cli("write", sim.place("mix", 0x1111), "22220000")
    assert "sm_100 alone" in sim.cli("save", "saved.cubin")["warnings"][0]
    sim.cli("detach")

    tool(sim, "nvlink", "-arch=sm_100", "saved.cubin", "-o", "linked.cubin")
    for name in ["saved.cubin", "linked.cubin"]:
        assert not re.search(rb"\.nv\.(cap)?merc", (sim.folder / name).read_bytes())
    assert "0x2222" in tool(sim, "nvdisasm", "saved.cubin")
    assert "0x2222" in tool(sim, "cuobjdump", "-sass", "linked.cubin")
    assert "MERC" not in tool(sim, "cuobjdump", "-elf", "saved.cubin").replace("MERCURY_ISA", "")
    sim.cli("open", "saved.cubin")
    assert mix_constant(sim) == "0x2222"
