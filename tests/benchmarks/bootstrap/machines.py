"""The booted machines of one trial, which are the same for every contender."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness.cluster import READY_SECONDS
from harness.lab import Lab
from harness.node import Node, boot
from harness.waiting import wait_for

# The change that has every node restart.
RESTART_FLAG = "--kubelet-extra-args=--max-pods=100"


@dataclass(frozen=True)
class Shape:
    controllers: int
    workers: int

    def __str__(self) -> str:
        return f"{self.controllers}+{self.workers}" if self.workers else str(self.controllers)


def on_each(nodes: Sequence[Node], work: Callable[[Node], object]) -> None:
    """At once."""
    with ThreadPoolExecutor(max(len(nodes), 1)) as pool:
        list(pool.map(work, nodes))


class Machines:
    """They run sshd, and have nothing of k0s's or muster's. Each controller has a kubelet too."""

    def __init__(self, lab: Lab, shape: Shape) -> None:
        self.lab = lab
        self.controllers = [lab.add_node(f"control-{n + 1}") for n in range(shape.controllers)]
        self.workers = [lab.add_node(f"workers-{n + 1}") for n in range(shape.workers)]
        self.all = self.controllers + self.workers
        for node in self.all:
            node.disk.add_packages("openssh-server")
        boot(*self.all)
        for node in self.all:
            node.wait_for_user_data()
            node.run("systemctl", "is-system-running", "--wait", check=False)

    def unit(self, node: Node) -> str:
        return self.lab.distro.units[node in self.workers]

    def started_at(self, node: Node) -> int:
        """When its k0s last started, in whole seconds since the epoch."""
        show = ["show", "--value", "--timestamp=unix", "--property=ExecMainStartTimestamp"]
        return int(node.run("systemctl", *show, self.unit(node)).stdout.removeprefix("@"))

    def wait_for_status(self, node: Node) -> None:
        def answers() -> bool:
            return node.run("k0s", "status", check=False).returncode == 0

        wait_for(f"k0s on {node.name} to give its status", answers, READY_SECONDS)

    def keep_journals(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for node in self.all:
            journal = node.run("journalctl", "--output=short-unix", check=False).stdout
            (folder / f"{node.name}.log").write_text(journal)


def put(node: Node, path: str, content: str, mode: int = 0o600) -> None:
    node.run("install", "-D", f"--mode={mode:o}", "/dev/stdin", path, stdin=content)
