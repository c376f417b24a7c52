"""time and compare, judged by patches whose cost is known."""

import json
import sys
import time

import pytest

import cudalive
from harness.board import FIRST, wait_for
from harness.listing import Listing
from harness.rig import word
from harness.sources import CALLERS, PROGRAMS, compile_to
from harness.watched import Watched


def share(rig):
    """The last block may start before the first, and by far on the simulated driver."""
    return 0.5 if rig.simulated else 0.98


def dawdler(rig, mode="once"):
    """Its kernel waits for as many nanoseconds as one constant says."""
    nanoseconds = 10_000_001 if rig.simulated else 50_001
    module = compile_to(PROGRAMS / "dawdle.cu", f"-DNANOSECONDS={nanoseconds}")
    return rig.attached(mode, module=module), nanoseconds


@pytest.mark.parametrize("mode", ["once", "graph"])
def test_time_is_never_less_than_the_kernel_waits(rig, mode):
    target, nanoseconds = dawdler(rig, mode)
    times = rig.cli("time", "once", "--launches", 20)
    print(times)
    order = ["least_us", "lower_quartile_us", "median_us", "upper_quartile_us", "most_us"]
    assert [times[name] for name in order] == sorted(times[name] for name in order)
    assert times["launches"] == 20 and times["least_us"] >= nanoseconds / 1000 * share(rig)
    assert (times["requested"], times["warnings"]) == (20, [])
    assert rig.cli("patches")["patches"] == [] and rig.cli("diff", "once")["differences"] == []
    target.board.shows(FIRST)


@pytest.mark.debugger
@pytest.mark.parametrize("mode", ["twins", "twins_graph"])
def test_probes_time_launches_that_overlap(rig, mode):
    """Some blocks of a launch end before its twin starts, and one long after."""
    target, nanoseconds = dawdler(rig, mode)
    times = rig.cli("time", "once", "--launches", 40, "--source", "probes")
    print(times)
    assert (times["launches"], times["warnings"]) == (40, [])
    assert times["least_us"] >= nanoseconds / 1000 * share(rig)
    assert rig.simulated or times["upper_quartile_us"] <= nanoseconds / 1000 * 1.1
    target.board.shows(FIRST)


@pytest.mark.debugger
def test_probes_count_only_the_threads_that_meet_an_exits_condition(rig, tmp_path):
    nanoseconds = 10_000_001
    code = compile_to(PROGRAMS / "dawdle.cu", f"-DNANOSECONDS={nanoseconds}").read_bytes()
    # @!P0 EXIT becomes EXIT !P0.
    guarded, conditional = b"\x4d\x89" + bytes(8) + b"\x80\x03", b"\x4d\x79" + bytes(9) + b"\x04"
    assert code.count(guarded) == 1
    (tmp_path / "conditional.cubin").write_bytes(code.replace(guarded, conditional))
    target = rig.attached("once", module=tmp_path / "conditional.cubin")
    times = rig.cli("time", "once", "--launches", 10, "--source", "probes")
    assert (times["launches"], times["warnings"]) == (10, [])
    assert times["least_us"] >= nanoseconds / 1000 * share(rig)
    target.board.shows(FIRST)


def test_probes_leave_a_kernels_last_store_its_registers(gpu):
    """That store has no barrier, and waits long for its turn when memory is busy."""
    target = gpu.program([compile_to(PROGRAMS / "vector_add.cu", "-O3", kind="program")])
    alone = float(target.tell(str(1 << 24)).split()[0])
    gpu.cli("attach", target.pid)
    timing = gpu.start_cli("time", "--json", "vector_add", "--source", "probes")
    while timing.poll() is None:
        assert target.tell(str(1 << 24)).split()[1] == "0"
    times = json.load(timing.stdout)
    print(times, alone)
    assert (times["launches"], times["warnings"]) == (100, [])


def attach_forked(gpu, *arguments):
    target = gpu.program([sys.executable, PROGRAMS / "forked_target.py", *arguments])
    assert target.line(120) == "ready"
    gpu.cli("attach", target.pid)


def forked_times(gpu, *arguments):
    attach_forked(gpu, *arguments)
    times = gpu.cli("time", "waiter", "--source", "probes")
    print(times)
    return times


