"""Redirects in graphs: through a twin, or by an update of the nodes while the template lives."""

import pytest

from harness.agent import attach
from harness.launches import (
    BYSTANDER,
    CHILD,
    LaunchTarget,
    Seen,
    attached_target,
    counts,
    entry_jump,
    launches_of,
    redirect,
    refusal,
)

PARTS = {"nodes": 3, "bystander": True, "child": True, "fill": 6}
WIDER = ["--grid", "2*grid.x"]
OLD, NEW = Seen(1), Seen(2, grid=(4, 1, 1))
BOTH_TEMPLATES = pytest.mark.parametrize("keep", [True, False], ids=["kept", "destroyed"])


def chain(seen, *numbers):
    return [seen._replace(n=n) for n in numbers]


def whole(seen, first=0):
    """What a graph of PARTS runs, with its second node disabled."""
    rest = [Seen(BYSTANDER, first), *chain(seen, first + CHILD)]
    return chain(seen, first, first + 2) + rest


@BOTH_TEMPLATES
def test_graphs_of_every_age_follow_a_redirect_and_its_revert(rig, keep):
    def make():
        graphs.extend(target.graph(keep=keep, captured=c, disabled=1, **PARTS) for c in [0, 1])

    def check(seen):
        for graph in graphs:
            assert target.replay(graph, stream=graph % 4, ptsz=graph % 3 == 0) == whole(seen)
            assert (target.filled, target.copied) == (6, 6)

    target, graphs = LaunchTarget(rig), []
    make()
    check(OLD)
    attach(rig, target)
    make()
    redirect(rig, *WIDER)
    make()
    check(NEW)
    assert counts(rig) == (3 * len(graphs), 0, None)
    assert launches_of(rig) == {"report": 3 * len(graphs), "bystander": len(graphs)}
    redirect(rig, "--from", "reordered", "--args", "uint64(arg3+5),arg1,arg0")
    check(Seen(32, wide=5))
    redirect(rig, "--cluster", 2)
    check(Seen(2, cluster=(2, 1, 1)))
    make()
    rig.cli("revert", "--all")
    check(OLD)


@BOTH_TEMPLATES
def test_a_node_keeps_its_attributes_and_arguments(rig, keep):
    calls = [{"cluster": 2}, {"cooperative": 1}, {"extra": 1}, {"handle": 1}]
    target, given = attached_target(rig, library=True), {"n": 7, "small": 9, "wide": 5 << 40}
    graphs = [target.graph(keep=keep, captured=True, **call, **given) for call in calls]

    def check(seen):
        seen = seen._replace(**given)
        expected = [seen._replace(cluster=(2, 1, 1)), seen, seen, seen]
        assert target.replay(graphs[0], count=len(graphs)) == expected

    check(OLD)
    redirect(rig, *WIDER)
    check(NEW)
    assert "cooperative" in refusal(rig, "--grid", 100000)
    assert "does not divide the grid" in refusal(rig, "--grid", 3)
    check(NEW)
    rig.cli("revert", 1)
    check(OLD)


@pytest.mark.parametrize("cluster", [1, 2], ids=["in place", "twin"])
def test_the_program_updates_a_redirected_graph(rig, cluster):
    target, new = attached_target(rig), NEW._replace(cluster=(cluster, 1, 1))
    graph = target.graph(keep=True, disabled=1, **PARTS)
    assert target.replay(graph) == whole(OLD)
    redirect(rig, *WIDER, *(["--cluster", 2] if cluster > 1 else []))
    assert target.replay(graph) == whole(new)
    target.do("set", graph=graph, node=2, n=50, grid=3)
    assert target.replay(graph)[:2] == [new, new._replace(n=50, grid=(6, 1, 1))]
    target.do("set", graph=graph, node=0, kernel="bystander")
    target.do("enable", graph=graph, node=1)
    target.do("refill", graph=graph, fill=7)
    assert target.replay(graph)[:2] == [Seen(BYSTANDER), new._replace(n=1)]
    assert target.copied == 7
    target.do("enable", graph=graph, node=1, on=False)
    target.do("update", graph=graph, n=10, **PARTS)
    assert target.replay(graph) == whole(new, 10)
    target.do("set", graph=graph, node=0, n=60)
    rig.cli("revert", 1)
    assert target.replay(graph) == [Seen(1, 60), *whole(OLD, 10)[1:]]


