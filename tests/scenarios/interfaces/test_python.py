"""The Python client, and the examples that use it."""

import contextlib
import importlib.util
import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest

import cudalive
from cudalive.connection import Connection, find_socket
from harness.board import FIRST
from harness.rig import NOBODY, ROOT
from harness.sources import compile_to
from harness.trials import Tried
from harness.workspace import build, mix, unshare

TUNING = ROOT / "examples/tuning"


def environment(rig):
    path = f"{rig.build}:{rig.env['PATH']}"
    return rig.env | {"PATH": path, "PYTHONPATH": str(ROOT / "client/python")}


@pytest.fixture
def sim(sim, monkeypatch):
    for name, value in environment(sim).items():
        monkeypatch.setenv(name, value)
    return sim


class Sent(Exception):
    pass


def test_it_has_every_method_and_parameter_of_the_daemon(sim, monkeypatch):
    def refuse(_, method, params):
        raise Sent(method, params)

    with cudalive.Client() as client:
        document = client.discover()
        target = cudalive.Target(client.connection, {"pid": 1}, False)
        monkeypatch.setattr(Connection, "send", refuse)
        monkeypatch.setattr(client, "status", lambda quick: {"targets": []})
        found = {}
        for owner in [client, target]:
            for name, function in inspect.getmembers(type(owner), inspect.isfunction):
                if name.startswith("_") or name in ("close", "take_back"):
                    continue
                names = list(inspect.signature(function).parameters)[1:]
                with pytest.raises(Sent) as sent:
                    function(owner, **{n: {} if n == "params" else "x" for n in names})
                found.setdefault(sent.value.args[0], set()).update(sent.value.args[1])
    offered = {m["name"]: {p["name"] for p in m["params"]} for m in document["methods"]}
    assert found == {name: params - {"progress"} for name, params in offered.items()}
    kinds = {
        name: type(cudalive.errors.error_from(error | {"data": {"name": name}}))
        for name, error in document["components"]["errors"].items()
    }
    assert [kinds[name] for name in ["mps", "worker_lost", "invalid_params", "busy"]] == [
        cudalive.CannotAttach,
        cudalive.StateUnknown,
        cudalive.InvalidParams,
        cudalive.Error,
    ]


def test_with_blocks_clean_up_also_after_an_exception(sim):
    program = sim.target()
    with contextlib.suppress(KeyError), cudalive.attach(program.pid, fast=True) as target:
        place = sim.place("once", FIRST)
        with target.write(place, (FIRST + 1).to_bytes(4, "little")) as patch:
            assert (patch.ids, patch.result["route"]) == ([1], "agent")
            program.board.shows(FIRST + 1)
        program.board.shows(FIRST)
        with pytest.raises(cudalive.Error, match="no kernel matches") as caught:
            target.read("nothing")
        assert caught.value.name == "no_kernel"
        target.write(place, "02").keep()
        with target.write(place, "03") as patch:
            sim.cli("revert", *patch.ids)
        target.write(place, "04")
        program.board.shows(FIRST + 4)
        raise KeyError
    program.board.shows(FIRST + 2)
    assert sim.cli("status")["targets"] == []
    sim.cli("attach", program.pid)
    with cudalive.attach(program.pid) as target, target.write(place, "05"):
        program.stop()
    assert sim.state()["state"] == "exited"


def test_records_are_an_iterator(sim):
    program = sim.target()
    with cudalive.attach(program.pid) as target:
        with pytest.raises(cudalive.Error, match="no probe"):
            next(target.trace())
        with target.probe("once", print="ctaid.x", if_="ctaid.x > 1"):
            records = list(trace := target.trace(limit=10))
            assert (len(records), trace.end) == (10, "limit")
            assert all(r.values == [r.block[0]] and r.names == ["ctaid.x"] for r in records)
        assert target.probes() == []
    program.board.shows(FIRST)


def test_errors_are_exceptions(sim):
    with pytest.raises(cudalive.NoDaemon):
        cudalive.Client(start=False)
    program = sim.target()
    with cudalive.Client() as client:
        with pytest.raises(cudalive.CannotAttach):
            client.attach(os.getpid())
        with pytest.raises(cudalive.InvalidParams):
            client.attach()
        with pytest.raises(cudalive.GroupFailed, match=f"process {program.pid}: no kernel"):
            client.change_many("code.write", {"at": "none", "bytes": b"1"}, match=str(sim.folder))
        sim.cli("shutdown")
        with pytest.raises(cudalive.StateUnknown):
            client.processes()


def test_pip_installs_it(tmp_path):
    if subprocess.run([sys.executable, "-m", "venv", tmp_path], capture_output=True).returncode:
        pytest.skip("needs venv")
    subprocess.run([tmp_path / "bin/pip", "install", "-q", ROOT / "client/python"], check=True)
    subprocess.run([tmp_path / "bin/python", "-I", "-c", "from cudalive import attach"], check=True)
    assert list(tmp_path.glob("lib/*/site-packages/cudalive/py.typed"))


