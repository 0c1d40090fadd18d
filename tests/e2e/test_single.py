import re

import pytest

from e2e.checks import assert_works
from harness.cluster import Cluster
from harness.node import Node
from harness.sandbox import SUBNET

pytestmark = pytest.mark.ci

ENDPOINT = "api.lab.test"
EXTERNAL_IP = "198.51.100.10"


def assert_k0s_took_the_agents_kubelet(node: Node) -> None:
    """The file is older than k0s's first look at it."""
    journal = node.run("journalctl", "--output=short-unix", "--unit=k0scontroller").stdout
    looks = re.findall(r"^(\S+) .*msg=Staging path=/var/lib/k0s/bin/kubelet$", journal, re.M)
    changed = node.run("stat", "--format=%.6Z", "/var/lib/k0s/bin/kubelet").stdout
    assert float(changed) < float(looks[0])


def test_single_node(cluster: Cluster) -> None:
    device = cluster.lab.add_blank_device("data")
    greeting = {"content": "I am {{ node.name }}\n", "template": True, "mode": "0640"}
    pool = {
        "role": "single",
        "labels": {"site": "lab"},
        "taints": ["edge=true:PreferNoSchedule"],
        "nodeIP": {"cidr": SUBNET},
        "externalIP": EXTERNAL_IP,
        "host": {
            "volumes": [{"device": device, "mount": "/srv/data", "format": "ext4"}],
            "files": [{"path": "/etc/lab/greeting", **greeting}],
            "run": ["cat /etc/lab/greeting >>/srv/data/log"],
        },
    }
    cluster.apply({"all": pool}, endpoint=ENDPOINT)
    early_kubectl = cluster.kubectl()
    node = cluster.machine("solo", "all")
    node.attach(device)
    cluster.lab.sandbox.add_host_name(ENDPOINT, node.ip)

    node.boot()

    kubectl = assert_works(cluster, [node], [node], early_kubectl)
    assert f"server: https://{ENDPOINT}:6443" in kubectl.run("config", "view").stdout
    assert node.succeeds("test", "-e", cluster.distro.sqlite_file)
    if (cluster.distro.name, cluster.distro.kind) == ("k0s", "real"):
        assert_k0s_took_the_agents_kubelet(node)

    assert node.run("stat", "--format=%a", "/etc/lab/greeting").stdout == "640\n"
    mount = node.run("findmnt", "--noheadings", "--output=SOURCE,FSTYPE", "/srv/data")
    assert mount.stdout.split() == [device, "ext4"]
    assert node.read("/srv/data/log") == "I am solo\n"

    seen = kubectl.get("node/solo")
    assert seen["metadata"]["labels"]["site"] == "lab"
    assert seen["spec"]["taints"] == [
        {"key": "edge", "value": "true", "effect": "PreferNoSchedule"}
    ]
    addresses = {entry["type"]: entry["address"] for entry in seen["status"]["addresses"]}
    assert addresses["InternalIP"] == node.ip
    # Only k3s has a cloud provider to put the address on the Node, but both must serve on it.
    assert cluster.distro.name == "k0s" or addresses["ExternalIP"] == EXTERNAL_IP
    assert kubectl.run(f"--tls-server-name={EXTERNAL_IP}", "get", "--raw=/readyz").stdout == "ok"


def test_openrc_node(cluster: Cluster) -> None:
    cluster.apply({"all": {"role": "single"}})
    node = cluster.machine("solo", "all")
    node.disk.replace_systemd_with_openrc()

    node.boot()

    assert_works(cluster, [node], [node])
    enabled = node.run("ls", "/etc/runlevels/default").stdout.split()
    for service in ("muster-agent", cluster.distro.units[0]):
        assert service in enabled
        assert node.succeeds("rc-service", service, "status")