@pytest.mark.parametrize("blocks", [100, 1000])
@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_probes_time_a_launch_within_another_whose_warps_end_at_once(gpu, mode, blocks):
    times = forked_times(gpu, mode, blocks, 200_000, 60_000)
    assert (times["launches"], times["warnings"]) == (100, [])
    assert 59 < times["least_us"] <= times["lower_quartile_us"] < 66
    assert 199 < times["upper_quartile_us"] < 206 and times["most_us"] < 5000


def test_probes_give_no_time_to_a_launch_whose_end_a_short_one_overwrites(gpu):
    """Should the host be late with the second launch, the two do not overlap and have times."""
    attach_forked(gpu, "eager", 100, 8_000_000, 2_000_000, 15)
    arguments = ["waiter", "--source", "probes", "--timeout", 1000, "--json"]
    times = json.loads(gpu.run("time", *arguments, status=None))
    print(times)
    assert "mixed up" in str(times) and times.get("least_us", 2000) > 1999


def test_probes_time_no_launch_that_the_debugger_has_paused(gpu):
    """So many launches take several looks, and each look finds two running."""
    times = forked_times(gpu, "eager", 1, 40_000_000, 40_000_000)
    assert (times["launches"], times["warnings"]) == (100, [])
    assert 39_999 < times["least_us"] <= times["most_us"] < 45_000


def test_compare_finds_a_longer_wait_and_leaves_the_patch(rig):
    target, nanoseconds = dawdler(rig)
    places = [rig.place("once", nanoseconds), rig.place("once", FIRST)]
    rig.cli("write", places[0], word(4 * nanoseconds), places[1], word(FIRST + 1))
    result = rig.cli("compare", 1, "--launches", 3)
    print(result)
    assert result["verdict"] == "slower" and result["with"][
        "least_us"
    ] >= nanoseconds / 250 * share(rig)
    assert [patch["id"] for patch in rig.cli("patches")["patches"]] == [1]
    target.board.shows(FIRST + 1)
    rig.cli("revert", 1)
    target.board.shows(FIRST)


@pytest.mark.debugger
def test_compare_takes_its_turns_in_no_fixed_order(sim):
    """A load that rises and falls in step with a fixed order would pass for the patch's doing."""
    target, rounds, covers = sim.attached("once", "--hold"), 20, []
    place = sim.place("once", FIRST)
    for _ in range(2):
        patch = sim.cli("write", place, word(FIRST + 1))["patch"]["id"]
        sim.cli("compare", patch, "--launches", 1, "--rounds", rounds)
        target.board.shows(FIRST + 1)
        # Each stretch of the old code is a patch, and so has taken an id.
        covers.append(sim.cli("write", place, word(FIRST + 2))["patch"]["id"] - patch)
        sim.cli("revert", "--all")
    # Strict alternation takes 10 a run, and the timer and the write 5. Coin tosses take about 5
    # more, and fall under this bound in fewer than one of 100,000 tries.
    assert sum(covers) > 2 * 15 + 1
    target.board.shows(FIRST)


def test_what_cannot_be_timed_is_left_as_it_was(sim):
    target = sim.attached("once", "--hold")
    place, last = sim.place("once", FIRST), Listing(sim, "once").place("EXIT")
    target.other("run _ZN6shapes9fill_moreEP5board")
    assert "not launched twice" in sim.refused("timeout", "time", "fill_more", "--timeout", 50)
    assert "whole kernel" in sim.refused("invalid_params", "time", "once+16", status=2)
    sim.refused("no_patch", "compare", 99)
    under = sim.cli("write", place, word(FIRST + 1))["patch"]["id"]
    sim.cli("write", place, word(FIRST + 2))
    assert "revert it first" in sim.refused("overlap", "compare", under)
    at_exit = sim.cli("write", last, "--control", "stall=9")["patch"]["id"]
    assert "entry or exits" in sim.refused("unsafe", "compare", at_exit)
    assert len(sim.cli("patches")["patches"]) == 3
    target.board.shows(FIRST + 2)
    assert "once: median " in sim.run("time", "once")
    assert " us, or " in sim.run("compare", under + 1, "--launches", 2)
    sim.cli("revert", "--all")
    (new,) = sim.cli("replace", "once", CALLERS)["replacements"]
    assert "has replaced" in sim.refused("overlap", "time", "once")
    assert "a replacement" in sim.refused("unsafe", "compare", new["patch"])
    sim.cli("revert", "--all")
    target.board.shows(FIRST)


