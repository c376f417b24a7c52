"""Files as targets, and the cubins that save writes."""

import re
import shutil

import pytest

from harness.board import OTHER
from harness.listing import Listing, calls_result
from harness.marks import thorough
from harness.rig import PROGRAMS, ROOT, word
from harness.workspace import output_of

CALLS = PROGRAMS / "calls.cubin"


def compile_calls(rig, name, *flags):
    output_of("nvcc", *flags, ROOT / "tests/programs/calls.cu", "-o", rig.folder / name)
    return rig.folder / name


def test_a_file_is_patched_like_a_process_with_no_driver(sim):
    del sim.env["LD_LIBRARY_PATH"]
    shutil.copy(PROGRAMS / "plugin1.cubin", sim.folder / "my kernels.cubin")
    assert sim.cli("open", "my kernels.cubin")["kernels"] == 1
    sim.cli("save", "same.cubin")
    assert (sim.folder / "same.cubin").read_bytes() == (PROGRAMS / "plugin1.cubin").read_bytes()
    place = sim.place("plugin", OTHER + 0x100)
    sim.cli("write", place, word(OTHER + 0x200))
    assert sim.cli("read", place, 4)["bytes"] == word(OTHER + 0x200)
    assert [d["patch"] for d in sim.cli("diff")["differences"]] == [1]
    assert sim.state()["state"] == "file"
    assert "unsaved" in sim.cli("open", "my kernels.cubin")["warnings"][0]
    sim.refused("unsaved", "detach")
    sim.refused("invalid_params", "flush", status=2)
    sim.refused("no_process", "attach", sim.state()["pid"], status=4)
    sim.cli("revert", 1)
    assert sim.cli("diff", "plugin")["differences"] == []
    sim.cli("detach")
    assert (sim.folder / "my kernels.cubin").read_bytes() == (
        sim.folder / "same.cubin"
    ).read_bytes()


def test_a_saved_cubin_loads_and_computes_the_patched_result(rig):
    source = (
        CALLS if rig.module("calls") == CALLS else compile_calls(rig, "c", "-cubin", "-arch=native")
    )
    rig.cli("open", source)
    listing = Listing(rig, "plugin").before(r"^/\*0000", "NOP")
    listing.before("RET", *["IADD3 R5, R5, 1, RZ"] * 40).after(r"^\.L2:", "IADD3 R5, R5, 2, RZ")
    listing.apply()
    rig.cli("save", "tuned.cubin", stderr=None)
    rig.cli("export", "patches.json")
    rig.cli("detach")
    assert (
        "BRA"
        not in output_of("nvdisasm", rig.folder / "tuned.cubin")
        .split("$plugin$")[-1]
        .split("RET")[0]
    )

    target, expected = rig.attached(), calls_result(step=9, extra=40)
    target.tell(f"load {source}")
    assert target.other("plugin") == {calls_result()}
    rig.cli("apply", "patches.json")
    assert target.other("plugin") == {expected}
    rig.cli("revert", "--all")
    assert target.other("plugin") == {calls_result()}
    target.tell(f"load {rig.folder}/tuned.cubin")
    assert target.other("plugin") == {expected}


@pytest.mark.parametrize("arch", [80, 90, 100, thorough(120)])
def test_a_saved_cubin_has_its_returns_and_tables_corrected(sim, arch):
    sim.cli("open", compile_calls(sim, "calls.cubin", "-cubin", f"-arch=sm_{arch}"))
    Listing(sim, "plugin").before(r"^/\*0010", *["NOP"] * 30).apply()
    sim.cli("save", "out.cubin", stderr=None)
    text = output_of("nvdisasm", sim.folder / "out.cubin")
    code = text.split("\n.text.plugin:")[1].split(".section")[0]
    offsets = {
        name: [int(at, 16) for at in re.findall(rf"/\*(\w+)\*/.*\b{name}\b", code)]
        for name in ("CALL", "EXIT")
    }
    assert min(offsets["CALL"]) > 30 * 16
    assert all(re.search(rf"MOV R\d+, {at + 16:#x} ;", code) for at in offsets["CALL"])
    assert re.search(r"RET.*`\(plugin\)", code) and re.search(r"CALL.*`\(\$plugin\$", code)
    assert f".word\t{offsets['EXIT'][0]:#010x}" in text


