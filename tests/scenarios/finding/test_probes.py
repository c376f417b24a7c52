"""Probes that count and print, judged by known counts and by the kernels' results."""

import json
import random
import sys

import pytest

import cudalive
from harness.board import FIRST, wait_for
from harness.chain import Chain
from harness.listing import Listing
from harness.rig import ROOT, Target, word
from harness.rpc import request
from harness.sources import PROGRAMS, compile_to
from harness.watched import Watched, line_of, values_of

RING_SLOTS = 4096


def test_counts_under_divergence_and_in_a_graph(rig):
    program = Watched(rig, "branchy", blocks=20).attach()
    threads = range(program.blocks * program.threads)
    store, _ = program.operand("branchy", r"STG")
    rig.cli("probe", "branchy", line_of("round"), line_of("aside"), store, "--count")
    rig.cli("detach")
    known = [
        len(threads),
        sum(i % 4 for i in threads),
        sum(3 * (i % 8 == 1) for i in threads),
        len(threads),
    ]
    assert program.ask("run branchy") == program.before["branchy"][0]
    program.attach("--hold")
    assert program.hits() == known
    assert program.ask("replay branchy") == program.before["branchy"][1]
    assert program.hits() == [2 * count for count in known]
    assert f"{2 * known[0]}  branchy+0x0, counting" in rig.run("probes")
    assert "patch 1 applied: probe at branchy+0x0, counting" in rig.run("patches")
    rig.cli("revert", "--all")
    assert program.is_as_before() and rig.cli("diff", "branchy")["differences"] == []
    assert rig.run("probes") == "no probes\n"


def test_a_probe_at_every_instruction_changes_no_result(rig):
    kernels = ["branchy"] if rig.simulated else ["branchy", "tiles"]
    program = Watched(rig, *kernels).attach("--hold")
    sizes = {item["name"]: item["size"] for item in rig.cli("kernels")["kernels"]}
    places = [f"{name}+{at}" for name in kernels for at in range(0, sizes[name], 16)]
    result = rig.cli("probe", *places, "--keep-going", "--if", "laneid < 20 || P0")["probes"]
    assert sum(bool(probe["patch"]) for probe in result) > 0.85 * len(places)
    assert program.is_as_before() and sum(map(bool, program.hits())) > len(places) / 2
    rig.cli("revert", "--all")
    assert program.is_as_before()


@pytest.mark.parametrize(("kernel", "load"), [("stacked", "LDL"), ("banked", "LDS")])
def test_a_probe_lets_earlier_stores_read_their_registers(gpu, kernel, load):
    """The stores just before the load have no barrier."""
    target = gpu.program([compile_to(PROGRAMS / "stacked.cu", "-O3", kind="program")])
    assert target.tell(kernel) == "0"
    gpu.cli("attach", target.pid)
    gpu.cli("probe", Listing(gpu, kernel).place(load), "--count")
    assert [target.tell(kernel) for _ in range(5)] == ["0"] * 5
    assert gpu.cli("probes")["probes"][0]["hits"] == 5 << 21
    gpu.cli("revert", "--all")
    assert target.tell(kernel) == "0"


def test_a_probe_in_a_kernel_that_is_running(rig):
    target = rig.attached("spin", "--hold")
    place = Listing(rig, "spin").place("STG")
    rig.cli("probe", place, "--print", "smid", "--if", "ctaid.x == 1")
    rig.cli("attach", target.pid, "--linger", 0)
    wait_for(lambda: rig.state()["state"] == "idle", "still held")
    holds = rig.state()["holds"]
    *lines, summary = map(json.loads, rig.run("trace", "--json", "--limit", 50).splitlines())
    assert {tuple(line["block"]) for line in lines if "values" in line} == {(1, 0, 0)}
    assert (summary["records"], summary["end"], rig.state()["holds"]) == (50, "limit", holds)
    target.board.shows(FIRST)
    rig.cli("attach", target.pid, "--hold")
    assert rig.cli("probes")["probes"][0]["hits"] >= 50
    rig.cli("revert", 1)
    target.board.shows(FIRST)


