"""muster's own share of a bootstrap, per node."""

import re
import statistics
import sys
from pathlib import Path

from benchmarks.timeline import clip, instant, steps, uncovered
from harness.cluster import Cluster, pools
from harness.coordinator import Json
from harness.distros import Distro
from harness.lab import Lab
from harness.node import Node, boot

SHAPES = [(1, 0), (1, 2), (3, 2)]
NOT_MUSTERS = ("download", "ready")


def user_data_start(node: Node) -> float:
    pattern = r"^(\S+) (\S+) .*Running command \['/var/lib/cloud/instance/scripts/"
    [(day, time)] = re.findall(pattern, node.read("/var/log/cloud-init.log"), re.M)
    return instant(f"{day}T{time}Z")


def own_share(start: float, node: Json, fleet: list[Json]) -> float:
    """Waiting is excused only while another node's download or distro is at work."""
    [(_, ready)] = steps(node, "ready")
    others = [span for other in fleet if other is not node for span in steps(other, *NOT_MUSTERS)]
    excused = [span for wait in steps(node, "waiting", "connect") for span in clip(others, wait)]
    return uncovered((start, ready), steps(node, *NOT_MUSTERS) + excused)


def bootstrap(distro: Distro, muster: Path, controllers: int, workers: int) -> dict[str, float]:
    with Lab(distro) as lab:
        cluster = Cluster(lab, muster)
        cluster.apply(pools(controllers, workers))
        boot(*cluster.machines("control", controllers), *cluster.machines("workers", workers))
        cluster.wait()
        starts = {node.name: user_data_start(node) for node in lab.nodes}
        fleet = cluster.muster.get("nodes")
    for node in fleet:
        timings = ", ".join(f"{step['name']} {step['durationMs']}" for step in node["steps"])
        print(f"{controllers}+{workers} {node['name']}: {timings} (ms)", file=sys.stderr)
    return {node["name"]: round(own_share(starts[node["name"]], node, fleet), 3) for node in fleet}


def measure(distro: Distro, muster: Path) -> Json:
    runs = {f"{c}+{w}": bootstrap(distro, muster, c, w) for c, w in SHAPES}
    shares = [seconds for run in runs.values() for seconds in run.values()]
    return {"medianSeconds": statistics.median(shares), "maxSeconds": max(shares), "runs": runs}
