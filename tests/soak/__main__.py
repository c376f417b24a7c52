"""scripts/soak: its options, one thread for each workload, and the report."""

import argparse
import os
import random
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from harness import threads
from harness.rig import Rig, gpu_capability

from .programs import REAL, SIMULATED, Failure, Program
from .user import User

# Each must have been served, on the debugger's route in a hold of its own.
NEEDED = ["write", "replace", "probe", "revert"]
ROUTES = ["agent", "debugger"]

# After Ctrl-C or SIGTERM, each workload finishes its round.
interrupted = threading.Event()
# A fault endangers the suspension of every process on the GPU, that of another's sandbox too.
faulting = threading.Lock()


def parse():
    parser = argparse.ArgumentParser("scripts/soak", description=sys.modules["soak"].__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(REAL + SIMULATED))
    add("--seconds", type=float, default=300, help="for each workload, once it has started (300)")
    add("--seed", type=int, default=random.randrange(10**6), help="of the commands and pauses")
    add("--route", choices=ROUTES, help="take this one alone, and not each in turn")
    add(
        "--holds", type=int, help="end early after this many (agent: commands), and fail with fewer"
    )
    add("--kills", type=int, default=0, help="and after this many SIGKILLs of the daemon")
    add("--patience", type=float, default=30, help="the seconds of silence that are a hang (30)")
    add("--fast", action="store_true", help="take the agent's route alone, and attach with --fast")
    add("--simulated", action="store_true", help="use the simulated driver, a test double")
    add("--out", type=Path, help="the folder for each workload's commands, and a failure's threads")
    options = parser.parse_args()
    known = SIMULATED if options.simulated else REAL + SIMULATED
    if unknown := set(options.workloads) - set(known):
        parser.error(f"{', '.join(unknown)} cannot run here; choose from {', '.join(known)}")
    if not options.simulated and not gpu_capability():
        parser.error("there is no GPU; --simulated tries the soak itself on a test double")
    options.workloads = options.workloads or (SIMULATED if options.simulated else REAL)
    options.out = options.out or Path(tempfile.mkdtemp(prefix="cudalive-soak-"))
    options.out.mkdir(parents=True, exist_ok=True)
    return options


class Soak:
    """One workload. After a failure it is started anew, for as long as there is time."""

    def __init__(self, name, route, options):
        self.name, self.route, self.options = name, route, options
        self.chance = random.Random(f"{options.seed} {name}")
        self.users, self.failures, self.deadline = [], [], None
        self.needs_debugger, self.neighbours = True, []
        self.log = options.out / f"{name}.{route}.log"
        self.log.write_text(f"seed {options.seed}\n")

    def holds(self, command=None):
        counts = [user.served for user in self.users]
        return sum(count[command] if command else sum(count.values()) for count in counts)

    def kills(self):
        return sum(user.kills for user in self.users)

    def has_enough(self):
        enough = self.holds() >= self.options.holds and self.kills() >= self.options.kills
        varied = any(user.has_made_every_change for user in self.users)
        return enough and varied and all(map(self.holds, NEEDED))

    def is_over(self):
        late = interrupted.is_set() or time.monotonic() > self.deadline
        return late or (self.options.holds and self.has_enough())

    def drive(self, rig, daemon, program):
        program.await_start()
        self.deadline = self.deadline or time.monotonic() + self.options.seconds
        user = User(rig, daemon, program, self.chance, ["--fast"] * self.options.fast, self.note)
        self.users.append(user)
        for _ in user.rounds():
            if self.is_over():
                break
        if user.has_agent:
            self.end_with_a_fault(user)
        user.run("detach")

    def end_with_a_fault(self, user):
        """The debugger is refused after a sandbox's fault, so that waits for every other soak."""
        user.await_release()
        self.needs_debugger = False
        while any(soak.needs_debugger for soak in self.neighbours):
            user.program.check(user.factor)
            time.sleep(1)
        with faulting:
            user.try_faulty_code()

    def run_once(self):
        with Rig(self.options.simulated, route=self.route, checks=True) as rig:
            daemon, program = (
                rig.daemon(start_new_session=True),
                Program(rig, self.name, self.options.patience),
            )
            try:
                self.drive(rig, daemon, program)
            except Failure as failure:
                self.failures.append(failure)
                self.note(str(failure))
                say(f"{self.name}: {failure}")
                if failure.kind != "crash":
                    pids = [*threads.family(program.pid), *threads.family(rig.daemon_pids[-1])]
                    self.note(*map(threads.describe, pids), program.log.read_text())
                # A loader worker of PyTorch's stays for ever if its parent dies as it starts.
                os.killpg(program.pid, signal.SIGKILL)

    def run(self):
        try:
            self.run_once()
            while self.deadline and not self.is_over():
                self.run_once()
        finally:
            self.needs_debugger = False
        return self.report()

    def note(self, *lines):
        with self.log.open("a") as log:
            print(*lines, sep="\n", file=log)

    def report(self):
        """True if it has passed."""
        short = self.options.holds and not self.has_enough()
        commands = sum(user.commands for user in self.users)
        verdict = ", ".join([f.kind for f in self.failures] + ["too few holds"] * bool(short))
        counts = [commands, self.kills(), self.holds(), *map(self.holds, NEEDED)]
        say(f"{self.name:16}{''.join(f'{count:9}' for count in counts)}  {verdict or 'passed'}")
        return not verdict


def say(text):
    print(text + "\n", end="", flush=True)


def run_side_by_side(soaks):
    for soak in soaks:
        soak.neighbours = soaks
    with ThreadPoolExecutor(len(soaks)) as pool:
        runs = [pool.submit(soak.run) for soak in soaks]
        # Only this thread runs signal handlers, and a signal that another one got does not wake it.
        while wait(runs, timeout=0.1).not_done:
            pass
    return [run.result() for run in runs]


def main():
    options = parse()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: interrupted.set())
    driver = "the simulated driver, a test double" if options.simulated else "the GPU"
    say(f"Seed {options.seed}, on {driver}. The logs go to {options.out}.")
    passed = []
    for route in ["agent"] if options.fast else [options.route] if options.route else ROUTES:
        columns = ["commands", "kills", "served" if route == "agent" else "holds", *NEEDED]
        say(f"{route.upper():16}" + "".join(f"{name:>9}" for name in columns))
        passed += run_side_by_side([Soak(name, route, options) for name in options.workloads])
        if interrupted.is_set():
            break
    return 0 if all(passed) else 1


sys.exit(main())
