"""The process that owns a lab, and removes it even when the test run crashes.

All of a lab lives in one PID, mount and network namespace, so killing that namespace's init ends
every process, mount and link. Only cgroups, loop devices and files need removing by hand.
"""

import fcntl
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from harness import cgroups, paths, processes
from harness.commands import run

RECORD = paths.RUN / "lab.json"

# `cat` exits when the keeper dies, even by SIGKILL. With SIGCHLD ignored it leaves no zombies.
INIT = "mount -t tmpfs tmpfs /run && echo && exec env --ignore-signal=CHLD cat"


@dataclass
class Record:
    """What another process needs to enter the lab or to clear up after it."""

    keeper: int
    keeper_started: str | None
    init: int
    cgroups: list[str]

    @staticmethod
    def load() -> "Record | None":
        try:
            return Record(**json.loads(RECORD.read_text()))
        except (FileNotFoundError, json.JSONDecodeError):
            return None

    def is_live(self) -> bool:
        return processes.start_time(self.keeper) == self.keeper_started


def take_lock() -> IO[str]:
    lock = paths.LOCK.open("w")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print("Waiting for the running lab to end (`tests/lab down` ends it).", file=sys.stderr)
        fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def sweep() -> None:
    """Removes what outlasts the lab's namespaces. The caller holds the lock."""
    if record := Record.load():
        for group in record.cgroups:
            cgroups.remove(Path(group))
    for image in paths.RUN.glob("disks/*"):
        attached = run(["losetup", "--noheadings", "--output", "NAME", "--associated", image])
        for device in attached.stdout.split():
            run(["losetup", "--detach", device])
    if paths.RUN.exists():
        shutil.rmtree(paths.RUN)


def wait_for_end(*, detached: bool) -> None:
    """Returns on SIGTERM or, unless detached, when the starter closes stdin or dies."""
    signalled, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno())
    signal.signal(signal.SIGTERM, lambda *_: None)
    print("ready", file=sys.stderr, flush=True)
    select.select([signalled.fileno()] + ([] if detached else [sys.stdin.fileno()]), [], [])
    signal.set_wakeup_fd(-1)


def keep(*, detached: bool) -> None:
    unshare = ["unshare", "--pid", "--fork", "--mount-proc", "--net", "sh", "-c", INIT]
    with subprocess.Popen(unshare, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as namespaces:
        assert namespaces.stdout
        if not namespaces.stdout.readline():
            sys.exit("cannot create the lab's namespaces")
        groups = cgroups.lab_groups()
        me = os.getpid()
        [init] = processes.children(namespaces.pid)
        record = Record(me, processes.start_time(me), init, [str(group) for group in groups])
        paths.RUN.mkdir(mode=0o700)
        RECORD.write_text(json.dumps(asdict(record)))
        for group in groups:
            cgroups.create(group)
        wait_for_end(detached=detached)


def main() -> None:
    with take_lock():
        sweep()
        try:
            keep(detached="--detached" in sys.argv)
        finally:
            sweep()


if __name__ == "__main__":
    main()
