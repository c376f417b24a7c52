"""nan. bench/find.py tries it on a real model, with more types and causes."""

import signal

import pytest

import cudalive
from harness.board import wait_for
from harness.chain import SOURCE, Chain, Waiting, line_of, lines_of


def values(step, name):
    return [item["value"] for item in step[name]]


def is_clean(rig):
    return not rig.cli("patches")["patches"] and not rig.cli("diff")["differences"]


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_the_instruction_that_makes_a_nan_is_named(rig, mode):
    chain = Chain(rig, mode)
    chain.tell("run")
    search = Waiting(rig, "nan", "--json")
    assert chain.is_right()
    assert chain.tell(f"input {chain.index} 1e30") != chain.digest
    found = search.result()["found"]
    origin = found["origin"]
    assert (found["kernel"]["short"], found["cause"]) == ("square", "made")
    assert lines_of(origin["place"]) == [line_of("the NaN")]
    assert (origin["block"], origin["thread"]) == (chain.block, chain.thread)
    assert values(origin, "operands") == ["inf"] and "nan" in values(origin, "result")[0]
    assert [launch["short"] for launch in found["before"][-3:]] == ["pass_on", "scatter", "first"]
    assert chain.tell(f"input {chain.index} {chain.index}") == chain.digest and is_clean(rig)


@pytest.mark.parametrize("route", ["auto", "debugger"])
def test_an_overflow_that_goes_on_already_is_traced_to_its_start(rig, route):
    chain = Chain(rig, flags=["--route", route])
    chain.tell(f"input {chain.index} 1e30")
    chain.tell("run")
    text = rig.run("nan", "--inf")
    assert "it starts in square" in text and line_of("the overflow") in text, text
    assert "e+30, giving R" in text and is_clean(rig)


def test_a_nan_in_the_data_is_put_down_to_memory(rig):
    chain = Chain(rig)
    chain.tell("run")
    search = Waiting(rig, "nan", "--json")
    assert all(chain.is_right() for _ in range(3))
    chain.tell(f"input {chain.index} nan")
    found = search.result()["found"]
    assert (found["kernel"]["short"], found["cause"]) == ("first", "memory")
    assert found["origin"]["place"]["text"].startswith("LDG")
    assert lines_of(found["origin"]["place"]) == [line_of("the first read")]


@pytest.mark.parametrize("steps", [3, 4, 5])
def test_a_store_that_overtakes_the_first_block_belongs_to_its_own_launch(sim, steps):
    chain = Chain(sim, env={"CUDASIM_LATE_BLOCKS": "1"})
    search = Waiting(sim, "nan", "--json", "--timeout", 100)
    assert all(chain.is_right() for _ in range(steps))
    chain.tell(f"input {chain.index} nan")
    found = search.result()["found"]
    assert (found["kernel"]["short"], len(found["before"])) == ("first", 8)


def test_a_nan_that_comes_once_needs_its_kernel_named(rig):
    chain = Chain(rig)
    for kernel, cause in ([], "unknown"), (["square"], "made"):
        search = Waiting(rig, "nan", "--json", "--timeout", 200, *kernel)
        chain.tell(f"input {chain.index} 1e30")
        assert chain.tell(f"input {chain.index} {chain.index}") == chain.digest
        found = search.result()["found"]
        assert (found["kernel"]["short"], found["cause"]) == ("square", cause)
        assert found["store"]["block"] == chain.block and is_clean(rig)


@pytest.mark.parametrize("end", ["interrupt", "kill_daemon", "revert", "detach", "exit"])
def test_the_watch_is_taken_out_however_it_ends(sim, end):
    daemon, chain = sim.daemon(), Chain(sim)
    search = Waiting(sim, "nan")
    assert not is_clean(sim) and chain.is_right()
    if end == "exit":
        chain.target.stop()
        assert "none was stored before the program ended" in search.text()
        return
    if end == "interrupt":
        search.process.send_signal(signal.SIGTERM)
    elif end == "revert":
        sim.cli("revert", "--all")
        assert b"another command has reverted" in search.process.communicate(timeout=30)[1]
    elif end == "detach":
        sim.cli("detach")
        assert b"detached" in search.process.communicate(timeout=30)[1] and daemon.poll() is None
        sim.cli("attach", chain.target.pid)
    else:
        daemon.kill()
        daemon.wait()
        assert chain.is_right()
        sim.cli("kernels", "-p", chain.target.pid)
    wait_for(lambda: is_clean(sim), "the watch stays")
    assert chain.is_right()


def test_a_module_that_is_loaded_again_is_watched_from_its_first_launch(rig):
    chain = Chain(rig)
    search = Waiting(rig, "nan", "--json", "--timeout", 200)
    for _ in range(4):
        assert chain.tell("reload") == chain.digest
    assert len(rig.cli("patches")["patches"]) <= 3
    chain.tell("reload")
    chain.tell(f"input {chain.index} 1e30")
    assert search.result()["found"]["kernel"]["short"] == "square" and is_clean(rig)


def test_other_commands_during_a_watch(sim):
    """A tripwire uses a predicate that its kernel leaves free, so the kernel must not change."""
    chain = Chain(sim)
    search = Waiting(sim, "nan")
    for command in ["nan"], ["catch"], ["write", "square+0x10", "--nop", "--force"]:
        assert "nan" in sim.refused("busy", *command)
    chain.tell("run")
    assert "cudaliv nan is watching" in sim.cli("time", "square", "--launches", 3)["warnings"][0]
    assert chain.tell(f"place {chain.index} {1 << 28}") == "error 700"
    assert b"faulted" in search.process.communicate(timeout=60)[1]
    assert search.process.returncode == 1
    sim.cli("detach")


def test_a_clean_run_ends_with_its_time_and_lists_what_it_left_out(sim):
    chain = Chain(sim)
    sim.cli("replace", "pass_on", SOURCE, "--from", "first", "--strategy", "entry-jump")
    replaced = chain.tell("run")
    with cudalive.Client(sim.socket) as client:
        result = client.attach(chain.target.pid).nan(duration_ms=200)
    kernels = {kernel["short"]: kernel for kernel in result["kernels"]}
    assert (result["end"], result["found"]) == ("duration", None)
    assert chain.tell("step") == replaced
    assert (kernels["square"]["stores"], kernels["square"]["gap"]) == (["f32"], None)
    assert kernels["pass_on"]["gap"]
