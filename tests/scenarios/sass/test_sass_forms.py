"""Barriers and asynchronous operations assemble from their own text."""

import pytest

from harness.rig import ROOT
from harness.sass import Score, assemble, assert_round_trip, functions, line_with
from harness.workspace import build

SOURCE = (ROOT / "tests/programs/inline_ptx.cu").read_text()

MEET = """
extern "C" __global__ void meet(float *x) {
    x[threadIdx.x] += 1.0f;
    asm volatile("bar.sync 1, 64;" ::: "memory");
    x[threadIdx.x ^ 1] *= 3.0f;
}
"""


@pytest.mark.parametrize(
    ("arch", "operations"),
    [
        ("80", ["LDGSTS", "ATOM.E", "RED.E", "LD.E", "ST.E"]),
        ("90a", ["BAR.RED", "USETMAXREG", "UTMALDG", "SYNCS", "WARPGROUP.DEPBAR"]),
        ("100a", ["UTCHMMA", "UTCQMMA", "UTCOMMA", "UTCCP", "UTCBAR", "LDTM", "STTM"]),
    ],
    ids=["80", "90a", "100a"],
)
def test_inline_ptx_assembles_from_its_text(sim, arch, operations):
    cubin = build(sim, "inline_ptx", SOURCE, arch=f"sm_{arch}")
    score = Score()
    score.add(sim, int(arch.rstrip("a")), b"".join(functions(cubin.read_bytes())))
    assert score.share("exact") == 1, score.examples
    for operation in operations:
        assert any(form.startswith(operation) for form in score.forms), operation
    if arch == "100a":
        sim.cli("open", cubin)
        assert_round_trip(sim, "one_block")


def test_counted_barrier_assembles_and_can_be_edited(sim):
    sim.cli("open", build(sim, "meet", MEET))
    assert_round_trip(sim, "meet")
    old, text = line_with(sim, "meet", "BAR"), "BAR.SYNC.DEFER_BLOCKING 0x1, 0x80"
    assert old["text"] == text.replace("0x80", "0x40")
    sim.cli("write", f"meet+{old['offset']}", "--asm", text)
    assert line_with(sim, "meet", "BAR")["text"] == text
    sim.cli("revert", "--all")
    assert line_with(sim, "meet", "BAR") == old


def test_a_single_carry_is_the_first(sim):
    """nvdisasm prints a word with only the second carry in the same way."""
    (entry,) = assemble(sim, "IADD3 R0, P2, -R1, UR4, -R3", arch="sm_80")
    carries = int.from_bytes(bytes.fromhex(entry["bytes"]), "little") >> 81
    assert (carries & 7, carries >> 3 & 7) == (2, 7)


def test_operands_that_share_a_field_must_agree(sim):
    text = "BAR.SYNC.DEFER_BLOCKING R2, R2\nBAR.SYNC.DEFER_BLOCKING R2, R3"
    same, different = assemble(sim, text, "--keep-going", status=1)
    assert "bytes" in same and "R3 shares its bits with an earlier operand" in different["error"]
