"""Launch attributes, variables and graph nodes: a redirect gives what a rebuilt program does.

The cases are those of programs/redirected_target.cu.
"""

import re
from typing import NamedTuple

import pytest

from harness.redirects import Checks, Talker, build_target, command, side_by_side
from harness.rig import gpu_capability
from harness.sources import PROGRAMS

SOURCE = PROGRAMS / "redirected.cu"
SHAPE = ["--block", 64, "--grid", "grid.x*block.x/64"]
# The program sets its variables anew for each, also while the redirect is in place.
LEVELS = [1, 2]


class Case(NamedTuple):
    name: str
    kernel: str
    flags: tuple = ()
    # How each answer of the new code starts. It shows that the case tests what it is meant to.
    start: str = "= "
    templates: tuple = ("destroyed", "kept")


class Program(Talker):
    def __init__(self, rig, path, case):
        super().__init__(rig, path, case.name)
        self.case, self.ways = case, ["eager"]

    def build(self, when):
        # The graphs run first, so that no eager launch has prepared anything for them.
        for fate in self.case.templates:
            assert self.ask(f"build {when}_{fate} {fate}") == "done"
            self.ways.insert(-1, f"{when}_{fate}")

    def run(self, way):
        lines = [self.ask(f"run {way}")]
        while not lines[-1].startswith("= "):
            lines.append(self.line())
        return "\n".join(lines)

    def results(self):
        results = {}
        for level in LEVELS:
            assert self.ask(f"set {level}") == "done"
            results |= {(way, level): self.run(way) for way in self.ways}
        assert self.ask("set 0") == "done"
        return results


def compare(checks, what, results, expected):
    """A later graph gives what one that was captured at the start does."""
    for (way, level), result in results.items():
        wanted = expected[re.sub(".*_", "old_", way), level]
        checks.equal(f"{what}: {way} at level {level}", result, wanted)


def check_case(rig, case):
    if float(gpu_capability()) < 9:
        pytest.skip("needs clusters")
    rig.daemon()
    paths = side_by_side(lambda new: build_target("redirected", f"-DNEW={new}"), [0, 1])
    number = re.search(rf"#if HAS\((\d+)\)\n[^#]*KERNEL\(.*\b{case.kernel}\)", SOURCE.read_text())[
        1
    ]
    with Checks() as checks:
        program, rebuilt = both = [Program(rig, path, case) for path in paths]
        for each in both:
            each.ready().build("old")
        old, new = program.results(), rebuilt.results()
        rebuilt.target.stop()
        print("old", old, "\nnew", new)
        for key, result in new.items():
            if result == old[key] or not result.startswith(case.start):
                checks.fail(f"the case is amiss without cudalive: {key}: {old[key]}, {result}")
        program.attach()
        program.build("attached")
        compare(checks, "attached", program.results(), old)
        with checks.step("replace"):
            flags = [*SHAPE, *case.flags, "--", "-DNEW=1", f"-DONLY={number}"]
            checks.redirected("replace", command(rig, "replace", case.kernel, SOURCE, *flags))
            program.build("redirected")
            compare(checks, "redirected", program.results(), new)
            checks.counted("the patch", rig)
        checks.reverted(rig)
        compare(checks, "reverted", program.results(), old)


def cases(*items):
    return pytest.mark.parametrize("case", items, ids=lambda case: case.name)


@cases(
    Case("cluster", "clustered", start="= 2 "),
    Case("larger_cluster", "clustered", ("--cluster", 4), "= 4 "),
    Case("first_cluster", "clustered", ("--cluster", 2), "= 2 "),
    Case("compiled_cluster", "paired", start="= 2 "),
    Case("cooperative", "cooperating"),
    Case("cooperative_attribute", "cooperating"),
    Case("dependent", "following", start="= 1 "),
    Case("large_shared", "roomy", ("--shared", "shared")),
)
def test_launch_attributes_carry_over(gpu, case):
    check_case(gpu, case)


@cases(Case("printf", "tiny", start="tiny sees "), Case("large_stack", "deep"))
def test_the_new_kernel_gets_what_it_needs(gpu, case):
    check_case(gpu, case)


@cases(
    Case("device_variable", "reads_device"),
    Case("constant_variable", "reads_constant"),
    Case("constant_in_stream", "reads_constant"),
    Case("managed_variable", "reads_managed"),
)
def test_variables_stay_the_programs(gpu, case):
    check_case(gpu, case)


@cases(
    Case("host_node", "stir"),
    Case("event_nodes", "stir"),
    Case("copy_nodes", "stir"),
    Case("memset_nodes", "stir"),
    Case("child_graphs", "stir"),
    Case("disabled_nodes", "stir"),
    Case("updated_nodes", "stir"),
    Case("memory_nodes", "stir", templates=("kept",)),
    Case("conditional_node", "stir", templates=("kept",)),
    Case("conditional_body", "stir", templates=("kept",)),
)
def test_a_graph_keeps_its_other_nodes(gpu, case):
    check_case(gpu, case)
