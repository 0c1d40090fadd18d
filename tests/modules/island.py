"""A network that has nothing but loopback, for tests that boot no node."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from harness import processes
from harness.commands import Arg

# `cat` exits when the test run does, and takes every process of the namespace with it.
INIT = "ip link set lo up && echo && exec env --ignore-signal=CHLD cat"


class Network(Protocol):
    """An island or a lab's sandbox. Neither has an uplink."""

    def command(self, argv: Sequence[Arg]) -> list[Arg]: ...

    def spawn(self, argv: Sequence[Arg], log: Path) -> subprocess.Popen[bytes]: ...


class Island:
    def __init__(self) -> None:
        unshare = ["unshare", "--pid", "--fork", "--mount-proc", "--net", "sh", "-c", INIT]
        self._holder = subprocess.Popen(unshare, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout
        if not self._holder.stdout.readline():
            raise RuntimeError("cannot create a network namespace")
        [self._init] = processes.children(self._holder.pid)
        self._spawned: list[subprocess.Popen[bytes]] = []

    def command(self, argv: Sequence[Arg]) -> list[Arg]:
        """The command line that runs `argv` inside. Leading `NAME=VALUE` set variables."""
        enter = ["nsenter", f"--target={self._init}", "--mount", "--net", "--pid"]
        return [*enter, f"--wdns={Path.cwd()}", "env", "NO_PROXY=*", "no_proxy=*", *argv]

    def spawn(self, argv: Sequence[Arg], log: Path) -> subprocess.Popen[bytes]:
        with log.open("ab") as output:
            process = subprocess.Popen(
                self.command(argv), stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        self._spawned.append(process)
        return process

    def close(self) -> None:
        self._holder.communicate()
        for process in self._spawned:
            process.wait()
