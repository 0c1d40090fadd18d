import json

from e2e.checks import assert_works
from harness.cluster import Cluster
from harness.metadata import Metadata
from harness.waiting import wait_for

UUID = "d8e02d56-2648-49a3-bf97-6be8f1204f38"
FLOATING_IP = "203.0.113.9"
PUBLIC_IPV4 = "/latest/meta-data/public-ipv4"


def test_openstack_node_with_a_late_floating_ip(cluster: Cluster) -> None:
    where = {"path": "/etc/lab/where", "content": "{{ facts.cloud }} {{ facts.publicIPv4 }}"}
    pool = {
        "role": "single",
        "externalIP": "auto",
        "labels": {"topology.kubernetes.io/region": "from-the-spec"},
        "host": {"files": [where | {"template": True}]},
    }
    cluster.apply({"all": pool}, endpoint="api.lab.test")
    node = cluster.machine("solo", "all")
    cluster.lab.sandbox.add_host_name("api.lab.test", node.ip)
    answers = {
        "/openstack/latest/meta_data.json": json.dumps({"uuid": UUID, "availability_zone": "az 1"}),
        "/latest/meta-data/instance-type": "m1.small",
        "/latest/meta-data/local-ipv4": node.ip,
        PUBLIC_IPV4: "",
    }
    metadata = Metadata(node, {"product_name": "OpenStack Nova"}, answers)

    node.boot()

    awaited = "waits for openstack to give this machine a public IPv4 address"
    wait_for("the wait", lambda: any(awaited in n["reason"] for n in cluster.muster.get("nodes")))
    metadata.answer(PUBLIC_IPV4, FLOATING_IP)
    kubectl = assert_works(cluster, [node], [node])

    labels = {
        "topology.kubernetes.io/region": "from-the-spec",
        "topology.kubernetes.io/zone": "az-1",
        "node.kubernetes.io/instance-type": "m1.small",
    }
    seen = kubectl.get("node/solo")
    assert seen["spec"]["providerID"] == f"openstack:///{UUID}"
    assert seen["metadata"]["labels"].items() >= labels.items()
    assert FLOATING_IP in seen["metadata"]["annotations"].values()
    assert kubectl.run(f"--tls-server-name={FLOATING_IP}", "get", "--raw=/readyz").stdout == "ok"
    assert node.read("/etc/lab/where") == f"openstack {FLOATING_IP}"

    distro_pid = cluster.main_pid(node)
    metadata.stop()
    node.run("systemctl", "restart", "muster-agent")

    wait_for("the trouble", lambda: cluster.muster.node("solo")["facts"]["cloud"]["trouble"])
    cluster.wait()
    print(cluster.muster.run("describe", "solo").stdout)
    assert cluster.muster.node("solo")["externalIP"] == FLOATING_IP
    assert cluster.main_pid(node) == distro_pid
