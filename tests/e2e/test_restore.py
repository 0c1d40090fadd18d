import json

from e2e.checks import assert_works, runs_distro
from harness.cluster import Cluster, pools
from harness.coordinator import DATA
from harness.kubectl import Kubectl
from harness.node import Node, boot
from harness.waiting import wait_for
from selftest.by_hand import prepare_for_restore

HOOKS = {"backup": {when: [f"echo {when} >>/run/hooks"] for when in ("before", "after")}}


def write_note(kubectl: Kubectl, name: str) -> None:
    kubectl.run("create", "configmap", name, f"--from-literal=text={name}")


def notes(kubectl: Kubectl) -> list[str]:
    return kubectl.field("{.items[*].data.text}", "configmaps").split()


def back_up(cluster: Cluster) -> str:
    return str(json.loads(cluster.muster.run("backup", "create", "lab", "-ojson").stdout)["id"])


def assert_holds_no_snapshot(node: Node) -> None:
    names = [
        "*snapshot.db",
        "snapshot.tar.gz",
        "kine-state-backup*",
        "k0s-backup*",
        ".muster-restore",
    ]
    for name in names:
        assert not node.run("find", "/var/lib", "/tmp", "-name", name, check=False).stdout


def test_all_controllers_lost(cluster: Cluster) -> None:
    muster = cluster.muster
    cluster.apply(pools(controllers=3, workers=1))
    old, worker = cluster.machines("control", 3), cluster.machine("worker", "workers")
    boot(*old, worker)
    cluster.wait()
    kubectl = cluster.kubectl()
    write_note(kubectl, "before")
    back_up(cluster)
    write_note(kubectl, "after")
    for node in old:
        assert_holds_no_snapshot(node)
        node.power_off()
    muster.wait_for_state("offline", *(node.name for node in old))

    assert "silent, and are removed: control-1" in muster.run("restore", "lab", "--yes").stderr
    new = [cluster.machine(f"new-{n}", "control", f"--name=new-{n}") for n in (1, 2, 3)]
    for node in new:
        prepare_for_restore(cluster.distro, node)
    boot(*new)

    cluster.wait()
    # Only the surviving worker is left to run the pod.
    cluster.kubectl().run("cordon", *(node.name for node in new))
    kubectl = assert_works(cluster, new, [*new, worker])
    assert notes(kubectl) == ["before"]
    for node in new:
        assert_holds_no_snapshot(node)
    if cluster.distro.name == "k0s":
        members = json.loads(new[0].run("k0s", "etcd", "member-list").stdout)["members"]
        assert members == {node.name: f"https://{node.ip}:2380" for node in new}

    lost = old[0]
    lost.boot()

    wait_for(
        "the old controller to learn of its removal",
        lambda: "removed" in lost.run("muster-agent", "status", check=False).stdout.lower(),
    )
    wait_for("the old controller to stop its distro", lambda: not runs_distro(cluster, lost))
    assert not lost.succeeds("systemctl", "is-enabled", cluster.distro.units[0])
    assert kubectl.readiness() == {node.name: True for node in [*new, worker]}


def test_incomplete_backup_is_refused_and_a_whole_one_restored_in_place(cluster: Cluster) -> None:
    muster = cluster.muster
    cluster.apply({"control": {"role": "single"}}, host={"hooks": HOOKS})
    node = cluster.machine("only", "control")
    node.boot()
    cluster.wait()
    kubectl = cluster.kubectl()
    write_note(kubectl, "before")
    # The stand-in's database is a moment behind its API.
    written = f"grep -qs configmaps/default/before {cluster.distro.sqlite_file}*"
    wait_for("the ConfigMap to be on disk", lambda: node.succeeds("sh", "-c", written))
    whole, incomplete = back_up(cluster), back_up(cluster)
    assert node.read("/run/hooks").split() == ["before", "after"] * 2
    write_note(kubectl, "after")

    # A snapshot without the token that it was taken under.
    (DATA / f"backups/lab/{incomplete}.definition.age").unlink()
    refused = muster.run("restore", "lab", "--yes", check=False)
    assert refused.returncode
    assert "is missing, with the CAs, the tokens and the spec" in refused.stderr
    assert not muster.events("restore-begun")
    assert notes(kubectl) == ["after", "before"]

    muster.run(
        "restore", "lab", f"--from={whole}", "--yes", "--wait", "--timeout=150s", timeout=180
    )

    assert notes(assert_works(cluster, [node], [node])) == ["before"]
    assert_holds_no_snapshot(node)
