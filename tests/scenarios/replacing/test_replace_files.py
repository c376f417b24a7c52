"""Compiling, linking and refusing, on files: no GPU and no process."""

import json
import subprocess

import pytest

from harness.marks import thorough
from harness.rig import word
from harness.sass import disassemble
from harness.sources import CALLERS, PAIRS, compile_to, list_pairs

HEAD = 'extern "C" __global__ void k(int *p, int n)'
SMALL = HEAD + " { *p = n; }"
OTHER = HEAD + " { *p = n + 1; }"
ROOMY = HEAD + " { headroom<40>(); *p = n; }"
HEADROOM = f'#include "{PAIRS.parents[2]}/examples/headroom.cuh"\n'
TWO = """__device__ __noinline__ int a(int x) { return x + 1; }
__device__ __noinline__ int b(int x) { return x * 3; }
"""
CALL = HEAD + " { *p = table[n](n); }"
SECOND_KERNEL = "\n__global__ void other() {}"


def write(rig, name, text):
    path = rig.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def opened(rig, text, *flags, **options):
    rig.cli(
        "open",
        compile_to(write(rig, "old.cu", HEADROOM + text), *flags, **{"arch": "90"} | options),
    )


def has_constant(rig, value, kernel="k"):
    return any(word(value) in line["bytes"] for line in rig.cli("disasm", kernel)["instructions"])


@pytest.mark.parametrize("arch", ["80", "90", "100", thorough("120")])
def test_every_pair_links(sim, arch):
    sim.cli("open", compile_to(PAIRS, arch=arch))
    result = sim.cli("replace", PAIRS, "--", "-DNEW=1")
    assert {item["name"] for item in result["replacements"] if item["patch"]} == set(list_pairs())
    assert any("too_many_registers would use" in text for text in result["warnings"])
    assert len(sim.cli("revert", "--all")["reverted"]) == len(list_pairs())
    assert sim.cli("diff")["differences"] == []


def test_a_whole_file_is_compiled_for_the_features_of_its_module(sim):
    guard = "#if __CUDA_ARCH__ && !__CUDA_ARCH_FEAT_SM90_ALL\n#error needs sm_90a\n#endif\n"
    opened(sim, guard + SMALL, arch="90a")
    source = write(sim, "new.cu", guard + HEAD + " { *p = n + 0x12340000; }")
    assert not has_constant(sim, 0x12340000)
    sim.cli("replace", source)
    assert has_constant(sim, 0x12340000)
    sim.cli("revert", "--all")
    assert not has_constant(sim, 0x12340000)


