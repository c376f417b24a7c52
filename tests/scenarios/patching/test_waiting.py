"""Patches that wait for their kernels, run --apply, and dry runs before a first launch."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness.agent import attach
from harness.board import wait_for
from harness.launches import BYSTANDER, SHAPES, LaunchTarget, Seen, shapes
from harness.pytorch import hardsigmoid_edit
from harness.redirects import Talker, command
from harness.rig import alive, is_sanitized, word
from harness.sources import PROGRAMS, compile_to
from workloads.workload import FACTOR, SOURCE

SHAPE = ["--grid", "n/4+1", "--block", "64"]
RESHAPED = Seen(2, n=9, grid=(3, 1, 1), block=(64, 1, 1))


def version(number):
    return ["--", f"-DVERSION={number}"]


def idle_target(rig, *cubins, **options):
    """It has a context, and no module."""
    target = LaunchTarget(rig, *cubins, load=False, **options)
    attach(rig, target)
    return target


def first_launch(target, module=0, file=0, **options):
    target.do("load", module=module, file=file)
    return target.launch(module=module, **options)


def listing(rig, *flags):
    return [(p["id"], p["state"], p["parent"]) for p in rig.cli("patches", *flags)["patches"]]


def failures(rig):
    waits = [patch["wait"] for patch in rig.cli("patches")["patches"] if patch["wait"]]
    return [failure for wait in waits for failure in wait["failures"]]


def source_file(rig, text):
    (rig.folder / "new.cu").write_text(text)
    return rig.folder / "new.cu"


def patch_file(rig):
    """It edits `bystander`, also by an inserted line, and reshapes and replaces `report`."""
    target = idle_target(rig)
    assert first_launch(target) == Seen(1) and target.launch(kernel="bystander") == Seen(BYSTANDER)
    lines = rig.cli("disasm", "bystander")["instructions"]
    (line,) = (line for line in lines if line["text"].rstrip(" ;").endswith(f", {BYSTANDER:#x}"))
    rig.cli("write", f"bystander+{int(line['offset'], 16) + 4}", word(BYSTANDER + 1))
    rig.cli("write", "bystander+0x10", "--insert", "--asm", "NOP")
    rig.cli("replace", "report", SHAPES, *SHAPE, *version(2))
    rig.cli("export", path := rig.folder / "my fix.json")
    rig.cli("detach")
    target.target.stop()
    return path


def runs_the_file(target, module=0):
    edited = first_launch(target, module, kernel="bystander")
    return (edited, target.launch(module=module, n=9)) == (Seen(BYSTANDER + 1), RESHAPED)


def test_a_replacement_binds_each_copy_once_before_its_first_launch(rig):
    target = idle_target(rig)
    text = rig.run("replace", "--wait", "report", SHAPES, *SHAPE, *version(3))
    reshaped = RESHAPED._replace(version=3)
    assert text.startswith(f"patch 1 waiting: to replace report from {SHAPES}, with --grid")
    assert first_launch(target, kernel="bystander") == Seen(BYSTANDER)
    assert listing(rig) == [(1, "waiting", None)]
    target.do("assign", name="gain", value=7)
    assert target.launch(n=9) == reshaped._replace(gain=7)
    assert "1 launch ran it; bound by patch 1" in rig.run("patches")

    rig.cli("revert", 2)
    target.do("load", module=1)
    assert target.replay(target.graph(module=1, captured=True, n=9)) == [reshaped]
    assert target.launch() == Seen(1, gain=7)
    target.do("unload", module=0)
    assert first_launch(target, n=9) == reshaped
    assert listing(rig) == [(1, "waiting", None), (3, "applied", 1), (4, "applied", 1)]
    target.do("unload", module=0)
    assert first_launch(target, n=9) == reshaped

    assert rig.cli("revert", 1)["reverted"] == [1, 3, 5]
    assert {target.launch(), target.launch(module=1), first_launch(target, 2)} == {Seen(1)}
    assert rig.state()["holds"] == 0


def test_what_is_loaded_binds_at_once_and_a_newer_wait_supersedes(rig):
    target = idle_target(rig)
    assert first_launch(target) == Seen(1)
    result = rig.cli("replace", "--wait", "report", shapes(2))
    assert [item["patch"] for item in result["replacements"]] == [1]
    assert target.launch() == Seen(2) and listing(rig) == [(1, "applied", 2), (2, "waiting", None)]
    assert rig.cli("replace", "--wait", "report", shapes(2), "--from=roomy")["superseded"] == [1, 2]
    assert {target.launch(), first_launch(target, 1)} == {Seen(22)}
    rig.cli("revert", 4)
    assert {target.launch(), target.launch(module=1)} == {Seen(1)} and listing(rig) == []


def test_many_threads_that_arrive_together_all_run_the_new_code(rig):
    target = idle_target(rig)
    rig.cli("replace", "--wait", "ordered", shapes(2))
    target.do("load")
    target.do("start", threads=6, replaying=3)
    target.do("await")
    for turns in target.stop_threads():
        assert turns == (turns.launched, turns.launched, 0, {(2, 1)})


def test_a_whole_file_waits_for_the_kernels_that_are_not_loaded(sim):
    target = idle_target(sim)
    assert first_launch(target) == Seen(1)
    result = sim.cli("replace", "--wait", SHAPES, *version(3))
    assert [item["name"] for item in result["replacements"]] == ["pointed", "report"]
    names = {name for patch in result["waiting"] for name in patch["wait"]["kernels"]}
    assert {"ncclDevKernel_report", "variant<2>"} <= names and not {"report", "bystander"} & names
    assert not any("old code" in warning for warning in result["warnings"])
    assert target.launch(kernel="ncclDevKernel_report") == Seen(203)
    sim.cli("revert", "--all")
    assert [target.launch(), target.launch(kernel="ncclDevKernel_report")] == [Seen(1), Seen(201)]


def test_other_parameters_and_an_entry_jump_wait_too(sim):
    target = idle_target(sim)
    reorder = ["--from", "reordered", "--args", "wide,n,log", *version(2)]
    sim.cli("replace", "--wait", "report", SHAPES, *reorder)
    sim.cli("replace", "--wait", "ncclDevKernel_report", shapes(2), "--strategy", "entry-jump")
    assert first_launch(target, n=5, wide=6) == Seen(32, n=5, wide=6)
    assert target.launch(kernel="ncclDevKernel_report") == Seen(202)
    strategies = [patch["strategy"] for patch in sim.cli("patches")["patches"]]
    assert strategies == [None, None, "redirect", "entry-jump"] and sim.state()["holds"] == 0


def test_a_template_gets_the_instance_that_is_named(sim):
    idle_target(sim)
    source = source_file(sim, "template <int N> __global__ void fill(int *out) { *out = N; }")
    (patch,) = sim.cli("replace", "--wait", "fill<4>", source)["waiting"]
    assert patch["wait"]["kernels"] == ["fill<4>"]
    assert ".entry _Z4fillILi4EEvPi" in sim.cli("export")["kernels"][0]["replacement"]["ptx"]
    assert "template arguments" in sim.refused("no_kernel", "replace", "--wait", "fill", source)


def test_a_failure_admits_the_launch_and_shows(rig):
    target = idle_target(rig)
    source = source_file(rig, 'extern "C" __global__ void report(int *out) { *out = 0; }')
    rig.cli("replace", "--wait", "report", source)
    assert first_launch(target) == target.launch() == Seen(1)
    (failure,) = failures(rig)
    assert failure.startswith("report runs its old code: ") and "parameter layout" in failure
    assert failure in rig.run("patches")
    log = (rig.folder / "cudalive/cudalived.log").read_text()
    assert f"process {target.pid}, patch 1: report runs its old code" in log
    rig.cli("shutdown")
    attach(rig, target)
    assert failures(rig) == [failure]


def test_what_cannot_wait_is_refused_with_a_next_step(sim):
    target = idle_target(sim)
    (sim.folder / "kernels.py").touch()
    (sim.folder / "triton.ptx").write_text(
        ".version 8.0\n.target sm_80\n.address_size 64\n"
        ".extern .shared .b8 global_smem[];\n.visible .entry report() { ret; }\n"
    )
    program = sim.build / "tests/programs/runtime_target"
    for name, words, advice in [
        ("compile_error", ["report", source_file(sim, "no C++")], "new.cu"),
        ("incompatible", ["report", "kernels.py"], "export that patch"),
        ("incompatible", ["report", "triton.ptx"], "export that patch"),
        ("not_loaded", ["once", program], ".cubin file"),
        ("no_kernel", ["repor", shapes(2)], "whole name"),
        ("not_loaded", ["reordered", shapes(2), "--args", "arg3,arg1,arg0"], "--from"),
        ("invalid_params", ["report", shapes(2), "--grid", "nothing"], "nothing"),
        ("invalid_params", ["0x1000", shapes(2)], "name of the kernel"),
        ("invalid_params", [shapes(2), "--block", "64"], "name one"),
    ]:
        assert advice in sim.refused(name, "replace", "--wait", *words, status=None), words
    sim.cli("attach", target.pid, "--route", "debugger")
    message = sim.refused("no_fast_route", "replace", "--wait", "report", shapes(2))
    assert "needs the agent" in message and listing(sim) == []


def test_a_patch_file_waits_and_outlives_the_daemon(rig):
    path = patch_file(rig)
    target = idle_target(rig, shapes(), shapes(3))
    assert rig.run("apply", "--wait", path).startswith("patch 1 waiting: to edit bystander\n")
    assert rig.cli("export") == json.loads(path.read_text())
    assert runs_the_file(target) and rig.state()["holds"] == 0
    rig.cli("revert", 4)

    os.kill(daemon := rig.cli("status")["pid"], signal.SIGKILL)
    wait_for(lambda: not alive(daemon), "the daemon goes on")
    assert first_launch(target, 1) == Seen(1)
    attach(rig, target)
    assert [target.launch(), target.launch(module=1, n=9)] == [Seen(1), RESHAPED]
    assert runs_the_file(target, 2) and failures(rig) == []
    assert first_launch(target, 3, file=1) == Seen(3)
    assert {"other code" in failure for failure in failures(rig)} == {True}

    rig.cli("revert", 1, 2)
    assert listing(rig) == []
    assert {target.launch(module=module) for module in range(3)} == {Seen(1)}
    assert {target.launch(module=module, kernel="bystander") for module in (0, 2)} == {
        Seen(BYSTANDER)
    }


def test_no_launch_waits_while_detached_and_an_export_keeps_the_wait(sim):
    target = idle_target(sim)
    sim.cli("replace", "--wait", "report", SHAPES, *SHAPE, *version(2))
    sim.cli("export", path := sim.folder / "fix.json")
    (warning,) = sim.cli("detach")["warnings"]
    assert "do not bind while" in warning and first_launch(target) == Seen(1)
    (warning,) = sim.cli("attach", target.pid, "--route", "debugger")["warnings"]
    assert "do not bind without the agent" in warning
    sim.cli("attach", target.pid, "--route", "agent")
    assert target.launch(n=9) == RESHAPED
    sim.cli("revert", "--all")
    assert target.launch() == Seen(1)

    assert "with --wait" in sim.refused("bad_format", "apply", path)
    sim.cli("apply", "--wait", path)
    assert listing(sim) == [(3, "waiting", None), (4, "applied", 3)]
    assert target.launch(n=9) == first_launch(target, 1, n=9) == RESHAPED


def test_a_held_launch_goes_on_when_the_daemon_dies(sim):
    target = idle_target(sim)
    sim.cli("replace", "--wait", "report", shapes(2))
    daemon = sim.cli("status")["pid"]
    target.do("load")
    sim.faults.arm("cuModuleLoadData", stall=True)
    target.target.send("launch")
    sim.faults.await_stall()
    os.kill(daemon, signal.SIGKILL)
    sim.faults.release()
    assert target.target.line(20) == "= 0" and target.seen() == [Seen(1)]


def test_a_group_stays_attached_while_its_patches_wait(sim):
    cubin = sim.folder / "shapes.cubin"
    cubin.write_bytes(shapes().read_bytes())
    early, late = LaunchTarget(sim, cubin), LaunchTarget(sim, cubin, load=False)
    assert early.launch() == Seen(1)
    text = sim.run("replace", "--wait", "report", shapes(2), "--match", cubin)
    assert text.count("waits to replace report") == 2 and text.count("replaced report") == 1
    assert early.launch() == first_launch(late) == Seen(2)

    # Each check loads the new kernel once, and the first change loads it again.
    sim.faults.arm("cuModuleLoadData", skip=2, stall=True)
    change = sim.start_cli("replace", "--wait", "report", shapes(2), "--grid=5", "--match", cubin)
    sim.faults.await_stall()
    first, second = sorted([early, late], key=lambda target: target.pid)
    second.target.stop()
    sim.faults.release()
    assert "rolled back" in change.communicate(timeout=60)[0].decode()
    assert first.launch() == first_launch(first, 1) == Seen(2)


def test_a_dry_run_checks_what_it_can_before_the_first_launch(rig):
    target = idle_target(rig)
    other = source_file(rig, 'extern "C" __global__ void report(int *out) { *out = 0; }')

    def rehearse(*words):
        result = rig.cli("replace", "--dry-run", "report", *words)
        (item,) = result["replacements"]
        assert item["differs"] and item["size"] and item["patch"] is None
        return item["shape"], " ".join(result["warnings"])

    assert "only compiled" in rehearse(other)[1]
    assert "arg1" in rehearse(SHAPES, *SHAPE, *version(2))[0]
    rig.refused("no_kernel", "replace", "--dry-run", "missing", other)
    target.do("load")
    if rig.simulated or not rig.cli("kernels", "report", "--loaded")["kernels"]:
        assert "against its module" in rehearse(shapes(2))[1]
    assert "parameter layout" in rig.refused(
        "incompatible", "replace", "--dry-run", "report", other
    )
    assert rig.cli("replace", "--dry-run", "--wait", "report", shapes(2))["waiting"] == []
    assert target.launch() == Seen(1) and listing(rig) == []


def test_the_python_client_reverts_a_wait_with_its_patches(sim):
    target = LaunchTarget(sim, load=False)
    script = """
