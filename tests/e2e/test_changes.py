"""Editing the spec of a running cluster, and undoing what was edited by hand."""

import json

import pytest

from harness import paths
from harness.cluster import Cluster, offline_spec, pools
from harness.commands import CommandError, Result
from harness.coordinator import Json
from harness.node import Node, boot
from harness.waiting import wait_for

ROLE = "node-role.kubernetes.io/lab"
UNIT = "[Service]\nExecStart=/bin/sleep 9999\n"
SETTINGS = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {color: red}}"


def diff(cluster: Cluster, spec: dict[str, Json], **fields: object) -> Result:
    file = paths.RUN / "next.json"
    file.write_text(json.dumps(offline_spec(cluster.distro, spec, **fields)))
    return cluster.muster.run("diff", "--exit-code", "-f", file, check=False)


def distro_pids(nodes: list[Node], units: tuple[str, ...]) -> list[str]:
    return [node.run("systemctl", "show", "--property=MainPID", *units).stdout for node in nodes]


def test_changes_and_drift_are_followed_without_a_restart(cluster: Cluster) -> None:
    muster = cluster.muster
    (paths.RUN / "settings.yaml").write_text(SETTINGS)
    spec = pools(controllers=1, workers=1)
    kept = {"path": "/etc/lab/kept", "content": "one\n"}
    others = [{"path": f"/etc/{name}", "content": "ours\n"} for name in ("gone", "edited", "issue")]
    spec["workers"] |= {
        "labels": {"tier": "a", "old": "1", ROLE: "true"},
        "taints": ["old=1:PreferNoSchedule"],
        "host": {
            "files": [kept, *others],
            "units": [{"name": "napper", "content": UNIT, "enabled": True}],
        },
    }
    fields: Json = {"manifests": ["settings.yaml"], "host": {"run": ["echo ran >>/var/lab-runs"]}}
    cluster.apply(spec, **fields)
    nodes = [_, worker] = cluster.machines("control", 1) + cluster.machines("workers", 1)
    boot(*nodes)
    cluster.wait()
    kubectl, node = cluster.kubectl(), f"node/{worker.name}"
    pids = distro_pids(nodes, tuple(cluster.distro.units))
    assert diff(cluster, spec, **fields).returncode == 0

    def marks() -> tuple[Json, set[str]]:
        found = kubectl.get(node)
        labels = found["metadata"]["labels"]
        taints = {taint["key"] for taint in found["spec"].get("taints", [])}
        return {
            key: labels[key] for key in ("tier", "old", "theirs", ROLE) if key in labels
        }, taints

    kubectl.run("label", node, "theirs=1")
    kubectl.run("taint", "node", worker.name, "theirs:PreferNoSchedule")
    worker.run("sh", "-c", "echo by hand >/etc/edited")
    spec["workers"] |= {
        "labels": {"tier": "b"},
        "taints": ["new:PreferNoSchedule"],
        "host": {"files": [kept | {"content": "two\n"}]},
    }
    fields["host"]["driftInterval"] = "1s"
    shown = diff(cluster, spec, **fields)
    assert shown.returncode == 1
    for part in ("workers-1 (no restart)", "~ label tier: a -> b", "+two", "0 to restart"):
        assert part in shown.stdout

    cluster.apply(spec, **fields)
    muster.run("wait", cluster.name, "--timeout=60s")

    wanted = ({"tier": "b", "theirs": "1"}, {"new", "theirs"})
    assert marks() == wanted
    texts = [worker.read(f"/etc/{name}") for name in ("lab/kept", "edited", "issue")]
    assert texts == ["two\n", "by hand\n", "ours\n"]
    assert not worker.succeeds("test", "-e", "/etc/gone")
    assert not worker.succeeds("systemctl", "cat", "napper")
    assert not worker.succeeds("systemctl", "is-active", "napper")
    assert not muster.events("drift-repaired")
    steps = muster.node(worker.name)["steps"]

    worker.run("sh", "-c", "echo by hand >/etc/lab/kept")
    kubectl.run("patch", node, "--patch", '{"metadata": {"labels": {"tier": "x"}}}')
    kubectl.run("taint", "node", worker.name, "new-")
    kubectl.run("patch", "configmap/settings", "--patch", '{"data": {"color": "blue"}}')

    def told() -> bool:
        said = " ".join(event["message"] for event in muster.events("drift-repaired"))
        return all(part in said for part in ("/etc/lab/kept", "label tier", "ConfigMap settings"))

    wait_for("the repairs to be told", told, 60)
    wait_for("the labels and taints", lambda: marks() == wanted, 60)
    assert worker.read("/etc/lab/kept") == "two\n"
    assert kubectl.field("{.data.color}", "configmap/settings") == "red"
    assert "file /etc/lab/kept: new content" in muster.run("describe", worker.name).stdout
    assert muster.node(worker.name)["steps"] == steps
    assert len(muster.events("node-ready")) == len(nodes)
    assert sum("settings" in event["message"] for event in muster.events("drift-repaired")) == 1
    assert worker.read("/var/lab-runs") == "ran\n"
    assert distro_pids(nodes, tuple(cluster.distro.units)) == pids

    pods = "10.99.0.0/16"
    config = (
        {"network": {"podCIDR": pods}} if cluster.distro.name == "k0s" else {"cluster-cidr": pods}
    )
    with pytest.raises(CommandError, match="the pod range from"):
        cluster.apply(spec, **fields, config=config)
