"""How long `probe` and `edit` take in a transformers decode loop. docs/sass.md has the method.

With --simulated, the simulated driver, a test double, holds a large cubin of cuBLAS instead.
"""

import itertools
import re
import shutil
import subprocess
import sys
from statistics import median

from harness.rig import Rig, gpu_capability
from harness.sass import disassemble
from harness.timing import milliseconds
from soak.programs import Program
from workloads.workload import FACTOR

FIRST_MS, WARM_EXTRA_MS = 5000, 500
FAMILIES = {
    "elementwise": "elementwise",
    "reduction": "reduce_kernel",
    "cuBLAS": "nvjet|gemm|gemv|cublas",
}
NOP = bytes.fromhex("18790000000000000000000000c00f00")
PROBE_FLAGS = ["--print", "tid.x", "--if", "ctaid.x==0"]
TRIED_PLACES = 12
LARGEST_SIMULATED_MODULE = 4 << 20


def start_decode_loop(rig):
    """Gives the process, and what checks its results."""
    program = Program(rig, "decode_eager", patience_s=60)
    program.await_start()
    program.check(FACTOR)
    return program.pid, lambda: program.check(FACTOR)


def start_simulated(rig):
    # It needs pytest, which the Python that has PyTorch may lack.
    from harness.workspace import Loader, toolkit_folder

    library = next(toolkit_folder().glob("lib*/libcublas.so"))
    command = ["cuobjdump", "-xelf", "sm_90.cubin", library]
    subprocess.run(command, cwd=rig.folder, stdout=subprocess.DEVNULL, check=True)
    cubins = {path.stat().st_size: path for path in rig.folder.glob("*.cubin")}
    cubin = cubins[max(size for size in cubins if size < LARGEST_SIMULATED_MODULE)]
    rig.cli("open", cubin)
    kernels = sorted(rig.cli("kernels")["kernels"], key=lambda kernel: -kernel["size"])
    rig.run("shutdown")
    program = Loader(rig)
    program.load(cubin, *(kernel["mangled"] for kernel in kernels[::16]))
    return program.pid, lambda: None


class Bench:
    def __init__(self, rig):
        self.rig, self.cache = rig, rig.folder / "cache"
        rig.env["XDG_CACHE_HOME"] = str(self.cache)
        self.pid, self.check = (start_simulated if rig.simulated else start_decode_loop)(rig)
        self.constants = itertools.count(3)
        rig.run("attach", self.pid)

    def restart(self, forget):
        """Ends the daemon, and so its nvdisasm, empties that part of the cache, and attaches."""
        self.rig.run("shutdown")
        shutil.rmtree(self.cache / forget, ignore_errors=True)
        self.rig.run("attach", self.pid)

    def new_line(self):
        return f"FMUL RZ, RZ, {next(self.constants)}"

    def refusals(self, *arguments):
        answer = self.rig.cli(*arguments, status=None)
        self.rig.run("revert", "--all", status=None)
        return [answer["error"]["message"]] if "error" in answer else []

    def find_offsets(self, kernel):
        """Two places from the kernel's middle on that take both a probe and an inserted line."""
        found, errors = [], []
        for step in range(TRIED_PLACES):
            offset = kernel["size"] // 32 * 16 + 48 * step
            place = hex(int(kernel["address"], 16) + offset)
            refusals = self.refusals("probe", place, *PROBE_FLAGS)
            refusals += self.refusals("write", place, "--insert", "--asm", self.new_line())
            errors += refusals
            if not refusals:
                found.append(offset)
            if len(found) == 2:
                return found
        print(f"{kernel['mangled']} is left out: {errors[-1]}")
        return None

    def choose_kernels(self):
        """The median and the largest loaded kernel of each family."""
        loaded = sorted(self.rig.cli("kernels", "--loaded")["kernels"], key=lambda k: k["size"])
        for family, pattern in FAMILIES.items():
            members = [k for k in loaded if re.search(pattern, k["mangled"], re.IGNORECASE)]
            if not members:
                print(f"no {family} kernel is loaded")
            for index in sorted({len(members) // 2, len(members) - 1}) if members else []:
                kernel = members[index]
                if offsets := self.find_offsets(kernel):
                    yield kernel | {"family": family, "offsets": offsets}

    def change(self, *arguments, **options):
        taken = milliseconds(lambda: self.rig.run(*arguments, **options))
        self.check()
        assert len(self.rig.cli("revert", "--all")["reverted"]) == 1
        return taken

    def probe(self, kernel, offset):
        place = hex(int(kernel["address"], 16) + offset)
        return self.change("probe", place, *PROBE_FLAGS)

    def edit(self, kernel, offset):
        """All of the command: the listing, an editor that inserts a line, and the change."""
        editor = self.rig.folder / "editor"
        editor.write_text(f"#!/bin/sh\nsed -i '/^..{offset:04x}[*]/i {self.new_line()}' \"$1\"\n")
        editor.chmod(0o755)
        return self.change("edit", kernel["address"], env={"VISUAL": str(editor)})


def measure(bench, kernels):
    """Gives the times of each kind, by command and kernel."""
    times = {"first": [], "warm": [], "next": []}
    for command, kernel in itertools.product([bench.probe, bench.edit], kernels):
        bench.restart(forget=".")
        times["first"].append(command(kernel, kernel["offsets"][0]))
        # The assembler learns from another kernel only.
        teacher = kernels[kernels.index(kernel) - 1]
        bench.restart(forget=".")
        command(teacher, teacher["offsets"][0])
        bench.restart(forget="cudalive/outputs")
        times["warm"].append(command(kernel, kernel["offsets"][0]))
        shutil.rmtree(bench.cache / "cudalive/outputs")
        times["next"].append(command(kernel, kernel["offsets"][1]))
        name = f"{command.__name__}, {kernel['family']}, {kernel['size'] // 16} instructions"
        print(f"{name:44}", *(f"{column[-1]:7.0f}" for column in times.values()), flush=True)
    return times


def main():
    simulated = sys.argv[1:] == ["--simulated"]
    if not simulated and (sys.argv[1:] or not gpu_capability()):
        sys.exit("This benchmark needs a GPU, PyTorch and transformers, or else --simulated.")
    # The simulated driver is slow to interpret the kernel with which the agent reads code.
    with Rig(simulated, route="debugger" if simulated else "auto") as rig:
        bench = Bench(rig)
        kernels = list(bench.choose_kernels())
        assert len(kernels) > 1, "too few kernels"
        calls = [milliseconds(lambda: disassemble(90, NOP)) for _ in range(3)]
        print(f"{'milliseconds':44} {'first':>7} {'warm':>7} {'next':>7}")
        times = measure(bench, kernels)
        calls += [milliseconds(lambda: disassemble(90, NOP)) for _ in range(4)]
    print(f"one nvdisasm call: {median(calls):.0f} ms")
    goals = {"first": FIRST_MS, "warm": median(calls) + WARM_EXTRA_MS}
    for kind, goal in goals.items():
        slowest = max(times[kind])
        verdict = "met" if slowest <= goal else "MISSED"
        middle = median(times[kind])
        print(f"{kind}: median {middle:.0f} ms, slowest {slowest:.0f}, goal {goal:.0f}: {verdict}")
    sys.exit(any(max(times[kind]) > goal for kind, goal in goals.items()))


if __name__ == "__main__":
    main()
