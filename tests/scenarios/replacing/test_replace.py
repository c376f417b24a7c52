"""A replaced kernel computes what a program that was built with the new source does."""

import pytest

from harness.sources import PAIRS, PairTarget, compile_to, list_pairs


def attach(rig, program):
    rig.cli("attach", program.target.pid, *["--hold"] * (rig.route == "debugger"))


class Pairs:
    def __init__(self, rig, *flags):
        pairs = list_pairs().items()
        self.numbers = {
            name: number for name, (number, simple) in pairs if simple or not rig.simulated
        }
        rebuilt = PairTarget(rig, "-DNEW=1", *flags)
        rebuilt.ask("set managed")
        self.new = {name: rebuilt.results(name) for name in self.numbers}
        rebuilt.target.stop()
        self.rig, self.flags = rig, flags
        self.start()

    def start(self):
        self.program = PairTarget(self.rig, *self.flags)
        self.program.ask("set managed")
        self.old = {name: self.program.results(name) for name in self.numbers}
        assert all(self.old[name] != self.new[name] for name in self.numbers)
        attach(self.rig, self.program)

    def check(self, name, *source):
        (done,) = self.rig.cli("replace", name, *source)["replacements"]
        assert self.program.results(name) == self.new[name]
        self.rig.cli("revert", done["patch"])
        assert self.program.results(name) == self.old[name]
        return done

    def check_each(self, source_of, names=None):
        """Goes on after a failure, which may have ended the program's context."""
        failures = {}
        for name in names or self.numbers:
            try:
                print(name, self.check(name, *source_of(name)))
            except AssertionError as failure:
                failures[name] = str(failure)[:600]
                self.rig.run("detach", status=None)
                self.program.target.stop()
                self.start()
        assert not failures, "\n".join(f"{name}: {why}" for name, why in failures.items())

    def alone(self, name):
        return PAIRS, "--", "-DNEW=1", f"-DONLY={self.numbers[name]}"


def test_each_pair_from_a_file_of_its_own(rig):
    pairs = Pairs(rig)
    assert len(list_pairs()) >= 25
    strategy = "entry-jump" if rig.route == "debugger" else "redirect"
    pairs.check_each(lambda name: ["--strategy", strategy, *pairs.alone(name)])


def test_pairs_in_a_program_built_with_rdc(rig):
    pairs = Pairs(rig, "-rdc=true")
    names = ["existing_global", "new_constant", "print", "jump_table", "through_pointers"]
    pairs.check_each(
        pairs.alone, names + ([] if rig.simulated else ["double_maths", "static_shared"])
    )


def test_the_drivers_services_need_no_more_than_32_registers(gpu):
    pairs = Pairs(gpu, "-DREGISTERS=32")
    for name in ["print", "assertion", "heap"]:
        done = pairs.check(name, "--strategy", "entry-jump", *pairs.alone(name))
        assert done["registers_provided"] == 32


def test_all_that_a_file_changes_in_one_step(rig):
    pairs = Pairs(rig)
    result = rig.cli("replace", PAIRS, "--", "-DNEW=1")
    assert {item["name"] for item in result["replacements"]} == set(pairs.numbers)
    assert {name: pairs.program.results(name) for name in pairs.numbers} == pairs.new
    assert rig.cli("replace", PAIRS, "--", "-DNEW=1")["replacements"] == []
    rig.cli("revert", "--all")
    assert {name: pairs.program.results(name) for name in pairs.numbers} == pairs.old


@pytest.mark.parametrize("kind", ["ptx", "cubin"])
def test_from_compiled_files(rig, kind):
    pairs = Pairs(rig)
    names = ["indexed_constant", "new_global", "jump_table"]
    pairs.check_each(lambda name: [compile_to(PAIRS, *pairs.alone(name)[2:], kind=kind)], names)


def test_variables_stay_the_programs_and_new_ones_outlive_a_version(rig):
    program, rebuilt = PairTarget(rig), PairTarget(rig, "-DNEW=1")
    names = {
        name: list_pairs()[name][0]
        for name in ["new_global", "existing_constant", "indexed_constant"]
    }
    old = {name: program.results(name) for name in names}
    attach(rig, program)
    for variable in ["bias", "gain", "taps"]:
        for name, number in names.items():
            rig.cli("replace", name, PAIRS, "--", "-DNEW=1", f"-DONLY={number}")
            assert program.results(name) == rebuilt.results(name) != old[name]
        for each in program, rebuilt:
            each.ask(f"set {variable}")
        assert all(program.results(name) == rebuilt.results(name) for name in names)
    assert len(rig.cli("patches")["patches"]) == len(names)
    rig.cli("revert", "--all")
    assert program.results("indexed_constant") == old["indexed_constant"]


def test_a_new_assertion_fails_with_its_message(gpu):
    errors = (gpu.folder / "errors").open("w")
    program = PairTarget(gpu, "-DREGISTERS=32", stderr=errors)
    before = program.results("assertion")
    gpu.cli("attach", program.target.pid)
    gpu.cli("replace", "assertion", PAIRS, "--", "-DNEW=1", "-DONLY=11")
    gpu.cli("detach")
    assert program.results("assertion") != before
    program.ask("set bias")
    program.ask("run assertion", error=710)
    program.target.stop()
    assert "bias != 1004" in (gpu.folder / "errors").read_text()