def test_a_jump_table_keeps_its_code_in_place(rig):
    rig.cli("open", CALLS)
    Listing(rig, "table").before("BRX", "NOP").before("STG", "IADD3 R7, R7, 5, RZ").apply()
    assert "own address" in Listing(rig, "table").before(r"BRX", "new:").before(
        r"^/\*0010", "@!PT BRA new"
    ).after("^new:", "NOP").refused("unsafe")
    (warning,) = rig.cli("save", "out.cubin", stderr=None)["warnings"]
    assert "jump table" in warning
    code = output_of("nvdisasm", rig.folder / "out.cubin").split("\n.text.table:")[1]
    assert re.search(r"/\*00c0\*/ +BRX", code) and "IADD3 R7, R7, 0x5" in code
    if not rig.simulated:
        target = rig.target()
        for path, expected in {CALLS: OTHER + 0x11, rig.folder / "out.cubin": OTHER + 0x16}.items():
            target.tell(f"load {path}")
            assert target.other("plugin table") == {expected}


def test_a_relocated_instruction_is_moved_but_not_changed(sim):
    sim.cli("open", compile_calls(sim, "rdc.cubin", "-cubin", "-rdc=true", "-arch=sm_90"))
    Listing(sim, "plugin").before(r"^/\*0010", "NOP").apply()
    sim.cli("save", "out.cubin", stderr=None)
    before, after = (
        re.findall(
            r"\*/ +(.*32@.*|CALL.*) ;\n(\.L)?",
            re.sub(r"_x_\d+", "", output_of("nvdisasm", "-c", sim.folder / name)),
        )
        for name in ("rdc.cubin", "out.cubin")
    )
    assert before and before == after
    sim.cli("write", Listing(sim, "plugin").place("CALL"), "--nop")
    assert "loader" in sim.refused("unsafe", "save", "out.cubin", stderr=None)


@pytest.mark.parametrize(
    "flags", [["-fatbin"], ["-c"], ["-shared", "-Xcompiler", "-fPIC"]], ids=lambda f: f[0]
)
def test_containers_are_opened_through_cuobjdump(sim, flags):
    codes = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in (80, 90)]
    path = compile_calls(sim, "--two archs", *flags, *codes)
    assert "--arch" in sim.cli("open", path)["warnings"][0]
    assert "sm_80" in sim.refused("ambiguous", "read", "plugin")
    assert "sm_90," in sim.refused("bad_format", "open", path, "--arch", "sm_70")
    assert sim.cli("open", path, "--arch", "SM90")["kernels"] == 2
    sim.cli("write", "plugin+0x40", "--flip-bit", 32)
    assert "not a cubin" in sim.refused("file_error", "save", path)
    assert sim.cli("save", "out.cubin")["arch"] == "sm_90"
    assert "0x101" in output_of("nvdisasm", sim.folder / "out.cubin")


def test_a_program_is_opened(sim):
    sim.cli("open", PROGRAMS / "runtime_target")
    assert "once" in sim.run("kernels")


def test_files_that_are_no_use_get_a_clear_error(sim):
    whole = CALLS.read_bytes()
    fatbin = compile_calls(sim, "whole", "-fatbin", "-arch=sm_90").read_bytes()
    for content in [b"", b"text", whole[:30], whole[:2000], whole[:-1], fatbin[:2000]]:
        (sim.folder / "bad").write_bytes(content)
        assert f"{sim.folder}/bad" in sim.refused("bad_format", "open", "bad")
    assert "no GPU code" in sim.refused("bad_format", "open", sim.build / "cudaliv")
    assert "PTX" in sim.refused(
        "bad_format", "open", compile_calls(sim, "p", "-fatbin", "-arch=compute_90")
    )
    for path in ["missing", "."]:
        sim.refused("file_error", "open", path)
    assert sim.cli("status")["targets"] == []
