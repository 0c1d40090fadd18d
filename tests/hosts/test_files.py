"""Files, links, users and hooks on booted machines."""

import json
import re
from itertools import groupby

import pytest

from harness.coordinator import Json
from harness.host import AGENT, Host
from harness.waiting import wait_for

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"

# A root of its own, inside the node: busybox and the agent, with no libc, /proc or account tool.
BUSYBOX_ROOT = f"""
mkdir -p /srv/box/bin /srv/box/etc /srv/box/dev && cd /srv/box
cp /usr/bin/busybox {AGENT} bin/
chroot . /bin/busybox --install -s /bin
touch dev/null && mount --bind /dev/null dev/null
"""


def access(host: Host, *paths: str) -> list[str]:
    return host.node.run("stat", "--format=%U:%G %a", *paths).stdout.splitlines()


@pytest.mark.ci
def test_systemd_node_read_only_usr_and_busybox_root(host: Host) -> None:
    host.boot()
    check_files_links_and_users(host)
    check_read_only_usr(host)
    check_busybox_root(host)


def check_files_links_and_users(host: Host) -> None:
    """Modes mean the same with and without quotes, and Windows line endings reach nothing."""
    node = host.node
    node.run("sh", "-c", "rm -f /etc/localtime; echo zone >/etc/localtime")
    section = f"""\
groups: [team]
users:
  - name: ops
    groups: [adm, team]
    comment: On call
    sshAuthorizedKeys:
      - |
        {KEY} ops
  - {{name: app, system: true}}
files:
  - {{path: /srv/app, folder: true, owner: app, group: team, mode: 0750}}
  - {{path: /srv/app/bare, content: a, mode: 0640, owner: app}}
  - {{path: /srv/app/quoted, content: a, mode: "0640"}}
  - path: /usr/local/bin/hello
    mode: 755
    template: true
    content: |
      #!/bin/sh
      echo {{{{ node.name }}}}
links:
  - {{path: /etc/localtime, target: /usr/share/zoneinfo/UTC}}
hooks:
  apply:
    before: [test ! -e /srv/app && echo before >>/srv/log]
    after:
      - |
        hello >>/srv/log
        id -Gn ops >>/srv/log
"""
    changes = host.converge(section.replace("\n", "\r\n"))

    assert "file /srv/app/bare: created with mode 0640" in changes
    assert not host.apply(section).stdout
    assert node.read("/srv/log") == "before\nhost\nops adm team\n"
    assert access(host, "/srv/app", "/srv/app/bare", "/srv/app/quoted", "/home/ops/.bashrc") == [
        "app:team 750",
        "app:root 640",
        "root:root 640",
        "ops:ops 644",
    ]
    assert access(host, "/etc/shadow") == ["root:shadow 640"]
    assert not node.succeeds("grep", "\r", "/home/ops/.ssh/authorized_keys")
    assert node.read("/etc/localtime.muster-old") == "zone\n"
    node.run("pwck", "--read-only", "--quiet")
    node.run("grpck", "--read-only")
    # The host's own tools carry on from there.
    node.run("useradd", "--create-home", "theirs")
    node.run("userdel", "--remove", "ops")
    assert "user ops: created with uid 1002" in host.converge(section)


def check_read_only_usr(host: Host) -> None:
    node = host.node
    node.run("mount", "--bind", "-o", "ro", "/usr", "/usr")
    files = [{"path": path, "content": "a"} for path in ("/opt/bin/a", "/usr/local/bin/a")]
    links = [{"path": "/bin/a", "target": "/opt/bin/a"}]
    for section in ({"files": files}, {"links": links}):
        for options in ([], ["--dry-run"]):
            refused = host.apply(section, *options, check=False)
            assert refused.returncode == 1
            assert re.search(r"cannot write \S+/a: Read-only file system.*/opt", refused.stderr)
    assert not node.succeeds("test", "-e", "/opt/bin/a")
    assert host.converge({"files": files[:1], "users": [{"name": "flat", "groups": ["adm"]}]})


