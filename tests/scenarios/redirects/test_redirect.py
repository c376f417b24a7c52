"""A replacement that gets the kernel's launches. test_redirect_graphs.py has the graphs."""

import json

import pytest

from harness.agent import attach
from harness.launches import (
    BYSTANDER,
    INVALID_VALUE,
    SHAPES,
    LaunchTarget,
    Seen,
    attached_target,
    counts,
    entry_jump,
    launches_of,
    redirect,
    refusal,
    shapes,
)
from harness.sources import compile_to

CALL = {"n": 7, "small": 9, "wide": 5 << 40, "grid": (2, 3, 2), "block": (8, 4, 2), "shared": 64}
WAYS = [{}, {"ex": 1}, {"cooperative": 1}, {"cooperative": 1, "ex": 1}, {"extra": 1}, {"handle": 1}]
WAYS += [{"extra": 1, "ex": 1}, {"stream": 0}, {"stream": 0, "handle": 1}]
WAYS += [way | {"ptsz": 1} for way in WAYS]


def every_way(target, **call):
    for way in WAYS:
        target.do("launch", **way, **call)
    seen = target.seen()
    assert len(seen) == len(WAYS)
    return set(seen)


def test_every_way_to_launch_is_redirected_and_counted(rig):
    target = attached_target(rig, library=True)
    assert every_way(target, **CALL) == {Seen(1, **CALL)}
    (item,) = redirect(rig)["replacements"]
    assert item["shape"] is None and counts(rig) == (0, 0, None)
    assert every_way(target, **CALL) == {Seen(2, **CALL)}
    assert target.launch(cluster=2) == Seen(2, cluster=(2, 1, 1))
    assert target.launch(kernel="bystander") == Seen(BYSTANDER)
    assert counts(rig) == (len(WAYS) + 1, 0, None)
    assert f"{len(WAYS) + 1} launches ran it" in rig.run("patches")
    rig.cli("revert", 1)
    assert every_way(target, **CALL) == {Seen(1, **CALL)}
    assert launches_of(rig) == {"report": 3 * len(WAYS) + 2, "bystander": 1}


def test_a_shape_is_worked_out_at_each_launch(rig):
    target = attached_target(rig, library=True)
    grid = "max(cdiv(arg1,4),1),min(grid.y,2)"
    shape = ["--grid", grid, "--block", "block.x*block.y,2", "--shared", "shared+arg2%4*16"]
    (item,) = redirect(rig, *shape)["replacements"]
    assert grid in item["shape"] and item["shape"] == rig.cli("patches")["patches"][0]["shape"]
    new = {"grid": (2, 2, 1), "block": (32, 2, 1), "shared": 80}
    assert every_way(target, **CALL) == {Seen(2, **CALL | new)}
    assert target.launch(n=17) == Seen(2, 17, grid=(5, 1, 1), block=(32, 2, 1))
    redirect(rig, "--cluster", 2, "--grid", "2*grid.x")
    assert every_way(target) == {Seen(2, grid=(4, 1, 1), cluster=(2, 1, 1))}
    assert target.launch(grid=4, cluster=4) == Seen(2, grid=(8, 1, 1), cluster=(2, 1, 1))
    redirect(rig, "--from", "reordered", "--args", "arg3,uint32(arg1+grid.y),arg0")
    assert every_way(target, **CALL) == {Seen(32, **CALL | {"n": 10, "small": 0})}
    rig.cli("revert", "--all")
    assert every_way(target, **CALL) == {Seen(1, **CALL)}


def test_the_new_kernel_has_its_own_shared_memory_and_cluster(rig):
    target = attached_target(rig)
    redirect(rig, "--from", "roomy")
    assert target.launch() == Seen(22)
    target.do("allow", shared=60000)
    assert target.launch(shared=60000) == Seen(22, shared=60000)
    redirect(rig, "--from", "elastic", "--shared", 70000)
    assert target.launch() == Seen(52, shared=70000)
    redirect(rig, "--from", "paired")
    assert target.launch() == Seen(42, cluster=(2, 1, 1))
    rig.cli("revert", "--all")
    assert target.launch() == Seen(1)


