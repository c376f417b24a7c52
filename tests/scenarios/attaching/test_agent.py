"""The agent: what it does without the debugger, what it notices, and what it outlives."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness.agent import agent_threads, attach, by_agent, has_library, idle_target
from harness.board import FIRST, OTHER, SECOND, wait_for
from harness.listing import Listing
from harness.pytorch import hardsigmoid_edit, profiled_steps
from harness.rig import alive, word
from harness.rpc import RpcError
from harness.sources import PROGRAMS, compile_to, large_plugin, shared_plugin
from harness.watched import Watched
from harness.workspace import Loader, build

AGENT = "libcudalive-agent.so"


def pair(rig, kernel="once"):
    """Gives a function that makes the ranges for both constants, which no block may mix."""
    places = [rig.place(kernel, FIRST), rig.place(kernel, SECOND)]
    return lambda n: [
        {"at": at, "bytes": word(base + n)}
        for at, base in zip(places, [FIRST, SECOND], strict=True)
    ]


@pytest.mark.parametrize("mode", ["once", "graph"])
def test_the_commands_for_code_never_take_the_debugger(rig, mode):
    target = rig.target(mode)
    assert by_agent(rig, "attach", target.pid)["fast"]
    assert not any("cudalive" in kernel["name"] for kernel in by_agent(rig, "kernels")["kernels"])
    place, store = rig.place("once", FIRST), Listing(rig, "once").place("STG")
    target.board.shows(FIRST)
    by_agent(rig, "write", place, word(FIRST + 1))
    target.board.shows(FIRST + 1)
    assert by_agent(rig, "read", place, 4)["bytes"] == word(FIRST + 1)
    assert (
        len(by_agent(rig, "diff")["differences"]) == len(by_agent(rig, "patches")["patches"]) == 1
    )
    rig.refused("bytes_differ", "write", place, word(7), "--expect", word(FIRST))
    by_agent(rig, "write", store, "--insert", "--asm", "NOP")
    assert by_agent(rig, "flush")["method"] == "agent"
    rig.cli("export", "patches.json")
    by_agent(rig, "revert", "--all")
    target.board.shows(FIRST)
    by_agent(rig, "apply", "patches.json")
    target.board.shows(FIRST + 1)
    (status,) = rig.cli("status")["targets"]
    assert [status[name] for name in ("route", "state", "holds")] == ["agent", "idle", 0]
    by_agent(rig, "detach", "--revert")
    wait_for(lambda: not agent_threads(target), "the agent stays")
    target.board.shows(FIRST)
    assert not has_library(target, "libcudadebugger")


def test_the_commands_for_data_never_take_the_debugger(rig):
    program = Watched(rig, "branchy").attach()
    old = by_agent(rig, "peek", "weights")["values"]
    assert by_agent(rig, "poke", "weights", 77)["before"] == old[:1]
    assert by_agent(rig, "peek", "weights")["values"] == [77, *old[1:]]
    by_agent(rig, "poke", "weights", *old)
    rig.refused("out_of_range", "peek", "0x1000")
    rig.refused("out_of_range", "poke", rig.cli("read", "branchy")["address"], 1)
    by_agent(rig, "probe", "branchy", "--print", "tid.x")
    assert program.is_as_before()
    records, summary = program.trace()
    assert [len(records)] == program.hits() != [0] and summary["route"] == "agent"
    by_agent(rig, "revert", "--all")
    assert program.is_as_before() and rig.state()["holds"] == 0


def test_a_patch_to_relocated_code_is_known_on_both_routes(rig):
    source = """__device__ int calls; __device__ __noinline__ int twice(int v) { return 2 * v; }
    extern "C" __global__ void caller(int *x) { x[0] = twice(calls) ^ 0x1111; }"""
    program = Loader(rig)
    program.load(build(rig, "caller", source, "-rdc=true", "-dlink"), "caller")
    originals = []
    for maker, other in [("agent", "debugger"), ("debugger", "agent")]:
        rig.cli("attach", program.pid, "--route", maker)
        originals.append(rig.cli("read", "caller", "--original")["bytes"])
        place = rig.place("caller", 0x1111)
        rig.cli("write", place, word(0x2222))
        rig.cli("detach")
        rig.cli("attach", program.pid, "--route", other)
        assert [patch["state"] for patch in rig.cli("patches")["patches"]] == ["applied"]
        assert len(rig.cli("diff")["differences"]) == 1
        result = rig.cli("revert", "--all")
        assert result["route"] == other, result
        assert rig.cli("read", "caller")["bytes"] == originals[0]
    assert originals[0] == originals[1]


def test_a_change_behind_the_daemons_back_is_not_taken_for_a_write(rig):
    target = attach(rig, rig.target(name="self_patcher"))
    place = rig.place("once", FIRST)
    address = by_agent(rig, "read", place)["address"]
    target.tell(f"{address} {FIRST + 1}")
    target.board.shows(FIRST + 1)
    assert by_agent(rig, "write", place, word(FIRST))["patch"]
    target.board.shows(FIRST)
    by_agent(rig, "revert", "--all")
    target.board.shows(FIRST + 1)


def test_the_profiler_of_pytorch_records_every_kernel(gpu):
    counts = profiled_steps(gpu)
    assert len(set(counts.values())) == 1 and counts["before"] > 50, counts


@pytest.mark.soak
def test_no_patch_is_stale_or_torn_under_continuous_launches(rig):
    target = rig.attached()
    ranges, call, board = pair(rig), rig.connect(), target.board
    count, made = 150 if rig.simulated else 100_000, []
    for i in range(count):
        n = i % 0xFFFF + 1
        result = call("code.write", ranges=ranges(n))
        assert result["route"] == "agent", result
        # No block was running at the write, so the very next store of each must be new.
        assert board.next_values() == {FIRST + n}, i
        made.append(result["patch"]["id"])
        if len(made) == 50:
            assert call("patch.revert", ids=made)["route"] == "agent"
            assert board.next_values() == {FIRST}, i
            made = []
    assert (board.torn, board.error) == (0, 0) and call("patch.list")["patches"] == []


def test_no_block_of_a_full_gpu_runs_half_of_a_patch(gpu):
    """Each block spends nearly all of its time between its two constants."""
    target = gpu.attached("crowd", module=compile_to(PROGRAMS / "crowd.cu"))
    ranges, call = pair(gpu, "crowd"), gpu.connect()
    for n in range(1, 3001):
        assert call("code.write", ranges=ranges(n))["route"] == "agent"
        assert target.board.next_values() == {FIRST + n}
    assert target.board.torn == 0
    # The control: one constant alone does count as torn.
    call("code.write", **ranges(0)[0])
    wait_for(lambda: target.board.torn, "a torn block goes unnoticed")
    call("patch.revert", all=True)
    target.board.shows(FIRST)


def test_a_kernel_of_pytorch(gpu):
    target = gpu.torch_target()
    attach(gpu, target)
    assert gpu.cli("write", *hardsigmoid_edit(gpu))["route"] == "agent"
    assert target.tell("") != target.first_digest
    assert gpu.cli("revert", 1)["route"] == "agent"
    assert target.tell("") == target.first_digest


def test_an_idle_agent_sleeps_and_has_no_way_in(rig):
    target = attach(rig, rig.target())
    (task,) = wait_for(lambda: agent_threads(target), "it has no thread")
    time.sleep(0.1)
    counts = []
    for pause in [0.3, 0]:
        status = (task / "status").read_text()
        counts.append(sum(map(int, re.findall(r"ctxt_switches:\s*(\d+)", status))))
        time.sleep(pause)
    assert counts[1] - counts[0] <= 2
    wait_for(lambda: "S (sleeping)" in (task / "status").read_text(), "it never sleeps")
    files = [os.readlink(fd) for fd in Path(f"/proc/{target.pid}/fd").iterdir()]
    assert not any("cudalive-channel" in name for name in files)


def test_a_fork_and_the_daemons_death(rig):
    daemon = rig.daemon()
    target = attach(rig, rig.target())
    place = rig.place("once", FIRST)
    assert target.tell("fork") == "ok"
    assert rig.cli("write", place, word(FIRST + 1))["route"] == "agent"
    worker = rig.state()["worker"]
    daemon.kill()
    daemon.wait()
    wait_for(lambda: not alive(worker), "the worker stays")
    target.board.shows(FIRST + 1)
    attach(rig, target)
    wait_for(lambda: len(agent_threads(target)) == 1, "the old thread stays")
    assert rig.cli("revert", 1)["route"] == "agent"
    target.board.shows(FIRST)
    assert target.stop() == 0


@pytest.mark.parametrize("kind", ["load", "load_library", "load_object"])
def test_a_module_that_has_gone_is_noticed(rig, kind):
    if rig.simulated and kind == "load_object":
        pytest.skip("the CUDA runtime needs a real driver")
    target = rig.target("idle", wait=False)
    target.tell(f"{kind} {shared_plugin() if kind == 'load_object' else rig.module('plugin1')}")
    assert target.other("plugin") == {OTHER + 0x100}
    attach(rig, target)
    place = rig.place("plugin", OTHER + 0x100)
    assert rig.cli("write", place, word(OTHER + 1))["route"] == "agent"
    assert target.other("plugin") == {OTHER + 1}
    target.tell("unload")
    rig.refused("no_kernel", "write", place, word(OTHER + 2))
    target.tell(f"load {rig.module('plugin1')}")
    assert target.other("plugin") == {OTHER + 0x100}
    assert rig.cli("write", place, word(OTHER + 2))["route"] == "agent"
    assert target.other("plugin") == {OTHER + 2}
    # Another kernel of that name, most likely at that address.
    target.tell("unload")
    target.tell(f"load {rig.module('plugin2')}")
    assert target.other("plugin") == {OTHER + 0x200}
    assert rig.cli("revert", "--all")["reverted"] == []
    assert target.other("plugin") == {OTHER + 0x200}


@pytest.mark.parametrize("kind", ["load", "load_library"])
def test_a_new_module_with_a_kernel_of_the_same_name_is_noticed(rig, kind):
    target = idle_target(rig)
    target.tell(f"load {rig.module('plugin1')}")
    assert target.other("plugin") == {OTHER + 0x100}
    attach(rig, target)
    assert target.other("plugin") == {OTHER + 0x100}
    place = rig.place("plugin", OTHER + 0x100)
    assert rig.cli("write", place, word(OTHER + 1))["route"] == "agent"
    target.tell(f"{kind} {rig.module('plugin2')}")
    assert target.other("plugin") == {OTHER + 0x200}
    rig.refused("ambiguous", "write", place, word(OTHER + 2))
    assert target.other("plugin") == {OTHER + 0x200}


def test_a_namesake_that_is_loaded_lazily_is_noticed(rig):
    target = idle_target(rig)
    target.tell(f"load {rig.module('plugin1')}")
    assert target.other("plugin") == {OTHER + 0x100}
    target.tell(f"load {rig.module('plugin2')}")
    attach(rig, target)
    (first,) = rig.cli("kernels", "plugin", "--loaded")["kernels"]
    offset = rig.place(first["address"], OTHER + 0x100).partition("+")[2]
    assert target.other("plugin") == {OTHER + 0x200}
    assert rig.cli("write", f"{first['address']}+{offset}", word(OTHER + 1))["route"] == "agent"
    # Of the two, only the second has been launched since the attach.
    rig.cli("write", f"plugin+{offset}", word(OTHER + 2))
    assert target.other("plugin") == {OTHER + 2}


def test_the_agent_leaves_a_daemon_that_nobody_reaps(sim):
    daemon = sim.daemon()
    target = attach(sim, sim.target())
    daemon.kill()
    wait_for(lambda: not agent_threads(target), "the agent stays")
    assert ") Z " in Path(f"/proc/{daemon.pid}/stat").read_text()
    target.board.shows(FIRST)


def test_an_agent_that_no_daemon_takes_leaves(sim):
    code = """import ctypes, os, sys, time
