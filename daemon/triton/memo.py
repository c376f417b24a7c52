"""Results that one run keeps for the next, in cudalive's cache. An unreadable file is ignored."""

import contextlib
import hashlib
import os
import pickle
import shutil
import time
from pathlib import Path
from typing import Any

from target import Target

# A folder with another boot id may belong to another host that shares the home directory, so it is
# removed only after this long.
STALE_S = 7 * 24 * 3600


class Memo:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Another release may pickle other classes, so the release is part of each key.
        self.release = max(path.stat().st_mtime for path in Path(__file__).parent.glob("*.py"))

    def _path(self, key: object) -> Path:
        return self.folder / hashlib.sha256(repr((self.release, key)).encode()).hexdigest()[:32]

    def get(self, key: object) -> Any:
        try:
            return pickle.loads(self._path(key).read_bytes())
        except Exception:
            return None

    def put(self, key: object, value: object) -> None:
        draft = self._path(key).with_suffix(f".{os.getpid()}")
        with contextlib.suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            draft.write_bytes(pickle.dumps(value))
            draft.replace(self._path(key))


def memo_of_process(cache: Path, target: Target) -> Memo:
    """A memo that lasts as long as the target process. Removes the memos of ended processes."""
    boot = hashlib.sha256(os.uname().nodename.encode()).hexdigest()[:32]
    with contextlib.suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    for folder in cache.glob("process_*_*_*"):
        _, its_boot, pid, _ = folder.name.split("_", 3)
        with contextlib.suppress(OSError):
            if its_boot == boot:
                has_ended = not os.path.exists(f"/proc/{pid}")
            else:
                has_ended = time.time() - folder.stat().st_mtime > STALE_S
            if has_ended:
                shutil.rmtree(folder)
    return Memo(cache / f"process_{boot}_{target.pid}_{target.ticks}")
