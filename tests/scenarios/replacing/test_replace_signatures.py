"""A kernel whose parameters have changed in the file: in their qualifiers, or along with --args."""

import json

import pytest

from harness.launches import LaunchTarget
from harness.rig import Target
from harness.sources import PROGRAMS
from harness.workspace import build, save

NOTE = """#include "shapes.h"
%s
__global__ void note(%s)
{
	if (blockIdx.x | threadIdx.x)
		return;
	struct log *own = (struct log *)log;
	sighting *seen = &own->sightings[own->count++ %% MOST_SIGHTINGS];
	seen->version = %d;
	seen->n = n;
}
"""
REST = "uint32_t n, uint16_t small, uint64_t wide"
INCLUDE = f"-I{PROGRAMS}"


def note(version, parameters, comment=""):
    return NOTE % (comment, parameters, version)


def start_note(rig):
    """Gives a function that launches the kernel, and tells its version and its n."""
    cubin = build(rig, "note", note(1, f"const struct log *log, {REST}"), INCLUDE)
    target = LaunchTarget(rig, cubin)

    def launch():
        return target.launch(kernel="_Z4notePK3logjtm", n=7, small=5)[:2]

    assert launch() == (1, 7)
    rig.cli("attach", target.pid)
    return launch


def test_dropping_a_const_needs_nothing(rig):
    launch = start_note(rig)
    watch = Target(rig.start_cli("watch", "--json", "note.cu", "--", INCLUDE, bufsize=0))
    assert b"watching" in watch.process.stderr.readline()
    save(rig, "note.cu", note(2, f"struct log *__restrict__ log, {REST}"))
    result = json.loads(watch.line())
    assert result["replacements"][0]["name"].startswith("note(log const*")
    assert (result["warnings"], result["refused"], launch()) == ([], [], (2, 7))
    assert rig.run("replace", "note.cu", "--", INCLUDE).startswith("no change")
    save(rig, "other.cu", note(3, f"volatile struct log *log, {REST}"))
    rig.cli("replace", "note", "other.cu", "--", INCLUDE)
    assert launch() == (3, 7)
    rig.cli("revert", "--all")
    assert launch() == (1, 7)


def has(rig, kernel, constant):
    return f", {constant}" in rig.run("disasm", kernel)


def replaced(rig, text):
    result = rig.cli("replace", save(rig, "new.cu", text))
    return [item["name"] for item in result["replacements"]]


def mix(parameters, constant, name="mix"):
    return f"__global__ void {name}({parameters}) {{ *(int *)out = *in ^ {constant}; }}\n"


READS, WRITES = "const int *in, int *out", "int *in, int *out"


@pytest.mark.debugger
def test_overloads_that_differ_in_const_keep_their_own_code(sim):
    sim.cli("open", build(sim, "twins", mix(READS, "0x1111") + mix(WRITES, "0x2222")))
    reads, writes = "mix(int const*, int*)", "mix(int*, int*)"
    assert replaced(sim, mix(READS, "0x3333") + mix(WRITES, "0x2222")) == [reads]
    assert replaced(sim, mix(WRITES, "0x4444")) == [writes]
    assert "has no kernel" in sim.refused("no_kernel", "replace", reads, "new.cu")
    save(sim, "new.cu", mix("const int *in, const int *out", "0x5555"))
    assert "other parameters" in sim.refused("no_kernel", "replace", "new.cu")
    assert has(sim, reads, "0x3333") and has(sim, writes, "0x4444")


@pytest.mark.debugger
def test_a_template_that_the_file_does_not_use_may_drop_a_const(sim):
    def template(parameters, constant):
        return f"namespace ops {{ template <class T> {mix(parameters, constant)} }}\n"

    use = "void *use = (void *)ops::mix<int>;"
    sim.cli("open", build(sim, "old", template("const T *in, T *out", "0x1111") + use))
    assert len(replaced(sim, template("T *in, T *out", "0x2222"))) == 1
    assert has(sim, "mix", "0x2222")
    sim.cli("replace", "mix", save(sim, "new.cu", template("T *in, T *out", "0x3333")))
    assert has(sim, "mix", "0x3333")


@pytest.mark.debugger
def test_a_rebuilt_cubin_may_drop_a_const(sim):
    sim.cli("open", build(sim, "old", mix(READS, "0x1111")))
    sim.cli("replace", build(sim, "rebuilt", mix(WRITES, "0x2222"), kind="fatbin"))
    assert has(sim, "mix", "0x2222")


@pytest.mark.debugger
def test_another_files_overload_is_left_alone(sim):
    sim.cli("open", build(sim, "theirs", mix(READS, "0x1111") + mix(READS, "0x2222", "beside")))
    save(sim, "ours.cu", mix(WRITES, "0x3333") + mix(WRITES, "0x4444", "unrelated"))
    assert "seems to come from another file" in sim.refused("no_kernel", "replace", "ours.cu")
    assert has(sim, "mix", "0x1111")