before = len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))
opening = (ctypes.c_int * 2)(8, -1)
ctypes.CDLL(sys.argv[1]).cudalive_agent_open(opening)
assert opening[1] >= 0
while (len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))) != before:
    time.sleep(0.05)"""
    assert sim.spawn([sys.executable, "-c", code, sim.build / AGENT]).wait(30) == 0


def test_the_agent_imports_nothing_that_ends_its_program_or_prints(sim):
    """None has a version either, which a glibc older than the build's could lack."""
    allowed = """__cxa_atexit clock_gettime close dl_iterate_phdr dladdr1 dlopen dlsym fcntl64 free
        ftruncate64 getpid madvise malloc memcmp memcpy memfd_create memmem memset mmap64 munmap
        nanosleep prctl process_vm_readv pthread_create pthread_detach pthread_mutex_timedlock
        pthread_mutex_unlock pthread_sigmask sched_yield sigfillset snprintf stpcpy strlen syscall
        vsnprintf __register_atfork bsearch calloc pthread_mutex_lock pthread_mutex_trylock qsort
        aligned_alloc realloc memmove strcmp strdup strndup strstr"""
    symbols = subprocess.check_output(["nm", "-Du", sim.build / AGENT], text=True)
    imports = set(re.findall(r"U (\S+)", symbols))
    assert "malloc" in imports and imports <= set(allowed.split())


