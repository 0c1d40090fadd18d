import signal
import time
from functools import partial

import pytest

from e2e.checks import assert_works, k0s_only, runs_distro
from harness import paths
from harness.cluster import Cluster, pools
from harness.node import boot
from harness.waiting import wait_for

WORKER_ROLE = "node-role.kubernetes.io/worker"
OFFLINE_EXAMPLE = paths.REPO.parent / "shared/examples/offline.yaml"


@pytest.mark.ci
def test_all_at_once(cluster: Cluster) -> None:
    spec = pools(controllers=3, workers=2)
    spec["workers"]["labels"] = {WORKER_ROLE: "true"}
    cluster.apply(spec)
    controllers = cluster.machines("control", 3, "--format=cloud-config")
    workers = cluster.machines("workers", 2, "--format=sh")
    workers[0].disk.replace_curl_with_busybox_wget()

    boot(*controllers, *workers)

    kubectl = assert_works(cluster, controllers, controllers + workers)
    names = "{.items[*].metadata.name}"
    wait_for(
        "the role label on the workers alone",
        lambda: kubectl.field(names, "nodes", f"-l{WORKER_ROLE}=true") == "workers-1 workers-2",
    )


def test_controllers_a_minute_apart(cluster: Cluster) -> None:
    cluster.apply(pools(controllers=3, workers=1, role="controller"))
    controllers, workers = cluster.machines("control", 3), cluster.machines("workers", 1)

    boot(controllers[0], *workers)
    for late in controllers[1:]:
        time.sleep(60)  # the gap is what is being tested
        late.boot()

    assert_works(cluster, controllers, workers)


def test_workers_before_controllers_and_coordinator(cluster: Cluster) -> None:
    cluster.apply(pools(controllers=1, workers=2))
    controllers, workers = cluster.machines("control", 1), cluster.machines("workers", 2)
    cluster.muster.stop()

    boot(*workers)
    for node in workers:
        wait_for(f"{node.name} to find no coordinator", node.has_been_refused_a_connection)
    cluster.muster.start()
    cluster.muster.wait_for_state("waiting", *(node.name for node in workers))
    assert not any(runs_distro(cluster, node) for node in workers)
    boot(*controllers)

    assert_works(cluster, controllers, controllers + workers)


def test_coordinator_killed_mid_bootstrap(cluster: Cluster) -> None:
    cluster.apply(pools(controllers=3, workers=2))
    controllers, workers = cluster.machines("control", 3), cluster.machines("workers", 2)

    boot(*controllers, *workers)
    for milestone in ("enrolled", "founding-granted", "founded"):
        wait_for(milestone, partial(cluster.muster.events, milestone), timeout=240, interval=0.1)
        cluster.muster.stop(signal.SIGKILL)
        cluster.muster.start()

    assert_works(cluster, controllers, controllers + workers)
    assert len(cluster.muster.events("founded")) == 1


@k0s_only
@pytest.mark.skipif(not OFFLINE_EXAMPLE.exists(), reason="../shared/examples is not there")
def test_offline_example(cluster: Cluster) -> None:
    cluster.apply_file(OFFLINE_EXAMPLE, "offline")
    controllers, workers = cluster.machines("control", 3), cluster.machines("workers", 2)

    boot(*controllers, *workers)

    assert_works(cluster, controllers, controllers + workers)