def check_busybox_root(host: Host) -> None:
    host.node.run("sh", "-ec", BUSYBOX_ROOT)
    section: Json = {
        "groups": ["wheel"],
        "users": [{"name": "ops", "groups": ["wheel"], "sshAuthorizedKeys": [KEY]}],
        "files": [{"path": "/etc/app/a", "content": "text\n", "owner": "ops", "secret": True}],
        "links": [{"path": "/etc/b", "target": "app/a"}],
        "run": ["su ops -c 'id -Gn; cat /etc/b ~/.ssh/authorized_keys' >/seen"],
    }
    apply = ("chroot", "/srv/box", "/bin/muster-agent", "apply", "-f", "-")
    assert host.node.run(*apply, stdin=json.dumps(section)).stdout
    assert not host.node.run(*apply, stdin=json.dumps(section)).stdout
    assert host.node.read("/srv/box/seen") == f"ops wheel\ntext\n{KEY}\n"


def test_logins_and_rights_are_given_and_taken_back(host: Host) -> None:
    """With a real sshd that, like Alpine's, uses no PAM and so refuses a locked account."""
    node = host.node
    node.disk.add_packages("sudo", "opendoas", "openssh-server", "openssh-client")
    node.disk.write("/etc/ssh/sshd_config.d/lab.conf", "UsePAM no\n")
    host.boot()
    node.run("useradd", "--create-home", "old")
    for name in ("ours", "theirs"):
        node.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", f"/root/{name}")
    password_hash = node.run("busybox", "mkpasswd", "-m", "sha512", "sesame").stdout
    rights = {"sudo": True, "sshAuthorizedKeys": [node.read("/root/ours.pub")]}

    def can(user: str, key: str, command: str) -> bool:
        options = ("-oBatchMode=yes", "-oStrictHostKeyChecking=no", f"-i/root/{key}")
        return node.succeeds("ssh", *options, f"{user}@127.0.0.1", command)

    def knows_password() -> bool:
        login = ("runuser", "-u", "nobody", "--", "su", "new.one", "-c", "true")
        return node.run(*login, stdin="sesame\n", check=False).returncode == 0

    new = {"name": "new.one", "passwordHash": password_hash}
    host.converge({"users": [{"name": "old", **rights}, new | rights]})

    wait_for("sshd", lambda: can("old", "ours", "true"))
    node.run("visudo", "--check")
    assert all(can(user, "ours", "sudo -n true && doas -n true") for user in ("old", "new.one"))
    assert knows_password()

    node.run("sh", "-c", "cat /root/theirs.pub >>/home/old/.ssh/authorized_keys")
    host.converge({})

    assert can("old", "theirs", "! sudo -n true && ! doas -n true")
    assert not any(can(user, "ours", "true") for user in ("old", "new.one"))
    assert not knows_password()


def test_killed_at_any_moment_it_leaves_whole_files_and_then_finishes(host: Host) -> None:
    node = host.node
    node.disk.add_packages("strace")
    host.boot()
    check_order_of_flushes(host)
    for number, delay in enumerate(range(10, 200, 12)):
        files = [{"path": f"/srv/many/{n}", "content": f"{number}\n" * 100} for n in range(100)]
        section = {"files": files, "users": [{"name": f"u{number}", "sshAuthorizedKeys": [KEY]}]}
        killed = ("timeout", "--signal=KILL", f"{delay / 1000}", AGENT, "apply", "-f", "-")
        node.run(*killed, stdin=json.dumps(section), check=False)
        lengths = node.run("sh", "-c", "grep -hc . /srv/many/*", check=False).stdout.split()
        assert set(lengths) <= {"100"}

        host.apply(section)
        assert access(host, f"/home/u{number}/.profile") == [f"u{number}:u{number} 644"]
    node.run("pwck", "--read-only", "--quiet")
    node.run("grpck", "--read-only")
    assert not node.run("find", "/etc", "/home", "/srv", "-name", "*.muster-new").stdout


def check_order_of_flushes(host: Host) -> None:
    """A kill keeps the page cache, so only the system calls show that a power cut loses nothing."""
    host.apply({})
    trace = ("strace", "-f", "-o", "/root/trace", "-e", "openat,fsync,syncfs,/^rename")
    for count, expected in (
        (2, ["openat", "fsync", "rename", "fsync"]),
        (100, ["openat", "syncfs", "rename", "fsync"]),
    ):
        files = [{"path": f"/srv/{count}-{n}", "content": "a"} for n in range(count)]
        host.node.run(*trace, AGENT, "apply", "-f", "-", stdin=json.dumps({"files": files}))
        calls = host.node.read("/root/trace")
        names = re.findall(r"(?m)^\d+ +(openat(?=.*muster-new)|fsync|syncfs|rename)", calls)
        assert [name for name, _ in groupby(names)] == expected
        assert len(re.findall(r"muster-new.*O_EXCL.*, 0600", calls)) == count