def test_a_graph_without_a_template_is_updated_from_another(rig):
    target = LaunchTarget(rig)
    graph = target.graph(captured=True, nodes=2)
    assert target.replay(graph) == chain(OLD, 0, 1)
    attach(rig, target)
    redirect(rig, *WIDER)
    for n in [10, 20]:
        target.do("update", graph=graph, captured=True, nodes=2, n=n)
        assert target.replay(graph) == chain(NEW, n, n + 1)
    rig.cli("revert", 1)
    assert target.replay(graph) == chain(OLD, 20, 21)


def test_the_program_takes_a_redirected_graph_apart(rig):
    target = attached_target(rig)
    forgotten, pruned, destroyed = (target.graph(keep=True, nodes=2) for _ in range(3))
    (sibling,) = target.do("again", graph=forgotten)
    assert target.replay(forgotten, count=4) == chain(OLD, 0, 1) * 4
    redirect(rig, *WIDER)
    assert target.replay(forgotten, count=4) == chain(NEW, 0, 1) * 4
    target.do("forget", graph=forgotten)
    target.do("destroy", graph=destroyed)
    target.do("remove", graph=pruned, node=1)
    # This one may get the address of the one that was destroyed.
    successor = target.graph(kernel="bystander")
    for seen in [NEW, OLD]:
        for graph in [forgotten, pruned, sibling]:
            assert target.replay(graph) == chain(seen, 0, 1), graph
        assert target.replay(successor) == [Seen(BYSTANDER)]
        rig.cli("revert", "--all")


def test_a_capture_that_is_open_across_a_change_holds_no_new_code(rig):
    target = attached_target(rig)
    redirect(rig, *WIDER)
    target.do("begin", stream=2)
    target.do("launch", stream=2)
    assert counts(rig) == (0, 0, None) and launches_of(rig) == {"report": 1}
    rig.cli("revert", 1)
    target.do("launch", stream=2, n=1)
    (graph,) = target.do("end", stream=2)
    assert target.replay(graph) == chain(OLD, 0, 1)
    redirect(rig, *WIDER)
    assert target.replay(graph) == chain(NEW, 0, 1)
    rig.cli("revert", "--all")
    assert target.replay(graph) == chain(OLD, 0, 1)


def test_a_node_that_does_not_fit_is_refused_beforehand_or_told_afterwards(rig):
    target, shape = attached_target(rig), ["--grid", "2*grid.x+0/(2-arg1)"]
    known = target.graph(nodes=3)
    assert "in a node of a graph" in refusal(rig, *shape)
    target.do("destroy", graph=known)
    redirect(rig, *shape)
    later = [target.graph(nodes=4, keep=keep) for keep in [True, False]]
    assert target.replay(later[0], count=2) == [*chain(NEW, 0, 1), Seen(1, 2), *chain(NEW, 3)] * 2
    launches, missed, miss = counts(rig)
    assert (launches, missed) == (6, 2) and "zero" in miss
    rig.cli("revert", 1)
    assert target.replay(later[0], count=2) == chain(OLD, 0, 1, 2, 3) * 2


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("allocation", "memory nodes"),
        ("updatable", "nodes that kernels update"),
        ("device", "graph that kernels launch"),
    ],
)
def test_a_graph_that_can_be_neither_updated_nor_rebuilt(rig, kind, cause):
    target = LaunchTarget(rig)
    graph = target.graph(**{kind: True})
    assert target.replay(graph) == [OLD]
    attach(rig, target)
    # The agent has not seen it yet.
    redirect(rig, *WIDER)
    assert target.replay(graph) == [OLD]
    assert counts(rig)[:2] == (0, 1) and cause in counts(rig)[2]
    rig.cli("revert", 1)
    assert cause in refusal(rig, *WIDER)
    message = refusal(rig, "--from", "roomy")
    assert cause in message and "static shared memory" in message
    assert cause in entry_jump(rig)
    assert target.replay(graph) == [Seen(2)]
    rig.cli("revert", "--all")
    assert target.replay(graph) == [OLD]