REFUSALS = {
    "parameters": (
        SMALL,
        'extern "C" __global__ void k(int *p, long n) { *p = n; }',
        "resident: 8 at 0, 4 at 8\n  new:      8 at 0, 8 at 8",
    ),
    "registers": (
        HEAD + " { __syncthreads(); }",
        HEADROOM + ROOMY,
        "needs 24 registers, and a launch of k provides 16",
    ),
    "shared": (
        ROOMY,
        HEADROOM + HEAD + " { headroom<16, 400>(); }",
        "needs 400 bytes of static shared memory, and a launch of k provides 0",
    ),
    "stack": (
        ROOMY,
        HEAD + " { volatile int a[300]; a[n] = 1; *p = a[1]; }",
        "needs 1200 bytes of stack, and a launch of k provides 1024",
    ),
    "barriers": (
        ROOMY,
        HEAD + ' { asm("bar.sync 2;"); }',
        "needs 3 barriers, and a launch of k provides 1",
    ),
    "cluster": (
        SMALL,
        SMALL.replace(" k(", " __cluster_dims__(2, 1, 1) k("),
        "resident: none\n  new:      2 x 1 x 1",
    ),
    "bounds": (
        SMALL.replace(" k(", " __launch_bounds__(256) k("),
        OTHER.replace(" k(", " __launch_bounds__(64) k("),
        "at most 64 threads, and a launch of k may have 256",
    ),
    "variable": (
        "__device__ int v;" + HEAD + " { *p = v; }",
        "__device__ long v;" + HEAD + " { *p = v >> 32; }",
        "v has 8 bytes in the new code, and 4 in the program",
    ),
    "printf": (
        TWO + "__device__ int (*table[])(int) = {a, b};" + CALL,
        HEAD + ' { printf("a"); }',
        "needs 32 registers to call vprintf, and a launch of k provides 24",
    ),
    "pointers": (
        TWO + "__device__ int (*table[])(int) = {a, b};" + CALL + SECOND_KERNEL,
        TWO + "__device__ int (*table[2])(int) = {b};" + CALL,
        "a pointer to a(int) has another value",
    ),
    "offsets": (
        TWO + "__device__ int (*table[])(int) = {a, b};" + CALL,
        TWO
        + "__device__ int (*table[])(int) = {a, b};"
        + HEAD
        + " { p[n] = table[n](*p) + table[0](n); }",
        "replace that function alone",
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_what_a_launch_does_not_provide_is_refused(sim, case):
    old, new, words = REFUSALS[case]
    opened(sim, old)
    assert words in sim.refused("incompatible", "replace", "k", write(sim, "new.cu", new))
    assert sim.cli("patches")["patches"] == []
    if case in ("pointers", "offsets"):
        assert sim.cli("replace", "k", sim.folder / "new.cu", "--force")["replacements"][0]["patch"]


@pytest.mark.parametrize("kind", ["cubin", "ptx"])
def test_another_architecture_is_refused(sim, kind):
    opened(sim, SMALL, arch="80")
    new = compile_to(write(sim, "new.cu", OTHER), kind=kind, arch="90")
    assert "for sm_90, and the resident code for sm_80" in sim.refused(
        "incompatible", "replace", "k", new
    )


def test_a_cubin_that_cannot_be_fitted_asks_for_its_source(sim):
    sim.cli("open", compile_to(PAIRS, arch="90"))
    for name in ["new_table_beside_old", "address_of_constant"]:
        new = compile_to(PAIRS, "-DNEW=1", f"-DONLY={list_pairs()[name][0]}", arch="90")
        assert "give its source or PTX" in sim.refused("incompatible", "replace", name, new)


def test_refusals_of_functions(sim):
    sim.cli("open", compile_to(CALLERS, "-DPOINTER", arch="90"))
    head = "__device__ __noinline__ unsigned value(unsigned x)"
    for text, words in {
        head + " { __shared__ unsigned s[4]; s[x] = 1; return s[0]; }": "__shared__",
        "__device__ unsigned g(unsigned);" + head + " { return g(x); }": "only declares",
        "__device__ unsigned (*p)(unsigned);" + head + " { return p(x); }": "through a pointer",
        head + ' { printf("a"); return x; }': "alone cannot bring in",
    }.items():
        assert words in sim.refused("incompatible", "replace", "value", write(sim, "f.cu", text))


def test_a_private_convention_needs_the_callers_ptx(sim):
    new = write(
        sim, "f.cu", '__device__ __noinline__ int a(int x) { printf("%d", x); return x + 2; }'
    )
    text = TWO + HEAD + " { headroom<40>(); *p = a(n) + b(*p); } int main() {}"
    opened(sim, text)
    assert "holds no PTX" in sim.refused("incompatible", "replace", "a", new)
    sim.cli("detach")
    opened(sim, text, kind="program")
    assert sim.cli("replace", "a(int)", new)["replacements"][0]["patch"] == 1


def test_an_inlined_function_names_its_kernels(sim):
    sim.cli("open", compile_to(CALLERS, "-lineinfo", arch="90"))
    assert sim.refused("no_kernel", "replace", "nanoseconds", CALLERS).endswith("instead:\n  spin")
    assert "unless it was inlined" in sim.refused("no_kernel", "replace", "nothing", CALLERS)


def test_a_compile_error_shows_the_message_and_changes_nothing(sim):
    opened(sim, SMALL)
    path = write(sim, "new.cu", OTHER)
    sim.cli("replace", "k", path)
    path.write_text("\n" + HEAD + " { *p = missing; }")
    assert f'{path}(2): error: identifier "missing"' in sim.refused(
        "compile_error", "replace", "k", path
    )
    assert [patch["state"] for patch in sim.cli("patches")["patches"]] == ["applied"]


def test_nvrtc_serves_where_it_can(sim):
    opened(sim, SMALL)
    host = "#include <vector>\n" + OTHER + "int main() { k<<<1, 1>>>(nullptr, 0); }"
    assert (
        sim.cli("replace", "k", write(sim, "a.cu", "#include <cstdio>\n" + OTHER))["compiler"]
        == "nvrtc"
    )
    assert sim.cli("replace", "k", write(sim, "b.cu", host))["compiler"] == "nvcc"


def test_names(sim):
    template = "namespace { template <class T, int N> __global__ void fill(T *p) { *p = N%s; } }\n"
    opened(
        sim,
        template % "" + "void *use[] = { (void *)fill<float, 2>, (void *)fill<int, 3> };" + SMALL,
    )
    (done,) = sim.cli("replace", "fill<int, 3>", write(sim, "new.cu", template % " + 0x1230"))[
        "replacements"
    ]
    assert done["name"] == "void (anonymous namespace)::fill<int, 3>(int*)"
    assert has_constant(sim, 0x1233, "fill<int, 3>")
    renamed = write(sim, "renamed.cu", "__global__ void faster(int *p, int n) { *p = 0x4567; }")
    assert "--from:\n  faster(int*, int)" in sim.refused("no_kernel", "replace", "k", renamed)
    sim.cli("replace", "k", renamed, "--from", "faster")
    assert has_constant(sim, 0x4567)


@pytest.mark.parametrize("host", ["", "int main() {}"], ids=["nvrtc", "nvcc"])
def test_flags_and_files_as_people_have_them(sim, host):
    opened(sim, SMALL)
    text = '#include "a.h"\n#include <b.h>\n' + HEAD + " { *p = A + B + C + sizeof(D) + E; }" + host
    folder = "my $(touch owned) `touch owned` dir"
    source = write(
        sim, f"{folder}/src/New.CU", b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()
    )
    write(sim, f"{folder}/src/a.h", "#define A 0x1000\r\n")
    write(sim, f"{folder}/in c/b.h", "#define B 0x200\n")
    write(sim, f"{folder}/build/flags.rsp", '-I"../in c"')
    command = (
        "ccache /opt/nvcc -forward-unknown-to-host-compiler -DC=0x30 '-DD=\"a b\"' -O3 -std=c++17 "
        "--options-file flags.rsp --generate-code=arch=compute_52,code=[sm_52] -Xcompiler -fPIC "
        "-MD -MF x.d -x cu -c ../src/New.CU -o x.o"
    )
    entry = {
        "directory": str(sim.folder / folder / "build"),
        "command": command,
        "file": "../src/New.CU",
    }
    write(sim, f"{folder}/build/compile_commands.json", json.dumps([entry]))
    result = sim.cli("replace", "k", "New.CU", "--", "-D", "E=0x50000", cwd=source.parent)
    assert has_constant(sim, 0x51234) and result["compiler"] == ("nvcc" if host else "nvrtc")
    assert "shell" in sim.refused(
        "invalid_params", "replace", "k", source, "--", "-x$(touch owned)", status=2
    )
    assert not list(sim.folder.rglob("owned"))


def test_edited_ptx_with_accents_and_other_line_ends(sim):
    opened(sim, SMALL)
    text = compile_to(write(sim, "new.cu", OTHER), kind="ptx", arch="90").read_text()
    for end in ["\r\n", "\r"]:
        path = write(sim, "new.PTX", f"// d\u00e9j\u00e0 vu\n{text}".replace("\n", end))
        assert sim.cli("replace", "k", path)["replacements"][0]["patch"]


def test_bad_files(sim):
    opened(sim, SMALL)
    cubin = compile_to(write(sim, "new.cu", OTHER), arch="90").read_bytes()
    sim.refused("file_error", "replace", "k", sim.folder / "missing.cu")
    sim.refused("bad_format", "replace", "k", write(sim, "cut.cubin", cubin[:900]))
    sim.refused("bad_format", "replace", "k", write(sim, "noise.cu", bytes(range(256))))
    sim.refused("compile_error", "replace", "k", write(sim, "bad.ptx", ".version 8.0\nnonsense"))
    sim.refused("no_kernel", "replace", write(sim, "empty.cu", ""))


def test_a_dry_run_and_code_that_is_the_same(sim):
    opened(sim, SMALL)
    path = write(sim, "new.cu", OTHER)
    assert "k can be replaced" in sim.run("replace", "k", path, "--dry-run")
    assert sim.cli("patches")["patches"] == []
    sim.cli("replace", "k", path)
    path.write_text(SMALL)
    assert sim.run("replace", path) == "k is as it was loaded\npatch 1 is superseded\n"
    assert sim.cli("patches")["patches"] == sim.cli("diff", "k")["differences"] == []


def test_replaced_code_is_not_edited_or_saved(sim):
    opened(sim, SMALL)
    sim.cli("replace", "k", write(sim, "new.cu", OTHER))
    assert "no longer runs" in sim.refused("overlap", "write", "k+0x20", "00ff")
    sim.refused("overlap", "write", "k+0x20", "--nop")
    assert "cudaliv export" in sim.refused("unsafe", "save", sim.folder / "out.cubin")


def test_a_new_initial_value_is_warned_of(sim):
    text = "__device__ int v = %d;" + HEAD + " { *p = v + %d; }"
    opened(sim, text % (1, 1))
    assert "v keeps the value" in sim.run("replace", "k", write(sim, "new.cu", text % (2, 2)))


@pytest.mark.parametrize("arch", ["75", "80", "90", "100", "120"])
def test_nvdisasm_reads_a_gate_as_it_is_meant(sim, arch):
    gate = subprocess.check_output([sim.build / "tests/unit/print_gate", arch])

    lines = [line.replace("PT, PT, R0, 0x1", "R0, 0x1") for line in disassemble(int(arch), gate)]
    compiled = compile_to(write(sim, "grid.cu", HEAD + " { *p = gridDim.x; }"), arch=arch)
    size_at = 0xC if int(arch) < 100 else 0x370
    assert f"c[0x0][{size_at:#x}]" in subprocess.check_output(["nvdisasm", compiled], text=True)
    expected = ["MOV R2, 0x2001f0", "MOV R3, 0x7f00", lines[2]]
    for axis, name in enumerate("XYZ"):
        expected += [
            f"S2R R0, SR_CTAID.{name}",
            f"LDC R2, c[0x0][{size_at + 4 * axis:#x}]",
            "IADD3 R0, R0, 0x1, RZ",
        ]
        expected += ["ISETP.NE.AND P0, PT, R0, R2, PT", "@P0 JMP 0x7f0000200140"]
    expected += ["JMP 0x7f0000200120", "JMP 0x7f0000200130", "NOP", "JMP 0x7f0000100010"]
    assert lines == expected and lines[2].startswith("STG.E.STRONG")
