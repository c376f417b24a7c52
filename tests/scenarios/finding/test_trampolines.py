"""The code of probes for each architecture, as nvdisasm reads it, and what people may type."""

import re

import pytest

from harness.listing import Listing
from harness.marks import thorough
from harness.sources import compile_to
from harness.watched import HOOKS, watched_cubin

WRITES = r"(?:@!?P\d )?(?!ST|RED|[IF]SETP|R2P|BRA|BS|JMP|NOP|VOTE.ANY P)\S+ (?:PT, )?R(\d+)"


def opened(sim, arch=90):
    sim.cli("open", watched_cubin(arch=str(arch)))
    return {item["name"]: int(item["address"], 16) for item in sim.cli("kernels")["kernels"]}


def dry(sim, *arguments):
    return sim.cli("probe", "--dry-run", *arguments, stderr=None)["probes"]


def written(line):
    found = re.match(WRITES, line)
    wide = bool(re.search(r"\.64|WIDE", line.split(" R")[0]))
    return {int(found[1]) + i for i in range(1 + wide)} if found else set()


@pytest.mark.parametrize("arch", [thorough(75), 80, 90, 100, thorough(120)])
def test_every_borrowed_register_is_put_back_and_the_instruction_runs(sim, arch):
    base = opened(sim, arch)["branchy"]
    lines = sim.cli("disasm", "branchy")["instructions"]
    labels = {line["label"]: base + int(line["offset"], 16) for line in lines if line["label"]}
    places = [f"branchy+{line['offset']}" for line in lines[1:] if line["text"] != "NOP"]
    values = "R2:f64,shared[8]:s16,P1,UR4,laneid"
    probes = dry(sim, *places, "--keep-going", "--print", values, "--if", "R3:s32<-1||R0:f32!=1")
    assert sum(not probe["error"] for probe in probes) > 0.8 * len(probes)
    for probe in probes:
        if probe["error"]:
            continue
        *body, displaced, back = probe["code"]
        original = lines[int(probe["offset"], 16) // 16]["text"]
        assert displaced == re.sub(r"\.L\d+", lambda m: hex(labels[m[0]]), original)
        assert int(back.split()[1], 16) == int(probe["address"], 16) + 16
        first_use = next(i for i, line in enumerate(body) if line.startswith("P2R"))
        last_use = next(i for i, line in enumerate(body) if line.startswith("R2P"))
        saved = dict(
            re.findall(r"STL \[R1\+(\w+)\], R([02-9]|\d\d+)$", "\n".join(body[:first_use]), re.M)
        )
        restored = {
            at: n
            for n, at in re.findall(
                r"LDL R([02-9]|\d\d+), \[R1\+(\w+)\]", "\n".join(body[last_use:])
            )
        }
        assert saved == restored
        assert set().union(*map(written, body[first_use:last_use])) <= set(map(int, saved.values()))
        assert not any(re.match(r"(@\S+ )?(U|S2UR|R2UR)", line) for line in body)
    assert dry(sim, "roomy+0x10", "--call", f"{HOOKS}:deep::wander")[0]["code"]
    assert not any("STL" in line for line in dry(sim, "branchy")[0]["code"])


def test_places_that_are_refused_name_the_nearest(sim):
    opened(sim)
    listing = Listing(sim, "branchy")
    meeting = listing.place("BSYNC")
    message = sim.refused("unsafe", "probe", "--dry-run", meeting)
    nearest = re.search(r"nearest place that can be probed is (\S+)", message)[1]
    assert "threads meet" in message and abs(int(nearest[8:], 16) - int(meeting[8:], 16)) <= 32
    assert dry(sim, nearest)[0]["code"]
    assert (
        int(dry(sim, listing.place("BSSY"))[0]["offset"], 16)
        == int(listing.place("BSSY")[8:], 16) + 16
    )
    assert "probed is branchy+0x20" in sim.refused("unsafe", "probe", "--dry-run", "branchy+0x24")
    assert "no R40" in sim.refused("unsafe", "probe", "--dry-run", "branchy+32", "--print", "R40")
    assert "nearest line that has is watched.cu:" in sim.refused(
        "no_kernel", "probe", "--dry-run", "watched.cu:2"
    )
    assert "-lineinfo" in sim.refused("no_kernel", "probe", "--dry-run", "atched.cu:48")
    assert "threads meet" in sim.run("probe", "--dry-run", "--keep-going", meeting, status=1)


def test_a_load_without_a_barrier_keeps_its_registers(sim):
    opened(sim)
    sim.run("write", "branchy+0x10", "--force", "--asm", "[stall=1] LDS.128 R4, [RZ]")
    sim.run("write", "branchy+0x30", "--force", "--asm", "[stall=1 write=4] LDS R8, [RZ]")
    (between,), (after,) = dry(sim, "branchy+0x20"), dry(sim, "branchy+0x40")
    assert not set().union(*map(written, between["code"][:-2])) & {4, 5, 6, 7}
    assert set().union(*map(written, after["code"][:-2])) & {4, 5, 6, 7}
    assert "on its way into R5" in sim.refused(
        "unsafe", "probe", "--dry-run", "branchy+0x20", "--print", "R5"
    )


@pytest.mark.parametrize(
    ("operation", "body"),
    [
        ("SUST", "surf1Dwrite(7, s, i);"),
        ("TLD", "*p = tex1Dfetch<int>(s, i) + tex1Dfetch<int>(s, i * 5);"),
    ],
)
def test_a_surface_or_texture_access_without_a_barrier_keeps_its_registers(sim, operation, body):
    source = sim.folder / "paint.cu"
    source.write_text(
        f'extern "C" __global__ void paint(long s, int *p){{ int i = threadIdx.x; {body} }}'
    )
    sim.cli("open", compile_to(source, arch="90"))
    texts = [line["text"] for line in sim.cli("disasm", "paint")["instructions"]]
    at = next(i for i, text in enumerate(texts) if text.startswith(operation))
    (probe,) = dry(sim, f"paint+{16 * (at + 1)}")
    changed = set().union(*map(written, probe["code"][:-2]))
    assert changed and not changed & set(map(int, re.findall(r"\bR(\d+)", texts[at])))


def test_a_kernel_that_fills_its_stack_is_refused(sim):
    source = sim.folder / "deep.cu"
    source.write_text(
        'extern "C" __global__ void deep(int *p){ volatile int a[256]; a[*p] = 1; p[1] = a[p[2]]; }'
    )
    sim.cli("open", compile_to(source, arch="90"))
    assert "bytes of stack" in sim.refused("unsafe", "probe", "--dry-run", "deep+0x40")
    assert dry(sim, "deep")[0]["code"]


@pytest.mark.parametrize(
    ("flag", "text", "words"),
    [
        ("--print", "", "the list is empty"),
        ("--print", "R4:f33", "'f33' is no type"),
        ("--print", "R4 R5", "nothing that a probe can read"),
        ("--print", "R0:u64", "stack pointer"),
        ("--print", "P7", "up to P6"),
        ("--print", "P0:f32", "32-bit integer"),
        ("--print", "shared[3]", "not aligned"),
        ("--print", "shared[R4]", "one number between its brackets"),
        ("--if", "tid.x=0", "no comparison"),
        ("--if", "tid.x==", "no comparison"),
        ("--if", "tid.x==0 &&", "no comparison"),
        ("--if", "tid.x==0 & R2<3", "no comparison"),
        ("--if", "(tid.x==0)", "no comparison"),
        ("--if", "0<tid.x<4", "no comparison"),
        ("--if", "tid.w==0", "nothing that a probe can read"),
        ("--if", "R2>1.5", "such as s32 or f32"),
        ("--if", "R2:f32>R3:s32", "one type"),
        ("--if", "R2:f64>1", "one type"),
    ],
)
def test_expression_errors(sim, flag, text, words):
    message = sim.refused("invalid_params", "probe", "branchy", flag, text, status=2)
    assert message.startswith(f"{flag}: ") and words in message


def test_expressions_as_people_type_them(sim):
    opened(sim)
    plain = dry(sim, "branchy+32", "--print", "R2:f32,tid.x", "--if", "ctaid.y<=16&&P0==0")
    loose = dry(
        sim,
        " branchy + 0X20 ",
        "--print",
        "\ufeff r2 : Float ,\r\n threadIdx.X,",
        "--if",
        " %CTAID.y <= 0x10 && !p0\r\n",
    )
    assert plain == loose
