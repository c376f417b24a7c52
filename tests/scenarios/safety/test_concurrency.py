"""Other commands go on while one compiles or waits for launches, and neither spoils the other."""

import json

import pytest

from harness.board import FIRST, OTHER, SECOND, wait_for
from harness.rig import word
from harness.workspace import PAUSE, build, save, wrap_tool

FILL_MORE = "run _ZN6shapes9fill_moreEP5board"
# One run of the tool pauses for each time that the file "armed" is made.
PAUSE_ONCE = f'if [ "$1" != --version ] && rm "$HERE/armed" 2>/dev/null; then {PAUSE}; fi'


def pausable(sim, tool):
    wrap_tool(sim, tool, f'{PAUSE_ONCE}; exec "$REAL" "$@"')


def start_paused(sim, command, *arguments):
    (sim.folder / "armed").touch()
    process = sim.start_cli(command, "--json", *arguments)
    wait_for((sim.folder / "paused").exists, "the tool does not start", 60)
    return process


def result_of(process, error=None):
    result = json.loads(process.communicate(timeout=120)[0])
    assert result.get("error", {}).get("data", {}).get("name") == error, result
    return result


def resume(sim, process, error=None):
    (sim.folder / "go").touch()
    return result_of(process, error)


def storing(value, name="other"):
    """A kernel that stores the value in the board's row "other"."""
    return f'extern "C" __global__ void {name}(unsigned *b) {{ b[1032 + blockIdx.x] = {value}; }}'


def replace_fill_more(sim, value):
    source = save(sim, f"new{value}.cu", storing(value))
    return ["replace", "fill_more", source, "--from", "other"]


def load_plugin(sim, target, value):
    cubin = build(sim, "plugin", storing(value, "plugin"))
    assert target.tell(f"load {cubin}") == "ok"
    assert target.other("plugin") == {value}


def patch_ids(sim, *flags):
    return [patch["id"] for patch in sim.cli("patches", *flags)["patches"]]


def test_a_write_and_a_revert_amid_a_compile(sim):
    pausable(sim, "ptxas")
    target = sim.attached()
    sim.cli("write", sim.place("once", FIRST), word(FIRST + 1))
    assert target.other(FILL_MORE) == {OTHER + 3}
    replace = start_paused(sim, *replace_fill_more(sim, 7))
    sim.cli("revert", 1)
    target.board.shows(FIRST)
    sim.cli("write", sim.place("fill_more", OTHER + 3), word(OTHER + 4))
    assert target.other(FILL_MORE) == {OTHER + 4}
    assert resume(sim, replace)["replacements"][0]["patch"] == 3
    assert target.other(FILL_MORE) == {7}
    sim.cli("revert", 3)
    assert target.other(FILL_MORE) == {OTHER + 4}
    sim.cli("revert", 2)
    assert target.other(FILL_MORE) == {OTHER + 3}


def test_the_original_source_still_overrides_a_write_made_amid_its_compile(sim):
    """Without that write, the code as loaded would do, and nothing would be written."""
    pausable(sim, "ptxas")
    target = sim.attached()
    load_plugin(sim, target, OTHER)
    replace = start_paused(sim, "replace", "plugin", "plugin.cu")
    sim.cli("write", sim.place("plugin", OTHER), word(OTHER + 1))
    assert target.other("plugin") == {OTHER + 1}
    assert resume(sim, replace)["replacements"][0]["differs"]
    assert target.other("plugin") == {OTHER}


def test_two_compiles_at_once(sim):
    pausable(sim, "ptxas")
    target = sim.attached()
    assert target.other(FILL_MORE) == {OTHER + 3}
    slow = start_paused(sim, *replace_fill_more(sim, 7))
    sim.cli(*replace_fill_more(sim, 8))
    assert target.other(FILL_MORE) == {8}
    assert resume(sim, slow)["superseded"] == [1]
    assert target.other(FILL_MORE) == {7}
    assert sim.cli("revert", "--all")["reverted"] == [2]
    assert target.other(FILL_MORE) == {OTHER + 3}


