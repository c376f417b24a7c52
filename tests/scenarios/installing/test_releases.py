"""A client that meets a daemon of another release, and the release's one number."""

import json
import re
import shutil
import socket

from harness.rig import ROOT


def release_of(rig):
    return rig.run("--version").split()[1]


def test_a_daemon_of_another_release_is_named_and_still_used(sim):
    answers = [{"version": "0.1.0", "targets": []}, {"patches": []}]
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(sim.socket))
        listener.listen()
        client = sim.start_cli("patches", "--json")
        with listener.accept()[0] as link, link.makefile("rw", 1) as lines:
            for result in answers:
                reply = {"jsonrpc": "2.0", "id": json.loads(lines.readline())["id"]}
                print(json.dumps(reply | {"result": result}), file=lines, flush=True)
    output, errors = client.communicate()
    assert json.loads(output) == {"patches": []}
    said = f"cudaliv is release {release_of(sim)}, but the running daemon is release 0.1.0"
    assert said in errors.decode() and b"cudaliv shutdown" in errors


def test_another_copy_of_the_same_release_gets_no_warning(sim):
    sim.daemon()
    copy = shutil.copy(sim.build / "cudaliv", sim.folder)
    client = sim.program([copy, "status"], stderr=-1).process
    assert client.communicate()[1] == b"" and client.returncode == 0


def test_the_python_client_alone_has_the_same_release(sim):
    text = (ROOT / "client/python/pyproject.toml").read_text()
    assert re.search(r'(?m)^version = "(.*)"', text)[1] == release_of(sim)
