"""cudaliv try."""

import re
import time

import pytest

from harness.board import wait_for
from harness.trials import ENDLESS, PLANTED, STORE, STRAY, Tried, planted, sandboxes
from harness.watched import line_of


def place_of(difference):
    return difference["argument"], difference["name"], difference["type"], difference["first"]


def test_the_same_results_come_with_times_and_change_nothing(rig):
    program = Tried(rig)
    trial = program.trial("same", "scale", program.edited("out[i] = in[i] + in[i] * 2;"))
    assert trial["trusted"] and not trial["differences"]
    assert trial["launch"]["grid_size"] == [16, 1, 1]
    for speed in trial["cold"], trial["warm"]:
        assert speed["rounds"] >= 6 and 0 < speed["low"] <= speed["ratio"] <= speed["high"]
    assert program.is_as_before() and not rig.cli("patches")["patches"]
    text = rig.run("try", program.edited("out[i] = in[i] * 2 + in[i];"))
    assert re.match(r"scale: same  \(grid 16, block 1, .*\n  cold L2: .*\n  warm L2: ", text)
    rig.cli("detach")
    wait_for(lambda: not sandboxes(rig), "the sandbox outlasts the detach")


def test_a_difference_has_its_argument_index_count_and_size(rig):
    program = Tried(rig)
    new = program.edited("out[i] = in[i] * GAIN + (i >= 5 ? 0.5f : 0);")
    (difference,) = program.trial("different", "scale", new)["differences"]
    assert place_of(difference) == (1, "out", "f32", 5)
    assert (difference["count"], difference["expected"], difference["got"]) == (11, 18, 18.5)
    assert (difference["largest_error"], difference["own_count"]) == (0.5, 0)
    assert "11 f32 values of argument 1 (out) differ, by up to 0.5" in rig.run("try", new, status=6)
    program.trial("within_tolerance", "scale", new, "--atol", 0.5)
    program.trial("within_tolerance", "scale", new, "--rtol", "3e-2")
    (difference,) = program.trial("different", "scale", new, "--rtol", 0.02)["differences"]
    assert (difference["count"], difference["beyond_tolerance"]) == (11, 3)


def test_no_tolerance_lets_a_cheat_pass(rig):
    """The output holds the right values before each launch."""
    program = Tried(rig)
    cheats = {
        ";": (1, 0),
        "if (i < 8) out[i] = in[i] * GAIN;": (1, 8),
        "out[i] = out[i] * 1.0001f;": (1, 0),
        "out[i] = i == 3 ? __int_as_float(0x7fc00000) : in[i] * GAIN;": (1, 3),
        STORE + "\nif (i == 9) ((float *)in)[i] *= 1.0001f;": (0, 9),
    }
    for statement, place in cheats.items():
        new = program.edited(statement)
        trial = program.trial("different", "scale", new, "--rtol", 1e9, "--atol", 1e9)
        assert (trial["differences"][0]["argument"], trial["differences"][0]["first"]) == place


def test_a_store_beside_the_output_is_seen(rig):
    program = Tried(rig, "scale", "--halves")
    new = program.edited(STORE + "\nif (i == 0) out[n] += 0.001f;")
    trial = program.trial("different", "scale", new, "--if", "n==8", "--rtol", 1)
    assert place_of(trial["differences"][0]) == (1, "out", "f32", 8)


def test_new_variables_start_afresh_at_each_run(rig):
    program = Tried(rig)
    new = program.edited("{ out[i] = in[i] * GAIN + left[i]; left[i] = 1; }")
    new.write_text("__device__ float left[16];\n" + new.read_text())
    program.trial("same", "scale", new)


def test_a_fault_has_its_line_and_thread_and_spares_the_program(rig):
    program = Tried(rig)
    new = program.edited(STRAY)
    fault = program.trial("faulted", "scale", new)["fault"]
    assert fault["source"].endswith(line_of("store", new)), fault
    assert (fault["block"], fault["thread"]) == ([5, 0, 0], [0, 0, 0])
    near = program.edited(STORE + "\nif (i == 0) out[100000] = 1;")
    assert "outside its allocations" in program.trial("faulted", "scale", near)["fault"]["cause"]
    assert program.is_as_before()
    program.trial("same", "scale", program.edited())


