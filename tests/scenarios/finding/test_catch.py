"""catch."""

import signal
import sys
import time

import pytest

import cudalive
from harness.board import wait_for
from harness.chain import Chain, Waiting, line_of, lines_of
from harness.sources import PROGRAMS

FAR = 1 << 28 | 1
LATE = {"CUDASIM_LATE_FAULTS": "1"}


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_a_stray_store_is_explained_and_the_program_gets_its_error(rig, mode):
    chain = Chain(rig, mode, env=LATE)
    catch = Waiting(rig, "catch", "--json")
    assert chain.is_right() and (mode == "graph" or chain.tell("reload") == chain.digest)
    assert chain.tell(f"place {chain.index} {FAR}") in chain.stray_errors
    result = catch.result()
    fault, out = result["fault"], chain.buffers[-1]
    assert (result["end"], result["warnings"], fault["cause"]) == ("fault", [], "illegal address")
    assert lines_of(fault["place"]) == [line_of("the stray store"), line_of("its call")]
    assert (fault["block"], fault["thread"]) == (chain.block, chain.thread)
    assert int(fault["address"], 16) == out + 4 * FAR
    assert int(fault["parameters"][1]["value"], 16) == out
    assert int(fault["allocation"]["address"], 16) + fault["allocation"]["offset"] == out + 4 * FAR
    assert fault["allocation"]["size"] >> 20 != 3, "that is the agent's own memory"
    (state,) = rig.cli("status")["targets"]
    assert state["fault"]["address"] == fault["place"]["address"]
    assert (state["fault"]["patch"], state["warnings"]) == (None, [])
    (crowd,) = rig.cli("warps")["launches"][0]["places"]
    assert (crowd["address"], crowd["faulted"]) == (fault["place"]["address"], True)
    rig.cli("detach")


def test_the_debugger_alone_catches_one_too(rig):
    chain = Chain(rig, env=LATE)
    rig.cli("attach", chain.target.pid, "--route", "debugger", "--linger", 0)
    catch = Waiting(rig, "catch", "--json")
    assert chain.tell(f"place {chain.index} {FAR}") in chain.stray_errors
    fault = catch.result()["fault"]
    assert (fault["block"], fault["thread"]) == (chain.block, chain.thread)


def test_a_fault_after_a_long_wait_and_its_text(rig):
    chain = Chain(rig, env=LATE)
    chain.tell("run")
    catch = Waiting(rig, "catch")
    catch.await_words(b"kernels a second")
    time.sleep(0 if rig.simulated else 2)
    chain.tell(f"place {chain.index} {FAR}")
    text = catch.text()
    for words in (
        "illegal address on gpu 0, in scatter",
        "STG",
        "inlined at",
        f"block 5, thread {chain.thread[0]}",
    ):
        assert words in text, text
    assert " the allocation of " in text
    print(text)


@pytest.mark.parametrize("end", ["duration", "interrupt", "kill_daemon", "detach", "exit"])
def test_a_wait_without_a_fault_leaves_nothing(rig, end):
    daemon, chain = rig.daemon(), Chain(rig)
    chain.tell("run")
    if end == "duration":
        with cudalive.Client(rig.socket) as client:
            result = client.attach(chain.target.pid).catch(duration_ms=300)
        assert (result["end"], result["fault"]) == ("duration", None)
    else:
        catch = Waiting(rig, "catch")
        catch.await_words(b"kernels a second")
        assert rig.state()["state"] == "held"
        rig.refused("busy", "catch")
    if end == "exit":
        assert chain.target.stop() == 0
        assert "no fault came before the program ended" in catch.text()
        return
    if end == "interrupt":
        catch.process.send_signal(signal.SIGTERM)
    elif end == "detach":
        rig.cli("detach")
        assert b"detached" in catch.process.communicate(timeout=30)[1] and daemon.poll() is None
        rig.cli("attach", chain.target.pid)
    elif end == "kill_daemon":
        daemon.kill()
        daemon.wait()
        rig.cli("attach", chain.target.pid)
    wait_for(lambda: rig.state()["state"] != "held", "still held")
    wait_for(lambda: not rig.cli("diff")["differences"], "the guards stay")
    assert chain.is_right()


def test_a_fault_that_came_earlier_is_not_waited_for(rig):
    chain = Chain(rig, env=LATE)
    assert chain.tell(f"place {chain.index} {FAR}") in chain.stray_errors
    result = rig.cli("catch")
    assert result["end"] == "fault" and "no debugger was held" in result["warnings"][0]


@pytest.mark.parametrize("kernel", ["trapping", "asserting"])
def test_a_fault_during_a_plain_hold_reaches_the_program(rig, kernel):
    if rig.simulated and kernel == "asserting":
        pytest.skip("the simulated driver has no assertions")
    chain = Chain(rig, "eager", kernel, flags=["--hold"])
    assert chain.tell(f"place {chain.index} {FAR}").startswith("error")
    assert rig.cli("status")["targets"][0]["fault"]["kernel"] == kernel


@pytest.mark.parametrize(
    ("kernel", "cause", "errors"),
    [
        ("asserting", "failed assertion", [710]),
        ("trapping", "trap", [719]),
        ("misaligned", "misaligned address", [716]),
        ("in_shared", "illegal address", [700]),
        ("gather", "illegal address", [700, 717]),
    ],
)
def test_other_faults(gpu, kernel, cause, errors):
    chain = Chain(gpu, "eager", kernel)
    catch = Waiting(gpu, "catch", "--json")
    answer = chain.tell(f"place {chain.index} {FAR}")
    print(answer, result := catch.result())
    fault = result["fault"]
    assert answer in [f"error {error}" for error in errors] and fault["cause"] == cause
    assert line_of(f"{kernel}'s fault") in lines_of(fault["place"])
    assert (fault["block"], fault["thread"]) == (chain.block, chain.thread)


@pytest.mark.parametrize(
    ("kind", "bits"), [("cupy", 28), ("triton", 28), ("graph", 28), ("cupy", 30)]
)
def test_a_stray_store_in_a_framework(gpu, kind, bits):
    """The addresses that stand for shared memory tend to lie 4 GiB further on."""
    script = PROGRAMS / "stray_target.py"
    target = gpu.program([sys.executable, script, kind, 1 << bits])
    assert target.line(120) == "ready"
    gpu.cli("attach", target.pid)
    catch = Waiting(gpu, "catch", "--json")
    print(error := target.tell("now"), result := catch.result())
    assert "illegal" in error or "address space" in error
    fault, line = result["fault"], ":4" if kind == "cupy" else line_of("the stray store", script)
    assert lines_of(fault["place"])[0].endswith(line)
    assert (fault["block"], fault["thread"]) == ([5, 0, 0], [37, 0, 0])
    assert fault["allocation"] and len(fault["parameters"]) >= 2
