"""Dropping packets, inside the lab's own network namespaces."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from harness import paths
from harness.commands import Arg
from harness.node import Node
from harness.sandbox import BRIDGE, GATEWAY, Sandbox


class Wires:
    """Packets are dropped where they arrive, since a sender would be told of its own drop."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._dropping: set[Node | None] = set()

    def _iptables(self, at: Node | None, *words: str) -> str:
        """At a node or else at the coordinator, in a table that no pre-flight check reads."""
        enter = ["ip", "netns", "exec", at.name] if at else []
        program: list[Arg] = ["chroot", paths.NODE_ROOT, "iptables", "--table=mangle"]
        return self._sandbox.run(*enter, *program, *words).stdout

    def _drop(self, at: Node | None, *match: str) -> None:
        self._dropping.add(at)
        self._iptables(at, "--append=INPUT", *match, "--jump=DROP")

    @contextmanager
    def _mended_afterwards(self) -> Iterator[None]:
        try:
            yield
        finally:
            while self._dropping:
                self._iptables(self._dropping.pop(), "--flush", "INPUT")

    @contextmanager
    def partition(self, nodes: Sequence[Node], others: Sequence[Node] = ()) -> Iterator[None]:
        """Between `nodes` on one side, and the coordinator and `others` on the other."""
        with self._mended_afterwards():
            for node in nodes:
                for peer in (None, *others):
                    self._drop(node, f"--source={peer.ip if peer else GATEWAY}")
                    self._drop(peer, f"--source={node.ip}")
            yield

    @contextmanager
    def loss(self, share: float, nodes: Sequence[Node]) -> Iterator[None]:
        """In each direction, between each node and the coordinator."""
        chance = ["--match=statistic", "--mode=random", f"--probability={share}"]
        # Or up to 44 packets would travel, and be lost, as one.
        self._sandbox.run("ip", "link", "set", BRIDGE, "gso_max_segs", "1")
        with self._mended_afterwards():
            for node in nodes:
                self._sandbox.run("ip", "-n", node.name, "link", "set", "eth0", "gso_max_segs", "1")
                self._drop(node, f"--source={GATEWAY}", *chance)
                self._drop(None, f"--source={node.ip}", *chance)
            yield

    def dropped(self) -> int:
        listings = [self._iptables(at, "--list", "INPUT", "-nvx") for at in self._dropping]
        return sum(map(int, re.findall(r"^\s*(\d+) .*DROP", "".join(listings), re.MULTILINE)))