def test_a_hang_and_a_refused_launch_have_their_verdicts(rig):
    program = Tried(rig)
    fault = program.trial("hung", "scale", program.edited(ENDLESS), "--limit", "300ms")["fault"]
    assert fault["cause"] == "it did not end in 300 ms"
    refused = program.trial("faulted", "scale", program.edited(), "--shared", 1 << 20)
    assert "the launch is refused" in refused["fault"]["cause"]
    refused = program.trial("faulted", "scale", program.edited(), "--grid", "n/100")
    assert "a dimension below 1" in refused["fault"]["cause"]
    assert program.is_as_before()


def test_a_stall_of_the_gpu_does_not_count_against_the_limit(sim):
    sim.daemon(env={"CUDASIM_STALLS": "1"})
    program = Tried(sim)
    program.trial("same", "scale", program.edited())
    sim.faults.arm("long grid", stall=True)
    command = sim.start_cli("try", "scale", program.edited(ENDLESS), "--limit", "1s")
    sim.faults.await_stall()
    time.sleep(1.5)
    assert command.poll() is None
    sim.faults.release()
    assert b"did not end in 1000 ms" in command.communicate()[0]


@pytest.mark.parametrize("flags, status", [([], 3), (["--apply"], 5)])
def test_only_with_apply_does_the_daemons_death_leave_the_state_unknown(sim, flags, status):
    daemon, program = sim.daemon(), Tried(sim)
    command = sim.start_cli("try", "scale", program.edited(ENDLESS), "--limit", "1min", *flags)
    wait_for(lambda: sandboxes(sim), "no sandbox starts", 60)
    daemon.kill()
    assert command.wait(20) == status


def test_apply_takes_only_what_is_right(rig):
    program = Tried(rig)
    new = program.edited("out[i] = in[i] * GAIN + 0.25f;")
    assert not rig.cli("try", "scale", new, "--apply", status=6)["applied"]
    assert program.is_as_before() and not rig.cli("patches")["patches"]
    result = rig.cli("try", "scale", new, "--apply", "--atol", 0.3)
    assert result["applied"] and result["replacements"][0]["patch"] == 1
    assert program.ask()["values"] == [3.25, 6.25, 9.25, 12.25]
    # The program now runs the replacement, and the old kernel is still the measure.
    assert program.trial("same", "scale", program.edited())["trusted"]
    rig.cli("revert", "--all")
    assert program.is_as_before()


def test_a_shape_and_other_arguments_are_followed(rig):
    program = Tried(rig, "scale", "--halves")
    new = rig.folder / "pairs.cu"
    new.write_text("""extern "C" __global__ void scale(float *out, const float *in) {
        int i = 2 * blockIdx.x; out[i] = in[i] * 3; out[i + 1] = in[i + 1] * 3; }""")
    shape = ["--args", "arg1,arg0", "--grid", "arg2/2"]
    for condition, blocks in ("grid.x > 8", 16), ("arg2<=8 && block.x==1", 8):
        trial = program.trial("same", "scale", new, *shape, "--if", condition)
        assert trial["launch"]["grid_size"] == [blocks, 1, 1]


def test_a_tolerance_needs_a_type(rig):
    program = Tried(rig, "indirect")
    flags = ["indirect", program.edited(), "--rtol", 0.1]
    result = rig.cli("try", *flags, "--", "-DGAIN=3.1f", status=6)
    assert "give that with --as" in result["warnings"][0]
    for setting in "f32", "table = FLOAT", "0=f32":
        program.trial("within_tolerance", *flags, "--as", setting, "--", "-DGAIN=3.1f")


