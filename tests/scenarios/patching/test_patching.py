"""Writes, reverts and flushes, judged by what the kernels then store."""

import random
import time

import pytest

from harness.board import FIRST, OTHER, SECOND, wait_for
from harness.pytorch import hardsigmoid_edit
from harness.rig import word
from harness.rpc import RpcError
from harness.workspace import Loader, build, mix

FILL_ONE = "_ZN6shapes4fillILi1EEEvP5board"


def patch_and_revert(rig, target, kernel, rounds):
    rig.cli("attach", target.pid)
    place = rig.place(kernel, FIRST)
    target.board.shows(FIRST)
    for i in range(1, rounds + 1):
        patch = rig.cli("write", place, word(FIRST + i))["patch"]["id"]
        target.board.shows(FIRST + i)
        assert rig.cli("revert", patch)["reverted"] == [patch]
        target.board.shows(FIRST)
    rig.cli("detach")
    target.board.shows(FIRST)
    assert target.stop() == 0


@pytest.mark.soak
@pytest.mark.parametrize("mode", ["once", "graph", "spin"])
def test_every_patch_shows_in_a_driver_api_program(rig, mode):
    rounds = 200 if mode == "once" and not rig.simulated else 20
    patch_and_revert(rig, rig.target(mode), "spin" if mode == "spin" else "once", rounds)


@pytest.mark.soak
@pytest.mark.parametrize("mode", ["once", "graph", "spin", "managed"])
def test_every_patch_shows_in_a_runtime_api_program(gpu, mode):
    target = gpu.target(mode, runtime=True)
    patch_and_revert(gpu, target, "spin" if mode == "spin" else "once", 200)


def test_pytorch_results_change_and_come_back(gpu):
    pytest.importorskip("torch")
    target = gpu.torch_target()
    assert target.tell("") == target.first_digest
    gpu.cli("attach", target.pid)
    gpu.cli("write", *hardsigmoid_edit(gpu))
    gpu.cli("detach")
    patched = target.tell("")
    assert patched != target.first_digest
    assert target.tell("") == patched
    gpu.cli("attach", target.pid)
    gpu.cli("detach", "--revert")
    assert target.tell("") == target.first_digest


def test_diff_reads_many_kernels_in_one_suspension(sim):
    names = [f"mix{i}" for i in range(100)]
    program = Loader(sim)
    program.load(build(sim, "many", "".join(mix("0x1111", name) for name in names)), *names)
    sim.cli("attach", program.pid, "--hold")
    time.sleep(0.2)  # until the attach's own suspension has ended
    sim.faults.take_log()
    assert sim.cli("diff")["differences"] == []
    steps = sim.faults.take_log()
    assert steps.count("setBreakpoint") == len(names)
    # A busy machine may let a suspension end between two reads.
    assert steps.count("suspendDevice") < len(names) / 2


def test_read_diff_and_list_tell_of_a_patch(rig):
    target = rig.attached()
    place = rig.place("once", FIRST)
    assert rig.cli("diff", "once")["differences"] == []
    rig.cli("write", place, word(FIRST + 7), "--expect", word(FIRST))
    target.board.shows(FIRST + 7)
    assert rig.cli("read", place, 4)["bytes"] == word(FIRST + 7)
    assert rig.cli("read", place, 4, "--original")["bytes"] == word(FIRST)
    (difference,) = rig.cli("diff")["differences"]
    assert difference["patch"] == 1
    assert difference["resident"] == difference["original"].replace(word(FIRST), word(FIRST + 7))
    assert [k["name"] for k in rig.cli("kernels")["kernels"] if k["patched"]] == ["once"]
    assert "patch 1 applied: 1 instruction at once+0x" in rig.run("patches")
    assert rig.cli("write", place, word(FIRST + 7))["patch"] is None
    assert "holds 07" in rig.refused("bytes_differ", "write", place, "00", "--expect", "00")

    assert rig.cli("detach")["patches"] == 1
    target.board.shows(FIRST + 7)
    assert rig.cli("attach", target.pid)["patches"] == 1
    assert rig.cli("detach", "--revert")["reverted"] == [1]
    target.board.shows(FIRST)


def test_writes_stay_inside_the_function(sim):
    target = sim.attached()
    size = sim.cli("kernels", "once")["kernels"][0]["size"]
    place = sim.place("once", FIRST)
    sim.refused("out_of_range", "write", f"once+{size}", "00")
    sim.refused("out_of_range", "write", f"once+{size - 1}", "0000")
    sim.refused("out_of_range", "write", "once+0xffffffffffffffff", "00")
    sim.refused("out_of_range", "read", "once+16", size)
    assert "padding" in sim.refused("out_of_range", "write", f"once+{size - 16}", "ff")
    sim.refused("out_of_range", "write", place, word(FIRST + 1), f"once+{size - 1}", "0000")
    target.board.shows(FIRST)
    assert sim.cli("patches")["patches"] == []


