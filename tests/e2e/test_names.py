from e2e.checks import assert_works
from harness.cluster import Cluster, pools
from harness.node import boot
from harness.sandbox import GATEWAY

COORDINATOR = "muster.lab.example"
ENDPOINT = "api.lab.test"
WORKERS_SERVER = {"k0s": "/var/lib/k0s/kubelet.conf", "k3s": "/etc/rancher/k3s/config.yaml"}


def test_names_instead_of_addresses(cluster: Cluster) -> None:
    """The coordinator is found by DNS, the API by its endpoint, and no host name is unique."""
    cluster.lab.sandbox.serve_dns(COORDINATOR, GATEWAY)
    cluster.muster.stop()
    cluster.muster.start(host=COORDINATOR)
    cluster.apply(pools(controllers=1, workers=1), endpoint=ENDPOINT)
    nodes = [controller, worker] = [cluster.lab.add_node(name, "") for name in ("first", "second")]
    for node, pool in zip(nodes, ("control", "workers"), strict=True):
        one_liner = cluster.user_data(pool, "--format=one-liner", f"--name={node.name}")
        assert COORDINATOR in one_liner
        node.disk.seed("debian", f"#!/bin/sh\n{one_liner}")
        node.disk.write("/etc/resolv.conf", f"nameserver {GATEWAY}\n")
    cluster.lab.sandbox.add_host_name(ENDPOINT, controller.ip)

    boot(*nodes)

    assert_works(cluster, [controller], nodes)
    assert f"https://{ENDPOINT}:6443" in worker.read(WORKERS_SERVER[cluster.distro.name])
