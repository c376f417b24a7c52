"""top, and the recordings that it shares with time and compare."""

import json
import os
import pty
import select
import signal
import time

import pytest

import cudalive
from harness.agent import attach
from harness.board import FIRST, wait_for
from harness.launches import LaunchTarget, Seen, attached_target, redirect
from harness.rig import word
from harness.sources import PROGRAMS, compile_to

SOURCES = ["cupti", "events"]


def top_around(rig, work, *flags):
    """The result of a window that holds all of the work, and no other launch."""
    for window in (1500, 6000, 24000):
        command = rig.start_cli("top", "--json", "--for", window, *flags)
        start = time.monotonic()
        time.sleep(window / 3000)
        work()
        is_in_time = time.monotonic() < start + window / 1000
        output, errors = command.communicate(timeout=120)
        assert command.returncode == 0, output + errors
        result = json.loads(output)
        # A busy machine may start the window late, which the work's first launch shows.
        if is_in_time and any(row["short"] == "bystander" for row in result["kernels"]):
            return result, {row["short"]: row for row in result["kernels"]}
    raise AssertionError("the work does not fit a window")


@pytest.mark.parametrize("source", SOURCES)
def test_launches_are_counted_and_timed_in_graphs_too(rig, source):
    target = LaunchTarget(rig)
    graph = target.graph(nodes=3, n=10, grid=(3, 2, 1), block=64, shared=128)
    before = target.replay(graph)
    attach(rig, target)

    def work():
        target.do("launch", kernel="bystander")
        target.do("launch", count=2, grid=(3, 2, 1), block=64, shared=128)
        target.seen()
        for _ in range(4):
            assert target.replay(graph) == before

    result, rows = top_around(rig, work, "--source", source)
    row = rows["report"]
    assert (result["source"], result["warnings"]) == (source, [])
    # By events, a graph's first launch is not timed.
    assert (row["launches"], row["timed"]) == (14, 14 if source == "cupti" else 11)
    assert (row["grid_size"], row["block_size"], row["shared"]) == ([3, 2, 1], [64, 1, 1], 128)
    assert 0 < row["median_us"] <= row["p99_us"] and 0 < row["occupancy"] <= 1
    assert sum(row["share"] for row in rows.values()) == pytest.approx(1)
    assert 0 < result["idle"] < 1 and row["patch"] is None
    (listed,) = (k for k in rig.cli("kernels")["kernels"] if k["name"] == "report")
    assert (row["address"], rig.state()["holds"]) == (listed["address"], 0)
    # The graph that the program has would not survive a launch under CUPTI.
    assert target.replay(graph) == before


@pytest.mark.parametrize("source", SOURCES)
def test_a_redirected_kernel_shows_its_patch_and_its_new_shape(rig, source):
    target = attached_target(rig)
    graph = target.graph(nodes=2)
    redirect(rig, "--block", "64")
    new = [Seen(2, n, block=(64, 1, 1)) for n in range(2)]
    assert target.replay(graph) == new

    def work():
        target.do("launch", kernel="bystander")
        target.seen()
        assert target.launch() == new[0] and target.replay(graph) == target.replay(graph) == new

    _, rows = top_around(rig, work, "--source", source)
    row = rows["report"]
    assert (row["patch"], row["launches"], row["block_size"]) == (1, 5, [64, 1, 1])
    rig.cli("revert", 1)
    assert target.replay(graph) == [Seen(1, n) for n in range(2)]


@pytest.mark.parametrize(
    ("options", "reason"),
    [({}, "made or updated a graph"), ({"captured": True}, "captured a graph")],
)
def test_cupti_goes_before_the_program_makes_a_graph(rig, options, reason):
    target, made = attached_target(rig), []

    def work():
        target.do("launch", kernel="bystander")
        target.seen()
        made.append(target.graph(nodes=2, **options))
        for _ in range(3):
            assert len(target.replay(made[-1])) == 2
            time.sleep(0.1)

    result, rows = top_around(rig, work)
    assert result["source"] == "events" and reason in result["warnings"][0]
    assert rows["report"]["launches"] == 6
    assert target.replay(made[-1]) == [Seen(1, n) for n in range(2)]