def test_printed_values_and_conditions(rig):
    program = Watched(rig, "tiles").attach("--hold")
    place, register = program.operand("tiles", "0x24680000", 1)
    values = f"{register}, shared[0x40]:f32,SHARED[0x44]:f32,shared[140],"
    values += "shared[0x8000],shared[140]:u8,shared[0x40]:x64"
    rig.cli(
        "probe",
        place,
        "--print",
        values,
        "--if",
        f"tid.x==0 && {register} != 9001 || tid.x == 40 && shared[0x44]:f32 < -2",
    )
    assert program.ask("run tiles") == program.before["tiles"][0]
    records, summary = program.trace()
    expected = [(0, 0), (2, 0), (3, 0)] + ([] if rig.simulated else [(2, 40)])
    assert sorted((r["block"][0], r["thread"][0]) for r in records) == sorted(expected)
    for record in records:
        block = record["block"][0]
        weight, bits = [(0.5, "3f00"), None, (-2.25, "c010"), (3, "4040")][block]
        assert values_of(record) == [
            9000 + block,
            2.5,
            weight,
            9000 + block,
            None,
            (9000 + block) % 256,
            f"0x{bits}000040200000",
        ]
    assert summary.items() >= {"records": len(expected), "dropped": 0, "end": "duration"}.items()
    assert program.hits() == [len(expected)] and program.trace()[0] == []
    program.ask("replay tiles")
    assert f"patch 1 block 3 thread 0: {register}=9003 shared[0x40]=2.5 " in rig.run(
        "trace", "--for", 0
    )
    rig.cli("revert", 1)
    assert program.is_as_before()


def test_a_full_buffer_drops_records_and_says_how_many(rig):
    program = Watched(rig, "branchy", blocks=1000 if rig.simulated else 32, threads=128).attach()
    launches, threads = 5 if rig.simulated else 100, program.blocks * program.threads
    rig.cli("probe", "branchy", "--print", "ctaid.x,tid.x")
    rig.cli("detach")
    for _ in range(launches):
        assert program.ask("replay branchy") == program.before["branchy"][1]
    program.attach()
    records, summary = program.trace()
    assert (len(records), summary["dropped"]) == (RING_SLOTS, launches * threads - RING_SLOTS)
    assert all(values_of(r) == [r["block"][0], r["thread"][0]] for r in records)
    program.ask("run branchy")
    assert len(program.trace("--limit", 7)[0]) == 7
    assert (
        program.trace()[1].items()
        >= {"records": threads - 7, "dropped": 0, "end": "duration"}.items()
    )


def test_a_stream_of_records_and_its_ends(sim):
    program = Watched(sim, "branchy").attach()
    assert "no probe makes records" in sim.refused("no_patch", "trace")
    sim.cli("probe", "branchy", "--print", "ctaid.x")
    client = sim.connect()
    client.send(request("probe.trace"))
    program.ask("run branchy")
    notes = [client.receive() for _ in range(4)]
    assert {(note["method"], *values_of(note["params"])) for note in notes} == {
        ("probe.record", i) for i in range(4)
    }
    sim.cli("probe", "branchy+16", "--print", "R0", "--if", "ctaid.x > 2")
    sim.cli("revert", 1)
    program.ask("run branchy")
    # The trace looks for new probes in turns, and this record shows that it has found the second.
    assert client.receive()["params"]["patch"] == 2
    program.ask("run branchy")
    sim.cli("revert", 2)
    assert client.receive()["params"]["patch"] == 2
    assert (
        client.receive()["result"].items()
        >= {"records": 6, "dropped": 0, "end": "reverted"}.items()
    )

    sim.cli("probe", "branchy", "--print", "ctaid.x")
    for ending, words in [
        (None, ""),
        ("detach", "the target is gone"),
        ("shutdown", "daemon has stopped"),
    ]:
        program.attach()
        trace = Target(sim.start_cli("trace", bufsize=0))
        program.ask("run branchy")
        assert all(trace.line().startswith("patch 3 block") for _ in range(4))
        sim.run(ending) if ending else trace.process.terminate()
        assert words in trace.process.communicate(timeout=10)[1].decode()
    program.ask("run branchy")
    program.attach()
    assert program.trace()[1].items() >= {"records": 4, "dropped": 0, "end": "duration"}.items()
    assert program.hits() == [16] and "printing ctaid.x" in sim.run("patches")
    sim.cli("revert", 3)
    assert program.is_as_before()


def test_a_client_that_reads_nothing_stalls_nobody(sim):
    target = sim.attached("spin", "--hold")
    sim.cli("probe", Listing(sim, "spin").place("STG"), "--print", ",".join(["R0"] * 16))
    idle = sim.connect()
    idle.send(request("probe.trace"))
    wait_for(lambda: sim.cli("probes")["probes"][0]["hits"] > 3 * RING_SLOTS, "too few hits", 30)
    target.board.shows(FIRST)
    sim.cli("revert", 1)
    while "method" in (message := idle.receive()):
        pass
    assert message["result"]["dropped"] > 0 and message["result"]["end"] == "reverted"


