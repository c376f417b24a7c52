"""pip install gives all of cudalive to a user who has neither root's rights nor a toolkit."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from harness.rig import BUILD, NOBODY, ROOT, is_sanitized
from harness.workspace import toolkit_folder, unshare

pytestmark = [
    pytest.mark.skipif(not (BUILD / "meson-info").exists(), reason="needs a build folder"),
    pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba"),
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user"),
    pytest.mark.skipif(is_sanitized(), reason="a wheel has no sanitizers"),
    pytest.mark.plain_build,
    pytest.mark.xdist_group("wheel"),
]


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def work():
    """A folder that any user can read, with the demo and the simulated driver."""
    with tempfile.TemporaryDirectory(prefix="cudalive-wheel-") as name:
        (folder := Path(name)).chmod(0o755)
        for part in "scripts", "examples":
            shutil.copytree(ROOT / part, folder / part)
        for part in "examples/scale", "tests/sim":
            shutil.copytree(BUILD / part, folder / "build" / part)
        (folder / "home").mkdir(0o700)
        shutil.copy(toolkit_folder() / "bin/ptxas", folder / "build/tests/sim")
        os.chown(folder / "home", NOBODY, NOBODY)
        yield folder


@pytest.fixture(scope="module")
def wheel(work):
    return Path(run(ROOT / "scripts/wheel", work).strip())


def install(environment, *requirement):
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    pip = ROOT / ".deps/packaging/bin/pip"
    run(pip, "--python", environment / "bin/python", "install", "--no-compile", *requirement)
    return environment


@pytest.fixture(scope="module")
def with_toolkit(work, wheel):
    return install(work / "with toolkit", f"{wheel}[toolkit]")


def site_of(environment):
    return next(environment.glob("lib/python3*/site-packages"))


def as_newcomer(work, *argv, **env):
    """Runs a command as nobody, to whom the toolkit and the checkout look empty."""
    hidden = Path(shutil.which("nvcc")).parent, toolkit_folder(), ROOT
    hide = 'while [ "$1" != -- ]; do mount -t tmpfs tmpfs "$1" || exit; shift; done; shift; "$@"'
    user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    env = {"PATH": "/usr/bin:/bin", "HOME": work / "home", "TMPDIR": work / "home"} | env
    wrapper = [*unshare("--mount"), "sh", "-c", hide, "sh", *hidden, "--"]
    return run(*wrapper, *user, *argv, env=env, cwd=work / "home")


def check_demo(work, environment, **env):
    env |= {"CUDALIVE_BUILD": work / "build", "CUDALIV": environment / "bin/cudaliv"}
    env["CUDASIM_PTXAS"] = work / "build/tests/sim/ptxas"
    output = as_newcomer(work, work / "scripts/demo", **env)
    assert output.count("= 3 6 9 12") == 2 and "= 10 20 30 40" in output
    assert "scale was checked" in output


def test_the_wheel_keeps_to_its_tag_and_has_the_licences_of_what_it_bundles(wheel):
    assert wheel.name.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    shown = " ".join(run(ROOT / ".deps/packaging/bin/auditwheel", "show", wheel).split())
    assert 'consistent with the following platform tag: "manylinux_2_28_x86_64"' in shown
    with zipfile.ZipFile(wheel) as archive:
        paths = list(map(Path, archive.namelist()))
        assert not [p for p in paths if str(ROOT).encode() in archive.read(str(p))]
    libraries = {p.name.split("-")[0] for p in paths if p.parent.name == "lib"}
    licensed = {p.parent.name.split("-")[0] for p in paths if "bundled" in p.parts}
    assert libraries == {"libelf", "libevent_core", "libjansson", "libmd", "libzstd"}
    assert licensed == {"elfutils", "libevent", "jansson", "libmd", "zstd", "xxhash"}


def test_the_wheel_with_its_toolkit_passes_the_demo(work, with_toolkit):
    check_demo(work, with_toolkit)


def test_an_install_from_a_git_url_passes_the_demo(work, with_toolkit):
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    (headers,) = (option["value"] for option in options if option["name"] == "toolkit_headers")
    setting = f"--config-settings=setup-args=-Dtoolkit_headers={headers}"
    environment = install(work / "from git", f"git+{ROOT.as_uri()}", setting)
    check_demo(work, environment, PYTHONPATH=site_of(with_toolkit))


DOCTOR = """
import json, os, subprocess, sys
sys.path.insert(0, sys.argv[1])
import cudalive
client = cudalive.Client()
alone = client.doctor()["tools"]
environment = os.environ | {"LD_PRELOAD": sys.argv[2]}
with subprocess.Popen(["cat"], stdin=-1, stdout=-1, bufsize=0, env=environment) as target:
    target.stdin.write(b"started")
    target.stdout.read(1)
    print(json.dumps([alone, client.doctor(target.pid)["tools"]]))
client.stop()
"""


def test_the_bare_wheel_names_the_extra_and_then_finds_a_targets_tools(work, wheel, with_toolkit):
    """The client starts the wheel's own daemon, which is not on the PATH."""
    site = site_of(install(work / "bare", wheel))
    (library := work / "library.so").symlink_to(next(site_of(with_toolkit).rglob("libcudart.so*")))
    simulated = {"LD_LIBRARY_PATH": work / "build/tests/sim", "CUDALIVE_SOCKET": work / "home/own"}
    said = as_newcomer(work, "python3", "-c", DOCTOR, site, library, **simulated)
    alone, with_target = json.loads(said)
    assert len(alone) == 6
    assert all("run pip install 'cudalive[toolkit]'" in tool["message"] for tool in alone)
    assert all(f"release 13.2, at {with_toolkit}/" in tool["message"] for tool in with_target)
