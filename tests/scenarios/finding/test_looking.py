"""warps, args, peek and poke."""

import ctypes
import time

import pytest

from harness.board import FIRST, Board
from harness.listing import Listing
from harness.sources import CALLERS
from harness.watched import TYPED, Watched, line_of, watched_cubin


def hanging(rig, **shape):
    program = Watched(rig, **shape)
    expected = program.hang()
    time.sleep(0.3)
    program.attach("--hold")
    return program, expected, program.await_hang()


def test_warps_names_the_line_of_a_hang_and_a_poke_frees_it(rig):
    program, expected, (launch,) = hanging(rig, blocks=8 if rig.simulated else 264, threads=1024)
    print(text := rig.run("warps"))
    assert (launch["kernel"], launch["grid_size"]) == ("hang", [program.blocks, 1, 1])
    assert launch["block_size"] == [program.threads, 1, 1]
    assert sum(place["threads"] for place in launch["places"]) % program.threads == 0
    assert launch["warps"] == sum(place["warps"] for place in launch["places"]) >= 8
    fullest = launch["places"][0]
    assert (fullest["inlined_at"] or fullest["source"]).endswith(line_of("wait"))
    lines = rig.cli("disasm", "hang")["instructions"]
    for place in launch["places"]:
        assert (
            lines[int(place["offset"], 16) // 16]["text"].split()[:2] == place["text"].split()[:2]
        )
    assert "hang on gpu 0: grid" in text and " watched.cu:" in text
    assert rig.cli("args", "hang")["running"]
    assert rig.cli("poke", "release", 1)["before"] == [0]
    assert program.target.line() == expected
    assert rig.run("warps") == "no kernel is running just now\n"


def test_a_write_frees_a_hang(rig):
    program, expected, _ = hanging(rig)
    rig.cli("write", Listing(rig, "hang").place(r"BRA.*\.L1\b"), "--nop")
    assert program.target.line() == expected


def test_managed_memory_while_a_kernel_reads_it(rig):
    program, expected, _ = hanging(rig)
    assert rig.cli("peek", "mail")["values"] == [5]
    assert rig.cli("poke", "mail", 6)["before"] == [5]
    assert rig.cli("peek", "mail")["values"] == [6] and rig.cli("warps")["launches"]
    rig.cli("poke", "mail", 77)
    assert program.target.line() == expected
    rig.cli("detach")
    program.ask("set mail")
    program.attach()
    assert rig.cli("peek", "mail")["values"] == [1002]


def test_managed_memory_that_the_host_keeps_using(gpu):
    target = gpu.attached("managed", "--hold", runtime=True)
    (counters,) = gpu.cli("args", "count")["parameters"]
    seen = [gpu.cli("peek", counters["value"])["values"][0] for _ in range(20)]
    assert seen == sorted(seen) and seen[0] < seen[-1]
    # The host checks only every 61st of the later elements.
    spare = f"{counters['value']}+{4 * 60 * 61 + 4 * target.board.blocks + 4}"
    for value in range(1, 21):
        gpu.cli("poke", spare, value)
        assert gpu.cli("peek", spare)["values"] == [value]
    gpu.cli("detach")
    target.board.shows(FIRST)
    assert target.stop() == 0


def test_shared_memory_and_registers_of_a_running_block(rig):
    program, expected, _ = hanging(rig)
    last = program.threads - 1
    assert rig.cli("peek", "shared[4]")["values"] == [700]
    assert (
        rig.run("peek", "Shared[ 0x4 ]:x32", "--block", "(3, 0)")
        == "hang, block 3\nshared[0x4]: 0x000002bf\n"
    )
    _, register = program.operand("hang", r"IMAD R\d+, R\d+, UR")
    whose = ["--kernel", "hang", "--block", 2, "--thread", last]
    mine = 2 * program.threads + last
    seen = rig.cli("peek", register, *whose)
    assert (seen["values"], seen["block"], seen["thread"]) == ([mine], [2, 0, 0], [last, 0, 0])
    assert rig.cli("poke", register, mine + 5, *whose)["before"] == [mine]
    assert rig.cli("poke", "shared[4]", 9, "--block", 2)["before"] == [702]
    assert rig.cli("peek", register, *whose)["values"] == [mine + 5]
    assert [rig.cli("peek", "shared[4]", "--block", b)["values"] for b in (1, 2)] == [[701], [9]]
    for place, value in [("P5", 1), ("UR40", 123)]:
        rig.cli("poke", place, value, *whose)
        assert rig.cli("peek", place, *whose)["values"] == [value]
    assert "beyond the block's shared" in rig.refused("out_of_range", "peek", "shared[0x8000]")
    assert "registers" in rig.refused("out_of_range", "poke", "R200", 1)
    rig.refused("not_running", "peek", "R0", "--block", 99)
    rig.cli("poke", register, mine, *whose)
    rig.cli("poke", "shared[4]", 702, "--block", 2)
    rig.cli("poke", "release", 1)
    assert program.target.line() == expected


def test_a_poke_changes_what_kernels_compute(rig):
    program = Watched(rig, "branchy").attach("--hold")
    assert rig.cli("peek", "gain")["values"] == [3]
    rig.cli("poke", "gain", 4)
    assert not program.is_as_before()
    rig.cli("poke", "gain", 3)
    assert program.is_as_before()
    assert rig.cli("peek", "weights", "--as", "F32")["values"] == [0.5, 1.5, -2.25, 3, 4, 0.1]
    assert rig.run("poke", "weights[1]:float", "-1e3", "-inf").endswith(" now: -1000 -inf\n")
    seen = rig.cli("peek", "weights+4", 3, "--as", "f32")
    assert seen["values"] == [-1000, "-inf", 3]
    assert rig.cli("peek", seen["address"], "--as", "x32")["values"] == ["0xc47a0000"]
    assert "no data mapped" in rig.refused("out_of_range", "peek", "0x654321000000")


def test_pinned_host_memory(rig):
    target = rig.attached("spin", "--hold")
    (board,) = rig.cli("args", "spin")["parameters"]
    assert board["pointer"] == "mapped"
    assert rig.cli("peek", f"{board['value']}+{Board.first.offset}")["values"] == [FIRST]
    rig.cli("poke", f"{board['value']}+{ctypes.sizeof(Board) - 4}", 0xABC)
    assert target.board.other[-1] == 0xABC


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("u8", "255", 255),
        ("s8", "-128", -128),
        ("i16", "+300", 300),
        ("s32", "0xFFFFFFFF", -1),
        ("u64", "18446744073709551615", "18446744073709551615"),
        ("s64", "-9223372036854775808", -(2**63)),
        ("f16", "0.5", 0.5),
        ("bf16", "-3", -3),
        ("f32", "1.1f", 1.1),
        ("f32", "NaN", "nan"),
        ("double", "0.12345678901234566", 0.12345678901234566),
        ("ptr", "4096", "0x1000"),
    ],
)
def test_values_read_back_as_typed(sim, kind, text, value):
    Watched(sim, "branchy").attach()
    sim.cli("poke", "weights", text, "--as", kind)
    assert sim.cli("peek", "weights[0]", "--as", kind)["values"] == [value]


