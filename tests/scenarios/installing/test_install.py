"""An installed copy works outside the checkout."""

import json
import shutil
import subprocess

import pytest

from harness.marks import thorough
from harness.rig import BUILD, ROOT, is_sanitized

pytestmark = [
    pytest.mark.skipif(not (BUILD / "meson-info").exists(), reason="needs a build folder"),
    pytest.mark.plain_build,
    pytest.mark.xdist_group("install"),
]


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def configure(source, folder, *extra):
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    kept = [
        f"-D{o['name']}={o['value']}"
        for o in options
        if o["name"] in ("nvcc", "toolkit_headers", "toolkit_programs")
    ]
    run("meson", "setup", folder, source, "-Dtests=disabled", *kept, *extra)


@pytest.fixture(scope="module", params=["clone", thorough("tarball")])
def prefix(request, tmp_path_factory):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    if is_sanitized():
        pytest.skip("the installed copy is built without sanitizers")
    work = tmp_path_factory.mktemp("install")
    source, prefix = work / "scratch/source", work / "my prefix"
    run("git", "clone", "--quiet", ROOT, source)
    if request.param == "tarball":
        configure(source, work / "scratch/dist")
        run("meson", "dist", "--no-tests", "-C", work / "scratch/dist")
        (tarball,) = work.glob("scratch/dist/meson-dist/*.tar.xz")
        run("tar", "-xf", tarball, "-C", work / "scratch")
        (source,) = work.glob("scratch/cudalive-*")
    configure(source, work / "scratch/build", "--prefix", prefix, "-Dbuildtype=plain")
    run("meson", "install", "-C", work / "scratch/build")
    shutil.rmtree(work / "scratch")
    return prefix


def test_the_installed_copy_passes_the_demo(prefix, sim):
    env = {"PATH": sim.env["PATH"], "CUDALIVE_BUILD": BUILD, "CUDALIV": prefix / "bin/cudaliv"}
    output = run(ROOT / "scripts/demo", env=env, cwd=sim.folder)
    assert output.count("= 3 6 9 12") == 2 and "= 10 20 30 40" in output
    for name in [
        "share/man/man1/cudaliv.1",
        "share/man/man1/cudalived.1",
        "share/doc/cudalive/LICENSE",
        "libexec/cudalive/hook.cuh",
    ]:
        assert (prefix / name).is_file()
    assert (
        f'"{prefix}/bin/cudalived"' in (prefix / "lib/systemd/user/cudalived.service").read_text()
    )


def test_the_installed_copy_does_not_need_the_clones_tools(prefix, sim):
    assert "/.deps/" not in run("strings", "-d", prefix / "bin/cudalived")
    sim.build = prefix / "bin"
    sim.env["PATH"] = "/usr/bin:/bin"
    tools = {tool["tool"]: tool for tool in sim.cli("doctor")["tools"]}
    for name in ("nvdisasm", "cuobjdump"):
        assert tools[name]["ok"] and "/.deps/" not in tools[name]["message"]


BASH = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
_cudaliv; printf '%s\\n' "${COMPREPLY[@]}" """
ZSH = """file=$1; shift; words=("$@"); CURRENT=$#
compadd() { shift; print -l -- ${(M)@:#$words[CURRENT]*} }; complete() { source $file }; complete"""


@pytest.mark.parametrize(
    ("shell", "script", "file"),
    [
        ("bash", BASH, "bash-completion/completions/cudaliv"),
        ("zsh", ZSH, "zsh/site-functions/_cudaliv"),
    ],
    ids=["bash", "zsh"],
)
def test_completion(prefix, sim, shell, script, file):
    target = sim.attached()
    env = sim.env | {"PATH": f"{prefix}/bin:{sim.env['PATH']}"}

    def complete(*words):
        return run(
            shell, "-c", script, shell, prefix / "share" / file, "cudaliv", *words, env=env
        ).split()

    assert complete("att") == ["attach"]
    assert complete("write", "--ex") == ["--expect"]
    assert complete("read", "-p", "") == [str(target.pid)]
    assert complete("-p", target.pid, "read", "on") == ["once"]
