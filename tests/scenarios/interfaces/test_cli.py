"""The command line, and the files that users give it."""

import json
import re

import pytest

from harness.board import FIRST, OTHER
from harness.rig import ROOT, word


def commands(rig):
    return re.findall(r"^  ([a-z]+) ", rig.run("--help"), re.MULTILINE)


def test_every_command_and_option_is_documented(sim):
    manual = (ROOT / "docs/man/cudaliv.1").read_text().replace("\\-", "-")
    guide = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    assert len(commands(sim)) >= 16
    for command in commands(sim):
        text = sim.run(command, "--help")
        assert "--json" in text and "Exit status" in text
        assert re.search(rf'^\.B\w? "?{command}\b', manual, re.MULTILINE), command
        assert f"`{command}" in guide, command
        for option in re.findall(r"^  (?:-., )?(--[a-z-]+)", text, re.MULTILINE):
            assert option in manual and option in guide, option
    assert not sim.answers()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "a command is missing"),
        (["atach"], "no command 'atach'"),
        (["attach", "four"], "whole number, not 'four'"),
        (["attach", "0"], "from 1 to"),
        (["attach", "1", "--hodl"], "--hodl is not an option"),
        (["attach", "--match"], "--match needs a value"),
        (["read"], "at is missing"),
        (["read", "k", "4", "5"], "'5' is one argument too many"),
        (["write", "k"], "give a place and then its bytes"),
        (["write", "k", "00", "11"], "as one argument"),
        (["write", "k", "0g"], "is not hex"),
        (["write", "k", "0x40400000"], "memory order"),
        (["ps", "-p", "1"], "takes no -p"),
        (["run"], "give the command"),
    ],
)
def test_wrong_usage_is_named_and_starts_nothing(sim, arguments, cause):
    assert cause in sim.run(*arguments, status=2)
    assert not sim.answers()


def test_exit_statuses_without_a_target(sim):
    sim.refused("no_daemon", "status", "--no-start", status=3)
    sim.refused("no_daemon", "shutdown", status=3)
    assert "cudaliv attach" in sim.refused("not_attached", "kernels")
    sim.refused("invalid_params", "attach", status=2)
    sim.refused("invalid_params", "revert", status=2)
    sim.refused("no_process", "attach", "--match", f"{sim.folder}/nothing", status=4)


def test_kernels_are_listed_by_pattern(sim):
    target = sim.attached()
    assert len(sim.cli("kernels")["kernels"]) == 7
    names = {k["name"] for k in sim.cli("kernels", "fill*")["kernels"]}
    assert names == {
        "shapes::fill_more(board*)",
        *(f"void shapes::fill<{n}>(board*)" for n in (1, 2)),
    }
    assert re.search(r"^0x\w+ +\d+ +\d+ +- +loaded +once$", sim.run("kernels"), re.MULTILINE)
    assert sim.run("kernels", "--loaded", "--names") == "once\n"
    assert sim.run("-p", target.pid, "kernels", "nothing") == "no kernel matches\n"


def test_match_lists_the_candidates(sim):
    one, two = sim.target(), sim.target()
    message = sim.refused("ambiguous", "attach", "--match", sim.folder)
    assert f"  {one.pid}  " in message and f"  {two.pid}  " in message


@pytest.mark.parametrize(
    "content",
    [
        bytes.fromhex(word(FIRST + 0x1AB)),
        b"\xef\xbb\xbfAB 01\r\n\r\n11 11\r\n",
        "ab011111\r\n".encode("utf-16"),
    ],
    ids=["raw", "hex", "utf16"],
)
def test_bytes_from_a_file(sim, content):
    target = sim.attached()
    path = sim.folder / "new code; $(x).bin"
    path.write_bytes(content)
    sim.cli("write", sim.place("once", FIRST), "--file", path)
    target.board.shows(FIRST + 0x1AB)
    sim.cli("revert", 1)
    target.board.shows(FIRST)


def test_a_doubtful_file_is_never_written(sim):
    target = sim.attached()
    assert "No such file" in sim.refused("file_error", "write", "once", "--file", "missing")
    sim.refused("bad_format", "write", "once", "--file", sim.module("kernels"))
    sim.refused("invalid_params", "write", "once", "--file", "-", input=b"00 1l\n", status=2)
    sim.refused("invalid_params", "write", "once", "--file", "-", status=2)
    target.board.shows(FIRST)


def test_names_from_the_target_are_escaped(sim):
    module = sim.folder / "odd\x1b[31m.cubin"
    module.write_bytes(sim.module("plugin1").read_bytes().replace(b"plugin\0", b"\x1b[2J\xff\n\0"))
    target = sim.target(wrapper=["bash", "-c", 'exec -a "$0" "$@"', "\x1b]0;title\a"])
    target.tell(f"load {module}")
    sim.cli("attach", target.pid)
    text = sim.run("kernels") + sim.run("status") + sim.run("ps") + sim.run("read", "[2J", status=1)
    assert "\\x1b[2J\\xff\\x0a" in text and "\\x1b]0;title\\x07" in text
    assert "\x1b" not in text and "\a" not in text


def test_export_applies_to_the_same_code_in_another_process(rig):
    first = rig.attached()
    place, path = rig.place("once", FIRST), rig.folder / "my patches.json"
    rig.refused("no_patch", "export", path)
    rig.cli("write", place, word(FIRST + 1))
    rig.cli("write", place, word(FIRST + 2))
    rig.run("export", path)
    assert json.loads(rig.run("export")) == json.loads(path.read_text())
    assert rig.cli("export", "--patch", 1) != rig.cli("export")
    rig.cli("detach")
    first.stop()

    second = rig.attached()
    second.board.shows(FIRST)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert rig.cli("apply", path)["patch"]["id"] == 1
    second.board.shows(FIRST + 2)
    assert rig.cli("apply", path)["patch"] is None
    rig.cli("write", place, word(FIRST + 3))
    rig.refused("bytes_differ", "apply", path)
    rig.cli("revert", "--all")
    second.board.shows(FIRST)


def test_apply_refuses_other_code_and_damaged_files(sim):
    target = sim.attached()
    target.tell(f"load {sim.module('plugin1')}")
    target.tell("plugin")
    sim.cli(
        "write", sim.place("once", FIRST), word(FIRST + 1), sim.place("plugin", OTHER + 0x100), "01"
    )
    saved = sim.cli("export")
    sim.cli("revert", 1)
    target.tell("unload")
    target.tell(f"load {sim.module('plugin2')}")
    assert target.other("plugin") == {OTHER + 0x200}

    def refused(name, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        return sim.refused(name, "apply", "-", input=data)

    assert "plugin" in refused("other_code", saved)
    assert "version 3" in refused("bad_format", saved | {"version": 3})
    sizeless = {"name": "k", "changes": []}
    assert "the size of k" in refused("bad_format", saved | {"kernels": [sizeless]})
    assert "not a patch file" in refused("bad_format", {"a": 1})
    assert "-:1:" in refused("bad_format", json.dumps(saved).encode()[:-9])
    target.board.shows(FIRST)
    assert target.other("plugin") == {OTHER + 0x200}
