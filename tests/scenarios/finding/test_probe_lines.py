"""A probe at FILE:LINE, judged by the values that the line is known to compute."""

import re

import pytest

from harness.listing import Listing
from harness.sources import PROGRAMS, compile_to
from harness.watched import Watched, line_of, values_of

SOURCE = PROGRAMS / "lines.cu"


def cubin():
    return compile_to(SOURCE, "-O3", "-lineinfo")


def start(rig, kernel):
    return Watched(rig, kernel, threads=32, cubin=cubin()).attach("--hold")


def plan(rig, name):
    """Where the line's probe would go, and the warnings."""
    result = rig.cli("probe", line_of(name, SOURCE), "--dry-run")
    (probe,) = result["probes"]
    return probe, result["warnings"]


def registers(probe):
    return re.findall(r"\bR\d+", probe["instruction"])


def sums(index):
    """What the line "hoisted" computes in each round."""
    return [index := index * 5 + 7 for _ in range(3)]


def loaded(index):
    return (index * 2654435761 % 2**32 >> 20) + index


def mixed(index):
    return sums(index)[-1] ^ loaded(index)


def test_each_line_shows_its_own_value(rig):
    program = start(rig, "scattered")
    lines = {
        "hoisted": ("IMAD", sums),
        "loaded": ("LDG", lambda index: [loaded(index)]),
        "mixed": ("LOP3", lambda index: [mixed(index)]),
        "stored": ("STG", lambda index: [mixed(index)]),
    }
    for name, (operation, _) in lines.items():
        probe, warnings = plan(rig, name)
        assert probe["instruction"].startswith(operation) and probe["after"] == (name != "stored")
        assert name == "loaded" or warnings == []
        value = registers(probe)[0 if probe["after"] else -1]
        text = rig.run("probe", line_of(name, SOURCE), "--print", value)
        when = "after" if probe["after"] else "before"
        assert f"+{probe['offset']} ({probe['source']}, {when} {probe['instruction']})" in text
    assert program.ask("run scattered") == program.before["scattered"][0]
    records, _ = program.trace()
    threads = range(program.blocks * program.threads)
    for patch, (name, (_, values)) in enumerate(lines.items(), 1):
        seen = [
            (record["block"][0] * program.threads + record["thread"][0], *values_of(record))
            for record in records
            if record["patch"] == patch
        ]
        assert sorted(seen) == sorted((i, value) for i in threads for value in values(i)), name
    rig.cli("revert", "--all")
    assert program.is_as_before()


def test_an_unrolled_line_is_probed_in_its_main_loop(rig):
    program = start(rig, "unrolled")
    (warning,) = rig.cli("probe", line_of("copied", SOURCE))["warnings"]
    assert "also has code at" in warning
    assert program.ask("run unrolled") == program.before["unrolled"][0]
    assert program.hits() == [program.blocks * program.threads * 32 // 4]


def test_a_guarded_line_names_the_condition_that_selects_its_threads(rig):
    program = start(rig, "guarded")
    _, (warning,) = plan(rig, "sometimes")
    condition = re.search(r"add --if '(.*?)'", warning)[1]
    assert rig.cli("probe", line_of("sometimes", SOURCE), "--if", condition)["warnings"] == []
    assert program.ask("run guarded") == program.before["guarded"][0]
    assert program.hits() == [program.threads]


def test_another_step_of_the_line_is_taken_only_with_a_warning(sim):
    start(sim, "scattered")
    store = Listing(sim, "scattered").place("STG")
    (probe,) = sim.cli("probe", store)["probes"]
    assert (probe["source"], probe["after"]) == (None, False) and "STG" in probe["instruction"]
    probe, (warning,) = plan(sim, "stored")
    assert probe["instruction"].startswith("IMAD.WIDE") and "another step of the line" in warning
    sim.cli("probe", line_of("hoisted", SOURCE))
    sim.refused("overlap", "probe", line_of("hoisted", SOURCE))


@pytest.mark.parametrize(("name", "operation"), [("quotient", "FFMA"), ("last", "STG")])
def test_the_slow_path_of_a_division_is_passed_over(sim, name, operation):
    sim.cli("open", cubin())
    assert plan(sim, name)[0]["instruction"].startswith(operation)


def test_the_slow_path_of_a_sine_is_passed_over(sim):
    sim.cli("open", cubin())
    probe, _ = plan(sim, "wave")
    slow_path_ends = Listing(sim, "divided").place("F2F")
    assert "FFMA" in probe["instruction"]
    assert int(probe["offset"], 16) > int(slow_path_ends.split("+")[1], 16)