def test_the_program_keeps_its_variables(rig):
    target = attached_target(rig)
    target.do("assign", name="bias", value=30)
    redirect(rig, source=compile_to(SHAPES, "-DVERSION=3", kind="ptx"))
    assert target.launch() == Seen(3, bias=30)
    target.do("assign", name="bias", value=31)
    target.do("assign", name="gain", value=41)
    assert target.launch() == Seen(3, bias=31, gain=41)
    assert "only from a source or PTX" in refusal(rig, "--strategy", "redirect", source=shapes(3))
    assert "__constant__" in entry_jump(rig, source=shapes(3))
    assert target.launch() == Seen(3, bias=31, gain=41)
    rig.cli("revert", "--all")
    assert target.launch() == Seen(1, bias=31, gain=41)


def test_a_shape_that_the_gpu_cannot_launch_is_refused(rig):
    target = attached_target(rig)
    redirect(rig, "--from", "roomy")
    target.launch()
    for flags, cause in [
        (["--grid", "1,grid.x*40000"], "grid is larger"),
        (["--block", "block.x*64"], "more threads"),
        (["--block", "1,1,block.x*4"], "more threads"),
        (["--from", "bounded", "--block", "block.x*4"], "launch bounds"),
        (["--shared", "block.x*100000"], "more shared memory"),
        (["--grid", 32, "--cluster", "block.x"], "more than 16"),
        (["--grid", "grid.x+1", "--cluster", 2], "does not divide"),
        (["--from", "paired", "--grid", "grid.x+1"], "does not divide"),
        (["--from", "paired", "--grid", 4, "--cluster", 4], "compiled for"),
        (["--from", "elastic"], "the launch has none"),
        (["--grid", "8/arg1"], "zero"),
    ]:
        message = refusal(rig, *flags)
        assert cause in message and "a grid of 2 x 1 x 1 and a block of 32" in message, flags
    assert "more threads" in refusal(rig, "--block", "block.x*64", "--dry-run")
    assert "give --shared too" in refusal(rig, "--from", "elastic", "--block", 64)
    assert target.launch(cooperative=True) == Seen(22)
    assert "cooperative" in refusal(rig, "--grid", 100000)
    assert target.launch() == Seen(22)


def test_a_kernel_with_a_compiled_block_size_needs_its_shape(rig):
    if b"counted" not in shapes(2).read_bytes():
        pytest.skip("needs __block_size__")
    target = attached_target(rig)
    assert "give --grid" in refusal(rig, "--from", "counted")
    shape = "--grid", 2, "--block", "block.x", "--shared", 0
    assert "compiled for" in refusal(rig, "--from", "counted", *shape)
    assert target.launch() == Seen(1)


def test_a_launch_that_does_not_fit_runs_the_old_kernel_and_is_told(rig):
    target = attached_target(rig)
    redirect(rig, "--from", "bounded", "--grid", "grid.x+8/(9-arg1)")
    assert target.launch(n=1) == Seen(12, 1, grid=(3, 1, 1))
    assert target.launch(block=128) == Seen(1, block=(128, 1, 1))
    launches, missed, miss = counts(rig)
    assert (launches, missed) == (1, 1) and "launch bounds" in miss
    assert target.launch(n=9) == Seen(1, 9)
    assert "zero" in counts(rig)[2] and "2 ran the old kernel" in rig.run("patches")
    # The program's own mistake stays its own, and is no launch.
    target.do("launch", INVALID_VALUE, block=2000)
    assert counts(rig)[:2] == (1, 2)
    rig.cli("revert", 1)
    assert target.launch(n=1) == Seen(1, 1)


def test_a_communication_kernel_keeps_its_shape(rig):
    target, kernel = attached_target(rig), "ncclDevKernel_report"
    assert target.launch(kernel=kernel) == Seen(201)
    assert "communication kernel" in refusal(rig, "--grid", 4, kernel=kernel)
    redirect(rig, kernel=kernel)
    assert target.launch(kernel=kernel) == Seen(202)
    rig.cli("revert", 1)
    assert target.launch(kernel=kernel) == Seen(201)