def test_probes_among_other_patches(sim):
    target = sim.attached("once", "--hold")
    constant, store = sim.place("once", FIRST), Listing(sim, "once").place("STG")
    sim.cli("write", store, "--insert", "--asm", "NOP")
    assert "inserted or deleted" in sim.refused("unsafe", "probe", store)
    sim.cli("probe", "once+16")
    sim.cli("write", constant, word(FIRST + 1))
    target.board.shows(FIRST + 1)
    assert "patch 2 is a probe" in sim.refused("overlap", "write", "once+16", "--nop")
    assert "nearest place that can be probed is once+0x20" in sim.refused(
        "overlap", "probe", "once+16"
    )
    assert "revert it, edit" in sim.refused(
        "overlap", "write", "once+32", "--insert", "--asm", "NOP"
    )
    assert "is a probe" in sim.refused("unsafe", "save", sim.folder / "saved.cubin")
    annex = sim.cli("patches")["patches"][0]["ranges"][0]["annex"]
    assert "cudalive's patches" in sim.refused("unsafe", "poke", annex, 0)
    assert "probes stay" in sim.refused("no_patch", "export", "--patch", 2)
    assert "0x10" not in [change["offset"] for change in sim.cli("export")["kernels"][0]["changes"]]
    assert sim.cli("probes")["probes"][0]["hits"] > 0
    sim.cli("revert", "--all")
    target.board.shows(FIRST)


@pytest.mark.parametrize(
    "step", ["cuMemCreate", "writeGlobalMemory", "write arrives", "resumeDevice"]
)
def test_a_failure_leaves_all_of_the_probes_or_none(sim, step):
    program = Watched(sim, "branchy").attach("--hold")
    for skip in range(20):
        sim.faults.arm(step, skip=skip)
        result = sim.cli("probe", "branchy", "branchy+16", "--print", "tid.x", status=None)
        reached = sim.faults.reached
        sim.faults.release()
        assert program.is_as_before()
        assert program.hits() == ([] if "error" in result else [8, 8])
        sim.cli("revert", "--all")
        if not reached:
            break
    assert skip > 0, "the fault was never reached"
    assert not reached and "error" not in result


def test_counting_probes_in_cublas_and_pytorch(gpu):
    target = gpu.program([sys.executable, ROOT / "tests/programs/library_target.py"])
    before = target.line(120)
    assert target.tell("") == before
    gpu.cli("attach", target.pid, "--hold")
    chance, sites = random.Random(6), {}
    kernels = gpu.cli("kernels", "--loaded")["kernels"]
    for kernel in kernels:
        code = bytes.fromhex(gpu.cli("read", kernel["address"])["bytes"])
        end = max(at for at in range(0, len(code), 16) if code[at : at + 2] != b"\x18\x79")
        sites[kernel["address"]] = range(0, end, 16)
    places = set()
    while len(places) < 100:
        address = chance.choice(sorted(sites))
        places.add(f"{address}+{chance.choice(sites[address]):#x}")
    result = gpu.cli("probe", *sorted(places), "--count", "--keep-going")["probes"]
    refusals = [probe["error"] for probe in result if probe["error"]]
    print(*(f"{k['registers']} {k['name'][:90]}" for k in kernels), *refusals, sep="\n")
    gpu.cli("detach")
    assert [target.tell(""), target.tell("")] == [before, before]
    gpu.cli("attach", target.pid, "--hold")
    reached = [probe for probe in gpu.cli("probes")["probes"] if probe["hits"]]
    in_cublas = [probe for probe in reached if "at::" not in probe["kernel"]]
    print(
        f"{len(refusals)} refused, {len(reached)} reached, {len(in_cublas)} of those outside at::"
    )
    assert len(refusals) < 10 and len(reached) > 20 and len(in_cublas) > 5
    assert all(probe["hits"] % 2 == 0 for probe in reached)
    gpu.cli("detach", "--revert")
    assert target.tell("") == before


def test_the_records_of_several_probes_come_in_the_order_of_time(rig):
    chain = Chain(rig)
    for kernel in "scatter", "first", "square":
        rig.cli("probe", kernel, "--print", "ctaid.x", "--if", "ctaid.x < 2 && tid.x == 0")
    assert chain.is_right() and chain.is_right()
    order = ["first", "first", "square", "square", "scatter", "scatter"] * 2
    with cudalive.Client(rig.socket) as client:
        target = client.attach(chain.target.pid)
        records = [*target.trace(limit=4), *target.trace(duration_ms=0)]
    assert [record.kernel for record in records] == order
    times = [record.time_ns for record in records]
    assert times == sorted(times) and 0 < times[-1] - times[0] < 60e9
    assert chain.is_right() and "  (first, 0.000 us)" in rig.run("trace", "--for", 0)
