"""Controllers that share an external datastore."""

import pytest

from e2e.checks import assert_works, runs_distro
from harness import coordinator, datastores
from harness.cluster import Cluster, pools
from harness.commands import CommandError
from harness.coordinator import Json
from harness.distros import K0S
from harness.node import Node, boot
from harness.waiting import wait_for

needs_kine = pytest.mark.skipif(
    not K0S.real_binary, reason="needs real k0s: the stand-in has no kine"
)


def config_for(cluster: Cluster, url: str) -> Json:
    if cluster.distro.name == "k3s":
        return cluster.distro.offline_config | {"datastore-endpoint": url}
    storage = {"type": "kine", "kine": {"dataSource": url}}
    return cluster.distro.offline_config | {"storage": storage}


def assert_kept_secret(cluster: Cluster, secret: str, controller: Node, worker: Node) -> None:
    muster = cluster.muster
    said = [str(muster.get(kind)) for kind in ("clusters", "nodes", "events")]
    said += [coordinator.LOG.read_text(), controller.console()]
    said += [controller.run("journalctl", "--unit=muster-agent").stdout]
    assert not [text for text in said if secret in text]
    search = ("grep", "-rlFsD", "skip", secret)
    assert not cluster.lab.sandbox.run(*search, coordinator.DATA, check=False).stdout
    places = ("/etc", "/var/lib/muster", "/run/muster")
    assert not worker.run(*search, *places, check=False).stdout
    holders = controller.run(*search, *places).stdout.split()
    assert set(controller.run("stat", "--format=%a", *holders).stdout.split()) == {"600"}


@pytest.mark.parametrize("distro", [pytest.param("k0s", marks=needs_kine), "k3s"], indirect=True)
def test_every_controller_is_lost_and_a_rebuilt_one_takes_the_cluster_up(cluster: Cluster) -> None:
    """k0s is on PostgreSQL, and k3s on an etcd of its own."""
    muster = cluster.muster
    if cluster.distro.name == "k0s":
        url, secret = datastores.start_postgres(cluster.lab.sandbox)
    else:
        url = secret = datastores.start_etcd(cluster.lab.sandbox)
    cluster.apply(pools(controllers=2, workers=1), config=config_for(cluster, url))
    first, second = controllers = cluster.machines("control", 2)
    worker = cluster.machine("worker", "workers")

    boot(*controllers, worker)

    cluster.wait()
    kubectl = cluster.kubectl()
    # Each controller's kine polls for the others' writes, so its API may be a second behind.
    wait_for("three Ready Nodes", lambda: list(kubectl.readiness().values()) == [True] * 3)
    assert_works(cluster, controllers, [*controllers, worker], kubectl)
    identity = kubectl.field("{.metadata.uid}", "namespace/kube-system")
    assert not any(node.succeeds("pgrep", "--exact", "etcd") for node in controllers)
    assert_kept_secret(cluster, secret, first, worker)
    with pytest.raises(CommandError, match="changes the datastore"):
        cluster.apply(pools(controllers=2, workers=1))

    muster.run("node", "remove", second.name, "--yes")
    wait_for("the removed controller to stop", lambda: not runs_distro(cluster, second))
    kubectl = cluster.kubectl()
    wait_for("its Node to go", lambda: set(kubectl.readiness()) == {first.name, worker.name})

    for node in (first, second, worker):
        node.power_off()
    muster.run("node", "remove", first.name, "--yes")
    cluster.machine("rebuilt", "control", "--name=rebuilt").boot()

    muster.wait_for_state("ready", "rebuilt")
    wait_for("its tasks", lambda: "clear away" not in muster.get("clusters")[0]["reason"])
    assert cluster.kubectl().field("{.metadata.uid}", "namespace/kube-system") == identity
    assert len(muster.events("founded")) == 1
