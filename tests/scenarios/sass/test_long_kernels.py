"""An edit all over a long kernel. Where its cost is quadratic, the daemon runs out of CPU time."""

import resource
import subprocess

LINES = 20000
PTX = f"""
.version 8.0
.target sm_90
.address_size 64
.visible .entry big(.param .u64 p) {{
    .reg .f32 x;
    .reg .u64 a;
    ld.param.u64 a, [p];
    ld.global.f32 x, [a];
    {"fma.rn.f32 x, x, x, 0f40400000; " * LINES}
    st.global.f32 [a], x;
    ret;
}}
"""


def test_lines_are_changed_added_and_deleted_all_over(sim):
    (sim.folder / "big.ptx").write_text(PTX)
    ptxas = ["ptxas", "-arch=sm_90", "big.ptx", "-o", "big.cubin"]
    subprocess.run(ptxas, cwd=sim.folder, check=True)
    sim.daemon(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (20, 20)))
    sim.cli("open", "big.cubin")
    lines = sim.run("disasm", "big").splitlines(keepends=True)
    products = [index for index, line in enumerate(lines) if "FFMA" in line]
    assert len(products) == LINES
    for index in products:
        lines[index] = lines[index].replace(", 3 ;", ", 5 ;")
    for index in products[::10]:
        lines[index] += "FADD R0, R0, 1\n"
    for index in products[5::10]:
        lines[index] = ""
    (sim.folder / "big.sass").write_text("".join(lines))

    diff = sim.cli("edit", "big", "--file", "big.sass", "--dry-run", stderr=None)["diff"]
    added = [line["text"] for line in diff if line["change"] == "+"]
    assert len(diff) - len(added) == LINES
    assert sum(text.endswith(", 5") for text in added) == LINES * 9 // 10
    assert added.count("FADD R0, R0, 1") == LINES // 10
