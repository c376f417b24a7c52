"""Pipes, devices, encodings and endless input where a file is expected."""

import os
import resource
import subprocess

import pytest

from harness.rig import is_sanitized
from harness.workspace import MIX_PLACE, mix, mix_constant, open_mix


@pytest.fixture(autouse=True)
def opened(sim):
    open_mix(sim)


def test_hex_text_is_never_taken_for_code(sim):
    before, path = sim.cli("read", "mix")["bytes"], sim.folder / "bytes.txt"
    for encoding in ["utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]:
        path.write_bytes("22220000\r\n".encode(encoding))
        assert "UTF-8" in sim.refused("bad_format", "write", MIX_PLACE, "--file", path)
    assert sim.cli("read", "mix")["bytes"] == before
    for content, constant in [
        ("22220000\r\n".encode("utf-8-sig"), "0x2222"),
        (b"01\0\0", "0x3130"),
        (b"0\0\0\0", "0x30"),
    ]:
        path.write_bytes(content)
        sim.cli("write", MIX_PLACE, "--file", path)
        assert mix_constant(sim) == constant


def test_a_byte_order_mark_in_a_parameter_is_dropped(sim):
    client = sim.connect()
    client("code.write", at=f"\ufeff{MIX_PLACE}", bytes="\ufeff22220000")
    assert mix_constant(sim) == "0x2222"
    assert client("sass.assemble", arch="sm_90", text="\ufeffNOP")["instructions"][0]["bytes"]


def test_the_daemon_reads_no_pipe_device_or_descriptor_of_its_own(sim):
    os.mkfifo(sim.folder / "pipe.cu")
    (sim.folder / "link.cu").symlink_to("/dev/stdin")
    source = mix("0x2222").encode()
    for path in ["/dev/stdin", "/dev/fd/0", "/proc/self/fd/2", "link.cu", "pipe.cu", "/dev/zero"]:
        for command in [["replace", "mix"], ["replace"], ["watch"], ["open"]]:
            error = sim.cli(*command, path, input=source, status=1)["error"]
            assert error["data"]["name"] in ("file_error", "bad_format"), error
    assert mix_constant(sim) == "0x1111"


def test_the_client_reads_pipes(sim):
    sim.cli("write", MIX_PLACE, "--file", "/dev/stdin", input=b"22220000\n")
    patches = sim.run("export").encode()
    sim.cli("revert", "--all")
    assert mix_constant(sim) == "0x1111"
    sim.cli("apply", "/dev/stdin", input=patches)
    assert mix_constant(sim) == "0x2222"


@pytest.mark.plain_build
def test_endless_and_huge_input_is_refused_early(sim):
    with open(sim.folder / "huge", "w") as huge:
        huge.truncate(2 << 30)

    def limit():
        if not is_sanitized():
            resource.setrlimit(resource.RLIMIT_AS, (200 << 20,) * 2)

    for path in ["/dev/zero", "huge"]:
        for command in [["write", "mix", "--file"], ["edit", "mix", "--file"], ["apply"], ["asm"]]:
            assert path in sim.refused("limit_exceeded", *command, path, preexec_fn=limit)


def test_lost_output_is_a_failure(sim):
    with open("/dev/full", "w") as full:
        for command in ["cudalived --version", "cudalived --help", "cudaliv --version"]:
            program, option = command.split()
            done = sim.spawn([sim.build / program, option], stdout=full, stderr=subprocess.PIPE)
            assert b"lost" in done.communicate()[1] and done.returncode == 1
