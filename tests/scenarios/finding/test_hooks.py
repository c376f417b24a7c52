"""Probes that call CUDA C++."""

import pytest

from harness.listing import Listing
from harness.watched import HOOKS, Watched, line_of, values_of


def test_a_hook_reads_static_and_dynamic_shared_memory(rig):
    program = Watched(rig, "tiles").attach("--hold")
    place, _ = program.operand("tiles", "0x24680000")
    rig.cli(
        "probe", place, "--call", f"{HOOKS}:read_tiles", "--if", f"tid.x == {program.threads - 1}"
    )
    rig.cli("detach")
    assert program.is_as_before()
    program.attach()
    records, summary = program.trace()
    assert (summary["records"], summary["dropped"], program.hits()) == (8, 0, [8])
    for record in records:
        block = record["block"][0]
        fixed, weight, flexible, size, pointer, last = values_of(record)
        assert (fixed, weight, flexible) == (2.5, [0.5, 1.5, -2.25, 3][block], 9000 + block)
        assert (size, last, record["thread"][0]) == (
            128 + program.DYNAMIC_SHARED,
            -1,
            program.threads - 1,
        )
    assert rig.cli("peek", pointer, 2)["values"] == [0, (2654435761 >> 20) + 1]
    rig.cli("revert", 1)
    assert program.is_as_before()


@pytest.mark.parametrize("hook", ["change_shared", "change_register"])
def test_a_hook_writes(rig, hook):
    """Each makes the kernel compute what another constant would."""
    program = Watched(rig, "tiles", threads=1).attach("--hold")
    constant = rig.place("tiles", 9000)
    rig.cli("write", constant, (9500).to_bytes(4, "little").hex())
    expected = program.results("tiles")
    rig.cli("revert", 1)
    assert program.is_as_before() and expected != program.before["tiles"]
    if hook == "change_shared":
        place, registers = Listing(rig, "tiles").place("BAR"), []
    else:
        _, register = program.operand("tiles", "0x2328")
        place, registers = (
            program.operand("tiles", rf"STS.*, {register} ")[0],
            ["--registers", f"R30,{register}"],
        )
    rig.cli("probe", place, "--call", f"{HOOKS}:{hook}", *registers)
    assert program.results("tiles") == expected
    rig.cli("revert", 2)
    assert program.is_as_before()


def test_a_hook_with_a_frame_and_branches_in_a_parted_warp(rig):
    program = Watched(rig, "roomy", blocks=6).attach("--hold")
    rig.cli("probe", line_of("round"), "--call", f"{HOOKS}:deep::wander")
    assert program.ask("run roomy") == program.before["roomy"][0]
    records, _ = program.trace()
    expected = [
        (block, thread, sum((i + block) % 8 * 3 for i in range(thread % 3 + 1)), 1.5)
        for block in range(program.blocks)
        for thread in range(0, program.threads, 2)
        for _ in range((block * program.threads + thread) % 4)
    ]
    assert sorted((r["block"][0], r["thread"][0], *values_of(r)) for r in records) == sorted(
        expected
    )
    rig.cli("revert", 1)
    assert program.is_as_before()


def test_hooks_that_are_refused(sim):
    program = Watched(sim, "branchy").attach("--hold")
    for name, hook, words in [
        ("incompatible", "own_static", "hit.shared"),
        ("incompatible", "own_dynamic", "hit.shared"),
        ("incompatible", "printing", "hit.record"),
        ("incompatible", "deep::wander", "a launch of branchy provides 16"),
        ("compile_error", "missing", '"missing" is undefined'),
    ]:
        assert words in sim.refused(name, "probe", "branchy", "--call", f"{HOOKS}:{hook}")
    for arguments, words in [
        (["--call", HOOKS], "a file and a function"),
        (["--call", f"{HOOKS}:f();g"], "no function's name"),
        (["--call", f"{HOOKS}:printing", "--print", "R0"], "exclude each other"),
        (["--call", f"{HOOKS}:printing", "--registers", "R2,r2"], "listed twice"),
        (["--registers", "R2"], "goes with --call"),
    ]:
        assert words in sim.refused("invalid_params", "probe", "branchy", *arguments, status=2)
    sim.refused("file_error", "probe", "branchy", "--call", "nowhere.cu:f")
    assert program.is_as_before() and sim.cli("patches")["patches"] == []


def test_a_hooks_file_as_people_save_it(sim):
    program = Watched(sim, "branchy").attach("--hold")
    (sim.folder / "my hooks").mkdir()
    text = "\ufeff\r\n__device__ void on_hit(cudalive_hit &hit)\r\n"
    text += "{\r\n for (int i = 0; i < 14; i++)\r\n  hit.record(VALUE);\r\n}\r\n"
    (sim.folder / "my hooks/a:b.CU").write_text(text, newline="")
    sim.cli("probe", "branchy", "--call", "my hooks/a:b.CU:on_hit", "--json", "--", "-DVALUE=2.5")
    assert program.is_as_before()
    assert [(values_of(r), r["omitted"]) for r in program.trace()[0]] == [([2.5] * 12, 2)] * 8