def test_a_graph_that_can_have_no_twin_is_counted_and_left_to_probes(rig):
    target = attached_target(rig)
    graph = target.graph(nodes=2, allocation=True)

    def work():
        target.do("launch", kernel="bystander")
        for _ in range(3):
            target.replay(graph)
            time.sleep(0.1)

    result, rows = top_around(rig, work)
    assert (rows["report"]["launches"], rows["report"]["median_us"]) == (6, None)
    assert all("cannot be rebuilt" in warning for warning in result["warnings"])
    timing = rig.start_cli("time", "report", "--launches", 3, "--json")
    while timing.poll() is None:
        assert target.replay(graph) == [Seen(1, n) for n in range(2)]
        time.sleep(0.02)
    assert json.loads(timing.stdout.read())["source"] == "probes"


def test_the_debugger_comes_after_cupti_and_events_after_the_debugger(rig):
    target = attach(rig, rig.target("graph"))
    assert rig.cli("top", "--for", "0.2s")["source"] == "cupti"
    long = rig.start_cli("top", "--json", "--for", "1500ms")
    time.sleep(0.3)
    assert rig.cli("warps")["route"] == "debugger"
    assert long.wait(60) == 0
    result = rig.cli("top", "--for", 300)
    assert result["source"] == "events" and "callback for tools" in result["warnings"][0]
    assert result["kernels"][0]["timed"] > 0
    assert "callback" in rig.refused("no_fast_route", "top", "--source", "cupti")
    target.board.shows(FIRST)


def test_threads_keep_their_order_through_many_recordings(rig):
    target = attached_target(rig)
    target.do("start", threads=4, replaying=2)
    for source in SOURCES * (3 if rig.simulated else 25):
        assert rig.cli("top", "--for", 60, "--source", source)["kernels"][0]["launches"]
    for turns in target.stop_threads():
        assert turns.ran == turns.launched > 0 and not turns.out_of_order


def test_a_recording_ends_with_its_daemon_and_with_its_program(rig):
    for victim in "daemon", "program":
        target = attached_target(rig)
        graph = target.graph(nodes=2)
        command = rig.start_cli("top", "--for", "1m", "-p", target.pid)
        for _ in range(5):
            time.sleep(0.1)
            assert len(target.replay(graph)) == 2
        if victim == "daemon":
            os.kill(rig.cli("status")["pid"], signal.SIGKILL)
            assert command.wait(60) != 0 and len(target.replay(graph)) == 2
            wait_for(
                lambda pid=target.pid: "attached" in rig.run("attach", pid, status=None)[:8], ""
            )
            assert rig.cli("top", "--for", 50)["source"] == "cupti"
            assert len(target.replay(graph)) == 2
            rig.cli("detach")
        assert target.target.stop() == 0
    assert command.wait(60) != 0


@pytest.mark.parametrize("outlasts", [False, True])
def test_a_launch_that_a_stall_of_the_gpu_holds_up_is_waited_for_a_while(sim, outlasts):
    target = attach(sim, sim.target())
    target.board.shows(FIRST)
    sim.faults.arm("cuEventRecord", stall=True)
    command = sim.start_cli("top", "--json", "--for", 2000, "--source", "events")
    sim.faults.await_stall()
    if outlasts:
        assert b"stuck in a launch" in command.communicate(timeout=60)[0]
        sim.faults.release()
        result = sim.cli("top", "--for", 2000, "--source", "events")
    else:
        # Another process's debugger causes such stalls, of 4 s each.
        time.sleep(2 + 4)
        sim.faults.release()
        result = json.loads(command.communicate(timeout=60)[0])
    assert [row["short"] for row in result["kernels"]] == ["once"]
    target.board.shows(FIRST)


