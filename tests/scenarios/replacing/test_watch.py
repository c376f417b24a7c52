"""watch, and a replacement as a patch like any other."""

import json
import os
import shutil
import signal

import pytest

from harness.board import FIRST, SECOND
from harness.rig import Target, word
from harness.sources import CALLERS, PROGRAMS, compile_to

ONCE = """#include "board.h"
#include "step.h"
extern "C" __global__ void once(board *b)
{
	b->first[blockIdx.x] = FIRST + STEP + %s;
	b->second[blockIdx.x] = SECOND;
}
"""


def source_of_once(rig, step):
    (rig.folder / "step.h").write_text("#define STEP 0\n")
    (rig.folder / "once.cu").write_text(ONCE % step)
    return rig.folder / "once.cu"


def test_watch_follows_saves_renames_headers_and_errors(rig):
    target, source = rig.attached("graph"), source_of_once(rig, 0)
    watch = Target(rig.start_cli("watch", "--json", "once.cu", "--", f"-I{PROGRAMS}", bufsize=0))
    assert b"watching" in watch.process.stderr.readline()
    target.board.shows(FIRST)

    def saved():
        return json.loads(watch.line())

    source.write_text(ONCE % 1)
    assert saved()["replacements"][0]["name"] == "once"
    target.board.shows(FIRST + 1)
    source.rename(rig.folder / "once.cu~")
    (rig.folder / "swap").write_text(ONCE % 2)
    (rig.folder / "swap").rename(source)
    assert saved()["superseded"] == [1]
    target.board.shows(FIRST + 2)
    (rig.folder / "step.h").write_text("#define STEP oops\n")
    assert "oops" in saved()["error"]["message"]
    target.board.shows(FIRST + 2)
    (rig.folder / "step.h").write_text("#define STEP 5\n")
    saved()
    target.board.shows(FIRST + 7)
    source.write_text("// Only a comment is new.\n" + ONCE % 2)
    assert saved()["replacements"] == []
    watch.process.send_signal(signal.SIGINT)
    target.board.shows(FIRST + 7)
    rig.cli("revert", "--all")
    target.board.shows(FIRST)


def test_watch_sees_saves_that_raise_no_event(sim):
    target, folder = sim.attached(), sim.folder / "branch"

    def check_out(step):
        folder.mkdir()
        (folder / "step.h").write_text("#define STEP 0\n")
        (folder / "once.cu").write_text(ONCE % step)

    check_out(0)
    arguments = ["--json", folder / "once.cu", "--", f"-I{PROGRAMS}"]
    watch = Target(sim.start_cli("watch", *arguments, bufsize=0))
    assert b"watching" in watch.process.stderr.readline()
    target.board.shows(FIRST)
    shutil.rmtree(folder)
    check_out(1)
    assert json.loads(watch.line())["replacements"]
    target.board.shows(FIRST + 1)
    # Like a save on another host of a network file system, this one is in no watched folder.
    os.link(folder / "step.h", sim.folder / "elsewhere.h")
    (sim.folder / "elsewhere.h").write_text("#define STEP 5\n")
    assert json.loads(watch.line())["replacements"]
    target.board.shows(FIRST + 6)
    sim.cli("revert", "--all")
    target.board.shows(FIRST)


def test_watch_needs_a_file_and_a_target_and_ends_with_that(sim):
    source = source_of_once(sim, 0)
    sim.refused("not_attached", "watch", source)
    target = sim.attached()
    sim.refused("file_error", "watch", "missing.cu")
    watch = sim.start_cli("watch", source)
    watch.stderr.readline()
    target.stop()
    assert watch.wait(20) == 1 and b"has ended" in watch.stderr.read()


def test_watch_attaches_the_process_that_it_is_given(sim):
    target, source = sim.target(), source_of_once(sim, 0)
    watch = sim.start_cli("watch", source, "-p", target.pid, "--", f"-I{PROGRAMS}", bufsize=0)
    assert b"watching" in watch.stderr.readline()
    target.board.shows(FIRST)
    source.write_text(ONCE % 1)
    assert b"patch 1 applied" in watch.stdout.readline()
    target.board.shows(FIRST + 1)
    sim.cli("revert", 1)
    target.board.shows(FIRST)


