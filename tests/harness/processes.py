"""Finding and ending the lab's own processes."""

import os
import select
import signal
from contextlib import suppress
from pathlib import Path


def children(pid: int) -> list[int]:
    try:
        return [int(c) for c in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    except (FileNotFoundError, ProcessLookupError):
        return []


def program(pid: int) -> str | None:
    try:
        return Path(f"/proc/{pid}/cmdline").read_text().partition("\0")[0]
    except (FileNotFoundError, ProcessLookupError):
        return None


def start_time(pid: int) -> str | None:
    """Tells a process from a later one with the same id. None once it has exited."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if fields[0] == "Z" else fields[19]


def end(pid: int, sig: signal.Signals = signal.SIGKILL, timeout: float = 120) -> None:
    """Signals a process, which need not be a child, and waits until it has exited."""
    with suppress(ProcessLookupError):
        handle = os.pidfd_open(pid)
        try:
            signal.pidfd_send_signal(handle, sig)
            if not select.select([handle], [], [], timeout)[0]:
                raise TimeoutError(f"process {pid} outlived {sig.name} by {timeout:g} s")
        finally:
            os.close(handle)
