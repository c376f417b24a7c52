"""cudaliv try --sweep."""

import pytest

from harness.trials import MATMUL, Matmul, Tried

# The program's kernel is the slow one. The simulated driver's times follow its instructions.
SLOW = """#ifndef TURNS
#define TURNS 100
#endif
#ifndef GAIN
#define GAIN 3
#endif
#ifndef EACH
#define EACH 1
#endif
extern "C" __global__ void scale(const float *in, float *out, int n) {
    #pragma unroll 1
    for (int turn = 0; turn < TURNS * EACH; turn++) {
        int i = blockIdx.x * EACH + turn % EACH;
        ((volatile float *)out)[i] = ((const volatile float *)in)[i] * GAIN;
    }
}
"""


def slow_program(rig):
    (source := rig.folder / "slow.cu").write_text(SLOW)
    return Tried(rig, source=source)


def verdicts_of(result):
    return {" ".join(row["settings"].values()): row["verdict"] for row in result["sweep"]}


def test_each_combination_gets_a_row(rig):
    program = slow_program(rig)
    flags = ["--sweep", " EACH=1, 2\tGAIN = 3,4,oops TURNS=1", "--grid", "n/EACH"]
    result = rig.cli("try", "scale", "slow.cu", *flags)
    outcomes = {"3": "same", "4": "different", "oops": "unchecked"}
    assert verdicts_of(result) == {f"{n} {g} 1": v for n in "12" for g, v in outcomes.items()}
    assert "oops" in result["sweep"][2]["error"] and result["best"]["GAIN"] == "3"
    assert not result["applied"] and program.is_as_before() and not rig.cli("patches")["patches"]
    table = rig.run("try", program.capture(), "slow.cu", "--sweep", "GAIN=3,4 TURNS=1").splitlines()
    assert table[0].startswith("SETTINGS") and table[1].endswith("best") and "different" in table[2]
    assert rig.cli("try", "scale", "slow.cu", "--sweep", "GAIN=4,5", status=6)["best"] is None


@pytest.mark.alone
def test_apply_takes_the_best_and_has_the_program_confirm_it(rig):
    program = slow_program(rig)
    result = rig.cli("try", "scale", "slow.cu", "--sweep", "TURNS=300", "--apply")
    assert not result["applied"] and "both right and faster" in result["warnings"][0]
    result = rig.cli("try", "scale", "slow.cu", "--sweep", "TURNS=0,1,200", "--apply")
    assert result["best"] == {"TURNS": "1"} and result["applied"]
    assert result["comparison"]["verdict"] == "faster" and program.is_as_before()
    assert rig.cli("patches")["patches"][0]["launches"] > 0


@pytest.mark.alone
def test_a_loss_in_the_program_brings_the_earlier_code_back(rig):
    """The capture is of the small launch, and only the large one is slow."""
    (rig.folder / "slow.cu").write_text(SLOW.replace("TURNS * EACH", "(n > 8 ? 1 : TURNS)"))
    (rig.folder / "new.cu").write_text(SLOW.replace("TURNS * EACH", "(n > 8 ? TURNS : 1)"))
    program = Tried(rig, "scale", "--halves", source=rig.folder / "slow.cu")
    sweep = ["try", "scale", "new.cu", "--sweep", "TURNS=400", "--if", "n==8", "--apply"]
    result = rig.cli(*sweep)
    assert not result["applied"] and "slower in the program" in result["warnings"][-1], result
    assert program.is_as_before() and not rig.cli("patches")["patches"]
    rig.cli("replace", "scale", "slow.cu", "--", "-DGAIN=5")
    assert not rig.cli(*sweep)["applied"] and program.ask()["values"] == [5, 10, 15, 20]
    rig.cli("revert", "--all")
    assert program.is_as_before()


def test_mistakes_are_named(sim):
    slow_program(sim)
    for text in "", "TURNS", "TURNS=", "A=1,", "A=1 A=2", "A= B=2", "2A=1":
        flags = ["scale", "slow.cu", "--sweep", text]
        assert "give each name once" in sim.refused("invalid_params", "try", *flags, status=2)
    many = " ".join(f"M{i}=1,2" for i in range(9))
    assert "256" in sim.refused("limit_exceeded", "try", "scale", "slow.cu", "--sweep", many)
    sim.refused("compile_error", "try", "scale", "slow.cu", "--sweep", "GAIN=no,never")


def test_a_faster_triton_matmul_is_found_and_applied(gpu):
    program = Matmul(gpu)
    flags = ["--sweep", "BLOCK=32,64,128 num_stages=2,3,4", "--grid", program.GRID, "--apply"]
    result = gpu.cli("try", "matmul", MATMUL, *flags)
    print(result["best"], result["trials"][0]["warm"], result["comparison"])
    assert set(verdicts_of(result).values()) == {"same"} and len(result["sweep"]) == 9
    assert result["applied"] and result["comparison"]["verdict"] == "faster"
    assert program.is_as_before() and gpu.cli("patches")["patches"][0]["launches"]
    gpu.cli("revert", "--all")
    trial = gpu.cli("try", "matmul", MATMUL, "--set", "BLOCK=16", status=6)["trials"][0]
    assert (trial["differences"][0]["name"], trial["differences"][0]["type"]) == ("c", "f32")
    assert program.is_as_before()
