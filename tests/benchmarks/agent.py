"""The agent's size on disk, and its resident memory on a ready node."""

import re
import time
from pathlib import Path

from harness.cluster import Cluster
from harness.coordinator import Json
from harness.distros import Distro
from harness.lab import Lab
from harness.node import Node

# Long enough for the agent to go through its periodic checks a few times.
IDLE_SECONDS = 30


def memory(node: Node, field: str) -> int:
    pid = node.run("systemctl", "show", "--value", "--property=MainPID", "muster-agent").stdout
    [kibibytes] = re.findall(rf"{field}:\s+(\d+) kB", node.read(f"/proc/{pid.strip()}/status"))
    return int(kibibytes) * 1024


def measure(distro: Distro, muster: Path) -> Json:
    with Lab(distro) as lab:
        cluster = Cluster(lab, muster)
        cluster.apply({"all": {"role": "single"}})
        node = cluster.machine("solo", "all")
        node.boot()
        cluster.wait()
        samples = []
        for _ in range(IDLE_SECONDS):
            time.sleep(1)
            samples.append(memory(node, "VmRSS"))
        return {
            "diskBytes": int(node.run("stat", "--format=%s", "/usr/local/bin/muster-agent").stdout),
            "idleResidentBytes": max(samples),
            "peakResidentBytes": memory(node, "VmHWM"),
        }
