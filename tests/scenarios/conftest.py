import contextlib

import pytest

from harness.locks import locked
from harness.rig import Rig, gpu_capability

# A scenario takes the debugger's route. Those of these files take the default one too, with the
# agent, unless they are marked "debugger".
ON_BOTH_ROUTES = {"concurrency", "editing", "fences", "gpus", "groups", "hooks", "journal"}
ON_BOTH_ROUTES |= {"looking", "old_formats", "patching", "probes", "relocations", "replace"}
ON_BOTH_ROUTES |= {"replace_signatures", "targets", "timing"}
ON_THE_DEFAULT_ROUTE = ["agent", "agent_limits", "catch", "getting_in", "nan", "top", "waiting"]
ON_THE_DEFAULT_ROUTE += ["redirect_frameworks", "redirect_launches", "redirect_steps"]
ON_THE_DEFAULT_ROUTE += ["redirect", "redirect_graphs", "redirect_threads", "redirect_tools"]
ON_THE_DEFAULT_ROUTE += ["triton_front_end", "triton_source"]
# These have replace check its new code too, as the product does by default.
WITH_CHECKS = ["capture", "capture_frameworks", "checks", "sweep", "try", "tutorial"]
ON_THE_DEFAULT_ROUTE += WITH_CHECKS
MACHINES = {"rig": ["sim", "gpu"], "sim": ["sim"], "gpu": ["gpu"]}


def pytest_generate_tests(metafunc):
    name = metafunc.module.__name__.removeprefix("test_")
    routes = ["+agent"] if name in ON_THE_DEFAULT_ROUTE else [""]
    if name in ON_BOTH_ROUTES and not metafunc.definition.get_closest_marker("debugger"):
        routes.append("+agent")
    for fixture in MACHINES.keys() & set(metafunc.fixturenames):
        setups = [machine + route for machine in MACHINES[fixture] for route in routes]
        metafunc.parametrize(fixture, setups, indirect=True)


def needs_gpu(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return any(parameters.get(fixture, "").startswith("gpu") for fixture in MACHINES)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Tests that run alone come last, when they hold up no others.

    A test's two routes lie far apart, so that the second finds the tools' outputs in the caches.
    """
    items.sort(key=lambda item: (bool(item.get_closest_marker("alone")), "+agent" in item.name))
    for item in items:
        if item.get_closest_marker("thorough") and not config.getoption("thorough"):
            item.add_marker(pytest.mark.skip("needs --thorough"))
        if needs_gpu(item) and gpu_capability():
            # One worker gets them all, so that the others do not wait for the GPU's lock.
            item.add_marker(pytest.mark.xdist_group("gpu"))


@pytest.fixture(autouse=True)
def turn(request):
    """Waits until the test may run beside those of the other workers."""
    with contextlib.ExitStack() as stack:
        if needs_gpu(request.node):
            if not gpu_capability():
                pytest.skip("needs a GPU")
            stack.enter_context(locked("gpu"))
        stack.enter_context(locked("tests", shared=not request.node.get_closest_marker("alone")))
        yield


def set_up(request):
    machine, _, agent = request.param.partition("+")
    checks = request.module.__name__.removeprefix("test_") in WITH_CHECKS
    with Rig(machine == "sim", route="auto" if agent else "debugger", checks=checks) as rig:
        yield rig


@pytest.fixture
def rig(request):
    """For a scenario that must hold on the simulated driver and on hardware alike."""
    yield from set_up(request)


@pytest.fixture
def sim(request):
    yield from set_up(request)


@pytest.fixture
def gpu(request):
    yield from set_up(request)
