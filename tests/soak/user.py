"""A user at the command line: changes a program, looks around, and takes the change back."""

import collections
import contextlib
import functools
import json
import shutil
import signal
import struct
import subprocess
import time

from workloads.workload import FACTOR, TILED, ptx_literal, tiled_shape

from .programs import Failure

LINGER_S = 0.5
# The first probe on a machine waits for the assembler to learn, and Triton takes long to import.
LEARNING_S = 120
SLOW_COMMANDS = {"probe", "time", "replace", "try", "capture", "nan"}


def require(condition, text):
    if not condition:
        raise Failure("failed command", text)


def refusal_of(result):
    return result.get("error", {}).get("data", {}).get("name")


def float_bytes(value):
    return struct.pack("<f", value)


class User:
    def __init__(self, rig, daemon, program, chance, attach_flags, note):
        self.rig, self.program, self.chance = rig, program, chance
        self.attach_flags, self.factor = attach_flags, FACTOR
        self.note, self.start = note, time.monotonic()
        self.commands = 0
        self.served, self.holds_seen = collections.Counter(), 0
        self.daemon, self.kills = daemon, 0
        self.has_agent = rig.route != "debugger"
        self.strategy, self.has_made_every_change = None, False

    def await_end(self, process, command, meanwhile=None):
        """Gives the command's output and its errors. A full pipe must not hold the command up."""
        limit = self.program.patience_s + LEARNING_S * (command in SLOW_COMMANDS)
        deadline = time.monotonic() + limit
        while time.monotonic() < deadline:
            if meanwhile:
                meanwhile()
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=0.001 if meanwhile else limit)
        raise Failure("hang", f"cudaliv {command} has not ended in {limit} s")

    def call(self, *words):
        process = self.rig.start_cli(words[0], "--json", *words[1:], start_new_session=True)
        output, errors = self.await_end(process, words[0])
        if process.returncode:
            raise Failure("failed command", f"{words[0]}: {(output + errors).decode()}")
        return json.loads(output)

    def pause(self):
        """The next command comes within the hold, during the release, or after it."""
        (span,) = self.chance.choices([(0, 1), (0.9, 1.2), (1.2, 1.6)], [1, 2, 4])
        scale = LINGER_S if self.is_held else LINGER_S / 20
        self.resume_at = time.monotonic() + scale * self.chance.uniform(*span)

    def run(self, *words, factor=None):
        """Gives one command, after which the program must compute with that factor."""
        began = time.monotonic()
        try:
            result = self.call(*words)
        finally:
            times = f"{began - self.start:8.3f} +{time.monotonic() - began:.3f}"
            self.note(" ".join([times, *map(str, words)]))
        self.is_held = not self.has_agent or result.get("route") == "debugger"
        self.pause()
        self.commands += 1
        self.factor = factor or self.factor
        self.count(words[0], result)
        self.program.check(self.factor)
        time.sleep(max(self.resume_at - time.monotonic(), 0))
        return result

    def count(self, command, result):
        """Counts the debugger's holds, or on the agent's route the commands."""
        holds = 0 if command == "detach" else self.call("status", "--quick")["targets"][0]["holds"]
        self.served[command] += 1 if self.has_agent else max(holds - self.holds_seen, 0)
        self.holds_seen = holds
        had_jump = self.strategy == "entry-jump"
        if command == "revert":
            self.strategy = None
        elif result.get("replacements"):
            self.strategy = result["replacements"][0]["strategy"]
        may_hold = {
            "warps": True,
            "args": "eager" not in self.program.ways,
            "replace": self.strategy == "entry-jump",
            "revert": had_jump,
        }
        if self.has_agent and result.get("route") == "debugger" and not may_hold.get(command):
            raise Failure("failed command", f"{command} took the debugger: {result['warnings']}")

    def attach(self):
        result = self.run("attach", self.program.pid, *self.attach_flags)
        if result["fast"] != self.has_agent:
            raise Failure("failed command", f"attach: {result['warnings']}")

    def find_kernel(self):
        """Of the kernels with that name, the one that has the factor."""
        self.loaded = self.run("kernels", "--loaded")["kernels"]
        for kernel in self.loaded:
            if kernel["mangled"] != self.program.kernel:
                continue
            code = bytes.fromhex(self.run("read", kernel["address"])["bytes"])
            offsets = [i for i in range(4, len(code), 16) if code[i : i + 4] == float_bytes(FACTOR)]
            if offsets:
                self.kernel = kernel["address"]
                self.places = [f"{self.kernel}+{offset}" for offset in offsets]
                return
        raise Failure("failed command", f"kernels: no {self.program.kernel} has the factor")

    def new_factor(self):
        return float(self.chance.randrange(2, 1000))

    def ranges(self, factor):
        return [word for place in self.places for word in (place, float_bytes(factor).hex())]

    def write(self):
        factor = self.new_factor()
        self.run("write", *self.ranges(factor), factor=factor)

    def edit(self, source, factor):
        """A copy of the source with that factor."""
        edited = self.rig.folder / "edited" / source.name
        edited.parent.mkdir(exist_ok=True)
        text = source.read_text().replace(f"{FACTOR}f", f"{factor}f")
        edited.write_text(text.replace(ptx_literal(FACTOR), ptx_literal(factor)))
        # What Triton says of a launch's needs.
        if source.with_suffix(".json").exists():
            shutil.copy(source.with_suffix(".json"), edited.parent)
        return edited

    def replace_by(self, strategy, *words, factor=None):
        result = self.run("replace", *words, factor=factor)
        require(self.strategy == strategy, f"replace made no {strategy}: {result}")

    def replace(self):
        factor, strategy = self.new_factor(), "redirect" if self.has_agent else "entry-jump"
        edited = self.edit(self.program.source, factor)
        self.replace_by(strategy, self.kernel, edited, factor=factor)
        if self.has_agent:
            self.restart_daemon(lambda: self.program.check(self.factor))
            self.check_redirect()

    def replace_by_jump(self):
        factor = self.new_factor()
        words = [self.kernel, self.edit(self.program.source, factor), "--strategy", "entry-jump"]
        self.replace_by("entry-jump", *words, factor=factor)

    def reshaping(self, factor):
        """The words of a replace with another block and grid, and with more shared memory."""
        block, shared = self.chance.choice([(32, 2000), (64, 60000), (256, 200000)])
        if self.rig.simulated:
            # The test double runs one thread a block, and has little shared memory.
            block, shared = 1, 2000
        shape = tiled_shape(self.program.count, block, shared)
        words = [self.kernel, self.edit(TILED, factor), *shape]
        if self.program.source.suffix == ".ptx":
            # XLA's kernels can wait for a programmatic predecessor, and this one has none.
            words += ["--from", "scale", "--args", "arg0,arg1", "--same-launch"]
        return [*words, "--", f"-DTHREADS={block}", f"-DROOM_BYTES={shared}"]

    def reshape(self):
        factor = self.new_factor()
        self.replace_by("redirect", *self.reshaping(factor), factor=factor)
        self.check_redirect()
        self.arguments()
        kernels = self.call("kernels", self.program.kernel)["kernels"]
        (redirect,) = [k["redirect"] for k in kernels if k["address"] == self.kernel]
        self.probe(redirect["address"])

    def retune(self):
        """The model's own kernel, from its Python source. The model's digest must stay."""
        warps, stages = self.chance.choice([2, 8]), self.chance.choice([2, 4])
        settings = ["--set", f"num_warps={warps}", "--set", f"num_stages={stages}"]
        self.replace_by("redirect", *self.program.tunable, *settings)
        self.check_redirect()

    def await_release(self):
        while self.call("status", "--quick")["targets"][0]["state"] == "held":
            time.sleep(LINGER_S / 10)

    def replace_latecomer(self):
        """Its module is loaded for one launch, which must already run the patch that has waited."""
        factor, source = self.new_factor(), self.rig.folder / "latecomer.cu"
        text = self.edit(self.program.source, factor).read_text()
        source.write_text(text.replace("void scale(", f"void {self.program.late}("))
        # A module that loads while the debugger is held can hang the program.
        self.await_release()
        self.run("replace", self.program.late, source, "--wait")
        self.program.check(factor, "late")
        self.revert()
        self.program.check(FACTOR, "late")
        self.write()

    def check_redirect(self):
        """The program takes a step between the two looks."""
        looks = [self.run("patches")["patches"], self.call("patches")["patches"]]
        kinds = [[(p["state"], p["strategy"], p["missed"]) for p in look] for look in looks]
        require(kinds == [[("applied", "redirect", 0)]] * 2, f"patches: no sound redirect: {looks}")
        require(looks[0][0]["launches"] < looks[1][0]["launches"], f"patches: no launches: {looks}")

    def list_kernel(self):
        looks = [look("kernels", self.program.kernel)["kernels"] for look in (self.run, self.call)]
        counts = [k["launches"] for look in looks for k in look if k["address"] == self.kernel]
        right = len(counts) == 2 and (counts[0] < counts[1] if self.has_agent else True)
        require(right, f"kernels: the launches of {self.kernel} are {counts}")

    def arguments(self):
        parameters = self.run("args", self.kernel)["parameters"]
        pointers = [parameter["pointer"] for parameter in parameters[:2]]
        require(pointers == ["mapped"] * 2, f"args: not the two buffers: {parameters}")

    def top(self):
        if self.has_agent:
            rows = self.run("top", "--for", 300)["kernels"]
            require(all(row["launches"] for row in rows), f"top: a row without launches: {rows}")

    def run_beside(self, command, *words):
        """The program's results are checked while the command runs. It must leave no patch."""
        began = time.monotonic()
        self.note(" ".join([f"{began - self.start:8.3f} starts", command, *map(str, words)]))
        process = self.rig.start_cli(command, "--json", *words, start_new_session=True)
        output, errors = self.await_end(process, command, lambda: self.program.check(self.factor))
        text = " ".join(output.decode().split())[:300]
        self.note(f"+{time.monotonic() - began:.3f}, {len(output)} bytes: {errors.decode()} {text}")
        require(output, f"{command}: {errors.decode()}")
        require(not self.run("patches")["patches"], f"{command} has left a patch")
        return json.loads(output)

    def await_trouble(self, command):
        result = self.run_beside(command, "--for", 300)
        require(result.get("end") == "duration", f"{command}: {str(result)[:2000]}")

    def try_out(self):
        """New code that differs, and a capture of any kernel that runs."""
        result = self.run_beside("try", *self.reshaping(self.new_factor()))
        require(result.get("verdict") == "different", f"try: {str(result)[:2000]}")
        launched = [k for k in self.call("kernels", "--loaded")["kernels"] if k["launches"]]
        address = self.chance.choice(launched)["address"]
        result = self.run_beside("capture", address, "-o", "any.launch", "--timeout", 1000)
        require(refusal_of(result) in (None, "untrusted_capture", "timeout"), f"capture: {result}")
        self.write()

    def try_faulty_code(self):
        """The program lives through it, the debugger is then refused, and the agent works on."""
        starved = self.reshaping(self.new_factor())
        starved[starved.index("--shared") + 1] = "16"
        result = self.run_beside("try", *starved)
        require(result.get("verdict") == "faulted", f"try: {str(result)[:2000]}")
        check = ["replace", "--dry-run", *starved]
        for words, name in (check, "check_failed"), (["warps"], "driver_error"):
            result = self.run_beside(*words)
            require(refusal_of(result) == name, f"{words[0]}: {str(result)[:2000]}")
        for change in self.write, self.reshape:
            change()
            self.revert()

    def probe(self, kernel=None):
        self.run("probe", kernel or self.kernel, "--count")
        if not all(probe["hits"] for probe in self.run("probes")["probes"]):
            raise Failure("failed command", "probes: a kernel that runs has no hits")

    def probe_library(self):
        others = [kernel for kernel in self.loaded if not kernel["name"].startswith("cudalive")]
        self.run("probe", self.chance.choice(others)["address"], "--count")

    def apply(self):
        self.write()
        factor, file = self.factor, self.rig.folder / f"patches{self.commands}.json"
        self.run("export", file)
        self.revert()
        self.run("apply", file, factor=factor)

    def revert(self):
        self.run("revert", "--all", factor=FACTOR)

    def diff(self):
        result = self.run("diff")
        patches = [line["patch"] for line in result["differences"]]
        # A redirect leaves the resident code alone, and a warning names it.
        redirects = int(self.strategy == "redirect")
        if not (patches or redirects) or None in patches or len(result["warnings"]) != redirects:
            raise Failure("failed command", f"diff does not show just the patches: {result}")

    def interrupt(self):
        """A command that is cancelled at any moment leaves nothing, and one that is not says so."""
        words = self.chance.choice(
            [["time", self.kernel], ["probe", self.kernel], ["args", self.kernel]]
            + [["capture", self.kernel, "-o", "any.launch"]] * self.has_agent
        )
        delay = 10 ** self.chance.uniform(-2, 0)
        process = self.rig.start_cli(*words, "--json", start_new_session=True)
        time.sleep(delay)
        process.send_signal(signal.SIGTERM)
        result = json.loads(self.await_end(process, words[0])[0] or "null")
        self.note(f"{words[0]}, with SIGTERM after {delay:.3f} s: {str(result)[:100]}")
        if result and "error" in result and result["error"]["data"]["name"] != "cancelled":
            raise Failure("failed command", f"{words[0]}: {result}")
        left = self.run("patches")["patches"]
        if (result or words[0] != "probe") and bool(left) != ("probes" in (result or {})):
            raise Failure("failed command", f"{words[0]} gave {result}, and left {left}")
        if left:
            self.revert()

    def restart_daemon(self, meanwhile):
        self.daemon.kill()
        self.daemon.wait()
        self.kills += 1
        meanwhile()
        self.daemon, self.holds_seen = self.rig.daemon(start_new_session=True), 0
        self.call("attach", self.program.pid, *self.attach_flags)

    def kill_daemon(self):
        """At any moment of a change or of its revert. The next daemon must tell the truth."""
        factor, reverting = self.new_factor(), self.chance.random() < 0.5
        redirecting = self.has_agent and self.chance.random() < 0.5
        words = ["write", *self.ranges(factor)]
        if redirecting:
            words = ["replace", *self.reshaping(factor)]
        if reverting:
            self.run(*words, factor=factor)
            words = ["revert", "--all"]
        delay = 10 ** self.chance.uniform(-3, -1.5 if self.has_agent else 0)
        if words[0] == "replace":
            # Most of its time goes to the compiler, so it is timed first and ended near its end.
            began = time.monotonic()
            self.call(*words)
            delay = (time.monotonic() - began) * self.chance.uniform(0.6, 1.1)
            self.revert()
        process = self.rig.start_cli(words[0], "--no-start", *words[1:], start_new_session=True)
        time.sleep(delay)
        self.restart_daemon(lambda: self.await_end(process, words[0]))
        states = [patch["state"] for patch in self.call("patches")["patches"]]
        self.note(f"{words[0]}, with SIGKILL after {delay:.3f} s: {process.returncode}, {states}")
        if states not in ([], ["applied"]) or (
            not process.returncode and bool(states) == reverting
        ):
            raise Failure(
                "failed command", f"{words[0]} gave {process.returncode}, and left {states}"
            )
        self.run("patches", factor=factor if states else FACTOR)
        self.revert()

    def reattach(self):
        self.run("detach")
        self.attach()

    def deal(self, cards):
        """Endless, and every card comes up once before any comes again."""
        while True:
            yield from self.chance.sample(cards, len(cards))

    def kinds_of_change(self):
        kinds = [self.write, self.replace, self.probe, self.probe_library, self.apply]
        if self.has_agent:
            kinds += [self.reshape, self.replace_by_jump, self.try_out]
            kinds += [self.retune] * bool(self.program.tunable)
            kinds += [self.replace_latecomer] * bool(self.program.late)
        return kinds

    def rounds(self):
        """Yields after each round, with the program as it was at first."""
        self.program.check(FACTOR)
        self.attach()
        self.find_kernel()
        # Once the debugger has been taken, top has no CUPTI.
        self.top()
        kinds = self.kinds_of_change()
        searches = [functools.partial(self.await_trouble, name) for name in ("nan", "catch")]
        looks = [
            functools.partial(self.run, name) for name in ("patches", "status", "flush", "warps")
        ]
        patched = self.deal([*looks, self.diff, self.reattach])
        reads = [["disasm"], ["read"], ["time", "--launches", 3]]
        reads = [functools.partial(self.run, name, self.kernel, *flags) for name, *flags in reads]
        untouched = self.deal([*reads, self.arguments, self.list_kernel])
        searching = self.deal([*searches, self.top])
        for count, change in enumerate(self.deal(kinds), 1):
            change()
            next(patched)()
            self.revert()
            next(untouched)()
            if count % 2:
                next(searching)()
            if self.chance.random() < 0.5:
                self.interrupt()
            self.kill_daemon()
            self.has_made_every_change = count >= len(kinds)
            yield
