"""Two devices with one host name wait for approval. One is let in, and the other turned away."""

import re

from e2e.checks import assert_works, runs_distro
from harness.cluster import Cluster
from harness.node import Node
from harness.waiting import wait_for


def code_on_console(node: Node) -> str:
    found = wait_for("a code", lambda: re.search(r"its code is ([0-9A-Z-]{14})", node.console()))
    return found[1]


def test_approve_one_device_and_reject_its_namesake(cluster: Cluster) -> None:
    muster = cluster.muster
    policy = {"approval": "manual", "sources": ["10.77.0.11", "10.77.0.12"]}
    cluster.apply({"all": {"role": "single", "enrollment": policy}})
    stranger = cluster.machine("shop", "all")
    device = cluster.rebuild(stranger, "all")
    outsider = cluster.machine("outsider", "all")

    codes = {}
    for node in (stranger, device):
        node.boot()
        codes[node.ip] = code_on_console(node)
        assert codes[node.ip] in node.run("muster-agent", "status", check=False).stdout
    outsider.boot()
    wait_for("a refusal", lambda: f"admits no machine from {outsider.ip}" in outsider.console())
    print(device.console()[-800:], muster.run("get", "nodes").stdout)
    assert {node["source"]: node["approvalCode"] for node in muster.get("nodes")} == codes

    for unsure in ([], ["--code", codes[device.ip]]):
        assert muster.run("node", "approve", "shop", *unsure, check=False).returncode == 1
    muster.run("node", "reject", "shop", "--code", codes[stranger.ip])
    wait_for("the rejection", lambda: "an operator rejected this machine" in stranger.console())
    wait_for("the name to pass on", lambda: muster.node("shop").get("source") == device.ip)
    muster.run("node", "approve", "shop", "--code", codes[device.ip])

    assert_works(cluster, [device], [device])
    assert not runs_distro(cluster, stranger)
    assert "rejected" in stranger.run("muster-agent", "status", check=False).stdout

    stranger.run("muster-agent", "reset", "--yes")
    stranger.run("sh", stdin=cluster.user_data("all"))
    waiting = wait_for("a new try", lambda: [n for n in muster.get("nodes") if n["approvalCode"]])
    assert waiting[0]["source"] == stranger.ip
    assert waiting[0]["approvalCode"] not in codes.values()
