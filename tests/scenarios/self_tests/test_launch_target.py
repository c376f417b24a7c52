"""Without cudalive: the test double launches kernels and graphs as a GPU does."""

import signal

from harness.launches import (
    BYSTANDER,
    CHILD,
    INVALID_CLUSTER,
    INVALID_VALUE,
    TOO_LARGE_TO_COOPERATE,
    LaunchTarget,
    Seen,
    shapes,
)


def test_a_kernel_sees_its_launch(rig):
    target = LaunchTarget(rig, library=True)
    call = {
        "n": 7,
        "small": 9,
        "wide": 5 << 40,
        "grid": (2, 3, 2),
        "block": (8, 4, 2),
        "shared": 64,
    }
    for way in ["ex", "ptsz", "cooperative", "handle", "extra"]:
        assert target.launch(**{way: True}, **call) == Seen(1, **call), way
    assert target.launch(cluster=2, ptsz=True, stream=0) == Seen(1, cluster=(2, 1, 1))
    target.do("assign", name="gain", value=8)
    assert target.launch() == Seen(1, gain=8)


def test_a_launch_beyond_the_limits_fails(rig):
    target = LaunchTarget(rig, shapes(2))
    target.do("launch", INVALID_VALUE, block=1025)
    target.do("launch", INVALID_VALUE, kernel="bounded", block=65)
    target.do("launch", INVALID_VALUE, shared=60000)
    target.do("launch", INVALID_CLUSTER, grid=3, cluster=2)
    target.do("launch", INVALID_CLUSTER, grid=3, kernel="paired")
    target.do("launch", TOO_LARGE_TO_COOPERATE, grid=100000, cooperative=True)
    assert target.seen() == []
    target.do("allow", shared=60000)
    assert target.launch(shared=60000) == Seen(2, shared=60000)
    assert target.launch(kernel="paired") == Seen(42, cluster=(2, 1, 1))
    assert target.launch(kernel="roomy") == Seen(22)


def test_graphs_run_and_take_updates(rig):
    target = LaunchTarget(rig)
    parts = {"nodes": 3, "bystander": True, "child": True, "fill": 6}
    for captured in [False, True]:
        graph = target.graph(captured=captured, keep=True, disabled=1, **parts)
        rest = [Seen(BYSTANDER), Seen(1, CHILD)]
        assert target.replay(graph) == [Seen(1, 0), Seen(1, 2), *rest]
        assert (target.filled, target.copied) == (6, 6)
        target.do("set", graph=graph, node=2, n=50, grid=5)
        target.do("enable", graph=graph, node=1)
        target.do("refill", graph=graph, fill=7)
        target.do("forget", graph=graph)
        assert target.replay(graph) == [Seen(1, 0), Seen(1, 1), Seen(1, 50, grid=(5, 1, 1)), *rest]
        assert target.copied == 7
        target.do("update", graph=graph, n=10, captured=captured, **parts)
        assert [seen.n for seen in target.replay(graph)] == [10, 11, 12, 10, 10 + CHILD]
        target.do("destroy", graph=graph)
    for kind in ["allocation", "device", "updatable"]:
        assert target.replay(target.graph(**{kind: True})) == [Seen(1)], kind


def test_threads_launch_in_order(rig):
    target = LaunchTarget(rig)
    target.do("start", threads=4, replaying=2)
    target.do("await")
    for turns in target.stop_threads():
        assert turns[1:] == (turns.launched, 0, {(1, 1)})


def test_the_test_double_outlasts_many_modules_and_no_graph_outlasts_its_own(sim):
    target = LaunchTarget(sim, shapes(), shapes(2))
    for _ in range(1100):
        target.do("load", module=1, file=1)
        target.do("allow", module=1)
        target.do("unload", module=1)
    target.do("load", module=1, file=1)
    graph = target.graph(module=1)
    assert target.replay(graph) == [Seen(2)]
    target.do("unload", module=1)
    target.do("load", module=1, file=1)
    target.target.send(f"replay graph={graph}")
    assert target.target.process.wait(10) == -signal.SIGABRT
