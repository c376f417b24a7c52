"""The agent gets in wherever ptrace does, and the debugger takes over where it cannot."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.agent import attach, by_agent, change_and_revert, has_library, idle_target
from harness.board import FIRST, OTHER
from harness.rig import ROOT, word
from harness.workspace import output_of, toolkit_folder, unshare

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
OLD_GLIBC = ROOT / ".deps/glibc-2.28/x86_64-conda-linux-gnu/sysroot"


def only_the_agent_goes(rig, target, check, error):
    report = rig.cli("doctor", target.pid)
    failed = [(item["check"], item["route"]) for item in report["checks"] if not item["ok"]]
    assert (report["ok"], report["routes"], failed) == (True, ["agent"], [(check, "debugger")])
    assert not rig.cli("doctor", target.pid, "--route", "debugger", status=4)["ok"]
    rig.refused(error, "attach", target.pid, "--route", "debugger", status=4)
    change_and_revert(rig, attach(rig, target))
    rig.refused(error, "warps", status=4)
    change_and_revert(rig, target)


def test_a_driver_without_the_debuggers_library(sim):
    sim.env["CUDASIM_NO_DEBUGGER"] = "1"
    only_the_agent_goes(sim, sim.target(), "debugger library", "no_debugger_library")


def test_a_process_that_has_a_profiler(rig):
    target = rig.target()
    assert target.tell("profile") == "ok"
    only_the_agent_goes(rig, target, "profilers", "other_debugger")


@needs_root
def test_a_container_that_sees_none_of_cudalives_files(rig):
    """It has processes and a /tmp of its own too."""
    hidden = rig.folder / "installed"
    hidden.mkdir()
    for name in ["cudaliv", "cudalived", "cudalive-worker", "cudalive-gpu", "libcudalive-agent.so"]:
        (hidden / name).write_bytes((rig.build / name).read_bytes())
        (hidden / name).chmod(0o755)
    script = 'mount -t tmpfs none "$0" && exec "$@"'
    container = unshare("--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
    target = rig.target(wrapper=[*container, "sh", "-c", script, hidden])
    target.pid = int(Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text())
    assert not list(Path(f"/proc/{target.pid}/root/{hidden}").iterdir())
    rig.build = hidden
    only_the_agent_goes(rig, target, "namespaces", "other_namespace")


@pytest.mark.plain_build
def test_a_program_with_glibc_2_28(sim):
    if not OLD_GLIBC.exists():
        pytest.skip("needs glibc 2.28, which scripts/test fetches with micromamba")
    flags = [flag for flag in compile_flags(sim) if flag.startswith(("-I", "-isystem", "-D"))]
    compiler = ["cc", f"--sysroot={OLD_GLIBC}", f"-B{OLD_GLIBC}/usr/lib64", "-w", *flags]
    libraries = [f"-L{OLD_GLIBC}/lib64", f"-L{OLD_GLIBC}/usr/lib64", "-pthread", "-ldl"]
    sources = [path for path in (ROOT / "tests/sim").glob("*.c") if path.stem not in NOT_LIBCUDA]
    libcuda = sim.folder / "libcuda.so.1"
    exports = f"-Wl,-soname,libcuda.so.1,--version-script={ROOT}/tests/sim/exports.map"
    output_of(*compiler, "-shared", "-fPIC", *sources, exports, *libraries, "-o", libcuda)
    program, loader = sim.folder / "old_target", f"-Wl,-I{OLD_GLIBC}/lib64/ld-linux-x86-64.so.2"
    source = ROOT / "tests/programs/driver_target.c"
    output_of(
        *compiler,
        source,
        libcuda,
        f"{loader},--disable-new-dtags,-rpath,{OLD_GLIBC}/lib64",
        *libraries,
        "-o",
        program,
    )
    sim.env["LD_LIBRARY_PATH"] = f"{sim.folder}:{sim.env['LD_LIBRARY_PATH']}"
    sim.env["XDG_CACHE_HOME"] = str(sim.folder)
    target = sim.target(name=program)
    assert has_library(target, "libc-2.28.so")
    change_and_revert(sim, attach(sim, target))


NOT_LIBCUDA = {"debugger", "nvml"}


def compile_flags(rig):
    headers = [ROOT / "daemon", toolkit_folder() / "include"]
    commands = (rig.build / "compile_commands.json").read_text().split()
    return [
        *(f"-I{folder}" for folder in headers),
        *{word.strip('",') for word in commands if word.startswith("-isystem")},
        "-D_GNU_SOURCE",
        f'-DPTXAS="{toolkit_folder()}/bin/ptxas"',
    ]


def test_two_contexts_are_changed_in_one_transaction(rig):
    target = idle_target(rig)
    fill = "run _ZN6shapes9fill_moreEP5board"
    assert target.other(fill) == target.other("elsewhere 0") == {OTHER + 3}
    attach(rig, target)
    kernels = by_agent(rig, "kernels", "fill_more", "--loaded")["kernels"]
    places = [rig.place(kernel["address"], OTHER + 3) for kernel in kernels]
    by_agent(rig, "write", places[0], word(OTHER + 4), places[1], word(OTHER + 5))
    assert [target.other(fill), target.other("elsewhere 0")] == [{OTHER + 4}, {OTHER + 5}]
    by_agent(rig, "revert", 1)
    assert target.other(fill) == target.other("elsewhere 0") == {OTHER + 3}


def test_a_write_that_fails_in_the_second_context_is_undone_in_the_first(sim):
    target = idle_target(sim)
    fill = "run _ZN6shapes9fill_moreEP5board"
    assert target.other(fill) == target.other("elsewhere 0") == {OTHER + 3}
    attach(sim, target, "--reserve", 1000)
    kernels = sim.cli("kernels", "fill_more", "--loaded")["kernels"]
    places = [sim.place(kernel["address"], OTHER + 3) for kernel in kernels]
    sim.cli("diff")
    sim.faults.used_mib = 81900
    sim.faults.arm("urgent launch", skip=1)
    sim.refused("limit_exceeded", "write", places[0], word(7), places[1], word(8))
    assert target.other(fill) == target.other("elsewhere 0") == {OTHER + 3}
    assert by_agent(sim, "patches")["patches"] == []


def test_a_command_that_names_a_process_attaches_to_it(rig):
    target = rig.target()
    change_and_revert(rig, target, "-p", target.pid)
    rig.cli("detach")
    (kernel,) = by_agent(rig, "kernels", "once", "--match", f"{rig.folder}/board")["kernels"]
    assert kernel["loaded"] and rig.state()["pid"] == target.pid


def test_a_match_must_leave_one_process(sim):
    targets = [sim.target(), sim.target()]
    message = sim.refused("ambiguous", "kernels", "--match", f"{sim.folder}/board")
    assert all(str(target.pid) in message for target in targets)
    sim.refused("invalid_params", "kernels", "--match", "x", "-p", targets[0].pid, status=2)
    sim.refused("not_attached", "detach", targets[0].pid)
    assert sim.cli("status")["targets"] == []


def test_the_debuggers_route_loads_no_library(rig):
    target = rig.target()
    result = rig.cli("attach", target.pid, "--route", "debugger")
    assert (result["route"], result["fast"]) == ("debugger", False)
    assert rig.cli("write", rig.place("once", FIRST), word(FIRST + 1))["route"] == "debugger"
    target.board.shows(FIRST + 1)
    assert not has_library(target, "cudalive-agent")
    rig.cli("attach", target.pid, "--route", "agent")
    by_agent(rig, "revert", 1)
    target.board.shows(FIRST)


def by_debugger_alone(rig, target, reason):
    rig.run("attach", target.pid, "--route", "agent", status=1)
    result = rig.cli("attach", target.pid)
    assert (result["route"], result["fast"]) == ("debugger", False)
    assert reason in result["warnings"][0]
    rig.cli("write", rig.place("once", FIRST), word(FIRST + 1))
    target.board.shows(FIRST + 1)
    rig.cli("detach", "--revert")
    target.board.shows(FIRST)


def test_a_driver_whose_calls_cannot_be_hooked(sim):
    by_debugger_alone(sim, sim.target(env={"CUDASIM_OTHER_STUBS": "1"}), "no known way")


def test_a_layout_that_fails_its_proof_is_not_used(sim):
    sim.env |= {"XDG_CACHE_HOME": str(sim.folder), "CUDASIM_OTHER_LAYOUT": "1"}
    target = sim.target()
    by_debugger_alone(sim, target, "failed the proof")
    assert not has_library(target, "cudalive-agent")
    report = sim.cli("doctor", "--self-test", status=1)
    (failed,) = (check for check in report["checks"] if not check["ok"])
    assert (failed["check"], report["routes"]) == ("layout", ["debugger"])
    assert "addresses of functions" in failed["message"]


def test_the_layout_is_learned_once_and_never_at_the_cost_of_the_reserve(sim):
    sim.env["XDG_CACHE_HOME"] = str(sim.folder)
    target = sim.target()
    sim.faults.used_mib = 81000
    by_debugger_alone(sim, target, "doctor --self-test")
    sim.faults.used_mib = 0
    assert sim.cli("doctor", "--self-test")["routes"] == ["agent", "debugger"]
    sim.faults.used_mib = 81900
    change_and_revert(sim, attach(sim, target))
    sim.cli("detach")
    (kept,) = sim.folder.glob("cudalive/layout-*")
    kept.write_bytes(b"\xff" + kept.read_bytes()[1:])
    sim.faults.used_mib = 0
    change_and_revert(sim, attach(sim, target))


def test_the_self_test_proves_both_routes(rig):
    report = rig.cli("doctor", "--self-test")
    checks = {check["check"]: check["message"] for check in report["checks"]}
    assert checks["agent write"].endswith("0x5a17c0df") and "the same 2 kernels" in checks["lists"]
    assert report["routes"] == ["agent", "debugger"]


LISTED = """import sys, torch, cupy
x = torch.randn(64, 64, device="cuda", requires_grad=True)
torch.nn.functional.gelu(x @ x).sum().backward()
torch.nn.Conv2d(3, 8, 3).cuda()(torch.randn(2, 3, 32, 32, device="cuda")).sum().item()
cupy.fft.fft(cupy.ones(64)).get()
print(flush=True), sys.stdin.read()"""


def test_both_routes_list_the_same_kernels_of_real_libraries(gpu):
    target = gpu.program([sys.executable, "-c", LISTED], stderr=subprocess.DEVNULL)
    target.line(120)
    lists = []
    for route in ["agent", "debugger"]:
        gpu.cli("attach", target.pid, "--route", route)
        result = gpu.cli("kernels", "--functions")
        assert (result["route"], gpu.cli("diff")["differences"]) == (route, [])
        # Only the agent counts launches.
        listed = [item | {"launches": None} for item in result["kernels"] + result["functions"]]
        lists.append(sorted(map(str, listed)))
    assert lists[0] == lists[1] and len(lists[0]) > 500
