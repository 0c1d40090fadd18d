from chaos.looks import foundings, wait_for_status
from e2e.checks import assert_works
from harness.cluster import Cluster, pools
from harness.node import Node
from harness.waiting import wait_for

STATE = "/var/lib/muster"
UID = ("{.metadata.uid}", "namespace/kube-system")


def change_while_stopped(node: Node, name: str, content: str) -> None:
    node.run("systemctl", "stop", "muster-agent")
    node.run("tee", f"{STATE}/{name}", stdin=content)
    node.run("systemctl", "start", "muster-agent")


def cut_short(node: Node, name: str) -> str:
    """Returns what the file held."""
    whole = node.read(f"{STATE}/{name}")
    change_while_stopped(node, name, whole[: len(whole) // 2])
    return whole


def wait_for_standstill(node: Node, name: str, fix: str) -> None:
    status = wait_for_status(node, f"{name} is damaged")
    assert (status["state"], fix in status["fix"]) == ("failed", True), status
    assert f"{name} is damaged" in node.console()


def wait_until_ready(node: Node) -> None:
    wait_for_status(node, '"state": "ready"')


def test_before_a_founder_has_started(cluster: Cluster) -> None:
    cluster.apply(pools(controllers=1, workers=0))
    [founder] = cluster.machines("control", 1)
    unit = cluster.distro.units[0]
    founder.disk.write(f"{STATE}/node.key", "-----BEGIN PRIVATE KEY-----\nAAAA", 0o600)
    stall = founder.disk.stall_service(unit)
    founder.boot()
    # The key had enrolled nothing, so it has been made anew.
    wait_for_status(founder, "has not written its kubeconfig yet")

    for name in ("node.key", "record.json"):
        whole = cut_short(founder, name)
        wait_for_standstill(founder, name, "muster node replace")
        assert not founder.succeeds("systemctl", "is-enabled", unit)
        founder.run("tee", f"{STATE}/{name}", stdin=whole)
        wait_for_status(founder, "has not written its kubeconfig yet")
    founder.run("rm", stall)
    founder.power_off()
    founder.boot()

    assert_works(cluster, [founder], [founder])
    assert foundings(cluster) == [1, 1]


def test_on_the_only_controller_of_a_running_cluster(cluster: Cluster) -> None:
    cluster.apply(pools(controllers=1, workers=0))
    [node] = cluster.machines("control", 1)
    node.boot()
    cluster.wait()
    kubectl, distro = cluster.kubectl(), cluster.main_pid(node)
    uid, node_id = kubectl.field(*UID), cluster.muster.node(node.name)["id"]

    for name in ("assignment.json", "hardware.json", "timings.json"):
        cut_short(node, name)
        wait_until_ready(node)
    for name in ("config.json", "identity.json"):
        cut_short(node, name)
        wait_for_standstill(node, name, "run user-data")
        node.run("sh", stdin=cluster.user_data("control"))
        wait_until_ready(node)
    key = cut_short(node, "node.key")
    wait_for_standstill(node, "node.key", "muster node replace")
    node.run("tee", f"{STATE}/node.key", stdin=key)
    wait_until_ready(node)

    # Still valid JSON, by which the node has never joined.
    record = node.read(f"{STATE}/record.json")
    change_while_stopped(node, "record.json", record.replace('"life"', '"lifd"'))
    wait_for_standstill(node, "record.json", "muster node replace")
    node.run("rm", f"{STATE}/record.json")
    wait_for_status(node, "that muster did not install")
    assert cluster.main_pid(node) == distro

    change_while_stopped(node, "record.json", "")
    node.power_off()
    node.boot()
    wait_for_standstill(node, "record.json", "muster node replace")
    assert wait_for("the API", lambda: kubectl.field(*UID), timeout=180) == uid
    node.run("tee", f"{STATE}/record.json", stdin=record)
    wait_until_ready(node)

    assert_works(cluster, [node], [node])
    assert (cluster.muster.node(node.name)["id"], foundings(cluster)) == (node_id, [1, 1])