def test_overlapping_patches_revert_newest_first(rig):
    target = rig.attached()
    place = rig.place("once", FIRST)
    rig.cli("write", place, word(FIRST + 1))
    rig.cli("write", place, word(FIRST + 2))
    assert "patch 2" in rig.refused("overlap", "revert", 1)
    target.board.shows(FIRST + 2)
    rig.cli("revert", 2)
    target.board.shows(FIRST + 1)
    rig.cli("write", place, word(FIRST + 3))
    assert rig.cli("revert", 3, 1)["reverted"] == [1, 3]
    target.board.shows(FIRST)
    rig.refused("no_patch", "revert", 1)


@pytest.mark.parametrize("seed", range(3))
def test_random_patches_and_reverts_follow_a_model(sim, seed):
    chance = random.Random(seed)
    target = sim.attached()
    places = {"first": sim.place("once", FIRST), "second": sim.place("once", SECOND)}
    stack = []
    for _ in range(40):
        action = chance.random()
        if action < 0.55 or not stack:
            rows = chance.sample(sorted(places), chance.randint(1, 2))
            values = {row: chance.randrange(1, 1 << 30) for row in rows}
            words = [text for row in rows for text in (places[row], word(values[row]))]
            stack.append((sim.cli("write", *words)["patch"]["id"], values))
        elif action < 0.9:
            index = chance.randrange(len(stack))
            if any(stack[index][1].keys() & later.keys() for _, later in stack[index + 1 :]):
                sim.refused("overlap", "revert", stack[index][0])
            else:
                sim.cli("revert", stack.pop(index)[0])
        else:
            sim.cli("shutdown")
            sim.cli("attach", target.pid)
        expected = {"first": FIRST, "second": SECOND}
        for _, values in stack:
            expected |= values
        for row, value in expected.items():
            target.board.shows(value, row)
        assert [p["id"] for p in sim.cli("patches")["patches"]] == [id for id, _ in stack]
    sim.cli("revert", "--all")
    target.board.shows(FIRST)
    assert sim.cli("diff", "once")["differences"] == []


@pytest.mark.parametrize("mode", ["once", "spin"])
def test_no_block_runs_half_of_a_change(rig, mode):
    target = rig.attached(mode)
    first, second = rig.place(mode, FIRST), rig.place(mode, SECOND)
    for i in range(1, 60 if rig.simulated else 15):
        rig.cli("write", first, word(FIRST + i), second, word(SECOND + i))
        target.board.shows(SECOND + i, "second")
    rig.cli("revert", "--all")
    target.board.shows(FIRST)
    assert not target.board.torn


def change_around_gate(rig):
    first, second = rig.place("gated", FIRST), rig.place("gated", SECOND)
    return [first, word(FIRST + 1), second, word(SECOND + 1)]


def test_a_change_waits_for_warps_amid_it(rig):
    target = rig.attached("gated")
    board = target.board
    change = change_around_gate(rig)
    # At once after an attach, whose suspension the write then shares.
    call, ranges = rig.connect(), [{"at": change[i], "bytes": change[i + 1]} for i in (0, 2)]
    call("target.attach", pid=target.pid)
    with pytest.raises(RpcError, match="--now"):
        call("code.write", ranges=ranges, timeout_ms=200)
    assert rig.cli("diff", "gated")["differences"] == []
    waiting = rig.start_cli("write", *change, "--timeout", 20000)
    time.sleep(0.3)
    assert waiting.poll() is None
    board.gate = 1
    assert waiting.wait(30) == 0
    board.shows(SECOND + 1, "second")
    rig.cli("revert", "--all")
    board.shows(FIRST)
    assert not board.torn


def test_a_jump_that_a_user_writes_at_the_entry_waits_like_any_change(sim):
    target = sim.attached("gated")
    jump = "4a790000000000000000800300ea0f00"
    change = ["gated+0", jump, sim.place("gated", SECOND), word(SECOND + 1)]
    sim.refused("busy", "write", *change, "--timeout", 200)
    assert sim.cli("diff", "gated")["differences"] == []
    target.board.gate = 1
    target.board.shows(SECOND, "second")


def test_now_does_not_wait(rig):
    target = rig.attached("gated")
    change = change_around_gate(rig)
    assert rig.cli("write", *change, "--now")["suspensions"] == 1
    target.board.gate = 1
    wait_for(lambda: target.board.torn, "the waiting warps did not run the second half")
    target.board.shows(FIRST + 1)
    rig.cli("revert", "--all")
    target.board.shows(FIRST)