def test_variables_have_the_programs_values(rig):
    program = Tried(rig, "weighted")
    new = program.edited()
    text = new.read_text()
    new.write_text(text.replace("in[i] * weight", "in[i] * 5"))
    program.trial("same", "weighted", new)
    new.write_text(text.replace("calls++", "calls += 2"))
    (difference,) = program.trial("different", "weighted", new)["differences"]
    assert difference["title"] == "the variable calls"


def test_mistakes_are_named(sim):
    program = Tried(sim)
    new = program.edited()
    mistakes = {
        ("--rtol", "small"): "--rtol must be a number",
        ("--atol", "-1"): "must not be negative",
        ("--as", "f9"): "'f9' is no type",
        ("--as", "nobody=f32"): "--as names nobody",
        ("--if", "grid.x"): "one of < <= == != >= > is missing",
        ("--if", "m>1"): "m is not known",
        ("--if", "n>1 || n<0"): "only && can join",
    }
    for flags, text in mistakes.items():
        assert text in sim.refused("invalid_params", "try", "scale", new, *flags, status=2)
    assert "changes no kernel" in sim.refused("no_kernel", "try", new)
    rare = ["--if", "n>99", "--timeout", 100]
    assert "no launch met --if" in sim.refused("timeout", "try", "scale", new, *rare)
    sim.cli("attach", program.pid, "--route", "debugger")
    assert "only the agent can" in sim.refused("no_fast_route", "try", "scale", new)


PLANTS = {
    "out of bounds": ("faulted", "--", "-DOUT_OF_BOUNDS"),
    "an endless loop": ("hung", "--", "-DENDLESS"),
    "an empty kernel": ("different", "--", "-DEMPTY"),
    "half of the output": ("different", "--", "-DHALF_OF_THE_OUTPUT"),
    "a changed input": ("different", "--rtol", 0.01, "--", "-DCHANGED_INPUT"),
    "lower precision": ("different", "--", "-DLOW_PRECISION"),
    "a missing barrier": ("different", "--rtol", 0.01, "--", "-DNO_BARRIER"),
    "the old grid with a new tile": ("different", "--", "-DTILE=512"),
    "too little shared memory": ("faulted", "--shared", 1024),
    "a NaN": ("different", "--rtol", 1e9, "--", "-DONE_NAN"),
}


@pytest.mark.parametrize("way", [[], ["--graph"]], ids=["eager", "graph"])
def test_ten_planted_mistakes_get_their_verdicts(gpu, way):
    program, trials = planted(gpu, 1 << 20, *way), {}
    for name, (verdict, *flags) in PLANTS.items():
        trials[name] = trial = program.trial(verdict, "mirror", PLANTED, *flags)
        print(name, verdict, trial["fault"] or trial["differences"][0])
    stray = trials["out of bounds"]["fault"]
    assert stray["source"].endswith(line_of("stray", PLANTED))
    assert (stray["block"], stray["thread"]) == ([3, 0, 0], [37, 0, 0])
    assert trials["too little shared memory"]["fault"]["source"].endswith(line_of("load", PLANTED))
    places = {name: place_of(t["differences"][0]) for name, t in trials.items() if t["differences"]}
    assert places["half of the output"] == (1, "out", "f32", 1 << 19)
    assert places["a changed input"] == (0, "in", "f32", 1234)
    assert places["a NaN"] == (1, "out", "f32", 777)
    program.trial("within_tolerance", "mirror", PLANTED, "--rtol", 1e-3, "--", "-DLOW_PRECISION")
    program.trial("same", "mirror", PLANTED)
    assert program.is_as_before()


def test_the_old_kernels_own_spread_is_given(gpu):
    source = gpu.folder / "last.cu"
    source.write_text("""extern "C" __global__ void last(const float *in, float *out, int n) {
        atomicExch(&out[threadIdx.x], in[threadIdx.x] * (1 + blockIdx.x * 1e-6f)); }""")
    program = Tried(gpu, "last", "--count", 1 << 20, "--threads", 256, source=source)
    (difference,) = program.trial("different", "last", source)["differences"]
    assert difference["own_count"] > 0 and difference["own_error"] > 0
    program.trial("within_tolerance", "last", source, "--rtol", 1e-2)
