"""A machine of the lab: a booted container with its own network and disk."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import cgroups, paths, processes
from harness.commands import Arg, Result, run
from harness.disk import Disk
from harness.sandbox import BRIDGE, GATEWAY, HOSTS, Sandbox, address
from harness.waiting import wait_for

LAUNCHER = Path(__file__).parent / "launch-node"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"


def folder_of(name: str) -> Path:
    return paths.RUN / "nodes" / name


def enter(name: str) -> list[Arg]:
    """The start of a command line that runs something in a booted node."""
    init = (folder_of(name) / "init.pid").read_text()
    return ["nsenter", f"--target={init}", "--all", "env", "-i", f"PATH={PATH}", "HOME=/root"]


class Node:
    def __init__(self, sandbox: Sandbox, name: str, number: int) -> None:
        # What the cluster calls it. A rebuilt machine takes over another's.
        self.name = name
        self._machine = name
        self.ip = address(number)
        self.disk = Disk(folder_of(name))
        # The network namespace whose bridge it is plugged into, if not the lab's own.
        self.router: str | None = None
        self._sandbox = sandbox
        self._number = number
        self._cgroups = [group / name for group in sandbox.cgroups]
        self._binds = [f"--bind-ro={HOSTS}:/etc/hosts"]
        self._launcher: subprocess.Popen[bytes] | None = None
        self._pid_file = self.disk.folder / "init.pid"
        self._console = self.disk.folder / "console.log"

    @property
    def is_on(self) -> bool:
        return self._pid_file.exists()

    @property
    def root(self) -> Path:
        """Its `/` while it is on. An absolute link below it leads out of the node."""
        return Path(f"/proc/{self._pid_file.read_text()}/root")

    def share(self, folder: Path, at: str) -> None:
        self._binds.append(f"--bind-ro={folder.resolve()}:{at}")

    def attach(self, device: str) -> None:
        """Hands the node a block device, under the same name, from its next boot."""
        self._binds.append(f"--bind={device}")

    def boot(self) -> None:
        """Returns once init runs, which is before user-data does."""
        self._plug_in()
        for group in self._cgroups:
            cgroups.create(group)
        self._launcher = self._sandbox.spawn(
            [
                f"SYSTEMD_NSPAWN_UNIFIED_HIERARCHY={int(cgroups.is_unified())}",
                *("unshare", "--mount", LAUNCHER, self.disk.folder),
                ":".join(map(str, self.disk.layers)),
                *self._cgroups,
                "--",
                f"--machine={self._machine}",
                f"--network-namespace-path=/run/netns/{self._machine}",
                *self._binds,
                *("/usr/libexec/lab/init", "/usr/sbin/init"),
            ],
            self._console,
        )
        init = wait_for(f"{self.name} to boot", self._find_init, interval=0.02)
        self._pid_file.write_text(str(init))

    @property
    def _at_bridge(self) -> str:
        return f"ip -n {self.router}" if self.router else "ip"

    def _plug_in(self) -> None:
        inside, port = f"ip -n {self._machine}", f"port{self._number}"
        # The fixed MAC keeps the neighbours' ARP entries right when the node boots again.
        self._sandbox.shell(f"""
            ip netns add {self._machine}
            {self._at_bridge} link add {port} type veth peer eth0 netns {self._machine}
            {self._at_bridge} link set {port} master {BRIDGE} up
            {inside} link set lo up
            {inside} link set eth0 address 02:77:00:00:00:{self._number:02x} up
            {inside} address add {self.ip}/24 dev eth0
            {inside} route add default via {GATEWAY}
            {inside} route add unreachable 169.254.0.0/16
        """)

    def _find_init(self) -> int | None:
        assert self._launcher
        if self._launcher.poll() is not None:
            raise RuntimeError(f"{self.name} did not boot:\n{self.console()}")
        for nspawn in processes.children(self._launcher.pid):
            for child in processes.children(nspawn):
                if processes.program(child) in ("/usr/sbin/init", "init"):  # busybox renames itself
                    return child
        return None

    def power_off(self) -> None:
        """Kills every process at once. The disk is kept for the next `boot`."""
        assert self._launcher
        self._sandbox.shell(f"{self._at_bridge} link delete port{self._number}")
        processes.end(int(self._pid_file.read_text()))
        self._pid_file.unlink()
        self._launcher.wait()
        self._sandbox.run("ip", "netns", "delete", self._machine)
        for group in self._cgroups:
            cgroups.remove(group)

    def run(self, *argv: Arg, check: bool = True, stdin: str = "") -> Result:
        return run([*enter(self._machine), *argv], check=check, stdin=stdin)

    def read(self, path: str) -> str:
        return self.run("cat", path).stdout

    def succeeds(self, *argv: Arg) -> bool:
        return self.run(*argv, check=False).returncode == 0

    def console(self) -> str:
        return self._console.read_text(errors="replace") if self._console.exists() else ""

    def has_been_refused_a_connection(self) -> bool:
        counters = self.run("nstat", "--ignore", "--noupdate", "TcpAttemptFails").stdout
        return "TcpAttemptFails" in counters  # nstat leaves out a counter that is zero

    def wait_for_user_data(self) -> None:
        """Waits until cloud-init has run the user-data, whatever its exit status."""
        finished = "/run/cloud-init/result.json"
        wait_for(f"cloud-init on {self._machine}", lambda: self.succeeds("test", "-e", finished))


def boot(*nodes: Node) -> None:
    """Boots the nodes at once."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(Node.boot, nodes))