def test_bad_data_is_refused_and_changes_nothing(sim):
    program = Watched(sim, "branchy").attach("--hold")
    before = sim.cli("peek", "weights")
    for words, arguments in [
        ("no value of type u32", ["poke", "weights", 1, "1.5"]),
        ("no value of type u32", ["poke", "weights", "-1"]),
        ("no value of type u8", ["poke", "weights:u8", 256]),
        ("no value of type f16", ["poke", "weights:f16", "1e9"]),
        ("no value of type f32", ["poke", "weights:f32", "1,5"]),
        ("is no type", ["peek", "weights", "--as", "f33"]),
        ("two types", ["peek", "weights:f32", "--as", "u32"]),
        ("between its brackets", ["peek", "weights[x]"]),
        ("not an offset", ["peek", "weights+x"]),
        ("values is missing", ["poke", "weights"]),
        ("up to R254", ["peek", "R300"]),
        ("0 or 1", ["poke", "P0", 2]),
        ("is no index", ["peek", "R0", "--block", "1,2,3,4"]),
        ("go with shared", ["peek", "weights", "--block", 1]),
    ]:
        assert words in sim.refused("invalid_params", *arguments, status=2)
    for arguments in [["poke", "weights[5]", 1, 2], ["peek", "weights", 7], ["peek", "weights[6]"]]:
        assert "end of the variable" in sim.refused("out_of_range", *arguments)
    assert "'wieghts'" in sim.refused("no_variable", "peek", "wieghts")
    assert "no kernel is on the GPU" in sim.refused("not_running", "peek", "R0")
    sim.faults.arm("writeGlobalMemory")
    assert "nothing has changed" in sim.refused("driver_error", "poke", "weights", 1)
    assert sim.cli("peek", "weights") == before and program.is_as_before()
    sim.cli("open", watched_cubin())
    for command in [["warps"], ["args", "hang"], ["peek", "gain"], ["probe", "hang"], ["trace"]]:
        assert "is a file" in sim.refused("not_running", *command, "-p", 5000001)


