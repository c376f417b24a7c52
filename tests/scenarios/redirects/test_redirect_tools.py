"""The other commands, on a kernel that is redirected."""

import json
import select

import pytest

import cudalive
from harness.agent import attach, by_agent
from harness.board import FIRST, wait_for
from harness.launches import LaunchTarget, Seen, attached_target, redirect, shapes
from harness.listing import Listing
from harness.rig import word
from harness.rpc import request
from harness.sources import PROGRAMS, compile_to
from harness.workspace import build, save

SHAPE = ["--args", "arg3,uint32(arg1+1),arg0", "--grid", "2*grid.x"]
REORDERED = ["--from", "reordered", *SHAPE]
MARKED = f"""
#include "{PROGRAMS}/shapes.cu"
__device__ uint32_t newcomer = 77;
extern "C" __global__ void marked(uint64_t wide, uint32_t n, struct log *log)
{{
	tell(log, {FIRST}, n, newcomer, wide);
}}
"""
CANCEL = {"jsonrpc": "2.0", "method": "request.cancel"}
DAWDLE = PROGRAMS / "dawdle.cu"
SEPARATE = """
#include "board.h"
__device__ unsigned extra[2] = { 5, 5 };
extern "C" __global__ void once(board *b) { b->first[blockIdx.x] = FIRST + extra[0]; }
"""
LIKE_TRITON = """.version 7.8
.target sm_70
.address_size 64
.extern .shared .align 16 .b8 global_smem[];
.visible .entry report(.param .u64 log, .param .u32 n, .param .u16 small, .param .u64 wide)
{
    st.volatile.shared.u32 [global_smem], 1;
}
"""
HOOK = """
__device__ unsigned bias, newcomer;
__constant__ unsigned gain;
__device__ void look(cudalive_hit &hit) {
	hit.record(bias, gain, newcomer, hit.parameter<unsigned>(8));
}
"""


def meanwhile(rig, action, *command, status=0):
    """The result of a command that waits for what the action brings about."""
    process = rig.start_cli(*command, "--json")
    while process.poll() is None:
        action()
    output, errors = process.communicate()
    assert process.returncode == status, output + errors
    return json.loads(output)


def values(result):
    return [parameter["value"] for parameter in result["parameters"]]


def ids(rig):
    return [patch["id"] for patch in rig.cli("patches")["patches"]]


def mark(rig):
    """Redirects `report` to a kernel with another name, shape and variable, which tells FIRST."""
    redirect(rig, "--from", "marked", *SHAPE, source=save(rig, "marked.cu", MARKED))


def marked(version=0, **others):
    return Seen(FIRST + version, 1, 77, grid=(4, 1, 1), **others)


def test_args_reads_a_launch_at_the_hook(rig):
    target = attached_target(rig)
    holds = rig.state()["holds"]
    call = {"n": 7, "small": 9, "wide": 0x654321000000, "grid": (2, 3, 1), "block": (8, 4, 1)}
    graph = target.graph(**call)
    ways = [lambda: target.launch(**call), lambda: target.replay(graph)]
    for is_redirected in [False, True]:
        if is_redirected:
            redirect(rig, *REORDERED)
        for way in ways:
            result = meanwhile(rig, way, "args", "report")
            assert (result["route"], result["kernel"]) == ("agent", "report")
            assert (result["grid_size"], result["block_size"]) == ([2, 3, 1], [8, 4, 1])
            assert values(result)[1:] == [7, 9, "0x654321000000"] and not result["running"]
            pointers = [parameter["pointer"] for parameter in result["parameters"]]
            assert pointers == ["mapped", None, None, "unmapped"]
    assert target.launch() == Seen(32, 1, grid=(4, 1, 1))
    assert "no launch came in 300" in rig.refused("timeout", "args", "report", "--timeout", 300)
    assert rig.state()["holds"] == holds


def test_args_lets_other_commands_work_and_is_cancelled(rig):
    target = attached_target(rig)
    asking = rig.connect()
    asking.send(request("launch.arguments", kernel="report", timeout_ms=600_000))
    redirect(rig)
    rig.cli("revert", 1)
    assert asking.exchange(CANCEL)["error"]["data"]["name"] == "cancelled"
    assert target.launch() == Seen(1)


def test_args_takes_the_debugger_for_a_launch_that_no_hook_can_read(sim):
    target = attached_target(sim)
    result = meanwhile(sim, lambda: target.do("deprecated", n=7), "args", "report")
    assert (result["route"], values(result)[1]) == ("debugger", 7)


