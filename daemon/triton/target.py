"""What /proc tells of the target's Python: its environment, its folders and its strings."""

import functools
import getpass
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from protocol import Refusal

# These would load other code, run kernels on the CPU, or write where the program's Triton does.
UNWANTED = re.compile(
    r"LD_PRELOAD|CUDA_INJECTION\w+|TMPDIR|TRITON_(INTERPRET|KERNEL_\w+|REPRODUCER_PATH)|\w*_DUMP\w*"
)
PAGE, CHUNK, OVERLAP, WINDOW = 4096, 4 << 20, 64 << 10, 1 << 30
SCAN_LIMIT_S = 20


class Target:
    def __init__(self, pid: int) -> None:
        self.pid, self.proc = pid, Path(f"/proc/{pid}")
        try:
            settings = os.fsdecode((self.proc / "environ").read_bytes()).split("\0")
            self.command = os.fsdecode((self.proc / "cmdline").read_bytes()).split("\0")
            self.maps = os.fsdecode((self.proc / "maps").read_bytes())
            self.folder = (self.proc / "cwd").readlink()
            self.ticks = int((self.proc / "stat").read_bytes().rpartition(b")")[2].split()[19])
        except OSError as error:
            raise Refusal("target_exited", f"cannot read {error.filename}: {error}") from None
        pairs = (setting.partition("=") for setting in settings)
        self.environment = {name: value for name, equals, value in pairs if name and equals}

    def start_time(self) -> float:
        boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        return boot + self.ticks / os.sysconf("SC_CLK_TCK")

    def lend_environment(self) -> None:
        """Gives this process the target's variables, and hides every GPU from it."""
        os.environ.clear()
        os.environ.update({k: v for k, v in self.environment.items() if not UNWANTED.fullmatch(k)})
        os.environ["CUDA_VISIBLE_DEVICES"] = ""

    @functools.cached_property
    def mapped_files(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"(?m)^(?:\S+ +){5}(/.*)$", self.maps)))

    def package_folders(self) -> list[Path]:
        found = (re.match(r".*/(site|dist)-packages(?=/)", path) for path in self.mapped_files)
        return list(dict.fromkeys(Path(match[0]) for match in found if match))

    def import_folders(self) -> list[Path]:
        """The likely start of the target's sys.path: script's folder, PYTHONPATH and cwd."""
        scripts = [self.folder / word for word in self.command[1:] if word.endswith(".py")]
        listed = filter(None, self.environment.get("PYTHONPATH", "").split(":"))
        first = scripts[0].resolve().parent if scripts else self.folder
        return [first, *(self.folder / folder for folder in listed), self.folder]

    def cache_folders(self) -> list[Path]:
        """Where its Triton may keep compiled kernels.

        Inductor and others set TRITON_CACHE_DIR after the start, which /proc does not show. But
        Triton loads its launchers from that folder.
        """
        variable = self.environment.get
        home = variable("TRITON_HOME") or os.path.expanduser("~")
        folders = [self.folder / (variable("TRITON_CACHE_DIR") or f"{home}/.triton/cache")]
        for path in self.mapped_files:
            if re.search(r"/(__triton_launcher|cuda_utils)\.[^/]*$", path):
                folders.append(Path(path).parents[1])
        inductor = variable("TORCHINDUCTOR_CACHE_DIR")
        if not inductor:
            temporary = variable("TMPDIR") or variable("TEMP") or variable("TMP") or "/tmp"
            inductor = f"{temporary}/torchinductor_{user_name()}"
        return folders + inductor_cache_folders(self.folder / inductor)

    def heap(self) -> Iterator[bytes]:
        """Its private memory in overlapping pieces, while it runs on, for a limited time.

        Small mappings come first, since the large ones hold tensors. Memory that cannot be read is
        left out, and so is a mapping larger than the machine's memory, which only reserves space.
        """
        pattern = r"(?m)^(\w+)-(\w+) rw-p \w+ 00:00 0 *(\[heap\]|\[anon:.*)?$"
        spans = [
            (name != "[heap]", int(end, 16) - int(start, 16), int(start, 16))
            for start, end, name in re.findall(pattern, self.maps)
        ]
        windows = [
            (at, min(WINDOW + OVERLAP, start + size - at))
            for _, size, start in sorted(spans)
            if size <= os.sysconf("SC_PHYS_PAGES") * PAGE
            for at in range(start, start + size, WINDOW)
        ]
        deadline = time.monotonic() + SCAN_LIMIT_S
        try:
            memory = (self.proc / "mem").open("rb", buffering=0)
        except OSError:
            return
        with memory:
            for start, size in windows:
                for first, end in self._resident(start, size):
                    for at in range(first, end, CHUNK):
                        if time.monotonic() > deadline:
                            return
                        try:
                            yield os.pread(memory.fileno(), min(CHUNK + OVERLAP, end - at), at)
                        except OSError:
                            break

    def _resident(self, start: int, size: int) -> list[tuple[int, int]]:
        """The runs of pages that the target has touched. Reading any other would cost it memory."""
        try:
            with (self.proc / "pagemap").open("rb", buffering=0) as pages:
                flags = os.pread(pages.fileno(), size // PAGE * 8, start // PAGE * 8)[7::8]
        except OSError:
            flags = b""
        if len(flags) < size // PAGE:
            return [(start, start + size)]
        runs = re.finditer(rb"[\x40-\xff]+", flags)
        return [(start + run.start() * PAGE, start + run.end() * PAGE) for run in runs]


def user_name() -> str:
    try:
        return re.sub(r'[\\/:*?"<>|]', "_", getpass.getuser())
    except (KeyError, OSError):
        return f"uid_{os.getuid()}"


def inductor_cache_folders(root: Path) -> list[Path]:
    """Inductor's Triton caches, of which it has one for each GPU."""
    return sorted(root.glob("triton/[0-9]*"))
