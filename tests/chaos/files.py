"""Files as they are at one moment."""

import os
import stat
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Entry:
    mode: int
    owner: tuple[int, int] = (0, 0)
    # A file's bytes, or a link's target.
    content: bytes = b""

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)


Files = dict[str, Entry]


def read_entry(path: str) -> Entry | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        found, content = os.lstat(path), b""
        if stat.S_ISREG(found.st_mode):
            content = Path(path).read_bytes()
        elif stat.S_ISLNK(found.st_mode):
            content = os.readlink(path).encode()
        return Entry(found.st_mode, (found.st_uid, found.st_gid), content)
    return None


def read_tree(folder: Path, called: str = "", without: Collection[str] = ()) -> Files:
    """All below `folder`, with `called` in place of that in each path."""
    files = {}
    for parent, folders, others in os.walk(folder):
        prefix = called + parent.removeprefix(str(folder))
        folders[:] = [name for name in folders if f"{prefix}/{name}" not in without]
        for name in folders + others:
            if entry := read_entry(f"{parent}/{name}"):
                files[f"{prefix}/{name}"] = entry
    return files