def test_a_kernel_that_kernels_may_launch_gets_an_entry_jump(rig):
    target = attached_target(rig)
    assert target.launch(kernel="pointed") == Seen(301)
    assert "leave the shape out" in refusal(rig, "--grid", 4, kernel="pointed")
    assert "leave --strategy out" in refusal(rig, "--strategy", "redirect", kernel="pointed")
    assert "kernels may launch it" in entry_jump(rig, "pointed")
    assert target.launch(kernel="pointed") == Seen(302)
    rig.cli("revert", 1)
    assert target.launch(kernel="pointed") == Seen(301)


def test_deprecated_launches_are_told_and_then_get_an_entry_jump(rig):
    def launch():
        target.do("deprecated")
        return target.seen()

    target = attached_target(rig)
    redirect(rig)
    assert launch() == [Seen(1)]
    assert counts(rig)[:2] == (0, 1) and "cuLaunchGrid" in counts(rig)[2]
    assert "cuLaunchGrid" in refusal(rig, "--grid", 4)
    assert "cuLaunchGrid" in entry_jump(rig)
    assert launch() == [Seen(2)]
    rig.cli("revert", "--all")
    assert launch() == [Seen(1)]


def test_the_debuggers_route_takes_no_shape(rig):
    target = LaunchTarget(rig)
    assert target.launch() == Seen(1)
    rig.cli("attach", target.pid, "--route", "debugger")
    assert set(launches_of(rig).values()) == {None}
    assert "the debugger's route" in refusal(rig, "--grid", 4)
    assert target.launch() == Seen(1)


def test_a_file_takes_no_shape(sim):
    sim.cli("open", shapes())
    assert "a file has no launches" in refusal(sim, "--grid", 4)


def test_one_strategy_takes_over_from_the_other(rig):
    target = attached_target(rig)
    redirect(rig, "--grid", 4)
    (item,) = rig.cli("replace", "report", shapes(3), "--strategy", "entry-jump")["replacements"]
    assert item["strategy"] == "entry-jump" and counts(rig) == (None, None, None)
    assert target.launch() == Seen(3)
    rig.cli("replace", "report", shapes(2), "--from", "bounded", "--grid", 4)
    assert target.launch() == Seen(12, grid=(4, 1, 1))
    assert target.launch(block=128) == Seen(1, block=(128, 1, 1))
    rig.cli("revert", "--all")
    assert target.launch() == Seen(1)


def test_a_dry_run_works_before_the_first_launch_and_changes_nothing(rig):
    target = attach(rig, LaunchTarget(rig))
    (item,) = rig.cli("replace", "report", shapes(2), "--grid", 4, "--dry-run")["replacements"]
    assert item["strategy"] == "redirect"
    assert target.launch() == Seen(1) and rig.cli("patches")["patches"] == []


def test_launches_count_from_the_attach_and_tell_variants_apart(rig):
    target = LaunchTarget(rig)
    variants = [f"_Z7variantILi{number}EEvP3logjtm" for number in [1, 2]]
    assert [target.launch(kernel=name).version for name in variants] == [411, 421]
    attach(rig, target)
    assert launches_of(rig) == {}
    rig.refused("ambiguous", "read", "variant")
    target.do("launch", kernel=variants[1], count=3)
    assert len(target.seen()) == 3 and launches_of(rig) == {"variant": 3}
    assert rig.cli("read", "variant")["bytes"] == rig.cli("read", variants[1])["bytes"]
    redirect(rig, kernel="variant")
    assert [target.launch(kernel=name).version for name in variants] == [411, 422]
    rig.cli("revert", "--all")
    assert [target.launch(kernel=name).version for name in variants] == [411, 421]
    rig.refused("ambiguous", "read", "variant")
    rig.cli("detach")
    attach(rig, target)
    assert launches_of(rig) == {}


