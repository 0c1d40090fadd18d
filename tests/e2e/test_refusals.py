"""Nodes that must not join say why, on their console and to the operator."""

import re
import time

import pytest

from harness.cluster import Cluster, pools
from harness.node import Node
from harness.waiting import wait_for

pytestmark = pytest.mark.ci


def wait_for_console(node: Node, pattern: str) -> None:
    wait_for(f"/{pattern}/ on the console", lambda: re.search(pattern, node.console(), re.I))


def assert_refused(cluster: Cluster, user_data: str, cause: str) -> None:
    node = cluster.lab.add_node("stranger", user_data)
    node.boot()
    wait_for_console(node, f"token.*({cause})|({cause}).*token")
    events = wait_for("an event", lambda: cluster.muster.events("enrollment-refused"))
    assert re.search(cause, events[0]["message"], re.I)
    assert not cluster.muster.node(node.name)


def issue_token(cluster: Cluster, *options: str) -> tuple[dict[str, str], str]:
    """A worker token and its user-data."""
    cluster.apply(pools(controllers=1, workers=2))
    token = cluster.create_token("workers", *options)
    return token, cluster.user_data("workers", "--token-id", token["id"])


def test_wrong_token(cluster: Cluster) -> None:
    token, user_data = issue_token(cluster)
    right = token["token"]
    wrong = right[:-1] + ("a" if right[-1] != "a" else "b")
    assert right in user_data

    assert_refused(
        cluster, user_data.replace(right, wrong), "wrong|unknown|invalid|not (valid|know)"
    )


def test_expired_token(cluster: Cluster) -> None:
    _, user_data = issue_token(cluster, "--expires=2s")
    time.sleep(2)  # its lifetime

    assert_refused(cluster, user_data, "expired")


def test_used_up_token(cluster: Cluster) -> None:
    _, user_data = issue_token(cluster, "--uses=1")
    cluster.lab.add_node("first", user_data).boot()
    wait_for("the first node to enroll", lambda: cluster.muster.node("first"))

    assert_refused(cluster, user_data, r"used|\buses\b")


def test_revoked_token(cluster: Cluster) -> None:
    token, user_data = issue_token(cluster)
    cluster.muster.run("token", "revoke", token["id"])

    assert_refused(cluster, user_data, "revoked")


def test_foreign_installation(cluster: Cluster) -> None:
    name = cluster.distro.name
    theirs = {
        f"/usr/local/bin/{name}": "#!/bin/sh\nexec sleep infinity\n",
        f"/etc/systemd/system/{cluster.distro.units[0]}.service": (
            f"[Service]\nExecStart=/usr/local/bin/{name}\n"
        ),
        cluster.distro.sqlite_file: "their data\n",
    }
    cluster.apply({"all": {"role": "single"}}, host={"run": ["touch /etc/ran"]})
    node = cluster.machine("taken", "all")
    for path, content in theirs.items():
        node.disk.write(path, content, 0o755)

    node.boot()

    says_so = f"{name}.*(not install|already)|(not install|already).*{name}"
    wait_for_console(node, says_so)
    wait_for(
        "the reason", lambda: re.search(says_so, cluster.muster.node("taken").get("reason") or "")
    )
    assert {path: node.read(path) for path in theirs} == theirs
    assert not node.succeeds("test", "-e", "/etc/ran")
    assert not node.succeeds("systemctl", "is-active", cluster.distro.units[0])
