"""Agents that were installed in an image. Their cluster has no controller, so no distro starts."""

import re

import pytest

from e2e.checks import k0s_only
from harness.cluster import Cluster
from harness.coordinator import PORT, Json
from harness.host import Host
from harness.node import Node, boot
from harness.sandbox import GATEWAY
from harness.waiting import wait_for

pytestmark = k0s_only

COORDINATOR = "muster.lab.example"
POOLS: dict[str, Json] = {
    "control": {"role": "controller", "count": 1},
    "workers": {"role": "worker"},
}


def host_with_agent(cluster: Cluster) -> Host:
    """The agent runs, and the coordinator's name means nothing to the machine."""
    cluster.muster.stop()
    cluster.muster.start(host=COORDINATOR)
    cluster.lab.sandbox.serve_dns(COORDINATOR, GATEWAY)
    cluster.apply(POOLS)
    [(token, ca)] = re.findall(r"echo (mst1\S+) .* --ca-sha256 (\w+)", cluster.user_data("workers"))
    host = Host(cluster.lab, "debian")
    host.boot()
    url = f"https://{COORDINATOR}:{PORT}"
    host.agent("install", f"--url={url}", f"--ca-sha256={ca}", "--token-file=-", stdin=token)
    return host


def wait_for_console(node: Node, text: str) -> None:
    wait_for(f"`{text}` on the console of {node.name}", lambda: text in node.console())


@pytest.mark.ci
def test_the_resolver_and_the_route_come_late(cluster: Cluster) -> None:
    node = host_with_agent(cluster).node
    wait_for_console(node, f"cannot resolve {COORDINATOR}")
    agent = node.run("pgrep", "--exact", "muster-agent").stdout

    node.run("ip", "address", "flush", "dev", "eth0")
    node.run("tee", "/etc/resolv.conf", stdin=f"nameserver {GATEWAY}\n")
    wait_for_console(node, "no name server answers")
    node.run("ip", "address", "add", f"{node.ip}/24", "dev", "eth0")

    wait_for("the node to enroll", lambda: cluster.muster.node("debian"))
    assert node.run("pgrep", "--exact", "muster-agent").stdout == agent


def test_clones_of_an_image_become_nodes_and_a_clone_of_a_node_is_stopped(cluster: Cluster) -> None:
    builder = host_with_agent(cluster)
    builder.agent("prepare-image")
    builder.node.power_off()
    builder.node.disk.write("/etc/resolv.conf", f"nameserver {GATEWAY}\n")
    first, second, copy = [cluster.lab.add_node(name) for name in ("first", "second", "copy")]
    for node in (first, second):
        node.disk.copy_from(builder.node.disk)

    boot(first, second)

    def addresses() -> dict[str, str]:
        waiting = [node for node in cluster.muster.get("nodes") if node["step"] == "waiting"]
        return {node["name"]: node["nodeIP"] for node in waiting}

    wait_for("two nodes", lambda: len(addresses()) == 2)
    before = addresses()
    assert sorted(name.partition("-")[0] for name in before) == ["debian", "debian"]
    assert first.read("/etc/machine-id") != second.read("/etc/machine-id")

    first.power_off()
    copy.disk.copy_from(first.disk)
    boot(first, copy)

    wait_for_console(copy, "is a clone of a live node")
    [event] = cluster.muster.events("enrollment-refused")
    assert copy.ip in event["message"]
    wait_for("the first to be as it was", lambda: addresses() == before)
    assert "clone" not in first.console()
