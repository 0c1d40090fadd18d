"""What an operator sees of a fault."""

import json

from harness.cluster import Cluster
from harness.coordinator import Json
from harness.node import Node
from harness.waiting import wait_for


def wait_for_reason(cluster: Cluster, node: Node, *parts: str, timeout: float = 120) -> Json:
    """In `muster get nodes`, with any one of `parts`."""

    def shown() -> Json | None:
        found = cluster.muster.node(node.name)
        return found if any(part in found.get("reason", "") for part in parts) else None

    return wait_for(f"the reason of {node.name} to be one of {parts}", shown, timeout, interval=0.5)


def wait_for_status(node: Node, part: str, timeout: float = 120) -> Json:
    """In `muster-agent status`."""

    def shown() -> Json | None:
        printed = node.run("muster-agent", "status", "-o", "json", check=False).stdout
        return json.loads(printed) if part in printed else None

    return wait_for(f"the status of {node.name} to say `{part}`", shown, timeout, interval=0.5)


def foundings(cluster: Cluster) -> list[int]:
    """How many were granted, and how many took place."""
    return [len(cluster.muster.events(kind)) for kind in ("founding-granted", "founded")]
