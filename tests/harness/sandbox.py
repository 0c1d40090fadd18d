"""The lab's namespaces, seen from outside: a bridge with no uplink, and a way to run things."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import keeper, paths, processes
from harness.commands import Arg, Result, run

SUBNET = "10.77.0.0/24"
GATEWAY = "10.77.0.1"
BRIDGE = "lab0"
HOSTS = paths.RUN / "hosts"


def address(host: int) -> str:
    return f"10.77.0.{host}"


class Sandbox:
    def __init__(self, record: keeper.Record, own: subprocess.Popen[bytes] | None = None) -> None:
        self._record = record
        self._keeper = own
        self._spawned: list[subprocess.Popen[bytes]] = []
        self.cgroups = [Path(group) for group in record.cgroups]

    @staticmethod
    def create(*, detached: bool = False) -> "Sandbox":
        """A detached sandbox outlives this process."""
        process = subprocess.Popen(
            [sys.executable, "-m", "harness.keeper", *(["--detached"] if detached else [])],
            cwd=paths.TESTS,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        assert process.stderr
        # Relayed, not inherited: a detached keeper must not hold the caller's pipeline open.
        for line in process.stderr:
            if line == b"ready\n":
                break
            sys.stderr.write(line.decode())
        else:
            raise RuntimeError("the lab did not start")
        record = keeper.Record.load()
        assert record
        sandbox = Sandbox(record, process)
        sandbox._create_network()
        return sandbox

    @staticmethod
    def find() -> "Sandbox | None":
        record = keeper.Record.load()
        return Sandbox(record) if record and record.is_live() else None

    def _create_network(self) -> None:
        HOSTS.write_text("127.0.0.1 localhost\n::1 localhost\n")
        self.shell(f"""
            mount --bind '{HOSTS}' /etc/hosts
            mkdir /run/netns
            mount --bind --make-shared /run/netns /run/netns
            echo 0 >/proc/sys/net/ipv4/ip_forward
            ip link set lo up
            ip link add {BRIDGE} address 02:77:00:00:00:01 type bridge
            ip address add {GATEWAY}/24 dev {BRIDGE}
            ip link set {BRIDGE} up
        """)

    def add_host_name(self, name: str, ip: str) -> None:
        """Makes a name resolve in the sandbox and on every node."""
        with HOSTS.open("a") as hosts:
            hosts.write(f"{ip} {name}\n")

    def serve_dns(self, name: str, ip: str) -> None:
        """Answers for this name alone, on the gateway, and forwards nothing."""
        alone = ["--no-daemon", "--conf-file=", "--no-resolv", "--no-hosts", "--local=/#/"]
        here = ["--bind-interfaces", f"--listen-address={GATEWAY}", f"--host-record={name},{ip}"]
        self.spawn(["dnsmasq", *alone, *here], paths.RUN / "dns.log")

    def command(self, argv: Sequence[Arg]) -> list[Arg]:
        """The command line that runs `argv` inside."""
        enter = ["nsenter", f"--target={self._record.init}", "--mount", "--net", "--pid"]
        # A proxy of the host is out of reach, and must not be asked for the lab's addresses.
        return [*enter, f"--wdns={Path.cwd()}", "env", "NO_PROXY=*", "no_proxy=*", *argv]

    def seen_from_outside(self, path: Path) -> Path:
        """Where this process finds a path of the lab's mount namespace."""
        return Path(f"/proc/{self._record.init}/root{path}")

    def run(self, *argv: Arg, check: bool = True, stdin: str = "") -> Result:
        return run(self.command(argv), check=check, stdin=stdin)

    def dial(self, ip: str, port: int, timeout: float) -> socket.socket:
        """A connection from inside, for this process to use."""

        def from_inside() -> socket.socket:
            with Path(f"/proc/{self._record.init}/ns/net").open() as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
                    raise RuntimeError(f"cannot enter the lab: {os.strerror(ctypes.get_errno())}")
            return socket.create_connection((ip, port), timeout)

        # Only the thread changes its namespace.
        with ThreadPoolExecutor() as thread:
            return thread.submit(from_inside).result()

    def shell(self, script: str) -> None:
        self.run("sh", "-euc", script)

    def spawn(self, argv: Sequence[Arg], log: Path) -> subprocess.Popen[bytes]:
        """Starts `argv` as the only child of the returned process."""
        with log.open("ab") as output:
            process = subprocess.Popen(
                self.command(argv),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._spawned.append(process)
        return process

    def destroy(self) -> None:
        processes.end(self._record.keeper, signal.SIGTERM)
        for process in self._spawned:
            process.wait()
        if self._keeper:
            _, complaints = self._keeper.communicate()
            if self._keeper.returncode != 0:
                raise RuntimeError(f"the lab was not fully removed:\n{complaints.decode()}")
