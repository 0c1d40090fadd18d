"""From the coordinator opening the workers' gate until a waiting agent has gone through it."""

import statistics
from pathlib import Path

from benchmarks.timeline import instant, steps
from harness.cluster import Cluster, pools
from harness.coordinator import Json
from harness.distros import Distro
from harness.lab import Lab
from harness.node import boot

ROUNDS = 3
WORKERS = 3


def delays(distro: Distro, muster: Path) -> list[int]:
    with Lab(distro) as lab:
        cluster = Cluster(lab, muster)
        cluster.apply(pools(controllers=1, workers=WORKERS))
        workers = cluster.machines("workers", WORKERS)
        boot(*workers)
        cluster.muster.wait_for_state("waiting", *(node.name for node in workers))
        boot(*cluster.machines("control", 1))
        cluster.wait()
        [founded] = cluster.muster.events("founded")
        waits = [steps(cluster.muster.node(node.name), "waiting")[-1] for node in workers]
    return [round((end - instant(founded["at"])) * 1000) for _, end in waits]


def measure(distro: Distro, muster: Path) -> Json:
    samples = [delay for _ in range(ROUNDS) for delay in delays(distro, muster)]
    return {"medianMs": statistics.median(samples), "maxMs": max(samples), "samplesMs": samples}
