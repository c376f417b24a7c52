"""How exact and how fast the assembler is. It needs no GPU; docs/sass.md has the method."""

import random
import subprocess
import sys
from pathlib import Path
from statistics import median

from harness.rig import Rig
from harness.sass import Score, disassemble, functions
from harness.timing import milliseconds
from harness.workspace import toolkit_folder

LIBRARIES = ["cublas", "curand", "cusolver", "cusparse"]
INSTRUCTIONS = 1_000_000
LONGEST_FUNCTION = 4096 * 16


def corpus(rig, arch):
    """Functions drawn at random from the toolkit's libraries."""
    toolkit = toolkit_folder()
    pool = []
    for name in LIBRARIES:
        library = next(toolkit.glob(f"lib*/lib{name}.so"), None)
        assert library, f"lib{name}.so is missing from {toolkit}"
        command = ["cuobjdump", "-xelf", f"sm_{arch}.cubin", library]
        subprocess.run(command, cwd=rig.folder, stdout=subprocess.DEVNULL, check=True)
        for cubin in sorted(rig.folder.glob("*.cubin")):
            pool += [
                code for code in functions(cubin.read_bytes()) if len(code) <= LONGEST_FUNCTION
            ]
            cubin.unlink()
    random.Random(arch).shuffle(pool)
    code = bytearray()
    while len(code) < 16 * INSTRUCTIONS:
        code += pool.pop()
    return bytes(code)


def exactness(rig, arch, code):
    score = Score()
    score.add(rig, arch, code)
    counts = ", ".join(f"{score.counts[kind]} {kind}" for kind in ["twin", "refused", "wrong"])
    print(
        f"sm_{arch}: {score.counts.total()} instructions, {score.share('exact'):.3%} exact; "
        f"{counts}; {score.share_of_forms():.2%} of {len(score.forms)} forms"
    )
    for verdict, examples in score.examples.items():
        for example, count in examples.most_common(6):
            print(f"    {verdict} {count}: {example}")


def peak_kib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


def speed(rig, arch, code):
    lines = disassemble(arch, code[: 16 * 100_000])

    def assemble(count):
        text = "\n".join(lines[:count]).encode()
        rig.run("asm", "--arch", arch, "--keep-going", input=text, status=None)

    ours = median(milliseconds(lambda: assemble(1)) for _ in range(21))
    theirs = median(milliseconds(lambda: disassemble(arch, code[:16])) for _ in range(5))
    print(f"    one line: {ours:.1f} ms, {ours / theirs:.3f} of an nvdisasm call ({theirs:.0f} ms)")
    costs = []
    for count in [10_000, 100_000]:
        rig.run("shutdown")
        daemon = rig.daemon()
        costs.append((milliseconds(lambda count=count: assemble(count)), peak_kib(daemon.pid)))
    (small_ms, small_kib), (large_ms, large_kib) = costs
    print(
        f"    100,000 lines against 10,000: {large_ms / small_ms:.1f} times the time "
        f"({large_ms:.0f} ms), {large_kib / small_kib:.1f} times the memory ({large_kib >> 10} MiB)"
    )


def main():
    for arch in map(int, sys.argv[1:] or [80, 90, 100, 120]):
        with Rig(simulated=True) as rig:
            rig.env["XDG_CACHE_HOME"] = str(rig.folder)
            code = corpus(rig, arch)
            exactness(rig, arch, code)
            speed(rig, arch, code)


if __name__ == "__main__":
    main()
