"""A running program goes through the optimisation steps of examples/matmul under one watch."""

from harness.matmul import KERNELS, SAVES, Steps
from harness.redirects import Checks


def compare(checks, what, runs, expected, steps):
    for (kernel, way), run in runs.items():
        wanted = expected[kernel, way]
        print(f"{what}: {kernel} {way}: {run}, against {wanted.us} us")
        step = steps[KERNELS.index(kernel)]
        checks.equal(f"{what}: {kernel} {way}", run[:3], (step, wanted.digest, 0))


def test_each_step_gives_the_bits_of_a_rebuilt_program(gpu):
    gpu.daemon()
    with Checks() as checks:
        steps = Steps(gpu)
        compare(checks, "before", steps.before, steps.before, (0, 0))
        for save in SAVES:
            compare(checks, f"rebuilt {save}", steps.expected[save], steps.expected[save], save)
            steps.rebuilt[save].target.stop()
        steps.watch()
        for save in SAVES:
            with checks.step(what := f"save {save}"):
                checks.redirected(what, steps.save(save))
                compare(checks, what, steps.program.runs(), steps.expected[save], save)
                checks.counted(what, gpu, patches=len(KERNELS))
        checks.reverted(gpu)
        compare(checks, "reverted", steps.program.runs(), steps.before, (0, 0))
