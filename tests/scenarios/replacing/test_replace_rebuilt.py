"""replace and watch take the object, library, program or fatbin that the user's own build makes."""

import json
import shutil
import subprocess

from harness.board import FIRST
from harness.rig import Target
from harness.sources import PROGRAMS, compile_to
from harness.workspace import build, mix, mix_constant, nvcc, open_mix


def compile_object(rig, name, source, *flags):
    made = build(rig, name, source, "-Xcompiler=-fPIC", *flags, kind="c")
    return made.rename(made.with_suffix(".o")).name


def combine(rig, result, *objects):
    """The file is made under another name first, as build systems do."""
    command = {
        "a": ["ar", "qc", "draft", *objects],
        "so": ["g++", "-shared", *objects, "-o", "draft"],
    }[result.rpartition(".")[2]]
    subprocess.run(command, cwd=rig.folder, check=True)
    return (rig.folder / "draft").rename(rig.folder / result)


def names(result):
    return [replacement["name"] for replacement in result["replacements"]]


def test_each_kind_of_file_with_a_name_and_without(sim):
    def objects(value):
        first = mix(value) + mix("0x1111", "same")
        return compile_object(sim, "one", first), compile_object(sim, "two", mix(value, "other"))

    def constants():
        return [mix_constant(sim, name) for name in ("mix", "same", "other")]

    sim.cli("open", combine(sim, "old.so", *objects("0x1111")))
    assert names(sim.cli("replace", "old.so")) == []
    new = objects("0x2222")
    for path in (combine(sim, "new.so", *new), combine(sim, "my lib.a", *new)):
        assert names(sim.cli("replace", "other", path)) == ["other"]
        assert constants() == ["0x1111", "0x1111", "0x2222"]
        done = sim.cli("replace", path)
        assert names(done) == ["mix"] and done["compiler"] == "none"
        assert constants() == ["0x2222", "0x1111", "0x2222"]
        sim.cli("revert", "--all")
        assert constants() == ["0x1111"] * 3
    assert names(sim.cli("replace", new[0])) == ["mix"]
    sim.cli("replace", "same", "new.so", "--from", "other")
    assert constants() == ["0x2222", "0x2222", "0x1111"]
    assert "has no other" in sim.refused("no_kernel", "replace", "other", new[0])
    assert "no GPU code" in sim.refused("bad_format", "replace", "mix", sim.build / "cudaliv")


def test_a_changed_signature_is_named(sim):
    def library(name, kind, value):
        typed = compile_object(sim, "typed", f"__global__ void typed({kind} *p) {{ *p = 1; }}")
        return combine(sim, name, compile_object(sim, "two", mix(value, "other")), typed)

    sim.cli("open", library("old.a", "int", "0x1111"))
    assert "typed" in sim.run("replace", library("new.a", "long", "0x2222"), status=1)
    assert mix_constant(sim, "other") == "0x1111"


def test_an_rdc_object_that_calls_into_another(sim):
    def caller(value):
        source = "extern __device__ int far(int);\n" + mix(f"{value}; p[9] = far(p[8])")
        return compile_object(sim, "caller", source, "-rdc=true")

    callee = compile_object(sim, "far", "__device__ int far(int x) { return 3 * x; }", "-rdc=true")
    nvcc(sim, "-arch=sm_90", "-dlink", "-cubin", caller("0x1111"), callee, "-o", "linked.cubin")
    sim.cli("open", "linked.cubin")
    assert names(sim.cli("replace", combine(sim, "new.a", caller("0x2222"), callee))) == ["mix"]
    assert mix_constant(sim) == "0x2222"
    sim.cli("revert", "--all")
    assert mix_constant(sim) == "0x1111"


def test_the_code_for_the_targets_architecture_is_taken(sim):
    def fatbin(*targets):
        codes = [f"-gencode=arch=compute_{n},code={kind}_{n}" for kind, n in targets[1:]]
        arch = "{}_{}".format(*targets[0])
        return build(sim, "new", mix("__CUDA_ARCH__"), *codes, arch=arch, kind="fatbin")

    open_mix(sim)
    done = sim.cli("replace", fatbin(("sm", 80), ("sm", 90), ("sm", 100)))
    assert (done["compiler"], mix_constant(sim)) == ("none", hex(900))
    done = sim.cli("replace", "mix", fatbin(("compute", 75), ("compute", 80), ("compute", 100)))
    assert (done["compiler"], mix_constant(sim)) == ("ptxas", hex(800))
    for name in (["mix"], []):
        said = sim.refused("incompatible", "replace", *name, fatbin(("sm", 100)))
        assert "sm_100" in said and "-arch=sm_90" in said


def test_static_kernels_of_one_name_get_the_code_of_their_own_sources(sim):
    def library(name, *values):
        source = mix("%s", "fill").replace('extern "C"', "static") + "void *%s = (void *)fill;"
        sources = [
            (n, source % (value, n)) for n, value in zip(("one", "two"), values, strict=True)
        ]
        return combine(sim, name, *[compile_object(sim, *source) for source in sources])

    sim.cli("open", library("old.a", "0x1111", "0x2222"))
    addresses = [kernel["address"] for kernel in sim.cli("kernels")["kernels"]]

    def constants():
        return [mix_constant(sim, address) for address in addresses]

    assert constants() == ["0x1111", "0x2222"]
    assert len(names(sim.cli("replace", library("new.a", "0x1111", "0x3333")))) == 1
    assert constants() == ["0x1111", "0x3333"]
    sim.cli("revert", "--all")
    both = library("new.a", "0x4444", "0x3333")
    assert "2 sources" in sim.run("replace", both, status=1)
    assert "2 sources" in sim.refused("ambiguous", "replace", addresses[0], both)
    assert constants() == ["0x1111", "0x2222"]


ONCE = """#include "board.h"
extern "C" __global__ void once(board *b)
{
	b->first[blockIdx.x] = FIRST + %d;
	b->second[blockIdx.x] = SECOND;
}
int main() {}
"""


def test_watch_follows_the_builds_of_a_program(rig):
    def rebuild(step):
        (rig.folder / "once.cu").write_text(ONCE % step)
        program = compile_to(rig.folder / "once.cu", f"-I{PROGRAMS}", kind="program")
        # A linker removes the old file, and writes a new one.
        (rig.folder / "app").unlink(missing_ok=True)
        shutil.copy(program, rig.folder / "app")

    target = rig.attached("graph")
    (rig.folder / "app").write_bytes((rig.build / "cudaliv").read_bytes())
    watch = Target(rig.start_cli("watch", "--json", "app", bufsize=0))
    assert b"watching" in watch.process.stderr.readline()
    target.board.shows(FIRST)
    rebuild(1)
    assert names(json.loads(watch.line())) == ["once"]
    target.board.shows(FIRST + 1)
    rig.cli("revert", "--all")
    target.board.shows(FIRST)
