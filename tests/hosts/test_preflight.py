"""`muster-agent check` and `install --bin-dir` on a machine that has no coordinator."""

import json
import re

import pytest

from harness.coordinator import Json
from harness.host import Host
from harness.waiting import wait_for

pytestmark = pytest.mark.ci

K0S_CONTROLLER = ("--distro=k0s", "--role=controller+worker")
AWKWARD_FOLDERS = ["/srv/my  100% bin", '/srv/it\'s "$HOME" \\ * @NAME@;']
TOKEN = f"mst1.{'a' * 12}.{'b' * 32}"


def troubles(host: Host, *options: str) -> dict[str, Json]:
    """By check. How full the lab's own disk is, and its memory, are left out."""
    result = host.agent("check", "-o", "json", *options, check=False)
    findings = json.loads(result.stdout)
    assert result.returncode == any(finding["outcome"] == "failure" for finding in findings)
    return {
        finding["check"]: finding
        for finding in findings
        if finding["outcome"] == "failure"
        or (finding["outcome"] == "warning" and finding["check"] not in ("disk", "memory"))
    }


def follow_advice(host: Host, finding: Json) -> None:
    command = re.search("`(.*?)`", finding["fix"])
    assert command, finding
    host.node.run("sh", "-ec", command[1])


def test_check_finds_real_faults_and_its_advice_cures_them(host: Host) -> None:
    node = host.node
    node.disk.add_packages("nftables", "ufw")
    host.boot()

    assert troubles(host, *K0S_CONTROLLER) == {}
    assert "pass     cgroups" in host.agent("check").stdout
    assert not node.succeeds("test", "-e", "/var/lib/muster")

    node.run("systemd-run", "--unit=squatter", "busybox", "httpd", "-f", "-p", "6443")
    taken = wait_for("the port", lambda: troubles(host, *K0S_CONTROLLER).get("ports"))
    assert taken["outcome"] == "failure"
    assert re.search(r"6443/tcp .* in use by busybox \(pid \d+\)", taken["message"])
    assert troubles(host, "--distro=k0s", "--role=worker") == {}
    follow_advice(host, taken)

    node.run("mount", "--mkdir", "-t", "tmpfs", "-o", "size=50m,noexec", "none", "/var/lib/k0s")
    assert "noexec" in troubles(host, *K0S_CONTROLLER)["disk"]["message"]
    node.run("mount", "-o", "remount,exec", "/var/lib/k0s")
    assert "less than 150 MB" in troubles(host, *K0S_CONTROLLER)["disk"]["message"]
    node.run("umount", "/var/lib/k0s")

    chain = "chain input { type filter hook input priority 0; policy drop; iif lo accept; }"
    for firewall, closing in {
        "nftables": f"nft 'table inet own {{ {chain}; }}'",
        "iptables": "iptables -A INPUT -j REJECT --reject-with icmp-host-prohibited",
        "ufw": "ufw logging off && ufw --force enable",
    }.items():
        node.run("sh", "-ec", f"nft flush ruleset; {closing}")
        closed = troubles(host, *K0S_CONTROLLER)["firewall"]
        assert closed["outcome"] == "warning"
        assert f"({firewall}) closes 6443/tcp" in closed["message"]
        follow_advice(host, closed)
        assert troubles(host, *K0S_CONTROLLER) == {}


@pytest.mark.parametrize("init", ["systemd", "openrc"])
def test_agent_runs_from_any_folder(host: Host, init: str) -> None:
    node = host.node
    if init == "openrc":
        node.disk.replace_systemd_with_openrc()
    host.boot()
    install = ["install", "--url=https://127.0.0.1:1", f"--ca-sha256={'0' * 64}", "--token-file=-"]

    def program() -> str:
        status = host.agent("status", "-o", "json", check=False).stdout
        pid = json.loads(status or "{}").get("agentPid")
        return node.run("readlink", f"/proc/{pid}/exe", check=False).stdout.removesuffix("\n")

    def wait_for_agent_in(folder: str) -> None:
        wait_for(f"the agent in {folder}", lambda: program() == f"{folder}/muster-agent", 15)

    for folder in AWKWARD_FOLDERS:
        host.agent(*install, f"--bin-dir={folder}", stdin=TOKEN)
        wait_for_agent_in(folder)

    refused = host.agent(*install, "--bin-dir=/proc/bin", stdin=TOKEN, check=False)
    assert "/proc/bin must be writable" in refused.stderr
    host.agent(*install, stdin=TOKEN)
    wait_for_agent_in(AWKWARD_FOLDERS[-1])
    assert not node.succeeds("test", "-e", "/usr/local/bin/muster-agent")