def test_a_graph_with_a_memory_node_is_updated_if_the_agent_has_seen_its_template(rig):
    target = attached_target(rig)
    graph = target.graph(allocation=True)
    assert target.replay(graph) == [OLD]
    assert "memory nodes" in refusal(rig, "--cluster", 2)
    redirect(rig, *WIDER)
    assert target.replay(graph) == [NEW]
    rig.cli("revert", 1)
    assert target.replay(graph) == [OLD]
    target.do("destroy", graph=graph)


def test_many_graphs_and_a_long_one(rig):
    count = 100 if rig.simulated else 3000
    target = LaunchTarget(rig)
    first = target.graph(count=count)
    attach(rig, target)
    target.graph(count=count, keep=True)
    target.graph(nodes=count, captured=True)

    def check(seen):
        expected = [seen] * 2 * count + chain(seen, *range(count))
        assert target.replay(first, count=2 * count + 1) == expected

    check(OLD)
    redirect(rig, *WIDER)
    check(NEW)
    assert counts(rig) == (3 * count, 0, None)
    rig.cli("revert", 1)
    check(OLD)


@BOTH_TEMPLATES
def test_a_module_is_unloaded_under_a_redirected_graph(rig, keep):
    target = attached_target(rig)
    stale = target.graph(keep=keep)
    redirect(rig, *WIDER)
    assert target.replay(stale) == [NEW]
    target.do("unload")
    target.do("load")
    graph = target.graph(keep=keep)
    assert target.replay(graph) == [OLD]
    redirect(rig, *WIDER)
    assert target.replay(graph) == [NEW]
    target.do("destroy", graph=stale)
    rig.cli("revert", "--all")
    assert target.replay(graph) == [OLD]


def test_a_graph_that_the_driver_does_not_rebuild_runs_the_old_kernel_and_is_told(sim):
    target = attached_target(sim)
    kept, updated = (target.graph(keep=True, nodes=2) for _ in range(2))
    destroyed = target.graph()
    target.do("update", graph=updated, nodes=2)
    redirect(sim, *WIDER)
    # Each way stands in for the other.
    sim.faults.arm("cuGraphExecKernelNodeSetParams", skip=1)
    assert target.replay(updated) == chain(NEW, 0, 1) and sim.faults.reached
    sim.faults.arm("cuGraphInstantiate")
    assert target.replay(kept) == chain(NEW, 0, 1) and sim.faults.reached
    sim.faults.arm("cuGraphInstantiate")
    assert target.replay(destroyed) == [OLD]
    assert counts(sim)[:2] == (4, 1) and "refused to rebuild" in counts(sim)[2]
    sim.cli("revert", 1)
    assert target.replay(kept, count=3) == chain(OLD, 0, 1, 0, 1, 0)


def test_a_twin_does_not_take_the_last_of_the_gpus_memory(sim):
    target = attached_target(sim)
    graph = target.graph()
    redirect(sim, *WIDER)
    sim.faults.used_mib = 81900
    assert target.replay(graph) == [OLD]
    assert counts(sim)[:2] == (0, 1) and "refused to rebuild" in counts(sim)[2]


def test_a_node_that_the_driver_does_not_put_back_is_told_and_keeps_its_code(sim):
    target = attached_target(sim)
    graph = target.graph(keep=True)
    target.do("update", graph=graph)
    redirect(sim, *WIDER)
    assert target.replay(graph) == [NEW]
    sim.faults.arm("cuGraphExecKernelNodeSetParams")
    assert "refused to put the old kernel back" in " ".join(sim.cli("revert", 1)["warnings"])
    assert (target.replay(graph), target.launch()) == ([NEW], OLD)


def test_a_driver_with_unknown_graphs_gets_entry_jumps(sim):
    sim.env["XDG_CACHE_HOME"] = str(sim.folder / "cache")
    target = LaunchTarget(sim)
    graph = target.graph()
    sim.faults.arm("cuGraphInstantiate")
    attach(sim, target)
    assert target.replay(graph) == [OLD]
    assert "keeps its graphs in an unknown way" in entry_jump(sim)
    assert target.replay(graph) == [Seen(2)]
    sim.cli("revert", 1)
    assert target.replay(graph) == [OLD]
