"""JSON-RPC on the socket, its limits, and who owns the socket."""

import contextlib
import json
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

from harness.board import FIRST, wait_for
from harness.rig import NOBODY, ROOT, Rig, is_sanitized, word
from harness.rpc import request
from harness.sources import CALLERS

STATUS = request("daemon.status")
NOTIFICATION = {"jsonrpc": "2.0", "method": "daemon.status"}


@pytest.fixture
def client(sim):
    sim.daemon()
    return sim.connect()


@pytest.mark.parametrize(
    ("message", "code", "id"),
    [
        (b"{\n", -32700, None),
        (b'{"id":"\xff"}\n', -32700, None),
        (1, -32600, None),
        ([], -32600, None),
        ({"method": "daemon.status", "id": 4}, -32600, 4),
        (STATUS | {"id": {}}, -32600, None),
        (STATUS | {"params": 3}, -32600, 1),
        (request("nothing", id="a"), -32601, "a"),
        (request("code.read"), -32602, 1),
        (request("code.read", at=96), -32602, 1),
        (request("code.read", at="k", lenght=1), -32602, 1),
        (request("code.write", ranges=[{"at": "k"}]), -32602, 1),
        (STATUS | {"params": [1, 2]}, -32602, 1),
        (b"[" * 33 + b"]" * 33 + b"\n", 1000, None),
        ([STATUS] * 257, 1000, None),
        pytest.param(request("patch.revert", ids=[1] * (1 << 20)), 1000, None, id="too-many"),
        pytest.param(b'"' + b"x" * (17 << 20) + b'"\n', 1000, None, id="too-long"),
    ],
)
def test_a_bad_message_gets_its_error_and_the_connection_lives(client, message, code, id):
    reply = client.exchange(message)
    assert (reply["jsonrpc"], reply["error"]["code"], reply["id"]) == ("2.0", code, id)
    assert client("daemon.status")["targets"] == []


def test_batches_and_notifications(client):
    client.send(NOTIFICATION)
    client.send([NOTIFICATION, NOTIFICATION | {"method": "nothing"}])
    client.send(b"\r\n")
    replies = client.exchange([STATUS | {"id": None}, NOTIFICATION, 7, STATUS | {"id": 2.5}])
    assert [(r["id"], "result" in r) for r in replies] == [(None, True), (None, False), (2.5, True)]


def test_parameters_by_position_and_a_notification_that_acts(sim):
    target = sim.attached()
    client, place = sim.connect(), sim.place("once", FIRST)
    client.send(
        {"jsonrpc": "2.0", "method": "code.write", "params": [None, place, word(FIRST + 1)]}
    )
    assert len(client("patch.list")["patches"]) == 1
    target.board.shows(FIRST + 1)
    client("patch.revert", ids=[1])
    target.board.shows(FIRST)


def test_socat_and_the_documented_client_work(sim, client):
    socat = ["socat", "-t", "10", "-", f"UNIX-CONNECT:{sim.socket}"]
    output = subprocess.run(socat, input=json.dumps(STATUS), capture_output=True, text=True).stdout
    assert json.loads(output)["result"]["targets"] == []
    sim.attached()
    example = (ROOT / "docs/protocol.md").read_text().split("```python\n")[1].split("```")[0]
    assert sim.program(["python3", "-c", example]).line().startswith("once 0x")


def check_shape(value, schema):
    kinds = {dict: "object", list: "array", str: "string", int: "integer", float: "number"}
    kinds |= {bool: "boolean", type(None): "null"}
    assert kinds[type(value)] in schema["type"] or (
        type(value) is int and "number" in schema["type"]
    )
    if isinstance(value, dict) and schema["properties"]:
        # An assembled instruction has either its bytes or its error.
        assert value.keys() == schema["properties"].keys() - (
            {"error"} if "line" in value else set()
        )
        for name, member in value.items():
            check_shape(member, schema["properties"][name])
    for item in value if isinstance(value, list) else []:
        check_shape(item, schema["items"])


def test_discover_describes_what_every_method_returns(sim, client):
    document, target = client("rpc.discover"), sim.target()
    results = {m["name"]: m["result"]["schema"] for m in document["methods"]}
    guide = (ROOT / "docs/protocol.md").read_text()
    assert all(f"`{name}`" in guide for name in [*results, *document["components"]["errors"]])

    def call(method, /, **params):
        result = client(method, **params)
        check_shape(result, results.pop(method))
        return result

    call("rpc.discover")
    call("process.list")
    call("process.find", match=str(sim.folder))
    call("doctor.check", pid=target.pid)
    call("target.attach", pid=target.pid)
    call("code.write", at=sim.place("once", FIRST), bytes="01")
    call("code.read", at="once")
    call("kernel.time", kernel="once", launches=2)
    call("patch.compare", patch=1, launches=1)
    call(
        "group.change",
        method="patch.revert",
        params={"all": True, "dry_run": True},
        match=str(sim.folder),
    )
    call("sass.disassemble", kernel="once")
    call("sass.assemble", arch="sm_90", text="NOP")
    call("source.inputs", path=str(CALLERS))
    call("source.baseline", path=str(CALLERS))
    call("code.replace", kernel="once", path=str(CALLERS), dry_run=True)
    for method in ["daemon.status", "kernel.list", "code.flush", "code.diff", "patch.list"]:
        call(method)
    saved = call("patch.export")
    call("patch.mark_saved")
    call("request.cancel")
    board = call("launch.arguments", kernel="once")["parameters"][0]["value"]
    call("data.write", at=board, values=[str(call("data.read", at=board)["values"][0])])
    call("probe.add", at=["once"], print="tid.x", **{"if": "tid.x > 0"})
    call("probe.trace", duration_ms=0)
    call("probe.list")
    call("warp.list")
    call("patch.revert", all=True)
    call("nan.find", duration_ms=0)
    call("fault.catch", duration_ms=0)
    call("patch.apply", patches=saved)
    call("sass.edit", kernel="once", text=sim.run("disasm", "once").replace("EXIT", "NOP\nEXIT"))
    call("file.save", path=f"{sim.folder}/saved.cubin")
    client("target.attach", pid=target.pid, route="auto")
    call("kernel.top", duration_ms=100)
    call("group.top", match=str(sim.folder), duration_ms=100)
    client("patch.revert", all=True)
    call("launch.capture", kernel="once", path=f"{sim.folder}/once.launch")
    call("launch.describe", path=f"{sim.folder}/once.launch")
    call("kernel.try", kernel="once", path=str(CALLERS), sweep="UNUSED=1,2")
    call("target.detach")
    call("file.open", path=f"{sim.folder}/saved.cubin")
    call("daemon.stop")
    assert not results


