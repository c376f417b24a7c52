"""The flags in compile_commands.json, as builds write them, and whose file is obeyed."""

import json
import os
import shlex

import pytest

from harness.rig import NOBODY
from harness.workspace import mix, mix_constant, open_mix

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
SOURCE = f"#if FAST\n{mix('0x2222')}#else\n{mix('0x3333')}#endif\n"


def write_database(rig, *commands, folder="."):
    (rig.folder / "new.cu").write_text(SOURCE)
    entries = [
        {"directory": str(rig.folder), "file": "new.cu"}
        | {"command" if isinstance(command, str) else "arguments": command}
        for command in commands
    ]
    path = rig.folder / folder / "compile_commands.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(entries))
    return path


def replaced(rig, *arguments):
    """The constant that a replace gives, which is then reverted."""
    rig.cli("replace", "mix", "new.cu", *arguments)
    constant = mix_constant(rig)
    rig.cli("revert", "--all")
    assert mix_constant(rig) == "0x1111"
    return constant


COMMANDS = [
    "nvcc -DFAST -Xcompiler=-fPIC -diag-suppress 177,550 -c new.cu -o new.o",
    "cmake -E env CCACHE_DIR=/tmp/ccache ccache nvcc -DFAST -c new.cu -o new.o",
    "nvcc -O3 @flags.rsp -c new.cu -o new.o",
    "cd /opt/nvcc && env NVCC_APPEND_FLAGS='-O2 -DFAST' nvcc -c new.cu 2>log && touch -c new.o",
    "/opt/bin/compile-cuda -DFAST -march=native -c new.cu",
    # CMake's
    "/usr/local/cuda/bin/nvcc -forward-unknown-to-host-compiler -ccbin=/usr/bin/g++ "
    '--options-file flags.rsp -O3 -DNDEBUG -std=c++17 "--generate-code=arch=compute_90,'
    'code=[compute_90,sm_90]" -Xcompiler=-fPIC -fvisibility=hidden -Wall -Werror=all-warnings '
    "-MD -MT a.o -MF a.o.d -x cu -rdc=true -c new.cu -o CMakeFiles/a.dir/new.cu.o",
    # PyTorch's
    "nvcc --generate-dependencies-with-compile --dependency-output new.cuda.o.d "
    r"-DTORCH_EXTENSION_NAME=ext -DPYBIND11_COMPILER_TYPE=\"_gcc\" -isystem /opt/torch/include "
    "-D__CUDA_NO_HALF_OPERATORS__ --expt-relaxed-constexpr -gencode=arch=compute_90,code=sm_90 "
    "--compiler-options '-fPIC' -Xcudafe --diag_suppress=cc_clobber_ignored,--diag_suppress=177 "
    "-Xfatbin -compress-all --threads 4 -DFAST -std=c++17 -c new.cu -o new.cuda.o",
    "clang++ -DFAST -x cuda --cuda-gpu-arch=sm_90 -c new.cu -o new.o",
    "/usr/bin/c++ -D FAST=(0,1) -xcuda --offload-arch=sm_80,sm_90 --cuda-path=/opt/cuda "
    "-std=gnu++17 -O2 -g -fPIC -Wall -fgpu-rdc -Xarch_host -UFAST -Xcuda-ptxas -v "
    "-MD -MF a.d -c -- new.cu",
]


def test_commands_as_builds_write_them(sim):
    open_mix(sim)
    (sim.folder / "flags.rsp").write_text("-DFAST\n")
    for command in COMMANDS:
        write_database(sim, command)
        assert replaced(sim) == "0x2222", command
    assert replaced(sim, "--no-database") == replaced(sim, "--", "-UFAST") == "0x3333"
    write_database(sim, "clang++ -DFAST -x cuda -fshort-enums -c new.cu")
    said = sim.refused("invalid_params", "replace", "new.cu", status=2)
    assert "'-fshort-enums'" in said and "--no-database" in said


def test_several_entries_for_one_source(sim):
    open_mix(sim)
    step = shlex.split("/usr/bin/gcc -D__CUDA_ARCH__=900 -E -x c++ -include cuda_runtime.h new.cu")
    write_database(sim, step, shlex.split("nvcc -DFAST new.cu"), "nvcc -DFAST -Dlib_EXPORTS new.cu")
    assert replaced(sim) == "0x2222"
    write_database(sim, "nvcc -DFAST=0 -c new.cu", "nvcc -DFAST=1 -c new.cu")
    assert "macro FAST" in sim.refused("ambiguous", "replace", "new.cu")
    assert replaced(sim, "--", "-DFAST") == "0x2222"


def test_empty_and_damaged_databases(sim):
    open_mix(sim)
    write_database(sim, "nvcc -DFAST -c new.cu", folder="build")
    for text in ["", "\ufeff\r\n", "[]"]:
        (sim.folder / "compile_commands.json").write_text(text)
        assert replaced(sim) == "0x2222"
    commands = [{}, {"command": "make"}, {"command": "nvcc\u00a0-DFAST -c new.cu"}]
    entries = [json.dumps([{"file": "new.cu"} | command]) for command in commands]
    for text in ['[{"file": "ne', "{}", "[1]", *entries]:
        (sim.folder / "compile_commands.json").write_text(text)
        assert "--no-database" in sim.refused("bad_format", "replace", "new.cu")
    assert replaced(sim, "--no-database") == "0x3333"


@needs_root
def test_only_the_users_own_files_are_obeyed(sim):
    open_mix(sim)
    compiler, flags = sim.folder / "g++", sim.folder / "flags.rsp"
    compiler.write_text(f'#!/bin/sh\ntouch "{sim.folder}/ran"\nexec g++ "$@"\n')
    compiler.chmod(0o755)
    flags.write_text(f"-DFAST -ccbin {compiler}")
    own = write_database(sim, "nvcc -optf flags.rsp -c new.cu", folder="elsewhere")
    (sim.folder / "new.cu").write_text(SOURCE + "int main() {}")
    (sim.folder / "build").symlink_to("elsewhere")
    for foreign in (own, sim.folder / "build", flags):
        os.lchown(foreign, NOBODY, NOBODY)
        said = sim.refused("file_error", "replace", "mix", "new.cu")
        assert f"{foreign.name} belongs to another user" in said and "--no-database" in said
        os.lchown(foreign, 0, 0)
    assert not (sim.folder / "ran").exists() and mix_constant(sim) == "0x1111"

    # A file of theirs that does not list the source stands in nobody's way.
    theirs = sim.folder / "compile_commands.json"
    theirs.write_text("new.cu is not listed here")
    os.chown(theirs, NOBODY, NOBODY)
    assert replaced(sim) == "0x2222" and (sim.folder / "ran").exists()


@needs_root
def test_root_under_sudo_obeys_the_user_who_called_it(sim):
    sim.env["SUDO_UID"] = str(NOBODY)
    open_mix(sim)
    os.chown(write_database(sim, "nvcc -DFAST -c new.cu"), NOBODY, NOBODY)
    assert replaced(sim) == "0x2222"
    os.chown(sim.folder / "compile_commands.json", NOBODY - 1, NOBODY)
    assert "another user" in sim.refused("file_error", "replace", "new.cu")
