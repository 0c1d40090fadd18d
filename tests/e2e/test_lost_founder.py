import json

from e2e.checks import assert_works, k0s_only, runs_distro
from harness.cluster import Cluster, pools
from harness.node import Node, boot
from harness.waiting import wait_for


def replace(cluster: Cluster, lost: Node) -> Node:
    """The pool has been full, so the newcomer needs a token of its own."""
    cluster.muster.run("node", "remove", lost.name, "--yes")
    replacement = cluster.machine("replacement", "control", "--name=replacement")
    replacement.boot()
    return replacement


def test_only_founder_lost(cluster: Cluster) -> None:
    muster = cluster.muster
    cluster.apply(pools(controllers=3, workers=0))
    founder, *others = cluster.machines("control", 3)
    founder.boot()
    muster.wait_for_state("starting", founder.name)
    wait_for(
        "the founder to run etcd", lambda: founder.succeeds("pgrep", "--exact", "etcd"), 120, 0.05
    )
    founder.power_off()
    assert not muster.events("founded"), "the founder was too quick for this scenario"

    boot(*others)

    # Even once muster has given the founder up for offline, its silence must not move the grant.
    muster.wait_for_state("offline", founder.name)
    muster.wait_for_state("waiting", *(node.name for node in others))
    for node in others:
        assert founder.name in muster.node(node.name)["reason"]
        assert not runs_distro(cluster, node)

    members = [*others, replace(cluster, founder)]
    kubectl = assert_works(cluster, members, members)

    founder.boot()

    wait_for(
        "the founder to learn of its removal",
        lambda: "removed" in founder.run("muster-agent", "status", check=False).stdout.lower(),
    )
    wait_for("the founder to stop its distro", lambda: not runs_distro(cluster, founder))
    for verb in ("is-active", "is-enabled"):
        assert not founder.succeeds("systemctl", verb, cluster.distro.units[0])
    assert kubectl.readiness() == {node.name: True for node in members}


@k0s_only
def test_one_of_three_founders_lost(cluster: Cluster) -> None:
    cluster.apply(pools(controllers=3, workers=0))
    lost, *survivors = founders = cluster.machines("control", 3)
    boot(*founders)
    cluster.muster.wait_for_state("starting", *(node.name for node in founders))

    lost.power_off()

    cluster.muster.wait_for_state("ready", *(node.name for node in survivors))
    members = [*survivors, replace(cluster, lost)]
    assert_works(cluster, members, members)
    listed = json.loads(survivors[0].run("k0s", "etcd", "member-list").stdout)["members"]
    assert sorted(listed.values()) == [f"https://{node.ip}:2380" for node in members]
