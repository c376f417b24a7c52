"""replace compiles what nvcc would, or names the flag that it cannot obey."""

import re
import subprocess

from harness.rpc import RpcError
from harness.workspace import build, mix, mix_constant, nvcc, open_mix

HOST_CODE = "int main() {}\n"


def write(rig, files):
    for name, text in files.items():
        (rig.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (rig.folder / name).write_text(text)


def check_against_nvcc(rig, source, *flags, compilers=("nvrtc", "nvcc"), env=None):
    """The source compiles only if the flags have their meaning. nvcc itself is asked first."""
    write(rig, {"src/new.cu": source + mix("0x2222")})
    real = ["nvcc", "-ptx", "-arch=sm_90", *flags, "src/new.cu"]
    subprocess.run(real, cwd=rig.folder, env=rig.env | (env or {}), check=True, capture_output=True)
    for compiler in compilers:
        assert mix_constant(rig) == "0x1111"
        done = rig.cli("replace", "mix", "src/new.cu", "--", *flags, env=env)
        assert (done["compiler"], mix_constant(rig)) == (compiler, "0x2222")
        rig.cli("revert", "--all")
        write(rig, {"src/new.cu": source + mix("0x2222") + HOST_CODE})


MACROS = r"""
#if defined(SHAPE) || defined(HOST_GONE) || !defined(BACK) || !defined(HOST) || !defined(SPACED)
#error undefined
#endif
constexpr int pair[] = { PAIR };
static_assert(A == 1 && B == 2 && sizeof pair == 8 && TWICE(4) == 8 && LAST == 2, "");
static_assert(sizeof TEXT == 4 && sizeof ESCAPED == 4 && LETTER == 'x' && ORDER == 2, "");
static_assert(WP == 3 && LONG == 4 && FILED == 5 && sizeof QUOTED == 3 && EMPTY + 1 == 1, "");
static_assert(BEFORE == 1 && PREPENDED == 2 && APPENDED == 2 && __cplusplus == 202002, "");
static_assert(CUDA_API_PER_THREAD_DEFAULT_STREAM == 1, "");
"""


def test_macros(sim):
    open_mix(sim)
    write(sim, {"a.rsp": '-DFILED="5"\r\n\r\n-optf b.rsp\r\n', "b.rsp": r"-DQUOTED=\\\"ab\\\""})
    flags = [
        *["-DA=1,B=2", "-DSHAPE=(4)", "-USHAPE", "-UBACK", "-D", "BACK", r"-DPAIR=1\,2"],
        *["-DTWICE(x)=((x) * 2)", "-DLAST=1", "-DLAST=2", '-DTEXT="a,b"', r"-DESCAPED=\"a b\""],
        *["-DLETTER='x'", "-DEMPTY=", "--define-macro=LONG=4", "--options-file", "a.rsp"],
        *["-DORDER=2", "-Xcompiler", "-DORDER=1,-DHOST,-DHOST_GONE", "-UHOST_GONE"],
        *["--compiler-options", "-fPIC -Wall -D SPACED", r"-Xcompiler=-Wp\,-DWP=3"],
        *["-DPREPENDED=2", "-DAPPENDED=1", "-std=c++14", "--std", "c++20"],
        *["-default-stream", "per-thread", "-diag-suppress", "177,550", "-O3"],
    ]
    env = {"NVCC_PREPEND_FLAGS": "-DBEFORE -DPREPENDED=1", "NVCC_APPEND_FLAGS": " -DAPPENDED=2"}
    check_against_nvcc(sim, MACROS, *flags, env=env)


def test_the_daemons_own_environment_is_not_the_users(sim):
    sim.daemon(env={"NVCC_APPEND_FLAGS": "-DSTALE"})
    open_mix(sim)
    check_against_nvcc(sim, "#ifdef STALE\n#error stale\n#endif\n")


FOLDERS = """#include "beside.h"
#include <listed.h>
#include <host.h>
#include <system.h>
#include <indirect.h>
#include <path.h>
static_assert(BESIDE + LISTED + HOST + SYSTEM + CONFIG + FROM_PATH + FORCED == 7, "");
"""


def test_include_folders(sim):
    """Each header is found in two places, of which the one that nvcc takes defines a 1."""
    open_mix(sim)
    places = {
        "BESIDE": ("beside.h", "src", "a"),
        "LISTED": ("listed.h", "b", "src"),
        "HOST": ("host.h", "host", "a"),
        "SYSTEM": ("system.h", "with space", "system"),
        "CONFIG": ("config.h", "b", "src"),
        "FROM_PATH": ("path.h", "path", "system"),
        "FORCED": ("forced.h", ".", "a"),
    }
    for macro, (name, right, wrong) in places.items():
        write(sim, {f"{right}/{name}": f"#define {macro} 1\n", f"{wrong}/{name}": "#error wrong\n"})
    write(sim, {"a/indirect.h": '#include "config.h"\n'})
    flags = ["-isystem", "system", "-I", "a,b", '-I"with space"', "-Xcompiler=-Ihost"]
    check_against_nvcc(sim, FOLDERS, *flags, "-include", "forced.h", env={"CPATH": "path"})


def test_a_source_that_asks_about_the_compiler_goes_to_nvcc(sim):
    open_mix(sim)
    write(sim, {"src/ask.h": "#if defined(__OPTIMIZE__) && \\\n _OPENMP\n#define KNOWN\n#endif\n"})
    # NVRTC would compile this too, under another name.
    source = '#include "ask.h"\n#ifndef KNOWN\n#define mix other\n#endif\n'
    check_against_nvcc(sim, source, "-O2", "-Xcompiler", "-fopenmp", compilers=["nvcc"])
    guarded = (
        "#ifndef __GUARD_H__\n#define __GUARD_H__\n#if __CUDA_ARCH__ && !_WIN32\n#endif\n#endif\n"
    )
    write(sim, {"guarded.cu": guarded + mix("0x3333")})
    assert sim.cli("replace", "mix", "guarded.cu")["compiler"] == "nvrtc"


def test_flags_for_arithmetic_and_for_ptxas_give_nvccs_instructions(sim):
    source = 'extern "C" __global__ void f(float *p) { *p = p[1] * p[2] + sqrtf(p[3]) / p[4]; }\n'
    flags = ["-fmad=true", "--use_fast_math", "--fmad", "false", "-Xptxas", "-dlcm=cg,-v"]
    sim.cli("open", build(sim, "f", source, *flags))
    for text in (source, source + HOST_CODE):
        write(sim, {"f.cu": text})
        assert sim.cli("replace", "f.cu", "--", *flags)["replacements"] == []
    assert sim.cli("replace", "f.cu", "--", *flags[:-2])["replacements"][0]["patch"]


def test_virtual_architecture_and_list(sim):
    source = mix("__CUDA_ARCH__ + last(__CUDA_ARCH_LIST__)")
    source = "template <class... T> __device__ int last(T... x) { return (x, ...); }\n" + source
    write(sim, {"old.cu": source})
    flags = ["-gencode=arch=compute_80,code=[sm_80,sm_90]", "-gencode=arch=compute_100,code=sm_100"]
    nvcc(sim, "-fatbin", "-w", *flags, "old.cu")
    sim.cli("open", "old.fatbin", "--arch", "sm_90")
    assert mix_constant(sim) == hex(1800)
    assert sim.cli("replace", "old.cu", "--", *flags)["replacements"] == []
    # Flags that cannot have led to sm_90 say nothing about it.
    write(sim, {"old.cu": source.replace("+ last", "- 1 + 0 * last")})
    sim.cli("replace", "old.cu", "--", "-gencode=arch=compute_80,code=sm_80")
    assert mix_constant(sim) == hex(899)


def test_flags_that_cannot_be_obeyed_are_named(sim):
    flags = ["-ewp", "--sanitize=memcheck", "-maxregcount=40", "-fopenmp", "-DHOME=$HOME"]
    flags += ["-DF(a,b)=a", "-Xcompiler=-imacros", "-Xptxas=--entry", "-std=c++17;id"]
    flags += ["-ccbin=/tmp/$(id)/g++"]
    open_mix(sim)
    write(sim, {"new.cu": mix("0x2222"), "loop.rsp": "-optf loop.rsp", "long.rsp": "-g " * 10001})
    for flag in flags:
        said = sim.refused("invalid_params", "replace", "new.cu", "--", flag, status=2)
        assert re.sub("^-X[a-z]+=", "", flag) in said
    assert "itself" in sim.refused(
        "invalid_params", "replace", "new.cu", "--", "-optf=loop.rsp", status=2
    )
    sim.refused("limit_exceeded", "replace", "new.cu", "--", "-optf=long.rsp")
    assert mix_constant(sim) == "0x1111"


def test_every_option_of_nvcc_is_known_or_named(sim):
    text = subprocess.run(["nvcc", "--help"], capture_output=True, text=True).stdout
    options = re.findall(r"(?m)^(--[\w-]+)(.*?)\((-[\w-]+)\)", text)
    assert len(options) > 100
    write(sim, {"a.cu": "", "X": ""})
    sim.daemon()
    call, unknown = sim.connect(), []
    for full, value, brief in options:
        for name in (full, brief):
            # Two of them take a value, although the help shows none.
            takes = value.strip() or full in ("--dependency-output", "--qpp-config")
            try:
                call("source.inputs", path=f"{sim.folder}/a.cu", flags=[name, *["X"] * bool(takes)])
            except RpcError as error:
                assert f"'{name}'" in str(error) or full == "--compiler-options", error
                unknown += [name] * ("not one of nvcc's" in str(error))
    release = subprocess.run(["nvcc", "--version"], capture_output=True, text=True).stdout
    assert not unknown or "release 13.0" not in release
