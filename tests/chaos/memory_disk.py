"""A folder of the lab that is moved onto a tmpfs: quick to sync, and small enough to fill."""

import os
from pathlib import Path

from harness.sandbox import Sandbox


class MemoryDisk:
    def __init__(self, sandbox: Sandbox, folder: Path, megabytes: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        sandbox.shell(f"""
            cd '{folder}'
            mount -t tmpfs -o size={megabytes}m,mode=700 tmpfs '{folder}'
            cp -a . '{folder}'
        """)
        # Only the lab's mount namespace has it at `folder`.
        self.path = sandbox.seen_from_outside(folder)
        self._ballast = self.path / "ballast"

    def fill(self, leaving: int = 0) -> None:
        """Leaves this many bytes free."""
        with self._ballast.open("ab") as ballast:
            while (excess := self._free_bytes() - leaving) > 0:
                # In halves, since others are writing too.
                step = excess // 2 if excess > 1 << 20 else min(excess, 4096)
                try:
                    os.posix_fallocate(ballast.fileno(), self._ballast.stat().st_size, step)
                except OSError:
                    if self._free_bytes() - leaving >= step:
                        raise

    def _free_bytes(self) -> int:
        found = os.statvfs(self.path)
        return found.f_bavail * found.f_frsize

    def free(self) -> None:
        self._ballast.unlink()
