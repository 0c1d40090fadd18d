"""Real apt, dnf and zypper, each against a repository that the node builds on its own disk."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.coordinator import Json
from harness.host import AGENT, Host
from harness.node import Node
from harness.waiting import wait_for

BUILD_DEBS = r"""
mkdir -p /srv/repo && cd /srv/repo
deb() {
  mkdir -p "$1/DEBIAN" "$1/etc"
  printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: lab\nDescription: lab\n%b' \
    "$1" "$2" >"$1/DEBIAN/control"
  echo packaged >"$1/etc/$1.conf"
  echo "/etc/$1.conf" >"$1/DEBIAN/conffiles"
  printf '#!/bin/sh\n%s\n' "$3" >"$1/DEBIAN/postinst"
  chmod +x "$1/DEBIAN/postinst"
  dpkg-deb -Znone --build "$1" "$1.deb"
  cat "$1/DEBIAN/control"
  echo "Filename: ./$1.deb"
  echo "Size: $(wc -c <"$1.deb")"
  echo "SHA256: $(sha256sum <"$1.deb" | cut -c-64)"
  echo
}
{
  deb tool 'Provides: virtual-tool (= 1)\n' true
  deb slow '' 'test -e /srv/began || { touch /srv/began; sleep 600; }'
} | grep -v ^dpkg-deb >Packages
echo 'deb [trusted=yes] file:/srv/repo ./' >/etc/apt/sources.list
"""

BUILD_RPMS = r"""
mkdir -p /srv/repo /etc/yum.repos.d /etc/zypp/repos.d && cd /srv
for name in tool-minimal extra; do
  printf '%s\n' "Name: $name" 'Version: 1' 'Release: 1' 'Summary: lab' 'License: none' \
    'BuildArch: noarch' "Provides: virtual-$name" %description %files >$name.spec
  rpmbuild --quiet -bb --define '_rpmdir /srv/repo' $name.spec
done
createrepo_c --quiet repo
printf '[lab]\nname=lab\nbaseurl=file:///srv/repo\ngpgcheck=0\n' |
  tee /etc/yum.repos.d/lab.repo >/etc/zypp/repos.d/lab.repo
"""

# Takes the lock as apt and rpm do, and lets go once /run/release exists.
HOLD = """
import fcntl, os, sys, time
with open(sys.argv[1], "w") as lock:
    fcntl.lockf(lock, fcntl.LOCK_EX)
    open("/run/held", "w").close()
    while not os.path.exists("/run/release"):
        time.sleep(0.05)
"""


def exists(node: Node, path: str) -> bool:
    return node.succeeds("test", "-e", path)


def waits_out_a_held_lock(host: Host, lock: str, section: Json) -> list[str]:
    node = host.node
    node.run("systemd-run", "--unit=holder", "python3", "-c", HOLD, lock)
    wait_for("the lock to be held", lambda: exists(node, "/run/held"))
    holder = node.run("systemctl", "show", "--property=MainPID", "--value", "holder").stdout.strip()
    held = f"python3 (process {holder}) holds the package lock"
    inode = node.run("stat", "--format=%i", lock).stdout

    late = host.apply(section | {"timeouts": {"packageLock": "500ms"}}, check=False)
    assert late.returncode == 1
    assert f"packages: waiting: {held}" in late.stderr
    assert f"still after 0s 500ms, {held}" in late.stderr

    with ThreadPoolExecutor() as pool:
        command = f"exec {AGENT} apply -f - 2>/run/progress"
        patient = pool.submit(node.run, "sh", "-c", command, stdin=json.dumps(section))
        try:
            wait_for("the wait to show", lambda: node.succeeds("grep", "-F", held, "/run/progress"))
            assert exists(node, f"/proc/{holder}")
        finally:
            node.run("touch", "/run/release")
        changes = patient.result().stdout.splitlines()
    assert node.run("stat", "--format=%i", lock).stdout == inode
    return changes


@pytest.mark.ci
def test_apt_with_its_lock_held_and_a_power_cut_inside_dpkg(host: Host) -> None:
    node = host.node
    host.boot()
    node.run("sh", "-ec", BUILD_DEBS)
    node.run("sh", "-c", "echo mine >/etc/tool.conf")

    section = {"packages": ["curl", "virtual-tool", {"name": "elsewhere", "apt": "none"}]}
    changes = waits_out_a_held_lock(host, "/var/lib/dpkg/lock-frontend", section)
    assert changes == ["package virtual-tool: installed"]
    assert host.converge(section) == []
    assert node.read("/etc/tool.conf") == "mine\n"

    # As a regular expression, this would match `slow`.
    unknown = host.apply({"packages": ["sl.w"]}, check=False)
    assert "apt-get did not install sl.w" in unknown.stderr
    assert "Unable to locate package" in unknown.stderr

    node.run("sh", "-c", f"echo 'packages: [slow]' | {AGENT} apply -f - >/dev/null 2>&1 &")
    wait_for("the package's script", lambda: exists(node, "/srv/began"))
    node.power_off()
    host.boot()
    assert "dpkg was interrupted" in node.run("apt-get", "install", "slow", check=False).stderr
    assert host.converge({"packages": ["slow"]}) == ["package slow: installed"]
    assert node.run("dpkg-query", "-Wf=${Status}", "slow").stdout == "install ok installed"


@pytest.mark.parametrize(("manager", "system"), [("dnf", "rhel"), ("zypper", "opensuse-leap")])
def test_rpm_with_its_lock_held(host: Host, manager: str, system: str) -> None:
    node = host.node
    node.disk.add_packages("dnf", "rpm", "createrepo-c", "zypper")
    node.disk.write("/etc/os-release", f"ID={system}\n")
    # Debian's rpm would keep its database in root's home.
    node.disk.write("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n")
    host.boot()
    node.run("sh", "-ec", BUILD_RPMS)

    first = {"packages": [{"name": "tool", manager: "virtual-tool-minimal"}]}
    assert host.converge(first) == ["package virtual-tool-minimal: installed"]
    assert node.succeeds("rpm", "--query", "tool-minimal")

    changes = waits_out_a_held_lock(host, "/var/lib/rpm/.rpm.lock", {"packages": ["extra"]})
    assert changes == ["package extra: installed"]

    unknown = host.apply({"packages": ["nope"]}, check=False)
    assert f"{manager} did not install nope" in unknown.stderr