@pytest.mark.parametrize("reloaded", [False, True], ids=["unloaded", "reloaded"])
def test_an_unload_amid_a_compile(sim, reloaded):
    pausable(sim, "ptxas")
    target = sim.attached()
    load_plugin(sim, target, 5)
    replace = start_paused(sim, "replace", "plugin", save(sim, "new.cu", storing(7, "plugin")))
    assert target.tell("unload") == "ok"
    if reloaded:
        load_plugin(sim, target, 6)
        resume(sim, replace)
        assert target.other("plugin") == {7}
        sim.cli("revert", 1)
        assert target.other("plugin") == {6}
    else:
        resume(sim, replace, "no_kernel")
    assert patch_ids(sim) == sim.cli("diff")["differences"] == []
    target.board.shows(FIRST)


def test_a_detach_and_an_attach_amid_a_compile(sim):
    pausable(sim, "ptxas")
    target = sim.attached()
    assert target.other(FILL_MORE) == {OTHER + 3}
    replace = start_paused(sim, *replace_fill_more(sim, 7))
    sim.cli("detach")
    sim.cli("attach", target.pid)
    resume(sim, replace, "not_attached")
    assert target.other(FILL_MORE) == {OTHER + 3}
    assert patch_ids(sim) == []


def test_a_replace_takes_one_hold_however_long_it_compiles(sim):
    pausable(sim, "ptxas")
    target = sim.attached("once", "--route", "debugger", "--linger", 60000)
    assert target.other(FILL_MORE) == {OTHER + 3}
    sim.cli(*replace_fill_more(sim, 7))
    sim.cli("detach")
    sim.cli("attach", target.pid, "--route", "debugger", "--linger", 1000)
    replace = start_paused(sim, *replace_fill_more(sim, 8))
    wait_for(lambda: sim.state()["state"] == "idle", "the debugger is held")
    holds = sim.state()["holds"]
    assert resume(sim, replace)["route"] == "debugger"
    assert sim.state()["holds"] == holds + 1
    assert target.other(FILL_MORE) == {8}


@pytest.mark.parametrize("command", ["disasm", "write", "edit", "probe", "apply"])
def test_a_write_to_a_kernel_while_nvdisasm_reads_it(sim, command):
    target = sim.attached()
    first, second = sim.place("once", FIRST), sim.place("once", SECOND)
    insertion = ["once+0x10", "--insert", "--asm", "NOP"]
    arguments = {"disasm": ["once"], "write": insertion, "probe": ["once+0x10"]}.get(command)
    if command == "apply":
        sim.cli("write", *insertion)
        arguments = [save(sim, "patches.json", sim.run("export"))]
        sim.cli("revert", 1)
    if command == "edit":
        arguments = ["once", "--file", save(sim, "once.sass", sim.run("disasm", "once"))]
    sim.cli("write", second, word(SECOND + 1))
    # The wrapper comes last, since no output of it is cached.
    sim.cli("shutdown")
    pausable(sim, "nvdisasm")
    sim.cli("attach", target.pid)
    paused = start_paused(sim, command, *arguments)
    sim.cli("write", first, word(FIRST + 1))
    target.board.shows(FIRST + 1)
    resume(sim, paused)
    # The edit's listing is of the code as it was built, and it comes last.
    target.board.shows(FIRST if command == "edit" else FIRST + 1)
    target.board.shows(SECOND if command == "edit" else SECOND + 1, "second")
    assert len(sim.cli("revert", "--all")["reverted"]) == (2 if command == "disasm" else 3)
    target.board.shows(FIRST)
    assert sim.cli("diff")["differences"] == []


