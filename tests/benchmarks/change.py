"""From starting `muster apply` until a changed file's content is on a ready node."""

import json
import statistics
import threading
import time
from pathlib import Path

from harness import paths
from harness.cluster import Cluster, offline_spec, pools
from harness.coordinator import Json
from harness.distros import Distro
from harness.lab import Lab
from harness.node import boot

ROUNDS = 15
FILE = "etc/lab-change"
LIMIT_SECONDS = 30


def delay(cluster: Cluster, spec: Json, on_node: Path, content: str) -> int:
    file = paths.RUN / "spec.json"
    file.write_text(
        json.dumps(spec | {"host": {"files": [{"path": f"/{FILE}", "content": content}]}})
    )
    apply = threading.Thread(target=cluster.apply_file, args=(file, cluster.name))
    start = time.monotonic()
    apply.start()
    while not (on_node.exists() and on_node.read_text() == content):
        if time.monotonic() - start > LIMIT_SECONDS:
            raise TimeoutError(f"/{FILE} did not arrive")
        time.sleep(0.001)
    took = time.monotonic() - start
    apply.join()
    cluster.wait()
    return round(took * 1000)


def measure(distro: Distro, muster: Path) -> Json:
    with Lab(distro) as lab:
        cluster, layout = Cluster(lab, muster), pools(controllers=1, workers=1)
        cluster.apply(layout)
        [worker] = cluster.machines("workers", 1)
        boot(worker, *cluster.machines("control", 1))
        cluster.wait()
        # The overlay's upper folder shows the node's file without a process to enter the node.
        on_node, spec = worker.disk.folder / "changes" / FILE, offline_spec(distro, layout)
        samples = [delay(cluster, spec, on_node, f"round {n}\n") for n in range(ROUNDS)]
    return {"medianMs": statistics.median(samples), "maxMs": max(samples), "samplesMs": samples}
