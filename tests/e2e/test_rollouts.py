import pytest

from e2e.checks import assert_one_cluster, assert_works
from e2e.workloads import cordoned, run_guarded_pods
from harness import paths
from harness.cluster import Cluster, pools
from harness.kubectl import Kubectl
from harness.node import Node, boot
from harness.sampling import sampled
from harness.waiting import wait_for
from selftest.by_hand import prepare_for_restore


def serves(kubectl: Kubectl, node: Node) -> bool:
    """A read that needs etcd's quorum."""
    return bool(kubectl.field("{.kind}", "namespace/default", f"--server=https://{node.ip}:6443"))


def story(cluster: Cluster) -> list[str]:
    kinds = ("backup-taken", "turn-begun", "turn-ended")
    events = [event for event in cluster.muster.get("events") if event["kind"] in kinds]
    return [f"{e['kind']} {e['node'] if e['kind'] != kinds[0] else ''}".strip() for e in events]


def versions(cluster: Cluster) -> set[str]:
    return {node["version"] for node in cluster.muster.get("nodes")}


def test_upgrade_keeps_the_api_up(cluster: Cluster) -> None:
    """Field failure 23."""
    earlier, muster = cluster.distro.earlier(), cluster.muster
    if earlier.kind != cluster.distro.kind:
        pytest.skip(f"MUSTER_LAB_{earlier.name.upper()}_EARLIER names no {earlier.version}")
    cluster.add_release(earlier)
    hook = {moment: [f"echo {moment} >>/var/tmp/upgrade"] for moment in ("before", "after")}
    spec, host = pools(controllers=3, workers=2), {"hooks": {"upgrade": hook}}
    # k0s 1.33 knows no such component.
    flags = earlier.offline_controller_flags
    spec["control"]["flags"] = [flag.replace(",update-prober", "") for flag in flags]
    cluster.apply(spec, version=earlier.version, host=host)
    controllers = cluster.machines("control", 3)
    nodes = controllers + cluster.machines("workers", 2)
    for node in controllers:
        prepare_for_restore(cluster.distro, node)
    boot(*nodes)
    cluster.wait()
    kubectl = cluster.kubectl()

    with sampled(lambda: any(serves(kubectl, node) for node in controllers)) as served:
        cluster.apply(spec, host=host)
        cluster.wait()

    assert len(served) > 10
    assert all(served)
    turns = [f"turn-{edge} {node.name}" for node in nodes for edge in ("begun", "ended")]
    assert story(cluster) == ["backup-taken", *turns]
    assert versions(cluster) == {cluster.distro.version}
    assert {node.read("/var/tmp/upgrade") for node in nodes} == {"before\nafter\n"}
    kubelets = kubectl.field("{.items[*].status.nodeInfo.kubeletVersion}", "nodes").split()
    assert {version[:5] for version in kubelets} == {cluster.distro.version[:5]}
    assert_works(cluster, controllers, nodes, kubectl)
    assert cordoned(kubectl) == []

    running = [cluster.main_pid(node) for node in nodes]
    cluster.apply(spec, host=host, rollout={"maxUnavailable": 2})
    cluster.wait()
    assert [cluster.main_pid(node) for node in nodes] == running

    # With one controller gone, no second is restarted: not even before muster has noticed.
    *survivors, lost = controllers
    cluster.rollout("pause")
    change = {"environment": {"GOGC": "90"}, "files": [{"path": "/etc/staged", "content": ""}]}
    cluster.apply(spec, host=host | change, rollout={"backup": False})
    wait_for(
        "the change", lambda: all(n.succeeds("test", "-e", "/etc/staged") for n in nodes[::-1])
    )
    cluster.rollout()
    lost.power_off()
    cluster.rollout("resume")
    wait_for("the node's own check", lambda: "quorum needs" in muster.node("control-1")["reason"])
    assert [cluster.main_pid(node) for node in survivors] == running[:2]

    # The way back across a minor version is the backup that the upgrade took.
    assert "every controller runs" in muster.run("apply", "-f", older(cluster), check=False).stderr
    muster.wait_for_state("offline", lost.name)
    muster.run("restore", cluster.name, "--yes")
    nodes.remove(lost)
    wait_for("the restore", lambda: len(muster.events("founded")) == 2, 180, 1)
    muster.wait_for_state("ready", *(node.name for node in nodes))
    assert versions(cluster) == {earlier.version}
    kubectl = cluster.kubectl()
    assert kubectl.readiness() == {node.name: True for node in nodes}
    assert_one_cluster(kubectl, survivors)
    assert not muster.events("drift-repaired")


