"""Machines that are not fit to start say why, and carry on by themselves once they are."""

import re

import pytest

from e2e.checks import k0s_only, runs_distro
from harness.cluster import Cluster, pools
from harness.coordinator import Json
from harness.node import Node, boot
from harness.waiting import wait_for

pytestmark = k0s_only


def wait_for_reason(cluster: Cluster, node: Node, pattern: str) -> Json:
    def shown() -> Json | None:
        status = cluster.muster.node(node.name)
        return status if re.search(pattern, status.get("reason") or "") else None

    return wait_for(f"/{pattern}/ as the reason of {node.name}", shown, 120)


def at_boot(node: Node, script: str) -> None:
    """Runs it before the user-data."""
    node.disk.write("/var/lib/cloud/scripts/per-boot/lab", f"#!/bin/sh -e\n{script}\n", 0o755)


@pytest.mark.ci
def test_read_only_usr_and_a_port_in_use(cluster: Cluster) -> None:
    cluster.apply({"all": {"role": "single"}})
    node = cluster.machine("solo", "all")
    at_boot(
        node,
        "mount --rbind /usr /usr; mount -o remount,bind,ro /usr\n"
        "systemd-run --unit=squatter busybox httpd -f -p 6443",
    )

    node.boot()

    status = wait_for_reason(cluster, node, r"port 6443/tcp .* in use by busybox")
    assert (status["state"], status["step"]) == ("waiting", "checks")
    assert not node.succeeds("touch", "/usr/local/bin/probe")
    assert not node.succeeds("test", "-e", "/opt/bin/k0s")
    checked = node.run("/opt/bin/muster-agent", "check", check=False)
    assert checked.stderr.endswith("1 failure would stop a k0s single as assigned\n")
    assert "agrees with the coordinator's" in checked.stdout

    node.run("systemctl", "stop", "squatter")

    wait_for("k0s to start", lambda: node.succeeds("systemctl", "is-active", "k0scontroller"))
    assert "ExecStart=/opt/bin/k0s " in node.read("/etc/systemd/system/k0scontroller.service")
    assert node.succeeds("/opt/bin/muster-agent", "check")


def test_a_worker_and_a_joining_controller_name_the_port_that_is_closed(cluster: Cluster) -> None:
    cluster.apply(pools(controllers=2, workers=1, role="controller"), founding="alone")
    first, second = cluster.machines("control", 2)
    [worker] = cluster.machines("workers", 1)
    at_boot(
        first,
        "iptables -A INPUT -i eth0 -p tcp --dport 2380 -j DROP\n"
        "iptables -A INPUT -i eth0 -p tcp --dport 6443 "
        "-j REJECT --reject-with icmp-admin-prohibited",
    )
    first.boot()
    cluster.muster.wait_for_state("ready", first.name)

    boot(second, worker)

    status = wait_for_reason(cluster, worker, f"cannot reach {first.ip} on 6443/tcp: .* rejects it")
    assert "let this one reach 6443/tcp" in status["fix"]
    wait_for_reason(cluster, second, f"cannot reach {first.ip} on 2380/tcp: etcd needs it")
    assert not runs_distro(cluster, second)
    checked = worker.run("muster-agent", "check", check=False)
    assert checked.returncode == 1
    assert f"cannot reach {first.name} ({first.ip}) on 6443/tcp" in checked.stdout

    first.run("iptables", "--flush", "INPUT")

    cluster.wait()
    assert all(node.succeeds("muster-agent", "check") for node in (first, second, worker))


def test_founders_name_a_closed_etcd_port_and_found_once_it_is_open(cluster: Cluster) -> None:
    cluster.apply(pools(controllers=3, workers=0, role="controller"))
    founders = cluster.machines("control", 3)
    for node in founders:
        at_boot(node, "iptables -A INPUT -p tcp --dport 2380 -j DROP")

    boot(*founders)

    for node, fellow in zip(founders, founders[1:] + founders[:1], strict=True):
        named = rf"cannot reach {fellow.name} \({fellow.ip}\) on 2380/tcp .* a firewall is in"
        assert "2380/tcp" in wait_for_reason(cluster, node, named)["fix"]
        log = node.run("journalctl", "--unit=muster-agent").stdout
        assert "iptables -I INPUT -p tcp -m multiport --dports 2380 -j ACCEPT" in log

    for node in founders:
        node.run("iptables", "--flush", "INPUT")

    cluster.wait()
    assert len(cluster.muster.events("founded")) == 1
