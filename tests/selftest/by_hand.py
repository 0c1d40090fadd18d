"""Running a distro in a node without muster."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from harness import paths
from harness.distros import Distro
from harness.lab import Lab
from harness.node import Node, boot
from harness.waiting import wait_for


def prepare_for_restore(distro: Distro, node: Node) -> None:
    """The real distros have etcd's tool for this built in."""
    if not distro.real_binary:
        node.disk.add_packages("etcd-client")


@contextmanager
def two_nodes(distro: Distro) -> Iterator[list[Node]]:
    """Booted nodes that have the distro's binary."""
    with Lab(distro) as lab:
        binary = distro.binary(paths.RUN).read_bytes()
        for name in ("server", "client"):
            lab.add_node(name).disk.write(f"/usr/local/bin/{distro.name}", binary, 0o755)
        prepare_for_restore(distro, lab.nodes[1])
        boot(*lab.nodes)
        for node in lab.nodes:
            node.wait_for_user_data()
        yield lab.nodes


def put(node: Node, path: str, content: str) -> None:
    node.run("install", "-D", "--mode=644", "/dev/stdin", path, stdin=content)


def start(node: Node, *argv: str, kind: str = "exec") -> None:
    """Runs the command as the service `distro`, and returns when systemd calls it started."""
    output = ["-p", "StandardOutput=truncate:/run/distro.log", "-p", "Delegate=yes"]
    node.run("systemd-run", "--collect", "--unit=distro", f"--service-type={kind}", *output, *argv)


def assert_complains(node: Node, argv: list[str], complaint: str, *, exits: bool = True) -> None:
    """The command says why it cannot go on, and either exits or keeps trying."""

    def is_running() -> bool:
        return node.succeeds("systemctl", "is-active", "distro")

    start(node, *argv)
    try:
        wait_for(
            f"/{complaint}/",
            lambda: not is_running() or re.search(complaint, node.read("/run/distro.log")),
            interval=0.05,
        )
        assert re.search(complaint, node.read("/run/distro.log"))
        if exits:
            wait_for("it to exit", lambda: not is_running(), timeout=10, interval=0.05)
        else:
            assert is_running()
    finally:
        node.run("systemctl", "stop", "distro", check=False)