def test_a_kernel_that_is_not_loaded_yet(sim):
    sim.attached()
    assert "first launch" in sim.refused("not_loaded", "replace", "gated", PROGRAMS / "kernels.cu")
    source = sim.folder / "kernels.cu"
    source.write_text((PROGRAMS / "kernels.cu").read_text().replace("+= 1", "+= 2"))
    (warning,) = sim.cli("replace", source, "--", f"-I{PROGRAMS}")["warnings"]
    assert warning.startswith("count is not loaded yet")


def test_a_replacement_is_journalled_exported_and_applied(rig):
    daemon, target, saved = rig.daemon(), rig.attached(), rig.folder / "patches.json"
    rig.cli("write", rig.place("once", SECOND), word(SECOND + 9))
    rig.cli("replace", "once", source_of_once(rig, 1), "--", f"-I{PROGRAMS}")
    target.board.shows(FIRST + 1)
    daemon.kill()
    daemon.wait()
    (rig.folder / "once.cu").unlink()
    rig.cli("attach", target.pid)
    assert "replaced once from" in rig.run("patches")
    rig.cli("export", saved)
    rig.cli("revert", 2)
    target.board.shows(FIRST)
    target.board.shows(SECOND + 9, "second")
    rig.cli("detach")
    target.stop()

    other = rig.attached()
    rig.cli("apply", saved)
    other.board.shows(FIRST + 1)
    rig.cli("detach", "--revert")
    other.board.shows(FIRST)
    other.stop()
    rig.attached(module=compile_to(CALLERS))
    rig.refused("other_code", "apply", saved)


def test_an_exported_function_applies_to_another_process(sim):
    for flags in [["-lineinfo"], ["-DPOINTER"], ["-rdc=true"]]:
        module, saved = compile_to(CALLERS, *flags), sim.folder / "patches.json"
        sim.attached(module=module)
        sim.cli("replace", "value", CALLERS, "--", "-DVERSION=6")
        sim.cli("export", saved)
        sim.cli("detach")
        other = sim.attached(module=module)
        other.board.shows(FIRST)
        sim.cli("apply", saved)
        other.board.shows(FIRST + 6)
        sim.cli("detach", "--revert")
        other.board.shows(FIRST)


@pytest.mark.debugger
def test_a_context_that_cannot_be_asked_provides_no_more_stack(sim):
    sim.env["CUDASIM_NO_PRIMARY"] = "1"
    sim.attached()
    source = source_of_once(sim, "[&] { volatile int a[40]; a[b->gate] = 0; return a[b->stop]; }()")
    message = sim.refused("incompatible", "replace", source, "--", f"-I{PROGRAMS}")
    assert "primary context" in message and "use no more than 0" in message


@pytest.mark.debugger
@pytest.mark.parametrize("call", ["cuDevicePrimaryCtxGetState", "cuCtxGetLimit"])
def test_a_refused_question_about_the_stack_is_named_and_asked_again(sim, call):
    """A context that the debugger announces twice is still the program's only one."""
    sim.env["CUDASIM_CONTEXTS_TWICE"] = "1"
    target = sim.attached()
    step = "[&] { volatile int a[40]; a[b->gate] = 1; return a[b->gate]; }()"
    words = ["replace", source_of_once(sim, step), "--", f"-I{PROGRAMS}"]
    sim.faults.arm(call)
    assert f"refused {call}" in sim.refused("driver_error", *words)
    assert sim.cli("patches")["patches"] == []
    target.board.shows(FIRST)
    sim.cli(*words)
    target.board.shows(FIRST + 1)
    sim.cli("detach", "--revert")
    target.board.shows(FIRST)


def test_new_constants_in_a_room_that_is_used_again(rig):
    target, source, rooms = rig.attached("graph"), source_of_once(rig, "step"), set()
    for step in [1, 2, 3]:
        (rig.folder / "step.h").write_text(f"#define STEP 0\n__constant__ int step = {step};\n")
        rig.cli("replace", "once", source, "--", f"-I{PROGRAMS}")
        target.board.shows(FIRST + step)
        rooms.add(rig.cli("patches")["patches"][0]["replacement"]["address"])
        rig.cli("detach", "--revert")
        target.board.shows(FIRST)
        rig.cli("attach", target.pid)
    assert len(rooms) == 1