def test_unloading_memory_of_its_own_under_a_stream_of_writes(rig):
    """A module this large has memory that the driver unmaps, where a write would fault."""
    module = rig.module("plugin1") if rig.simulated else large_plugin()
    target = attach(rig, rig.target(env={"CUDA_MODULE_LOADING": "EAGER"}))
    call = rig.connect()
    for _ in range(2 if rig.simulated else 4):
        target.tell(f"load {module}")
        assert target.other("plugin") == {OTHER + 0x100}
        place = rig.place("plugin", OTHER + 0x100)
        with pytest.raises(RpcError, match="no kernel matches|unloaded"):
            for n in range(100_000):
                assert call("code.write", at=place, bytes=word(n))["route"] == "agent"
                if n == 20:
                    target.send("unload")
        assert target.line() == "ok"
        target.board.shows(FIRST)


@pytest.mark.parametrize("method", ["agent", "agent-straight"])
def test_the_agents_flushes_cure_a_stale_write(rig, method):
    target = attach(rig, rig.target(), "--fast", "--hold")
    place = rig.place("once", FIRST)
    rig.cli("flush", "--method", method)
    rig.cli("write", place, word(FIRST + 1), "--no-flush")
    rig.cli("flush", "--method", "suspend")
    target.board.shows(FIRST + 1)
    assert not rig.cli("write", place, word(FIRST + 2), "--no-flush")["flushed"]
    assert FIRST + 1 in target.board.fresh()
    assert rig.cli("flush", "--method", method)["method"] == method
    target.board.shows(FIRST + 2)
    rig.cli("revert", "--all")
    target.board.shows(FIRST)


def test_a_program_that_keeps_loading_and_unloading_a_module(rig):
    target = rig.target("churn")
    (kernel,) = by_agent(rig, "kernels", "once", "--loaded", "-p", target.pid)["kernels"]
    place = rig.place(kernel["address"], FIRST)
    for n in range(1, 11 if rig.simulated else 201):
        by_agent(rig, "attach", target.pid)
        by_agent(rig, "write", place, word(FIRST + n))
        target.board.shows(FIRST + n)
        by_agent(rig, "detach", "--revert")
        target.board.shows(FIRST)