import cudalive, sys
with cudalive.attach(int(sys.argv[1])) as target:
    print(target.replace(sys.argv[2], "report", wait=True).ids, flush=True)
    input()
print("done", flush=True)
"""
    python = sim.python(script, target.pid, shapes(2))
    assert python.line() == "[1]" and first_launch(target) == Seen(2)
    assert python.tell("") == "done" and target.launch() == Seen(1)


# Its children get ignored SIGCHLDs, and another working folder.
LAUNCHER = ["sh", "-c", 'trap "" CHLD; cd /; exec "$@"', "sh"]


def test_run_patches_every_process_from_its_first_launch(rig):
    path = patch_file(rig)
    kernels = json.loads(path.read_text())["kernels"]
    files = [rig.folder / f"part{i}.json" for i in range(len(kernels))]
    for file, kernel in zip(files, kernels, strict=True):
        file.write_text(json.dumps(json.loads(path.read_text()) | {"kernels": [kernel]}))
    rig.cli("shutdown")
    run = [rig.build / "cudaliv", "run", *(f"--apply={file.name}" for file in files), "--"]
    # Each starts before the others have answered, so they race to start the daemon.
    targets = [LaunchTarget(rig, wrapper=[*run, *LAUNCHER], load=None) for _ in range(3)]
    assert all(map(runs_the_file, targets))
    assert {target["holds"] for target in rig.cli("status")["targets"]} == {0}
    rig.cli("revert", "--all", "-p", targets[0].pid)
    assert [targets[0].launch(), targets[1].launch(n=9)] == [Seen(1), RESHAPED]


def test_run_checks_its_file_first_and_fails_cuinit_without_its_patches(sim):
    path, marker = sim.folder / "fix.json", sim.folder / "started"
    edit = {"offset": "0x10", "before": "00", "after": "01"}
    kernel = {"name": "report", "size": 128, "sha256": "00" * 32, "changes": [edit]}
    whole = {"format": "cudalive-patches", "version": 1, "kernels": [kernel]}
    assert "fix.json" in sim.run("run", "--apply", path, "touch", marker, status=1)
    for damaged, cause in [
        (whole | {"version": 9}, "version 9"),
        (whole | {"kernels": [kernel | {"sha256": "00"}]}, "64 digits"),
    ]:
        path.write_text(json.dumps(damaged))
        assert cause in sim.run("run", "--apply", path, "touch", marker, status=1)
    assert not marker.exists() and not sim.answers()

    path.write_text(json.dumps(whole))
    argv = ["run", "--apply", path, sim.build / "tests/programs/launch_target", shapes()]
    text = sim.run(*argv, env={"CUDALIVE_ROUTE": "debugger"}, status=1, input=b"show\n")
    assert f"did not get {path}" in text and "cuInit fails" in text and "= " not in text


def file_without_changes(rig):
    kernel = {"name": "report", "size": 128, "sha256": "00" * 32, "changes": []}
    path = rig.folder / "fix.json"
    path.write_text(json.dumps({"format": "cudalive-patches", "version": 1, "kernels": [kernel]}))
    return path


def test_run_ends_a_process_whose_cuinit_cannot_be_hooked(sim):
    library, path = sim.folder / "libcuda.so.1", file_without_changes(sim)
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-Wl,-soname,libcuda.so.1", "-o", library]
    subprocess.run(compiler, input=b"int cuInit(unsigned flags) { return 0; }", check=True)
    script = "import ctypes, sys; print('gave', ctypes.CDLL(sys.argv[1]).cuInit(0))"
    program = [sys.executable, "-c", script, library]
    assert sim.run("run", *program) == "gave 0\n"
    text = sim.run("run", "--apply", path, *program, status=1)
    assert "cannot be hooked" in text and "gave" not in text


THREADS = """
import ctypes, os, subprocess, sys, threading
cuda = ctypes.CDLL("libcuda.so.1")
def start():
    assert cuda.cuInit(0) == 0
    listed = subprocess.check_output([sys.argv[1], "patches", "-p", str(os.getpid())])
    os.write(1, b"%d " % listed.count(b"waiting"))
