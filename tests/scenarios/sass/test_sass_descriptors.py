"""From sm_80 to sm_89, nvdisasm hides the register with a global access's memory descriptor."""

import re

from harness.sass import (
    assemble,
    assert_round_trip,
    disassemble,
    functions,
    joined,
    line_with,
    without_control,
)
from harness.workspace import build, output_of

# The kernels need different numbers of uniform registers, so their descriptors lie apart.
KERNELS = """
extern "C" __global__ void shift(float *x) { x[threadIdx.x] += 1.0f; }
extern "C" __global__ void scale(int *x, int n, int m) {
    x[threadIdx.x] *= gridDim.x * n + blockDim.x * m;
}
extern "C" __global__ void idle() {}
"""
LOAD = "ULDC.64 UR{}, c[0x0][0x118]"
ACCESS = "LDG.E R0, [R2.64]"


def pairs_of(code):
    """The descriptor of each access, as nvdisasm shows it once bit 101 is set."""
    shown = bytearray(code)
    shown[12::16] = bytes(byte | 0x20 for byte in code[12::16])
    return [int(pair) for pair in re.findall(r"desc\[UR(\d+)\]", "".join(disassemble(80, shown)))]


def resident(sim, kernel):
    return bytes.fromhex(sim.cli("read", kernel)["bytes"])


def test_listings_keep_the_descriptor(sim):
    cubin = build(sim, "kernels", KERNELS, arch="sm_80")
    code = b"".join(functions(cubin.read_bytes()))
    assert len(set(pairs_of(code))) > 1
    for tool in [["nvdisasm"], ["cuobjdump", "-sass"]]:
        words = joined(assemble(sim, output_of(*tool, cubin), arch="sm_80"))
        assert without_control(words) == without_control(code)
    sim.cli("open", cubin)
    assert_round_trip(sim, "shift")
    store = line_with(sim, "scale", "STG")
    (alone,) = assemble(sim, f"{store['control']} {store['text']}", arch="sm_80")
    assert alone["bytes"] == store["bytes"]


def test_an_access_gets_the_pair_that_holds_the_descriptor_on_every_path(sim):
    four, six = LOAD.format(4), LOAD.format(6)
    callee = "EXIT; sub: UMOV UR4, 0x1; RET.REL.NODEC R4, 0x0"
    carry = "MOV R18, c[0x0][0x118]; MOV R19, c[0x0][0x11c]"
    fetch = "R2UR UR6, R18; R2UR UR7, R19"
    cases = [
        (f"{six}; {ACCESS}", 6),
        (f"{four}; {six}; UIADD3 UR7, UR7, 0x1, URZ; {ACCESS}", 4),
        (f"{four}; UMOV UR8, UR4; UMOV UR9, UR5; S2UR UR4, SR_CTAID.X; {ACCESS}", 8),
        (f"{four}; @P0 BRA on; {six}; on: {ACCESS}", 4),
        (f"{four}; BRA on; UMOV UR4, 0x1; EXIT; on: {ACCESS}", 4),
        (f"{six}; {four}; CALL.REL.NOINC sub; {ACCESS}; {callee}", 6),
        (f"{six}; CALL.REL.NOINC sub; EXIT; sub: {ACCESS}; RET.REL.NODEC R4, 0x0", 6),
        (f"{six}; BRX R2 -0x20; {ACCESS}", 6),
        (f"{ACCESS}, desc[UR12]", 12),
        (f"{carry}; CALL.ABS.NOINC R2; {fetch}; {ACCESS}", 6),
        (f"{carry}; LDS.128 R16, [R0]; {fetch}; {ACCESS}", None),
        (ACCESS, None),
        ("LDGSTS.E [R0], [R2.64]", None),
        (f"@P0 BRA on; {four}; on: {ACCESS}", None),
        (f"@UP0 {four}; {ACCESS}", None),
        (f"{four}; again: {ACCESS}; UMOV UR5, 0x1; @P0 BRA again", None),
        (f"{four}; CALL.ABS.NOINC R2; {ACCESS}", None),
        (f"{four}; EXIT; end: BRA end; NOP; {ACCESS}", None),
    ]
    text = "".join(f"Function : k\n{case.replace('; ', chr(10))}\n" for case, _ in cases)
    entries = assemble(sim, text, "--keep-going", arch="sm_80", status=1)
    lines = text.split("\n")
    accesses = [entry for entry in entries if ".64]" in lines[entry["line"] - 1]]
    assert not [entry for entry in entries if "error" in entry and entry not in accesses]
    found = iter(pairs_of(joined(entry for entry in accesses if "bytes" in entry)))
    for (case, pair), entry in zip(cases, accesses, strict=True):
        if pair:
            assert "bytes" in entry and next(found) == pair, case
        else:
            assert "name it after the last operand" in entry.get("error", ""), case


def test_a_typed_access_gets_the_kernels_descriptor(sim):
    sim.cli("open", build(sim, "kernels", KERNELS, arch="sm_80"))
    old, store = resident(sim, "scale"), line_with(sim, "scale", "STG")
    pair, _ = pairs_of(old)
    assert pair != 4
    place, address = f"scale+{store['offset']}", re.search(r"\[R\d+\.64\]", store["text"])[0]
    sim.cli("write", place, "--asm", f"RED.E.ADD.STRONG.GPU {address}, R0")
    assert (
        "RED.E.ADD" in sim.run("disasm", "scale") and pairs_of(resident(sim, "scale")) == [pair] * 2
    )
    sim.cli("revert", "--all")
    sim.cli("write", place, "--insert", "--asm", f"LDG.E.U8 R0, {address}")
    assert line_with(sim, "scale", "LDG.E.U8")["text"] == f"LDG.E.U8 R0, {address}, desc[UR{pair}]"
    sim.cli("revert", "--all")
    # A listing without the operand, as nvdisasm gives it, is no change.
    (sim.folder / "bare.sass").write_text(re.sub(r", desc\[\w+\]", "", sim.run("disasm", "scale")))
    assert sim.cli("edit", "scale", "--file", "bare.sass")["diff"] == []
    for kernel in ["scale", "idle"]:
        message = sim.refused("cannot_encode", "write", f"{kernel}+0x10", "--asm", ACCESS)
        assert "no uniform register is known to hold the memory descriptor" in message
    assert resident(sim, "scale") == old
