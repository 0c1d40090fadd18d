import json

from e2e.checks import assert_works, runs_distro
from e2e.workloads import cordoned, run_guarded_pods
from harness.cluster import Cluster, pools
from harness.node import Node, boot
from harness.waiting import wait_for

K3S_ETCD = "/var/lib/rancher/k3s/server/tls/etcd"


def etcd_peers(cluster: Cluster, node: Node) -> list[str]:
    if cluster.distro.name == "k0s":
        return sorted(json.loads(node.run("k0s", "etcd", "member-list").stdout)["members"].values())
    tls = ("--cacert", f"{K3S_ETCD}/server-ca.crt", "--key", f"{K3S_ETCD}/client.key")
    url = "https://127.0.0.1:2379/v3/cluster/member/list"
    listed = node.run("curl", "-sS", *tls, "--cert", f"{K3S_ETCD}/client.crt", "-d{}", url)
    return sorted(member["peerURLs"][0] for member in json.loads(listed.stdout)["members"])


def peer_urls(*nodes: Node) -> list[str]:
    return sorted(f"https://{node.ip}:2380" for node in nodes)


def remove(cluster: Cluster, node: Node, *options: str) -> str:
    """Returns the refusal, if there is one."""
    command = ("node", "replace", node.name, "--yes", "--timeout=150s", *options)
    outcome = cluster.muster.run(*command, check=False, timeout=180)
    return outcome.stderr if outcome.returncode else ""


def test_grow_and_replace_the_founder(cluster: Cluster) -> None:
    """Field failures 12 and 13, on controllers that have no Node."""
    muster = cluster.muster
    cluster.apply(pools(controllers=1, workers=1, role="controller"))
    founder, worker = cluster.machine("founder", "control"), cluster.machine("worker", "workers")
    boot(founder, worker)
    cluster.wait()
    identity = cluster.kubectl().field("{.metadata.uid}", "namespace/kube-system")
    assert "is the only controller" in remove(cluster, founder)

    cluster.apply(pools(controllers=3, workers=1, role="controller"))
    others = [cluster.machine(name, "control", f"--name={name}") for name in ("second", "third")]
    boot(*others)
    cluster.wait()
    assert etcd_peers(cluster, founder) == peer_urls(founder, *others)

    founder.power_off()
    rebuilt = cluster.rebuild(founder, "control")
    rebuilt.boot()
    muster.wait_for_state("offline", founder.name)
    assert "would cost etcd its quorum" in remove(cluster, others[0])
    assert not runs_distro(cluster, rebuilt)

    assert remove(cluster, founder) == ""
    assert etcd_peers(cluster, others[0]) == peer_urls(*others)
    wait_for("the newcomer", lambda: "needs approval" in muster.node("founder").get("reason", ""))
    muster.run("node", "approve", "founder")

    cluster.wait()
    kubectl = assert_works(cluster, [rebuilt, *others], [worker])
    assert kubectl.field("{.metadata.uid}", "namespace/kube-system") == identity
    assert etcd_peers(cluster, rebuilt) == peer_urls(rebuilt, *others)
    assert len(muster.events("founded")) == 1


def test_stalled_joiner_is_cleared_and_a_live_controller_leaves(cluster: Cluster) -> None:
    """Field failure 13."""
    muster, spec = cluster.muster, pools(controllers=3, workers=0)
    policy = {"rollout": {"readyTimeout": "75s"}, "founding": "alone"}
    cluster.apply(spec, **policy)
    first, stuck, last = nodes = cluster.machines("control", 3)
    drop_in = stuck.disk.stall_service(cluster.distro.units[0])
    first.boot()
    muster.wait_for_state("ready", first.name)
    stuck.boot()
    muster.wait_for_state("starting", stuck.name)
    last.boot()

    muster.wait_for_state("ready", last.name)
    order = [(e["kind"], e["node"]) for e in muster.get("events") if e["kind"].startswith("join-")]
    admitted, stalled = "join-admitted", "join-stalled"
    assert order == [(admitted, stuck.name), (stalled, stuck.name), (admitted, last.name)]
    assert "muster node retry" in muster.node(stuck.name)["fix"]
    assert cluster.main_pid(stuck) == 0

    stuck.run("rm", drop_in)
    muster.run("node", "retry", stuck.name)
    assert_works(cluster, nodes, nodes)

    cluster.apply(spec, nodes={last.name: {"disabled": True}})
    cluster.wait()
    wait_for("the disabled controller to stop", lambda: not runs_distro(cluster, last))
    assert etcd_peers(cluster, first) == peer_urls(first, stuck)

    # From two members to one, which needs the vote of the one that leaves.
    assert remove(cluster, first) == ""
    wait_for("the removed controller to stop", lambda: not runs_distro(cluster, first))
    assert etcd_peers(cluster, stuck) == peer_urls(stuck)

    cluster.apply(pools(controllers=2, workers=0))
    cluster.wait()
    assert cluster.kubectl().readiness() == {stuck.name: True, last.name: True}
    assert etcd_peers(cluster, stuck) == peer_urls(stuck, last)


def test_workers_come_and_go(cluster: Cluster) -> None:
    """Field failure 11, `disabled` and `removeAfterOffline`."""
    muster, spec = cluster.muster, pools(controllers=1, workers=1, role="controller")
    spec["scaled"] = {"role": "worker", "removeAfterOffline": "1s"}
    policy = {"drainTimeout": "10s"}
    cluster.apply(spec, rollout=policy)
    controller, worker = cluster.machine("control", "control"), cluster.machine("shop", "workers")
    gone, mute = cluster.machines("scaled", 2)
    boot(controller, worker, gone, mute)
    muster.wait_for_state("ready", worker.name, gone.name, mute.name)
    kubectl = cluster.kubectl()
    gone.power_off()
    mute.run("systemctl", "stop", "muster-agent")

    run_guarded_pods(kubectl, worker.name)
    refusal = remove(cluster, worker)
    assert "shop stays" in refusal
    assert "keep-web" in refusal
    assert "--force" in refusal
    wait_for("the cordon to go", lambda: not cordoned(kubectl))
    kubectl.run("delete", "pdb/keep-web")

    cluster.apply(spec, rollout=policy, nodes={"shop": {"disabled": True}})
    wait_for("it to leave", lambda: "keeps it out" in muster.node("shop")["reason"])
    assert "shop" not in kubectl.readiness()
    assert not worker.succeeds("pgrep", "kubelet|containerd")
    cluster.apply(spec, rollout=policy)
    muster.wait_for_state("ready", "shop")
    assert (kubectl.readiness()["shop"], cordoned(kubectl)) == (True, [])

    worker.power_off()
    rebuilt = cluster.rebuild(worker, "workers")
    rebuilt.boot()
    wait_for(
        "the newcomer", lambda: any("node replace" in n["reason"] for n in muster.get("nodes"))
    )
    assert remove(cluster, worker) == ""
    wait_for("its successor", lambda: muster.node("shop").get("nodeIP") == rebuilt.ip)

    wait_for("the lost node to go", lambda: gone.name not in kubectl.readiness(), 120)
    assert not muster.node(gone.name)
    assert muster.node(mute.name)["state"] == "offline"
    mute.run("systemctl", "start", "muster-agent")
    muster.wait_for_state("ready", "shop", mute.name)
    assert_works(cluster, [controller], [rebuilt, mute])
