"""What every scenario ends with."""

from collections.abc import Sequence

import pytest

from harness.cluster import Cluster
from harness.images import POD_IMAGE
from harness.kubectl import Kubectl
from harness.node import Node
from harness.waiting import wait_for

k0s_only = pytest.mark.parametrize("distro", ["k0s"], indirect=True)


def assert_works(
    cluster: Cluster,
    controllers: Sequence[Node],
    kubelets: Sequence[Node],
    kubectl: Kubectl | None = None,
) -> Kubectl:
    """muster and Kubernetes agree that exactly these nodes are one working cluster."""
    cluster.wait()
    states = {node["name"]: node["state"] for node in cluster.muster.get("nodes")}
    assert {n for n, state in states.items() if state == "ready"} == {
        node.name for node in [*controllers, *kubelets]
    }
    kubectl = kubectl or cluster.kubectl()
    assert kubectl.readiness() == {node.name: True for node in kubelets}
    assert_one_cluster(kubectl, controllers)
    run_pod(kubectl)
    return kubectl


def assert_one_cluster(kubectl: Kubectl, controllers: Sequence[Node]) -> None:
    """A second cluster under the same CAs looks genuine, but has a kube-system of its own."""
    uids = {
        node.name: kubectl.get("namespace/kube-system", f"--server=https://{node.ip}:6443")
        for node in controllers
    }
    assert len({namespace["metadata"]["uid"] for namespace in uids.values()}) == 1


def run_pod(kubectl: Kubectl) -> None:
    """The pod tolerates nothing, so a taint that nobody asked for fails this."""
    wait_for("the service account", lambda: kubectl.field("{.kind}", "serviceaccount/default"))
    kubectl.run("run", "probe", f"--image={POD_IMAGE}", "--image-pull-policy=Never")
    wait_for(
        "the pod to run",
        lambda: kubectl.field("{.status.phase}", "pod/probe") == "Running",
        timeout=120,
        interval=1,
    )


def runs_distro(cluster: Cluster, node: Node) -> bool:
    return node.succeeds("pgrep", "--exact", f"{cluster.distro.name}|etcd|kube-apiserver|kubelet")