def example(rig, script, *flags):
    cubin = compile_to(TUNING / "series.cu", *(["-DROUNDS=4"] if rig.simulated else []))
    command = [rig.build / "examples/tuning/series", cubin]
    argv = [sys.executable, TUNING / script, *flags, "series", *command]
    process = rig.spawn(argv, environment(rig), stdout=subprocess.PIPE)
    print(text := process.communicate(timeout=200)[0].decode())
    assert process.returncode == 0
    return text, command


def test_the_tuners_cubin_gives_the_same_results(rig):
    variants = 12 if rig.simulated else 300
    text, (program, cubin) = example(rig, "tune.py", "--variants", variants)
    assert 0 < int(text.split()[2]) < variants
    digests = [rig.program([program, m]).tell("").split()[0] for m in [cubin, "tuned.cubin"]]
    assert digests[0] == digests[1] != "error"
    codes = []
    for module in [cubin, rig.folder / "tuned.cubin"]:
        pid = rig.cli("open", module)["pid"]
        codes.append(rig.cli("read", "series", "-p", pid)["bytes"])
    assert (codes[0] != codes[1]) == (", faster" in text)


def test_the_campaign_tabulates_outcomes(rig):
    """The bits of a constant can spoil results, and those of a register the whole context."""
    text, _ = example(rig, "flip.py", "--trials", 40, "--only", r"FFMA.*\d\.\d", "--bits", 32, 63)
    operation, masked, wrong, *others = text.splitlines()[1].split()
    assert (operation, int(masked) + int(wrong), others) == ("FFMA", 40, ["0", "0"])
    assert int(wrong) > 0
    text, _ = example(rig, "flip.py", "--trials", 2, "--only", "LDG", "--bits", 31, 31)
    assert text.splitlines()[1].split() == ["LDG", "0", "0", "2", "0"]


def test_the_documented_script_runs(sim):
    scale = sim.build / "examples/scale"
    program = sim.program([scale / "scale", scale / "scale.cubin"])
    assert program.line().endswith("3 6 9 12")
    script = (ROOT / "docs/scripting.md").read_text().split("```python\n")[1].split("```")[0]
    script = script.replace('match="scale"', str(program.pid))
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert "00002041" in lines[0] and len(lines) == 4


FORKS = """
import cudalive, os, sys
with cudalive.open_file("old.cubin") as target:
    target.write("mix+0x64", "22220000")
    code = target.read("mix")
    for at in (0, 16, 32):
        if not os.fork():
            sys.exit(any(target.read(f"mix+{at}", 16) != code[at : at + 16] for _ in range(100)))
    print([os.wait()[1] for _ in range(3)], len(target.patches()), flush=True)
"""


def test_forked_children_get_their_own_answers_and_revert_nothing(sim):
    build(sim, "old", mix("0x1111"))
    script = sim.python(FORKS)
    assert script.line() == "[0, 0, 0] 1"
    assert script.process.wait(30) == 0 and sim.cli("status")["targets"] == []


def test_it_looks_for_the_socket_where_cudaliv_does(sim, monkeypatch):
    """su and batch jobs pass on an XDG_RUNTIME_DIR that is absent, or another user's."""
    foreign = sim.folder / "foreign"
    foreign.mkdir()
    if os.geteuid() == 0:
        os.chown(foreign, NOBODY, NOBODY)
    monkeypatch.delenv("CUDALIVE_SOCKET")
    # The default socket lies under /tmp, where this user's real daemon is not to be reached.
    script = 'mount -t tmpfs tmpfs "$0" && exec "$@"'
    private = Path(f"/tmp/cudalive-{os.geteuid()}")
    private.mkdir(0o700, exist_ok=True)
    wrapper = [*unshare("--mount"), "sh", "-c", script, private]
    for folder in ["", sim.folder, sim.folder / "absent", foreign]:
        monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder))
        done = subprocess.run([*wrapper, "cudaliv", "status", "--no-start"], capture_output=True)
        assert f"no daemon listens on {find_socket()};" in done.stderr.decode()


@pytest.mark.parametrize("has_numpy", [True, False])
def test_captures_and_trials(sim, monkeypatch, has_numpy):
    if not has_numpy:
        monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    sim.env["CUDALIVE_ROUTE"] = "auto"
    program = Tried(sim)
    near = program.edited("out[i] = in[i] * GAIN + 0.25f;")
    with cudalive.Client() as client, client.attach(program.pid) as target:
        (capture,) = target.capture("scale", sim.folder / "one.launch", if_="grid.x==16")
        values = client.open_capture(capture).argument(1).after("f32")
        assert list(values[:3]) == [3, 6, 9] and hasattr(values, "dtype") == has_numpy
        assert capture.argument(0).before("bf16")[1] == (1 if has_numpy else 0x3F80)
        assert "left the memory as" in capture.replay("env").stdout
        swept = client.try_capture(capture, near, atol=0.3, sweep={"GAIN": [3, 4]})
        assert [row["verdict"] for row in swept["sweep"]] == ["within_tolerance", "different"]
        assert not target.try_(near, "scale", apply=True).is_right and program.is_as_before()
        with target.try_(near, "scale", atol=0.3, apply=True) as trial:
            assert trial.verdict == "within_tolerance" and program.ask()["values"][0] == 3.25
        assert program.is_as_before()