def test_a_triton_kernels_launch_is_read_at_the_hook(rig):
    target = attached_target(rig)
    holds = rig.state()["holds"]
    save(rig, "new.json", json.dumps({"name": "report", "num_warps": 1, "shared": 1025}))
    flags = ["--strategy", "entry-jump", "--same-launch"]
    command = ["replace", "report", save(rig, "new.ptx", LIKE_TRITON), *flags]
    error = meanwhile(rig, lambda: target.launch(shared=1024), *command, status=1)["error"]
    assert "needs 1025 bytes" in error["message"] and "provides 1024" in error["message"]
    assert rig.state()["holds"] == holds and target.launch() == Seen(1)


def test_a_new_kernel_that_keeps_running_is_found_by_the_old_name(rig):
    target = attach(rig, rig.target())
    rig.cli("replace", "once", rig.module("kernels"), "--from", "gated", "--grid", 1, "--now")
    wait_for(lambda: rig.cli("patches")["patches"][0]["launches"], "it is not launched")
    result = rig.cli("args", "once", "--timeout", 100)
    assert (result["kernel"], result["running"], result["grid_size"]) == ("gated", True, [1, 1, 1])
    assert "that patch 1 has made" in result["warnings"][0]
    (launch,) = rig.cli("warps", "once")["launches"]
    assert {(place["kernel"], place["patch"]) for place in launch["places"]} == {("gated", 1)}
    assert rig.cli("peek", "R1", "--kernel", "once")["kernel"] == "gated"
    target.board.gate = 1
    rig.cli("revert", 1)
    target.board.shows(FIRST)


def test_the_new_kernel_is_read_edited_exported_and_saved(rig):
    target, file, cubin = attached_target(rig), rig.folder / "fix.json", rig.folder / "new.cubin"
    mark(rig)
    assert target.launch() == marked()
    (old,) = [kernel for kernel in rig.cli("kernels")["kernels"] if kernel["name"] == "report"]
    new = old["redirect"]
    assert old["patched"] and (new["patch"], new["name"]) == (1, "marked")
    assert f"{new['address']} " in rig.run("kernels")
    for name in ["report", "marked"]:
        assert rig.cli("read", name)["address"] == new["address"]
    assert new["address"] in rig.refused("overlap", "write", old["address"], "00")

    by_agent(rig, "write", rig.place("report", FIRST), word(FIRST + 1))
    assert target.launch() == marked(1)
    for scope in [[], ["report"]]:
        (difference,) = rig.cli("diff", *scope)["differences"]
        assert (difference["kernel"], difference["patch"]) == ("marked", 2)
    listing, line = Listing(rig, "report"), "// patch 2"
    register = listing.register(line)
    listing.after(line, "[stall=15] NOP ;", f"IADD3 {register}, {register}, 0x7, RZ ;").apply()
    assert target.launch() == marked(8)

    assert "--kernel" in rig.refused("unsafe", "save", cubin)
    assert "2*grid.x" in rig.cli("save", cubin, "--kernel", "report")["warnings"][0]
    assert "export both" in rig.refused("invalid_params", "export", "--patch", 2, status=2)
    rig.cli("probe", "report")
    exports = {8: [], 1: ["--patch", 1, "--patch", 2], 0: ["--patch", 1]}
    exports = {version: rig.run("export", *chosen) for version, chosen in exports.items()}
    assert rig.cli("revert", 1)["reverted"] == [1, 2, 3, 4]
    assert target.launch() == Seen(1)
    rig.cli("detach")

    other = attached_target(rig)
    other.do("assign", name="bias", value=30)
    other.do("assign", name="gain", value=40)
    for version, text in exports.items():
        file.write_text(text)
        rig.cli("apply", file)
        assert other.launch() == marked(version, bias=30, gain=40)
    redirect(rig, "--from", "marked", *SHAPE, source=cubin)
    assert other.launch() == marked(8, bias=30, gain=40)
    rig.cli("revert", "--all")
    assert other.launch() == Seen(1, bias=30, gain=40)


def test_an_exported_edit_has_no_address_of_its_process(rig):
    """With -rdc, the address of a variable lies in the code."""
    source = rig.folder / save(rig, "separate.cu", SEPARATE)
    cubin = compile_to(source, "-rdc=true", f"-I{PROGRAMS}")
    target = attach(rig, rig.target())
    redirect(rig, kernel="once", source=cubin)
    target.board.shows(FIRST + 5)
    rig.cli("write", rig.place("once", FIRST), word(FIRST + 1))
    target.board.shows(FIRST + 6)
    (entry,) = json.loads(rig.run("export"))["kernels"]
    edited = bytes.fromhex(entry["replacement"]["cubin"])
    assert edited.replace(*map(bytes.fromhex, [word(FIRST + 1), word(FIRST)])) == cubin.read_bytes()
    assert edited != cubin.read_bytes()
    rig.cli("write", Listing(rig, "once").place("32@lo"), "--flip-bit", 34, "--force")
    assert "puts an address into" in rig.refused("unsafe", "export")
    rig.cli("revert", 1)
    target.board.shows(FIRST)