def test_two_probes_that_were_offered_the_same_memory(sim):
    """The first pauses when it has found its memory, while nvdisasm reads its code back."""
    has_memory = 'grep -qs "^arena" "$HERE"/cudalive/*.journal'
    # An nvdisasm that stood by would run the script only once.
    run_plainly = 'unset LD_PRELOAD; exec "$REAL" "$@"'
    wrap_tool(sim, "nvdisasm", f"if {has_memory}; then {PAUSE_ONCE}; fi; {run_plainly}")
    target = sim.attached()
    assert target.other(FILL_MORE) == {OTHER + 3}
    load_plugin(sim, target, 5)
    slow = start_paused(sim, "probe", "fill_more", "--print", "laneid")
    sim.cli("probe", "plugin", "--print", "laneid")
    assert target.other("plugin") == {5}
    resume(sim, slow)
    assert target.other(FILL_MORE) == {OTHER + 3}
    *records, _ = map(json.loads, sim.run("trace", "--json", "--for", 0).splitlines())
    assert [record["patch"] for record in records] == sorted([1, 2] * target.board.blocks)
    sim.cli("revert", "--all")
    assert (target.other("plugin"), target.other(FILL_MORE)) == ({5}, {OTHER + 3})


def start_measuring(sim, command, *flags):
    """Patch 1 is a write to a kernel that is not launched again, so the measurement waits."""
    target = sim.attached()
    load_plugin(sim, target, OTHER)
    sim.cli("write", sim.place("plugin", OTHER), word(OTHER + 1))
    what = {"time": ["plugin"], "compare": [1]}[command]
    flags = *flags, "--timeout", 600_000, "--source", "probes"
    process = sim.start_cli(command, "--json", *what, *flags)
    wait_for(lambda: any(p["probe"] for p in sim.cli("patches")["patches"]), "no probe comes", 300)
    return target, process


@pytest.mark.parametrize(
    ("command", "intruder", "error", "output"),
    [
        ("time", "revert", "no_patch", OTHER),
        ("time", "write", "bytes_differ", OTHER + 2),
        ("time", "replace", "no_patch", 7),
        ("time", "detach", "not_attached", OTHER + 1),
        ("compare", "revert", "no_patch", OTHER),
        ("compare", "detach", "not_attached", OTHER + 1),
    ],
)
def test_a_measurement_that_another_command_ends_leaves_nothing(
    sim, command, intruder, error, output
):
    target, measuring = start_measuring(sim, command)
    arguments = {
        "revert": ["--all" if command == "time" else 1],
        "write": [sim.place("plugin", OTHER), word(OTHER + 2)],
        "replace": ["plugin", save(sim, "new.cu", storing(7, "plugin"))],
        "detach": [],
    }
    done = sim.cli(intruder, *arguments[intruder])
    # A redirect leaves the timer's probes in the old kernel, which no longer runs.
    if intruder == "replace" and done["route"] == "agent":
        error = "bytes_differ"
    result_of(measuring, error)
    assert target.other("plugin") == {output}
    sim.cli("attach", target.pid)
    assert not any(patch["probe"] for patch in sim.cli("patches")["patches"])
    sim.cli("revert", "--all")
    assert target.other("plugin") == {OTHER}
    assert sim.cli("diff")["differences"] == []


def test_a_measurement_outlasts_changes_to_other_kernels(sim):
    target, measuring = start_measuring(sim, "time")
    made = sim.cli("write", sim.place("once", FIRST), word(FIRST + 1))["patch"]["id"]
    target.board.shows(FIRST + 1)
    sim.cli("revert", made)
    while measuring.poll() is None:
        assert target.other("plugin") == {OTHER + 1}
    assert result_of(measuring)["launches"] == 100
    assert patch_ids(sim) == [1]


def test_the_old_code_that_compare_puts_back_goes_with_its_patch(sim):
    target, measuring = start_measuring(sim, "compare", "--launches", 10)
    place = sim.place("plugin", OTHER)

    def is_covered():
        target.other("plugin")
        return sum(not patch["probe"] for patch in sim.cli("patches")["patches"]) == 2

    wait_for(is_covered, "the patch is not covered", 60)
    assert "time, compare" in sim.refused("busy", "write", place, word(OTHER + 2))
    (change,) = sim.cli("export")["kernels"][0]["changes"]
    assert word(OTHER + 1) in change["after"]
    assert len(sim.cli("revert", 1)["reverted"]) == 2
    result_of(measuring, "no_patch")
    assert patch_ids(sim) == []
    assert target.other("plugin") == {OTHER}
