"""Toolkits made of pip wheels, doctor's view of the toolkit, and the tools' temporary files."""

import os
import shutil
import subprocess
from pathlib import Path

from harness.board import wait_for
from harness.workspace import (
    PAUSE,
    build,
    mix,
    mix_constant,
    open_mix,
    toolkit_folder,
    unshare,
    wrap_tool,
)


def start_with_wheels(rig):
    """The daemon sees no toolkit: only Triton's programs and NVRTC, in a virtual environment."""
    toolkit = toolkit_folder()
    packages = rig.folder / "my [env]/lib/python3.12/site-packages"
    programs, libraries = packages / "triton/backends/nvidia/bin", packages / "nvidia/cu13/lib"
    programs.mkdir(parents=True)
    libraries.mkdir(parents=True)
    for name in ("ptxas", "nvdisasm", "cuobjdump"):
        shutil.copy(shutil.which(name, path=f"{toolkit}/bin:{os.environ['PATH']}"), programs)
    for pattern in ("libnvrtc.so.??", "libnvrtc-builtins.so.??.?"):
        shutil.copy(next(toolkit.glob(f"lib*/{pattern}")), libraries)
    env = {"PATH": f"{rig.folder}/my [env]/bin:/usr/bin:/bin", "CUDA_HOME": "", "CUDA_PATH": ""}
    env["XDG_CACHE_HOME"] = str(rig.folder / "cache")
    # The build remembers the folder of the nvcc that it found, which may hold wrapper scripts.
    wrappers = Path(shutil.which("nvcc")).parent
    hide = 'mount -t tmpfs tmpfs "$0" && mount -t tmpfs tmpfs "$1" && exec "$2"'
    start_under(rig, "sh", "-c", hide, wrappers, toolkit, env=env)
    return libraries


def start_under(rig, *wrapper, **options):
    argv = [*unshare("--map-root-user", "--mount"), *wrapper, rig.build / "cudalived"]
    rig.daemon_pids.append(rig.spawn(argv, stderr=subprocess.DEVNULL, **options).pid)
    wait_for(rig.answers, "the daemon does not listen")


def test_pip_wheels_are_enough_to_replace_and_to_assemble(sim):
    libraries = start_with_wheels(sim)
    open_mix(sim)
    (sim.folder / "new.cu").write_text(mix("0x2222"))
    assert sim.cli("replace", "mix", "new.cu")["compiler"] == "nvrtc"
    assert mix_constant(sim) == "0x2222"
    assert "00004040" in sim.run("asm", "--arch", "sm_90", input=b"FMUL R0, R0, 3.0\n")

    (sim.folder / "new.cu").write_text("#ifdef __GNUC__\n#endif\n" + mix("0x3333"))
    said = sim.refused("missing_tool", "replace", "mix", "new.cu")
    assert "__GNUC__" in said and "nvcc, of the CUDA Toolkit" in said
    assert mix_constant(sim) == "0x2222"

    report = sim.cli("doctor")
    tools = {tool["tool"]: tool for tool in report["tools"]}
    assert report["ok"] and str(libraries) in tools["NVRTC"]["message"]
    assert tools["ptxas"]["ok"] and not tools["nvcc"]["ok"]
    assert "pip install 'cuda-toolkit[nvcc," in tools["nvcc"]["message"]


def test_doctor_runs_each_tool(sim):
    wrap_tool(sim, "ptxas", "echo 'wrong ELF class' >&2; exit 127")
    report = sim.cli("doctor")
    (broken,) = (tool for tool in report["tools"] if not tool["ok"])
    assert report["ok"] and broken["tool"] == "ptxas" and "wrong ELF class" in broken["message"]
    assert all("release 1" in tool["message"] for tool in report["tools"] if tool["ok"])
    assert "wrong ELF class" in sim.run("doctor")


def two_architectures(rig):
    source = "__device__ int table[1 << 15] = { 1 };\n" + mix("table[*p]")
    return build(rig, "fat", source, "-gencode=arch=compute_80,code=sm_80", kind="fatbin")


def scratch_files(rig):
    return sorted(path.name for path in rig.folder.glob("cudalive-scratch-*/*"))


def test_open_extracts_one_architecture_and_a_killed_daemons_files_are_swept(sim):
    wrap_tool(sim, "cuobjdump", f'"$REAL" "$@" && case $1 in --extract*) {PAUSE};; esac')
    daemon = sim.daemon()
    sim.start_cli("open", two_architectures(sim), "--arch", "sm_80")
    wait_for((sim.folder / "paused").exists, "cuobjdump does not run")
    (extracted,) = scratch_files(sim)
    assert extracted.endswith(".sm_80.cubin")

    # Another daemon leaves a folder alone while that is in use.
    other = {"CUDALIVE_SOCKET": str(sim.folder / "other")}
    sim.cli("open", build(sim, "old", mix("0x1111")), env=other)
    sim.cli("shutdown", env=other)
    assert scratch_files(sim) == [extracted]

    daemon.kill()
    daemon.wait()
    (sim.folder / "go").touch()
    open_mix(sim)
    assert not list(sim.folder.glob("cudalive-scratch-*"))


def test_a_full_temporary_folder_is_not_blamed_on_the_file(sim):
    small = sim.folder / "small"
    small.mkdir()
    mount = ["sh", "-c", 'mount -t tmpfs -o size=64k tmpfs "$TMPDIR" && exec "$0"']
    start_under(sim, *mount, env={"TMPDIR": str(small)})
    fatbin = two_architectures(sim)
    assert "TMPDIR" in sim.refused("file_error", "open", fatbin)
    open_mix(sim)
    assert "TMPDIR" in sim.refused("file_error", "replace", "mix", "fat.cu")
    assert mix_constant(sim) == "0x1111"


def test_code_that_a_program_holds_as_plain_data_is_opened(sim):
    build(sim, "one", mix("0x1111", "one"))
    build(sim, "two", mix("0x2222", "two"), "-Xfatbin=-compress-all", kind="fatbin")
    embed = ["ld", "-r", "-b", "binary", "one.cubin", "two.fatbin", "-o", "data.o"]
    subprocess.run(embed, cwd=sim.folder, check=True)
    assert sim.cli("open", "data.o")["kernels"] == 2
    assert [mix_constant(sim, name) for name in ("one", "two")] == ["0x1111", "0x2222"]
