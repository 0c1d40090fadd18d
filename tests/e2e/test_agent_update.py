"""The coordinator is given another agent, and its nodes take it or fall back."""

import hashlib
import json
import os
from pathlib import Path

import pytest

from e2e.checks import assert_works, k0s_only
from harness.cluster import Cluster, pools
from harness.coordinator import DATA
from harness.node import Node
from harness.waiting import wait_for

INSTALLED = "/usr/local/bin/muster-agent"
CANDIDATE = "/usr/local/bin/.muster-update/muster-agent"


def present_agent() -> bytes:
    [file] = (file for file in (DATA / "agents").rglob("*") if file.is_file())
    return file.read_bytes()


def altered(agent: bytes, old: bytes, new: bytes) -> bytes:
    assert old in agent
    assert len(old) == len(new)
    return agent.replace(old, new)


def cannot_connect(agent: bytes) -> bytes:
    return altered(agent, b"agent.muster.internal", b"agent.muster.nowhere1")


def exits(agent: bytes) -> bytes:
    return altered(agent, b"on-probation", b"on-vacation1")


def shorten_probation(node: Node) -> None:
    setting = "MUSTER_PROBATION_LIMIT=15s\n"
    node.disk.write("/etc/conf.d/muster-agent", f"export {setting}")
    drop_in = "/etc/systemd/system/muster-agent.service.d/lab.conf"
    node.disk.write(drop_in, f"[Service]\nEnvironment={setting}")


def runs_only(node: Node, agent: bytes) -> bool:
    """It is installed, and the one process."""
    ids = node.run("pgrep", "--exact", "muster-agent", check=False).stdout.split()
    files = [INSTALLED, *(f"/proc/{pid}/exe" for pid in ids)]
    digests = node.run("sha256sum", *files, check=False).stdout.split()[::2]
    return digests == [hashlib.sha256(agent).hexdigest()] * 2


def is_on_probation(node: Node) -> bool:
    return node.succeeds("pgrep", "--full", f"^{CANDIDATE} run")


def test_rollout_of_bad_agents_and_a_good_one(cluster: Cluster) -> None:
    cluster.apply({"all": {"role": "single"}})
    node = cluster.machine("solo", "all")
    shorten_probation(node)
    node.boot()
    cluster.wait()
    show_pid = ("systemctl", "show", "--property=MainPID", cluster.distro.units[0])
    first, distro_pid = present_agent(), node.run(*show_pid).stdout

    def rollout() -> dict[str, str]:
        status = cluster.muster.run("rollout", "status", "lab", "-o", "json", check=False)
        return dict(json.loads(status.stdout))

    def falls_back(agent: bytes, why: str) -> None:
        cluster.muster.restart_with_agent(agent)
        cluster.muster.run("rollout", "resume", "lab", check=False)
        wait_for(why, lambda: (it := rollout())["state"] == "paused" and why in it["reason"])
        assert runs_only(node, first)
        cluster.muster.wait_for_state("ready", "solo", timeout=30)

    falls_back(exits(first), "ended during its probation (exit status: 2)")
    falls_back(cannot_connect(first), "did not get through to the coordinator within 15s")

    good = first + b"a later release"
    cluster.muster.restart_with_agent(good)
    cluster.muster.run("rollout", "resume", "lab", check=False)
    wait_for("the new agent", lambda: runs_only(node, good))
    assert_works(cluster, [node], [node])
    assert node.run(*show_pid).stdout == distro_pid


@k0s_only
def test_power_cut_during_probation_under_both_init_systems(cluster: Cluster) -> None:
    """Nodes that have not joined are updated at once."""
    cluster.apply(pools(controllers=1, workers=2))
    nodes = cluster.machines("workers", 2)
    nodes[1].disk.replace_systemd_with_openrc()
    for node in nodes:
        shorten_probation(node)
        node.boot()
    cluster.muster.wait_for_state("waiting", *(node.name for node in nodes), timeout=90)
    first = present_agent()

    cluster.muster.restart_with_agent(cannot_connect(first))
    wait_for("the probation", lambda: all(map(is_on_probation, nodes)))
    for node in nodes:
        node.power_off()
    for node in nodes:
        node.boot()

    def has_given_up(node: Node) -> bool:
        return "did not get through" in node.read("/var/lib/muster/update.json")

    wait_for("the fall back", lambda: all(map(has_given_up, nodes)), timeout=90)
    assert all(runs_only(node, first) for node in nodes)

    good = first + b"a later release"
    cluster.muster.restart_with_agent(good)
    wait_for("the new agent", lambda: all(runs_only(node, good) for node in nodes))
    assert nodes[0].succeeds("systemctl", "is-active", "muster-agent")
    nodes[1].run("rc-service", "muster-agent", "stop")
    assert not nodes[1].succeeds("pgrep", "--exact", "muster-agent")


@pytest.mark.skipif(
    "MUSTER_LAB_EARLIER_AGENT" not in os.environ, reason="no earlier agent is given"
)
def test_earlier_agent(cluster: Cluster) -> None:
    current, earlier = present_agent(), Path(os.environ["MUSTER_LAB_EARLIER_AGENT"]).read_bytes()
    cluster.muster.restart_with_agent(earlier)
    cluster.apply(pools(controllers=1, workers=1))
    nodes = [cluster.machine("control", "control"), cluster.machine("worker", "workers")]
    cluster.muster.restart_with_agent(current)
    for node in nodes:
        node.boot()
    assert_works(cluster, nodes[:1], nodes)

    files = [{"path": "/etc/later", "content": "a change"}]
    cluster.apply(pools(controllers=1, workers=1), host={"files": files})
    cluster.wait()
    assert [node.read("/etc/later") for node in nodes] == ["a change"] * 2
