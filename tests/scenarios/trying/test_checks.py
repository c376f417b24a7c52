"""replace and watch run their new code in the sandbox first."""

import os
import signal

from harness.board import wait_for
from harness.redirects import Watch
from harness.trials import ENDLESS, PLANTED, STRAY, Tried, planted, sandboxes


def check_of(rig, *arguments):
    (check,) = rig.cli("replace", *arguments)["checks"]
    return check


def test_a_change_of_results_is_reported_and_applied(rig):
    program = Tried(rig)
    text = rig.run("replace", "scale", program.edited("out[i] = in[i] * 5;"))
    assert "scale was checked: 16 f32 values of argument 1 (out) differ, by up to 32; " in text
    assert "times as long\npatch 1 applied" in text
    assert program.ask()["values"] == [5, 10, 15, 20]
    (sandbox,) = sandboxes(rig)
    # No launch is needed any more, and the sandbox stays.
    program.ask("pause")
    check = check_of(rig, "scale", program.edited("out[i] = in[i] + in[i] * 2;"))
    assert (check["verdict"], check["trusted"], sandboxes(rig)) == ("same", True, [sandbox])
    os.kill(sandbox, signal.SIGKILL)
    wait_for(lambda: not sandboxes(rig), "the sandbox lives on")
    assert check_of(rig, "scale", program.edited("out[i] = in[i];"))["verdict"] == "different"
    rig.cli("revert", "--all")
    assert program.is_as_before()


def test_a_fault_and_a_hang_are_refused(rig):
    program = Tried(rig)
    new = program.edited(STRAY)
    message = rig.refused("check_failed", "replace", "scale", new)
    assert "the new code faults" in message and "cudaliv try shows where" in message
    assert "hangs" in rig.refused("check_failed", "replace", program.edited(ENDLESS), "--dry-run")
    assert program.is_as_before() and not rig.cli("patches")["patches"]


def test_a_fault_in_the_sandbox_keeps_the_debugger_from_the_programs_beside_it(rig):
    program, neighbour = Tried(rig), Tried(rig)
    rig.refused("check_failed", "replace", program.edited(ENDLESS), "-p", program.pid)
    rig.cli("warps", "-p", program.pid)
    rig.refused("check_failed", "replace", program.edited(STRAY), "-p", program.pid)
    rig.cli("shutdown")
    rig.daemon()
    for pid in program.pid, neighbour.pid:
        message = rig.refused("driver_error", "warps", "-p", pid)
        assert f"cudaliv attach {pid} --route debugger" in message
    assert [target["holds"] for target in rig.cli("status")["targets"]] == [0, 0]
    rig.cli("replace", program.edited("out[i] = in[i] * 5;"), "-p", program.pid)
    assert program.ask()["values"] == [5, 10, 15, 20]
    rig.cli("revert", "--all", "-p", program.pid)
    assert program.is_as_before() and neighbour.is_as_before()
    assert rig.cli("warps", "-p", Tried(rig).pid)["route"] == "debugger"


def test_the_debugger_can_be_asked_for_after_a_fault_in_the_sandbox(sim):
    program = Tried(sim)
    file = program.capture()
    sim.cli("try", file, program.edited(STRAY), status=7)
    sim.refused("driver_error", "warps")
    sim.cli("attach", program.pid, "--route", "debugger")
    assert sim.cli("warps")["route"] == "debugger" and program.is_as_before()


def test_watch_goes_on_after_a_refusal(rig):
    program = Tried(rig, "scale", "--graph")
    source = program.edited()
    watch = Watch(rig, source)
    refusal = watch.save(program.edited(STRAY, "stray.cu").read_text())
    assert refusal["error"]["data"]["name"] == "check_failed" and program.is_as_before()
    result = watch.save(program.edited("out[i] = in[i] * 5;", "five.cu").read_text())
    assert result["checks"][0]["verdict"] == "different"
    assert program.ask()["values"] == [5, 10, 15, 20]
    rig.cli("revert", "--all")
    assert program.is_as_before()


def test_a_check_that_is_not_possible_says_why(sim):
    program = Tried(sim)
    program.ask("pause")
    text = sim.run("replace", "scale", program.edited("out[i] = in[i] * 5;"))
    assert "scale was not checked: no launch came in 1000 ms\npatch 1 applied" in text
    assert program.ask("resume")["values"] == [5, 10, 15, 20]
    sim.faults.used_mib = 81920 - 900
    check = check_of(sim, "scale", program.edited("out[i] = in[i] * 6;"))
    assert check["verdict"] == "unchecked" and "has 900 MiB free" in check["reason"]
    sim.faults.used_mib = 0
    assert check_of(sim, "scale", program.edited("out[i] = in[i] * 7;"))["trusted"]
    assert not sim.cli("replace", program.edited("out[i] = in[i] * 8;"), "--no-check")["checks"]
    assert program.ask()["values"] == [8, 16, 24, 32]
    sim.cli("revert", "--all")
    sim.cli("attach", program.pid, "--route", "debugger")
    assert "only the agent" in check_of(sim, "scale", program.edited("out[i] = 1;"))["reason"]
    sim.cli("revert", "--all")
    assert program.is_as_before()


def test_a_capture_that_is_not_trusted_does_not_refuse_sound_code(sim):
    for kernel, verdict in ("wild", "unchecked"), ("idle", "same"):
        program = Tried(sim, kernel)
        check = check_of(sim, kernel, program.edited(), "-p", program.pid, "--", "-DGAIN=4.0f")
        assert (check["verdict"], check["trusted"]) == (verdict, False) and check["reason"]


def test_the_sandbox_makes_way(sim):
    program = Tried(sim)
    for gain, crowd_out in enumerate(["memory", "program"], 4):
        assert check_of(sim, "scale", program.edited(f"out[i] = in[i] * {gain};"))["trusted"]
        assert len(sandboxes(sim)) == 1 and len(sim.cli("ps")["processes"]) >= 1
        if crowd_out == "memory":
            sim.faults.used_mib = 81920 - 100
        else:
            program.target.stop()
        wait_for(lambda: not sandboxes(sim), f"the sandbox stays, despite the {crowd_out}")
        sim.faults.used_mib = 0


def test_the_program_lives_through_each_planted_fault_and_hang(gpu):
    program, text = planted(gpu), PLANTED.read_text()
    (source := gpu.folder / "planted.cu").write_text(text)
    watch = Watch(gpu, source)
    small = text.replace('extern "C"', '// cudalive: --shared 1024\nextern "C"')
    saves = {"#define OUT_OF_BOUNDS\n" + text: "faults", small: "faults"}
    for save, word in (saves | {"#define ENDLESS\n" + text: "hangs"}).items():
        message = watch.save(save)["error"]["message"]
        print(message)
        assert f"the new code {word}" in message and program.is_as_before()
    assert watch.save("#define LOW_PRECISION\n" + text)["checks"][0]["verdict"] == "different"
    assert not program.is_as_before()
    gpu.cli("revert", "--all")
    assert program.is_as_before()