@pytest.mark.parametrize("mode", ["once", "spin"])
@pytest.mark.debugger
def test_unflushed_code_stays_stale_until_each_method_cures_it(rig, mode):
    target = rig.attached(mode, "--hold")
    place, value = rig.place(mode, FIRST), FIRST
    # The first access to a kernel suspends the GPU, which would leave its caches cold.
    rig.cli("read", mode)
    for method in ["suspend", "invalidate", "straight"] * 3:
        target.board.shows(value)
        result = rig.cli("write", place, word(value + 1), "--no-flush")
        assert not result["flushed"] and "not flushed" in result["warnings"][0]
        time.sleep(0.05)
        target.board.shows(value)
        assert rig.cli("flush", "--method", method)["method"] == method
        value += 1
        target.board.shows(value)
    rig.cli("revert", "--all")
    target.board.shows(FIRST)


@pytest.mark.debugger
def test_the_default_flush_is_the_cheapest_at_hand(sim):
    sim.attached()
    assert sim.cli("flush")["method"] == "suspend"
    sim.cli("flush", "--method", "INVALIDATE")
    assert sim.cli("flush")["method"] == "invalidate"
    assert "straight" in sim.refused("invalid_params", "flush", "--method", "x", status=2)


def test_no_flush_says_when_it_flushed_anyway(sim):
    target = sim.attached()
    result = sim.cli("write", sim.place("once", FIRST), word(FIRST + 1), "--no-flush")
    assert result["flushed"] and "flushed anyway" in result["warnings"][0]
    target.board.shows(FIRST + 1)
    sim.cli("revert", "--all")
    target.board.shows(FIRST)


@pytest.mark.debugger
def test_the_debugger_is_held_only_when_needed(rig):
    target = rig.attached("once", "--linger", 50)
    wait_for(lambda: rig.state()["state"] == "idle", "the linger does not end")
    holds = rig.state()["holds"]
    target.board.shows(FIRST)
    rig.cli("kernels")
    assert rig.state()["holds"] == holds + 1
    rig.cli("attach", target.pid, "--hold")
    time.sleep(0.7)
    assert rig.state()["state"] == "held"


@pytest.mark.parametrize("flags", [["--hold"], ["--linger", 0]], ids=["held", "released"])
@pytest.mark.parametrize("successor", [1, 2], ids=["same_code", "other_code"])
def test_a_patch_does_not_follow_its_address(rig, flags, successor):
    target = rig.attached("once", *flags)
    target.tell(f"load {rig.module('plugin1')}")
    assert target.other("plugin") == {OTHER + 0x100}
    rig.cli("write", rig.place("plugin", OTHER + 0x100), word(OTHER + 0x101))
    assert target.other("plugin") == {OTHER + 0x101}
    address = rig.cli("kernels", "plugin")["kernels"][0]["address"]
    wait_for(lambda: "--hold" in flags or rig.state()["state"] == "idle", "still held")

    target.tell("unload")
    target.tell(f"load {rig.module(f'plugin{successor}')}")
    assert target.other("plugin") == {OTHER + 0x100 * successor}
    rig.refused("module_gone", "revert", 1)
    (kernel,) = rig.cli("kernels", "plugin")["kernels"]
    assert not kernel["patched"]
    assert kernel["address"] == address or not rig.simulated
    assert rig.cli("patches")["patches"][0]["state"] == "gone"
    result = rig.cli("revert", "--all")
    assert (result["reverted"], result["gone"]) == ([], [1])
    assert target.other("plugin") == {OTHER + 0x100 * successor}


def test_lazy_loading_is_followed(rig):
    target = rig.attached("once", "--hold")
    rig.cli("write", rig.place("once", FIRST), word(FIRST + 1))
    assert rig.cli("kernels", "fill<1>")["kernels"][0]["address"] is None
    assert "CUDA_MODULE_LOADING" in rig.refused("not_loaded", "read", "fill<1>")
    assert target.other(f"run {FILL_ONE}") == {OTHER + 1}
    rig.cli("write", rig.place("fill<1>", OTHER + 1), word(OTHER + 9))
    assert target.other(f"run {FILL_ONE}") == {OTHER + 9}
    target.board.shows(FIRST + 1)
    assert rig.cli("revert", "--all")["reverted"] == [1, 2]
    target.board.shows(FIRST)
    assert target.other(f"run {FILL_ONE}") == {OTHER + 1}


def test_several_targets(rig):
    one, two = rig.attached(), rig.attached()
    assert str(two.pid) in rig.refused("ambiguous", "kernels")
    rig.cli("write", "-p", two.pid, rig.place("once", FIRST, "-p", two.pid), word(FIRST + 2))
    one.board.shows(FIRST)
    two.board.shows(FIRST + 2)
    rig.cli("detach", one.pid)
    rig.cli("revert", "--all")
    two.board.shows(FIRST)
