import pytest

from harness.rig import Rig, gpu_capability


def make_rig(kind):
    if kind == "gpu" and not gpu_capability():
        pytest.skip("needs a GPU")
    return Rig(simulated=kind == "sim")


@pytest.fixture(params=["sim", "gpu"])
def rig(request):
    """For a scenario that must hold on the simulated driver and on hardware alike."""
    with make_rig(request.param) as rig:
        yield rig


@pytest.fixture(params=["sim"])
def sim(request):
    with make_rig(request.param) as rig:
        yield rig


@pytest.fixture(params=["gpu"])
def gpu(request):
    with make_rig(request.param) as rig:
        yield rig


def pytest_unconfigure(config):
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (
        len(stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")
    )
    print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")