def test_a_kernel_that_never_returns_is_not_waited_for(rig):
    target = attach(rig, rig.target("spin"))
    result = rig.cli("top", "--for", 100)
    assert result["kernels"] == [] and "takes long" in result["warnings"][0]
    assert "launched no kernel" in rig.run("top", "--for", 50, "--source", "events")
    target.board.shows(FIRST)


def test_timelines_ranks_and_terminals(rig, monkeypatch):
    targets = [rig.target("once") for _ in range(2)]
    path, match = rig.folder / "a timeline.json", ["--match", rig.folder]
    result = rig.cli("top", "--for", 300, "--trace", path.name, *match)
    timed = {p["pid"]: p["result"]["kernels"][0]["timed"] for p in result["processes"]}
    events = [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]
    assert timed == {t.pid: sum(event["pid"] == t.pid for event in events) for t in targets}
    assert all(event["name"] == "once" and event["dur"] > 0 for event in events)
    heading, row = rig.run("top", "--for", 200, *match).splitlines()[2:]
    assert {*map(int, heading.split()[:2])} == {*timed} and row.split()[2:] == ["once"]
    rig.cli("detach", targets[1].pid)
    path.write_text("my notes")
    assert "left as it is" in rig.refused("file_error", "top", "--trace", path)
    assert "such as 2s" in rig.refused("invalid_params", "top", "--for", "soon", status=2)
    assert path.read_text() == "my notes"
    monkeypatch.setenv("CUDALIVE_SOCKET", str(rig.socket))
    with cudalive.attach(targets[0].pid) as handle:
        assert handle.top(duration_ms=100)["kernels"][0]["short"] == "once"
    terminal, own = pty.openpty()
    command, shown = rig.start_cli("top", "-p", targets[0].pid, stdout=own), b""
    while shown.count(b" once") < 2:
        assert select.select([terminal], [], [], 60)[0]
        shown += os.read(terminal, 4096)
    command.send_signal(signal.SIGTERM)
    assert command.wait(60) == -signal.SIGTERM and shown.count(b"\033[H") >= 2
    for descriptor in terminal, own:
        os.close(descriptor)


def dawdle(nanoseconds):
    return compile_to(PROGRAMS / "dawdle.cu", f"-DNANOSECONDS={nanoseconds}")


@pytest.mark.parametrize(("mode", "source"), [("once", "events"), ("graph", "cupti")])
def test_compare_tells_of_the_kernel_and_of_the_whole_program(rig, mode, source):
    short = 5_000_001 if rig.simulated else 200_001
    target = attach(rig, rig.target(mode, module=dawdle(short)))
    redirect(rig, kernel="once", source=dawdle(4 * short))
    result = rig.cli("compare", 1, "--launches", 3, "--rounds", 9, "--source", source)
    print(result)
    assert (result["verdict"], result["source"]) == ("slower", source)
    assert result["step"]["change"] > 0 and result["with"]["least_us"] >= 4 * short / 1000
    assert result["step"]["with_per_second"] < result["step"]["without_per_second"]
    assert rig.cli("time", "once", "--launches", 2)["least_us"] >= 4 * short / 1000
    assert [patch["id"] for patch in rig.cli("patches")["patches"]] == [1]
    assert rig.state()["holds"] == 0
    target.board.shows(FIRST)


def test_a_measurement_fails_if_its_kernel_changes_and_another_gets_its_turn(sim):
    target = attach(sim, sim.target("once", module=dawdle(20_000_001)))
    place = sim.place("once", FIRST)
    timing = sim.start_cli("time", "once", "--launches", 126, "--json")
    assert sim.cli("top", "--for", 100)["kernels"][0]["short"] == "once"
    value = FIRST
    while timing.poll() is None:
        sim.cli("write", place, word(value := value + 1))
    assert json.loads(timing.stdout.read())["error"]["data"]["name"] == "bytes_differ"
    target.board.shows(value)