def test_a_redirect_is_exported_and_applied_with_its_shape(rig):
    first, file = attached_target(rig), rig.folder / "fix.json"
    redirect(rig, "--from", "reordered", "--args", "arg3,uint32(arg1+1),arg0", "--grid", "2*grid.x")
    file.write_text(rig.run("export"))
    assert json.loads(file.read_text())["version"] == 2
    rig.cli("revert", 1)
    rig.cli("detach")
    second = attached_target(rig)
    second.do("assign", name="bias", value=30)
    rig.cli("apply", file)
    assert second.launch() == Seen(32, 1, grid=(4, 1, 1), bias=30)
    assert first.launch() == Seen(1) and counts(rig) == (1, 0, None)
    rig.cli("revert", "--all")
    assert second.launch() == Seen(1, bias=30)


@pytest.mark.parametrize("journal", ["kept", "lost"])
def test_a_redirect_outlives_the_daemon(rig, journal):
    daemon, target = rig.daemon(), attached_target(rig)
    old_graph = target.graph()
    redirect(rig, "--grid", 4)
    daemon.kill()
    daemon.wait()
    new = Seen(2, grid=(4, 1, 1))
    graphs = [old_graph, target.graph(captured=True), target.graph(keep=True)]
    assert [target.launch(), *(target.replay(graph)[0] for graph in graphs)] == [new] * 4
    if journal == "lost":
        (path,) = rig.folder.glob("cudalive/*.journal")
        path.unlink()
    rig.cli("attach", target.pid)
    (patch,) = rig.cli("patches")["patches"]
    assert (patch["strategy"], patch["state"], patch["launches"]) == ("redirect", "applied", 4)
    assert patch["shape"] == ("--grid '4'" if journal == "kept" else None)
    (rig.folder / "fix.json").write_text(rig.run("export"))
    rig.cli("revert", patch["id"])
    if journal == "lost":
        assert "that process's addresses" in rig.refused("incompatible", "apply", "fix.json")
    assert [target.launch(), *(target.replay(graph)[0] for graph in graphs)] == [Seen(1)] * 4


def test_a_redirect_ends_with_its_module(rig):
    target = attached_target(rig)
    redirect(rig)
    assert target.launch() == Seen(2)
    for _ in range(3):
        target.do("unload")
        target.do("load")
        assert target.launch() == Seen(1)
    assert [patch["state"] for patch in rig.cli("patches")["patches"]] == ["gone"]
    assert launches_of(rig) == {"report": 1}
    redirect(rig, "--from", "bounded")
    assert target.launch() == Seen(12)
    rig.cli("revert", "--all")
    assert target.launch() == Seen(1)


def test_a_module_that_comes_later_is_left_alone_and_can_be_redirected(rig):
    target = attached_target(rig, shapes(), shapes(3))
    redirect(rig)
    target.do("load", module=1, file=1)
    assert target.launch(module=1) == Seen(3)
    assert target.launch(module=1, kernel="bounded") == Seen(13)
    redirect(rig, "--from", "roomy", kernel="bounded")
    assert target.launch(module=1, kernel="bounded") == Seen(22)
    target.do("unload", module=1)
    assert target.launch() == Seen(2)
    rig.cli("revert", "--all")
    assert target.launch() == Seen(1)


def test_no_launch_is_lost_mixed_or_out_of_order(rig):
    target = attached_target(rig)
    target.do("start", threads=4, replaying=2)
    target.do("await")
    for width in [2, 3, 4]:
        redirect(rig, "--grid", width, kernel="ordered")
        target.do("await")
    rig.cli("revert", "--all")
    target.do("await")
    everyone = target.stop_threads()
    for turns in everyone:
        assert turns[1:] == (turns.launched, 0, {(1, 1), (2, 2), (2, 3), (2, 4)})
    assert launches_of(rig)["ordered"] == sum(turns.launched for turns in everyone)


def test_the_new_modules_are_unloaded_again(sim):
    attached_target(sim)
    redirect(sim)
    sim.faults.take_log()
    redirect(sim, "--grid", 4)
    refusal(sim, "--block", "block.x*64")
    sim.cli("replace", "report", shapes(2), "--dry-run")
    sim.cli("revert", "--all")
    steps = sim.faults.take_log()
    assert (steps.count("cuModuleLoadData"), steps.count("cuModuleUnload")) == (3, 4)
