"""The recipes of docs/replace.md."""

import sys

import pytest

from harness.examples import EXAMPLES, Extension
from harness.sources import compile_to


def await_line(target, wanted):
    for _ in range(100):
        if wanted(line := target.line()):
            return
    pytest.fail(f"the program still prints {line}")


def test_the_simulation(gpu):
    source = EXAMPLES / "simulation/heat.cu"
    target = gpu.program([compile_to(source, kind="program")])
    await_line(target, lambda line: line[16] != "_" and line[48] == "_")
    edited = gpu.folder / "heat.cu"
    edited.write_text(source.read_text().replace("i == 16", "i == 48"))
    gpu.cli("attach", target.pid)
    gpu.cli("replace", edited, "--", f"-I{source.parent}")
    await_line(target, lambda line: line[16] == "_" and line[47] != "_" and line[48] != "_")
    gpu.cli("revert", "--all")
    await_line(target, lambda line: line[16] != "_" and line[48] == "_")


@pytest.mark.parametrize("flags", [[], ["-rdc=true"]], ids=["whole", "rdc"])
def test_the_pointer(gpu, flags):
    target = gpu.program([compile_to(EXAMPLES / "pointer/main.cu", *flags, kind="program")])
    assert target.line() == "rule(10) = 11"
    gpu.cli("attach", target.pid)
    print(gpu.run("kernels", "--functions"))
    gpu.cli("replace", "rule", EXAMPLES / "pointer/square.cu", "--from", "square")
    await_line(target, "rule(10) = 100".__eq__)
    gpu.cli("revert", "--all")
    await_line(target, "rule(10) = 11".__eq__)


def test_the_pytorch_extension_under_graph_replay(gpu):
    extension = Extension(gpu)
    before, target = extension.save(None), extension.start()
    assert target.line(300) == before
    gpu.cli("attach", target.pid)
    after = extension.save(0.25)
    gpu.cli("replace", extension.source)
    assert target.line() == after
    gpu.cli("revert", "--all")
    assert target.line() == before


def test_the_triton_kernel_under_graph_replay(gpu):
    command = [sys.executable, EXAMPLES / "triton_kernel/run.py"]
    target, compiler = gpu.program(command), gpu.spawn([*command, 10])
    assert target.line(120) == "[3.0, 6.0, 9.0, 12.0]" and compiler.wait(120) == 0
    ptx = gpu.folder / "times.ptx"
    ptx.write_text(ptx.read_text().replace("0f40400000", "0f40A00000"))
    gpu.cli("attach", target.pid, "--hold")
    gpu.cli("replace", "times", ptx)
    assert target.line() == "[5.0, 10.0, 15.0, 20.0]"
    gpu.cli("replace", "times", gpu.folder / "times.cubin")
    assert target.line() == "[10.0, 20.0, 30.0, 40.0]"
    gpu.cli("revert", "--all")
    assert target.line() == "[3.0, 6.0, 9.0, 12.0]"


def test_the_cuda_examples_link_as_files(sim):
    heat, pointer = EXAMPLES / "simulation/heat.cu", EXAMPLES / "pointer"
    sim.cli("open", compile_to(heat, kind="program", arch="90"))
    assert sim.cli("replace", heat)["replacements"] == []
    sim.cli("detach")
    sim.cli("open", compile_to(pointer / "main.cu", kind="program", arch="90"))
    result = sim.cli("replace", "rule", pointer / "square.cu", "--from", "square")
    assert result["replacements"][0]["patch"] == 1
