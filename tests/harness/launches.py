"""programs/launch_target.c, whose kernels tell how they were launched."""

from typing import NamedTuple

import pytest

from .agent import attach, by_agent
from .rig import gpu_capability
from .sources import PROGRAMS, compile_to

SHAPES = PROGRAMS / "shapes.cu"
BYSTANDER, CHILD = 100, 1000
INVALID_VALUE, TOO_LARGE_TO_COOPERATE, INVALID_CLUSTER = 1, 720, 912


def shapes(version=1):
    return compile_to(SHAPES, f"-DVERSION={version}")


class Seen(NamedTuple):
    """One launch, as its kernel saw it. The defaults are those of the target."""

    version: int
    n: int = 0
    small: int = 0
    wide: int = 0
    grid: tuple = (2, 1, 1)
    block: tuple = (32, 1, 1)
    cluster: tuple = (1, 1, 1)
    shared: int = 0
    bias: int = 3
    gain: int = 4

    @classmethod
    def of(cls, w):
        triples = (tuple(w[at : at + 3]) for at in (5, 8, 11))
        return cls(*w[:3], w[3] | w[4] << 32, *triples, *w[14:])


class Turns(NamedTuple):
    """One thread's launches. `shapes` has each (version, gridDim.x) that ran."""

    launched: int
    ran: int
    out_of_order: int
    shapes: set

    @classmethod
    def of(cls, w):
        return cls(*w[:3], {(v, x) for v in range(4) for x in range(32) if w[3 + v] >> x & 1})


def chunks(words, size):
    return [words[at : at + size] for at in range(0, len(words), size)]


class LaunchTarget:
    """
    Commands that describe a launch take these options:

    - kernel (report), module (0), grid (2), block (32), shared, cluster, and the arguments n, small
      and wide. Each further launch or node gets the next n.
    - stream (1; 0 is the default one), and the flags ex, ptsz, cooperative, extra, updatable and
      handle (a CUkernel, which needs a library).

    | Command | Does |
    |---|---|
    | launch | count launches |
    | deprecated | A launch by cuLaunchGrid |
    | begin, end | A capture in a stream; end makes a graph |
    | graph | count graphs, each a chain of `nodes` kernels; see graph() |
    | replay, destroy | count executables, from `graph` on |
    | again, upload, forget | A second executable; an upload; destroys the template |
    | set, enable, remove | Gives a `node` another launch; turns it `on` or off; destroys it |
    | refill, update | Gives the memset node another `fill`; updates from a graph like graph()'s |
    | load, unload | A `module`, from a `file` (an index), perhaps as a `library` |
    | allow, assign | A kernel's most dynamic `shared` memory; a variable's `name` and `value` |
    | start, await, stop | `threads` that launch `ordered`, of which some are `replaying` graphs |
    """

    def __init__(self, rig, *cubins, library=False, load=True, wrapper=(), env=None):
        if not rig.simulated and float(gpu_capability()) < 9:
            pytest.skip("needs clusters")
        argv = [*wrapper, rig.build / "tests/programs/launch_target", *(cubins or [shapes()])]
        self.target = rig.program(argv, env={"CUDASIM_REAL_BLOCKS": "1", **(env or {})})
        self.pid = self.target.pid
        self.filled = self.copied = 0
        # With None it may still be starting.
        if load is not None:
            self.do("load" if load else "show", library=library)

    def do(self, verb, error=0, **options):
        """Gives the numbers of the answer."""
        words = [verb]
        for name, value in options.items():
            parts = value if isinstance(value, tuple) else [value]
            text = ",".join(str(int(p) if isinstance(p, bool) else p) for p in parts)
            words.append(f"{name}={text}")
        answer = self.target.tell(" ".join(words)).split()
        assert answer[:1] == ["="], f"the program has ended at {words}"
        assert int(answer[-1]) == error, f"CUDA error {answer[-1]} at {words}"
        return list(map(int, answer[1:-1]))

    def seen(self):
        """What has run since the last look, in order. It also sets `filled` and `copied`."""
        _, self.filled, self.copied, *words = self.do("show")
        return list(map(Seen.of, chunks(words, 17)))

    def launch(self, **options):
        self.do("launch", **options)
        (seen,) = self.seen()
        return seen

    def graph(self, **options):
        """
        Gives the first one's number. It is made from nodes unless `captured`, and its template is
        destroyed unless `keep`. After the chain come, if asked for, a `bystander`, a `child` graph
        whose kernel gets n + CHILD, a memset to `fill` and a copy of that, and an `allocation`.
        `disabled` is a node's index, and `device` the flag for launches by the GPU.
        """
        return self.do("graph", **options)[0]

    def replay(self, graph, **options):
        self.do("replay", graph=graph, **options)
        return self.seen()

    def stop_threads(self):
        return list(map(Turns.of, chunks(self.do("stop"), 7)))


def attached_target(rig, *cubins, **options):
    """Its kernel `report` has been launched before the attach, and once since."""
    target = LaunchTarget(rig, *cubins, **options)
    assert target.launch() == Seen(1)
    attach(rig, target)
    assert target.launch() == Seen(1)
    return target


def redirect(rig, *flags, kernel="report", source=None):
    """To version 2, unless the source is another."""
    result = by_agent(rig, "replace", kernel, source or shapes(2), *flags)
    assert {item["strategy"] for item in result["replacements"]} == {"redirect"}, result
    return result


def refusal(rig, *flags, kernel="report", source=None):
    """The message of a replacement that is refused, and leaves no patch."""
    before = rig.cli("patches")["patches"]
    message = rig.refused("incompatible", "replace", kernel, source or shapes(2), *flags)
    assert [patch["id"] for patch in rig.cli("patches")["patches"]] == [p["id"] for p in before]
    return message


def entry_jump(rig, kernel="report", source=None):
    """Why a replacement has fallen back on an entry jump."""
    result = rig.cli("replace", kernel, source or shapes(2))
    assert [item["strategy"] for item in result["replacements"]] == ["entry-jump"]
    (reason,) = (warning for warning in result["warnings"] if "no redirect" in warning)
    return reason


def counts(rig):
    """Of the one patch: the launches that ran the new code, those that did not, and why."""
    (patch,) = rig.cli("patches")["patches"]
    return patch["launches"], patch["missed"], patch["miss"]


def launches_of(rig):
    kernels = rig.cli("kernels")["kernels"]
    return {kernel["short"]: kernel["launches"] for kernel in kernels if kernel["launches"] != 0}