def test_a_line_is_probed_in_the_code_that_runs(rig):
    lines = DAWDLE.read_text().splitlines()
    line = next(f"dawdle.cu:{i}" for i, text in enumerate(lines, 1) if "= FIRST" in text)
    module = compile_to(DAWDLE, "-DNANOSECONDS=1", "-lineinfo")
    target = attach(rig, rig.target(module=module))

    def starts():
        (kernel,) = rig.cli("kernels", "once")["kernels"]
        return [int(each["address"], 16) for each in (kernel, kernel["redirect"] or kernel)]

    def probed_start(*flags):
        (probe,) = rig.cli("probe", line, *flags)["probes"]
        return int(probe["address"], 16) - int(probe["offset"], 16)

    redirect(rig, "--block", 2, kernel="once", source=module)
    old, new = starts()
    assert probed_start() == new != old
    wait_for(lambda: rig.cli("probes")["probes"][0]["hits"], "the probe is not hit")
    target.board.shows(FIRST)
    # This leaves the new kernel's module loaded.
    assert rig.cli("revert", 1, "--now")["reverted"] == [1, 2]
    assert "no launch leads to it" in rig.refused("no_kernel", "write", hex(new), "00")
    assert probed_start("--dry-run") == old
    redirect(rig, kernel="once", source=rig.module("kernels"))
    assert "old code of once" in rig.refused("overlap", "probe", line)
    rig.cli("revert", "--all")
    target.board.shows(FIRST)


def test_a_hook_in_the_new_kernel_sees_the_programs_variables(rig):
    target = attached_target(rig)
    mark(rig)
    hook = save(rig, "hook.cu", HOOK)
    rig.cli("probe", "report", "--call", f"{hook}:look", "--if", "tid.x==0 && ctaid.x==3")
    target.do("assign", name="bias", value=30)
    target.do("assign", name="gain", value=40)
    assert target.launch() == marked(bias=30, gain=40)
    record = json.loads(rig.run("trace", "--json", "--limit", 1).splitlines()[0])
    assert [item["value"] for item in record["values"]] == [30, 40, 77, 1]
    assert rig.cli("revert", 1)["reverted"] == [1, 2]
    assert target.launch() == Seen(1, bias=30, gain=40)


def test_status_names_the_redirect_whose_kernel_has_faulted(rig):
    target = attach(rig, rig.target())
    trap = rig.folder / "trap.cu"
    trap.write_text("__global__ void stray(void *) { *(volatile int *)8 = 1; __trap(); }")
    rig.cli("replace", "once", trap, "--from", "stray", "--now")
    wait_for(lambda: target.board.error, "the program never learns of its fault", 30)
    (state,) = rig.cli("status")["targets"]
    print(state)
    # A bad store ends the context before a debugger comes, and the real driver keeps no address.
    if rig.simulated or state["fault"]["address"]:
        assert state["fault"]["patch"] == 1
    else:
        assert "the newest is patch 1" in state["warnings"][0]


def slowed_dawdler(rig, mode="once"):
    """Patch 1 makes its kernel wait four times as long, in another grid."""
    nanoseconds = 2_000_001 if rig.simulated else 50_001
    old, new = (compile_to(DAWDLE, f"-DNANOSECONDS={n * nanoseconds}") for n in (1, 4))
    target = attach(rig, rig.target(mode, module=old))
    rig.cli("replace", "once", new, "--block", 2, "--strategy", "redirect")
    return target, nanoseconds


def runs_new_code(rig):
    def launches():
        return rig.cli("patches")["patches"][0]["launches"]

    before = launches()
    return wait_for(lambda: launches() > before, "the new kernel is not launched")


@pytest.mark.parametrize(("mode", "hold"), [("once", False), ("graph", False), ("once", True)])
def test_time_and_compare_measure_the_new_kernel(rig, mode, hold):
    target, nanoseconds = slowed_dawdler(rig, mode)
    if hold:
        rig.cli("attach", target.pid, "--hold")
    # The last block may start before the first, and by far on the test double.
    least_us = nanoseconds / 250 * (0.5 if rig.simulated else 0.98)
    assert rig.cli("time", "once", "--launches", 3)["least_us"] >= least_us
    result = rig.cli("compare", 1, "--launches", 3)
    assert result["route"] == ("debugger" if hold else "agent")
    assert result["with"]["least_us"] >= least_us and result["verdict"] == "slower"
    assert result["with"]["launches"] == result["without"]["requested"] == 30
    assert ids(rig) == [1] and runs_new_code(rig) and rig.cli("diff")["differences"] == []
    rig.cli("revert", 1)
    target.board.shows(FIRST)