def catch(rig, program, kernel, command, *flags):
    asking = rig.start_cli("args", kernel, *flags)
    while asking.poll() is None:
        program.ask(command)
    assert asking.returncode == 0, asking.communicate()
    return [part.decode() for part in asking.communicate()]


def test_args_shows_a_buffer_that_is_passed_twice(rig):
    program = Watched(rig, "branchy")
    program.attach("--hold")
    text, warnings = catch(rig, program, "branchy", "twice branchy")
    print(text, warnings)
    assert f"grid 4, block {program.threads}," in text and text.endswith("  same as 0\n")
    assert "parameters 0 and 1 have the same pointer" in warnings
    assert catch(rig, program, "branchy", "replay branchy")[1] == ""
    assert "no launch came" in rig.refused("timeout", "args", "branchy", "--timeout", 50)
    assert program.is_as_before() and rig.cli("diff", "branchy")["differences"] == []


def test_args_goes_by_the_declared_types(rig):
    program = Watched(rig, TYPED).attach("--hold")
    text, warnings = catch(rig, program, "typed", f"run {TYPED}")
    rows = [line.split(None, 2)[2].split("  ") for line in text.splitlines()[2:]]
    rows = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    assert rows[2:6] == [
        ["float*", "0x0", "null"],
        ["int*", "0x654321000000", "unmapped"],
        ["double", "2.5"],
        ["long", "-7"],
    ]
    assert rows[6][0] == "view" and rows[7][-1] == "same as 1"
    assert "2 is null" in warnings and "3 leads to nothing" in warnings and "1 and 6" in warnings


@pytest.mark.parametrize(
    "step", ["suspendDevice", "getDeviceInfo", "write request", "readParamMemory"]
)
def test_a_failure_while_args_waits_leaves_the_kernel_as_it_was(sim, step):
    program = Watched(sim, "branchy").attach("--hold")
    for skip in range(4):
        sim.faults.arm(step, skip=skip)
        asking = sim.start_cli("args", "branchy", "--timeout", 20000)
        while asking.poll() is None:
            assert program.is_as_before()
        reached = sim.faults.reached
        sim.faults.release()
        # How often a step repeats depends on when the launch comes.
        assert reached or skip > 0, "the fault was never reached"
        assert asking.returncode in ((0, 1) if reached else (0,)) and program.is_as_before()


@pytest.mark.debugger
def test_a_suspension_that_the_driver_gives_up_on_while_args_waits(sim):
    program = Watched(sim, "branchy").attach("--hold")
    assert program.is_as_before()
    sim.cli("flush", "--method", "suspend")
    # The first suspension changes the kernel's entry.
    sim.faults.arm("suspend request", skip=1)
    assert "could not suspend" in sim.refused("driver_error", "args", "branchy")
    assert program.is_as_before()


def test_the_daemons_death_while_args_waits(sim):
    daemon = sim.daemon()
    program = Watched(sim, "branchy").attach()
    sim.start_cli("args", "branchy", "--timeout", 60000)
    time.sleep(0.3)
    daemon.kill()
    assert program.is_as_before()


def test_warps_in_a_replacement_have_its_lines(sim):
    target = sim.attached("once", "--hold")
    source = sim.folder / "new.cu"
    source.write_text(
        '#include "board.h"\nextern "C" __global__ void once(board *b) {\n'
        "b->first[blockIdx.x] = FIRST + 1;\nwhile (!b->gate && !b->stop);\n}"
    )
    sim.cli("replace", "once", source, "--", "-lineinfo", f"-I{CALLERS.parent}")
    time.sleep(0.2)
    (launch,) = sim.cli("warps", "once")["launches"]
    assert {(place["patch"], place["source"]) for place in launch["places"]} == {(1, f"{source}:4")}
    target.board.gate = 1
    target.board.shows(FIRST + 1)