def launching_meanwhile(program, pause, *arguments):
    """What the command prints and what it warns of, while the program launches now and then."""
    command = program.rig.start_cli(*arguments)
    while command.poll() is None:
        assert program.ask("run branchy") == program.before["branchy"][0]
        time.sleep(pause)
    output, errors = (text.decode() for text in command.communicate())
    assert command.returncode == 0, output + errors
    return output, errors


def test_time_waits_for_the_launches_that_were_asked_for(rig):
    """They take longer to come than the default timeout."""
    program = Watched(rig, "branchy").attach()
    output, _ = launching_meanwhile(program, 0.35, "time", "branchy", "--launches", 20, "--json")
    times = json.loads(output)
    assert (times["launches"], times["requested"], times["warnings"]) == (20, 20, [])
    assert rig.cli("patches")["patches"] == []


def test_time_says_how_many_launches_came_before_its_timeout(rig):
    program = Watched(rig, "branchy").attach("--hold")
    arguments = ["time", "branchy", "--launches", 126, "--timeout", 1000]
    output, errors = launching_meanwhile(program, 0.1, *arguments)
    count = int(output.split(" all ")[1].split()[0])
    assert 0 < count < 126 and f"only {count} of 126 launches were timed" in errors
    assert "1000 ms; raise --timeout" in errors


def test_python_and_compare_tell_of_missing_launches(sim, monkeypatch):
    target, _ = dawdler(sim)
    sim.cli("write", sim.place("once", FIRST), word(FIRST + 1))
    monkeypatch.setenv("CUDALIVE_SOCKET", str(sim.socket))
    with cudalive.attach(target.pid, hold=True) as handle:
        with pytest.warns(RuntimeWarning, match="of 126 launches were timed"):
            times = handle.time("once", launches=126, timeout_ms=400)
        assert 0 < times["launches"] < times["requested"] == 126
        with pytest.warns(RuntimeWarning, match="of 2016 launches were timed"):
            result = handle.compare(1, rounds=8, launches=126, timeout_ms=400)
    assert result["with"]["requested"] == result["without"]["requested"] == 8 * 126
    timed = result["with"]["launches"] + result["without"]["launches"]
    assert result["warnings"][0].startswith(f"only {timed} of 2016")


def is_timing(sim):
    return sim.state()["patches"] or sim.faults.take_log().count("cuptiSubscribe")


def start_timing(sim, program):
    """Returns once the timer has its probes or CUPTI, and lets the program run."""
    program.attach()
    timing = sim.start_cli("time", "branchy", "--launches", 20, "--json")
    # The count shows only while the timer has released the lock, which it first does to wait.
    wait_for(lambda: is_timing(sim), "no timer comes", 120)
    return timing


def test_time_ends_when_the_launches_do(sim):
    program = Watched(sim, "branchy")
    timing = start_timing(sim, program)
    assert program.is_as_before() and program.is_as_before()
    times = json.loads(timing.communicate(timeout=60)[0])
    # By probes, a launch is timed only once the next has started.
    count = 3 if times["source"] == "probes" else 4
    assert (times["launches"], times["requested"]) == (count, 20)
    assert f"only {count} of 20 launches were timed, since no further" in times["warnings"][0]


@pytest.mark.debugger
def test_time_ends_when_its_client_does(sim):
    program = Watched(sim, "branchy")
    start_timing(sim, program).kill()
    # With launches coming, a timer that went on would keep its probes until the twentieth.
    for _ in range(15):
        assert program.ask("run branchy") == program.before["branchy"][0]
        if sim.state()["patches"] == 0:
            break
        time.sleep(0.3)
    assert sim.state()["patches"] == 0


@pytest.mark.debugger
def test_time_goes_on_when_its_log_is_full(sim):
    """The log holds 128 launches of 256 blocks, and the last in each of 16 lanes gives no time."""
    target = sim.attached("once")
    target.board.blocks = 260
    times = sim.cli("time", "once", "--launches", 126)
    assert (times["launches"], times["warnings"], target.board.error) == (126, [], 0)