def test_compare_takes_an_edit_of_the_new_kernel(rig):
    target, nanoseconds = slowed_dawdler(rig)
    places = [rig.place("once", 4 * nanoseconds), rig.place("once", FIRST)]
    rig.cli("write", places[0], word(nanoseconds // 4), places[1], word(FIRST + 1))
    assert rig.cli("compare", 2, "--launches", 3)["verdict"] == "faster"
    target.board.shows(FIRST + 1)
    rig.cli("revert", 1)
    target.board.shows(FIRST)


def test_compare_times_another_kernel_beside_a_redirect(rig):
    target = attached_target(rig)
    target.launch(kernel="bystander")
    redirect(rig)
    versions = set()

    def launch_both():
        target.launch(kernel="bystander")
        versions.add(target.launch().version)

    result = meanwhile(rig, launch_both, "compare", 1, "--kernel", "bystander", "--launches", 1)
    assert result["with"]["launches"] == result["without"]["launches"] == 10
    assert versions == {1, 2} and ids(rig) == [1] and target.launch() == Seen(2)


@pytest.mark.parametrize("event", ["cancel", "revert", "replace", "detach", "kill"])
def test_a_comparison_that_ends_in_a_pause_leaves_the_right_kernel(rig, event):
    daemon, target = rig.daemon(), attached_target(rig)
    redirect(rig)
    comparing = rig.connect()
    comparing.send(request("patch.compare", patch=1, launches=126, timeout_ms=60_000))

    def is_old_kernels_turn():
        assert not select.select([comparing.socket], [], [], 0)[0], comparing.receive()
        return target.launch() == Seen(1)

    wait_for(is_old_kernels_turn, "the old kernel gets no turn", 120)
    assert "using patch 1" in rig.refused("busy", "compare", 1, "--kernel", "bystander")
    assert rig.cli("patches")["patches"][0]["state"] == "applied" and target.launch() == Seen(1)
    bounded = ["--from", "bounded"]
    action, error, version = {
        "cancel": (lambda: comparing.send(CANCEL), "cancelled", 2),
        "revert": (lambda: rig.cli("revert", 1), "no_patch", 1),
        "replace": (lambda: rig.cli("replace", "report", shapes(2), *bounded), "no_patch", 12),
        "detach": (lambda: rig.cli("detach"), "not_attached", 2),
        "kill": (lambda: (daemon.kill(), daemon.wait()), None, 2),
    }[event]
    action()
    reply = comparing.receive()
    if error:
        assert reply["error"]["data"]["name"] == error
        assert target.launch() == Seen(version)
    attach(rig, target)
    assert target.launch() == Seen(version)
    assert not any(patch["probe"] for patch in rig.cli("patches")["patches"])
    rig.cli("revert", "--all")
    assert target.launch() == Seen(1)


def test_a_name_means_the_variant_that_is_launched(rig):
    target = LaunchTarget(rig, shapes(3), shapes(4))
    target.do("load", module=1, file=1)

    def both():
        return [target.launch(module=module).version for module in (0, 1)]

    assert both() == [3, 4]
    attach(rig, target)
    assert "several of that name" in rig.refused("ambiguous", "replace", "report", shapes(2))
    target.launch(module=1)
    taken = redirect(rig)["warnings"][0]
    (patch,) = rig.cli("patches")["patches"]
    assert "no other has been launched" in taken and patch["ranges"][0]["address"] in taken
    assert both() == [3, 2]
    rig.cli("revert", 1)
    assert "several of that name" in rig.refused("ambiguous", "replace", "report", shapes(2))
    assert both() == [3, 4]


def test_launches_do_not_tell_which_file_a_static_kernel_is_from(sim):
    source = "static __global__ void fill(int *x) { x[9] = %d; }\nvoid *use = (void *)fill;"
    target = LaunchTarget(sim, build(sim, "one", source % 1), build(sim, "two", source % 2))
    target.do("load", module=1, file=1)
    target.do("launch", kernel="_Z4fillPi")
    attach(sim, target)
    target.do("launch", kernel="_Z4fillPi", module=1)
    new = build(sim, "new", source % 3)
    assert "several of that name" in sim.refused("ambiguous", "replace", "fill", new)


def test_python_gives_a_shape(rig, monkeypatch):
    program = attached_target(rig)
    monkeypatch.setenv("CUDALIVE_SOCKET", str(rig.socket))
    shape = {"grid": ("2*grid.x", 3), "block": 16, "shared": 64, "strategy": "redirect"}
    with cudalive.attach(program.pid) as target, target.replace(shapes(2), "report", **shape):
        assert program.launch() == Seen(2, grid=(4, 3, 1), block=(16, 1, 1), shared=64)
    assert program.launch() == Seen(1)