def test_discover_keeps_to_openrpc(client):
    for method in client("rpc.discover")["methods"]:
        required = [parameter["required"] for parameter in method["params"]]
        assert required == sorted(required, reverse=True), method["name"]
        for parameter in method["params"]:
            schema = parameter["schema"]
            assert "null" not in schema["type"] or None in schema.get("enum", [None])
            assert "null" in schema["type"] or parameter["name"] != "pid"


@pytest.mark.plain_build
def test_a_refused_message_takes_little_memory(client):
    """Parsed, either would take more than a gigabyte."""
    many = b"[" + b"{}," * 5_000_000 + b"{}]"
    for message, limit in [(many, "256 requests"), (b'{"params":%s}' % many, "1048576 values")]:
        assert limit in client.exchange(message + b"\n")["error"]["message"]
    status = Path(f"/proc/{client.daemon_pid()}/status").read_text()
    if not is_sanitized():
        assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 100 << 10


def test_the_limit_on_connections(sim, client):
    others = [sim.connect() for _ in range(70)]
    assert others[-1].receive()["error"]["code"] == 1000
    assert "close one" in sim.refused("limit_exceeded", "status")
    assert client("daemon.status")
    for other in others:
        other.close()
    wait_for(lambda: "targets" in sim.cli("status", status=None), "no place comes free")


def test_a_client_that_does_not_read_stalls_nobody_and_is_cut_off(sim, client):
    deaf, silent = sim.connect(), sim.connect()
    silent.send(b'{"jsonrpc":')
    with contextlib.suppress(OSError):
        for _ in range(40):
            deaf.send(request("daemon.status", id="x" * (1 << 20)))
            assert client("daemon.status")
    replies = []
    with contextlib.suppress(ConnectionResetError):
        replies.extend(iter(deaf.receive, None))
    assert 32 <= len(replies) < 40 and "unread" in replies[-1]["error"]["message"]


def test_a_stalled_target_stalls_nobody_else(sim):
    one, two = sim.attached("once", "--hold"), sim.attached("once", "--hold")
    sim.faults.arm("suspendDevice", stall=True)
    flush = sim.start_cli("flush", "-p", one.pid)
    sim.faults.await_stall()
    assert [t["patches"] for t in sim.cli("status")["targets"]] == [None, 0]
    assert sim.cli("flush", "-p", two.pid)["method"] == "suspend"
    sim.faults.release()
    assert flush.wait(20) == 0


def test_racing_daemons_leave_one(sim):
    daemons = [sim.spawn([sim.build / "cudalived"], stderr=subprocess.DEVNULL) for _ in range(8)]
    wait_for(lambda: sum(d.poll() is None for d in daemons) == 1, "several daemons stay")
    assert [d.pid for d in daemons if d.poll() is None] == [sim.cli("shutdown")["pid"]]
    clients = [sim.start_cli("status", "--json") for _ in range(8)]
    assert len({json.loads(client.communicate()[0])["pid"] for client in clients}) == 1


def test_a_stale_socket_is_replaced_but_no_other_file(sim):
    sim.socket.write_text("precious")
    assert "is not a socket" in sim.refused("no_daemon", "status", status=3)
    assert sim.socket.read_text() == "precious"
    sim.socket.unlink()
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(sim.socket))
    assert sim.cli("status")["targets"] == []
    assert sim.socket.stat().st_mode & 0o777 == 0o600


def test_the_default_socket_is_in_the_runtime_folder(sim):
    sim.env |= {"CUDALIVE_SOCKET": "", "XDG_RUNTIME_DIR": str(sim.folder)}
    sim.socket = sim.folder / "cudalive.sock"
    daemon = sim.daemon("--idle-exit", 1)
    assert sim.cli("status")["pid"] == daemon.pid
    assert daemon.wait(20) == 0 and not sim.socket.exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_other_users_are_kept_out(sim):
    with Rig(simulated=True, user=NOBODY) as other:
        other.daemon()
        assert "another user" in other.connect().receive()["error"]["message"]
        assert "another user" in sim.refused(
            "no_daemon", "status", "--socket", other.socket, status=3
        )
        daemon = sim.spawn([sim.build / "cudalived", "--socket", other.folder / "mine"])
        assert daemon.wait(10) == 1