def older(cluster: Cluster) -> str:
    file = paths.RUN / "spec.json"
    text = file.read_text().replace(cluster.distro.version, cluster.distro.earlier_version)
    file.write_text(text)
    return str(file)


def test_binary_that_does_not_start(cluster: Cluster) -> None:
    distro, spec = cluster.distro, {"all": {"role": "single"}}
    cluster.apply(spec)
    node = cluster.machine("solo", "all")
    node.boot()
    cluster.wait()
    next_minor, broken = distro.version.replace("1.34", "1.35"), paths.RUN / "broken"
    told = next_minor if distro.name == "k0s" else f"k3s version {next_minor}"
    broken.write_text(
        f'#!/bin/sh\ncase $1 in *version) echo "{told}"; exit; esac\necho fatal: no luck; exit 1\n'
    )
    cluster.muster.run("artifact", "add", distro.name, next_minor, broken)

    cluster.apply(spec, version=next_minor)

    why = cluster.wait_for_pause()
    assert "solo failed its restart" in why
    assert "no luck" in why
    assert f"It went back to {distro.version}, and is ready" in why
    assert versions(cluster) == {distro.version}
    running = cluster.main_pid(node)

    assert cluster.rollout("undo")["version"] == distro.version

    assert_works(cluster, [node], [node])
    assert cluster.rollout()["state"] == "complete"
    assert cluster.main_pid(node) == running
    assert not node.succeeds("test", "-e", "/usr/local/bin/.muster-spares")


def test_budgets_bad_config_and_an_offline_node(cluster: Cluster) -> None:
    """Field failure 24."""
    spec = pools(controllers=1, workers=3, role="controller")
    policy = {"drainTimeout": "10s", "readyTimeout": "40s", "backup": False}
    cluster.apply(spec, rollout=policy)
    [controller], workers = cluster.machines("control", 1), cluster.machines("workers", 3)
    boot(controller, *workers)
    cluster.wait()
    kubectl, (first, second, away) = cluster.kubectl(), workers
    away.power_off()
    run_guarded_pods(kubectl, first.name, second.name)
    untouched = cluster.main_pid(controller), cluster.main_pid(second)

    def give_kubelets(argument: str) -> None:
        k0s, k3s = {"flags": [f"--kubelet-extra-args=--{argument}"]}, {"kubelet-arg": [argument]}
        spec["workers"] |= k0s if cluster.distro.name == "k0s" else {"config": k3s}
        cluster.apply(spec, rollout=policy)

    def room_for_pods(node: Node) -> str:
        return kubectl.field("{.status.capacity.pods}", f"node/{node.name}")

    with sampled(lambda: cordoned(kubectl)) as cordons:
        give_kubelets("max-pods=many")
        why = cluster.wait_for_pause()
        assert f"default/web-{first.name}" in why
        assert "keep-web" in why
        wait_for("the cordon to go", lambda: not cordoned(kubectl))
        assert len(kubectl.get("pods")["items"]) == 2

        cluster.rollout("resume", "--force")
        assert "It went back to its earlier configuration, and is ready" in cluster.wait_for_pause()
        assert (cluster.main_pid(controller), cluster.main_pid(second)) == untouched

        give_kubelets("max-pods=77")
        wait_for("the rollout to end", lambda: cluster.rollout()["state"] == "complete", 240, 1)
        assert cluster.rollout()["behind"] == [away.name]
        assert [room_for_pods(node) for node in workers] == ["77", "77", "110"]

        away.boot()
        cluster.wait()

    assert max(map(len, cordons)) == 1
    assert (room_for_pods(away), cordoned(kubectl)) == ("77", [])
    assert cluster.main_pid(controller) == untouched[0]