if "again" in sys.argv:
    sys.exit(start())
if not os.fork():
    threads = [threading.Thread(target=start) for _ in range(3)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    os.execv(sys.executable, [*sys.orig_argv, "again"])
os.wait()
print(flush=True)
"""


@pytest.mark.plain_build
def test_run_holds_every_thread_of_a_fork_and_follows_an_exec(rig):
    if rig.simulated and is_sanitized():
        pytest.skip("Python cannot load a test double that was built with sanitizers")
    path = file_without_changes(rig)
    cudaliv = rig.build / "cudaliv"
    argv = [cudaliv, "run", "--apply", path, sys.executable, "-c", THREADS, cudaliv]
    assert rig.program(argv).line() == "1 1 1 1"


def test_two_ranks_of_pytorch_run_a_file_from_their_first_launch(gpu):
    """The file edits a kernel of PyTorch's, and replaces one of the program's own."""
    program = [PROGRAMS / "rank_target.py", compile_to(SOURCE)]
    alone = Talker(gpu, sys.executable, *program, env={"RANK": ""}).ready()
    before = json.loads(alone.ask(""))
    alone.attach()
    command(gpu, "write", *hardsigmoid_edit(gpu))
    source = source_file(gpu, SOURCE.read_text().replace(f"{FACTOR}f", "5.0f"))
    command(gpu, "replace", "scale", source, "--block", "64", "--grid", "grid.x*4")
    after = json.loads(alone.ask(""))
    assert (before["factors"], after["factors"]) == ([FACTOR], [5.0])
    assert before["digest"] != after["digest"]
    command(gpu, "export", path := gpu.folder / "fix.json")
    command(gpu, "detach", "--revert")
    assert json.loads(alone.ask("")) == before
    alone.target.stop()
    command(gpu, "shutdown")

    # Unlike --standalone, this needs no host name that resolves.
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    run = gpu.start_cli("run", "--apply", path, "--", *torchrun, *program, stderr=subprocess.STDOUT)
    said = run.communicate(timeout=120)[0].decode()
    assert run.returncode == 0, said
    seen = [json.loads(Path(gpu.folder, f"rank{rank}.json").read_text()) for rank in range(2)]
    assert seen == [after, after], said


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
