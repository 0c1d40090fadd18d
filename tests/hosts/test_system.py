"""`hostname`, `sysctl` and `environment`. A node may change only its own name and `net.*`."""

import pytest

from harness import paths
from harness.host import Host
from harness.waiting import wait_for

AWKWARD = {
    "QUOTES": "a \"b\" 'c' $HOME ${X} `id` \\n %n #x; *",
    "LINES": " first\n\tsecond \\\n# third ü\n",
    "EMPTY": "",
    "no_proxy": "\\",
}

CLOUD_INIT = """\
cloud_init_modules: [set_hostname, update_hostname, update_etc_hosts]
manage_etc_hosts: true
"""


def distro_unit(template: str) -> str:
    """The distro's real service, with a program that only stays alive."""
    text = (paths.REPO / "images/units" / template).read_text()
    values = {
        "NAME": "probe",
        "COMMAND": "/bin/sleep 600",
        "PROGRAM": "/bin/sleep",
        "ARGUMENTS": "600",
        "PROXY": "/etc/muster/proxy",
        "ENVIRONMENT": "/etc/muster/environment",
    }
    parts = text.split("@")
    return "".join(values.get(part, "") if n % 2 else part for n, part in enumerate(parts))


def assert_environment_arrives_whole(host: Host) -> None:
    probe = {
        "name": "probe",
        "enabled": True,
        "content": distro_unit("distro.service"),
        "initScript": distro_unit("distro.openrc"),
    }
    host.converge({"environment": AWKWARD, "units": [probe]})
    find = ("pgrep", "-xf", "/bin/sleep 600")
    process = wait_for("the service", lambda: host.node.run(*find, check=False).stdout.strip())
    arrived = host.node.read(f"/proc/{process}/environ").split("\0")
    for name, value in AWKWARD.items():
        assert f"{name}={value}" in arrived


@pytest.mark.ci
def test_settings_under_systemd(host: Host) -> None:
    node = host.node
    host.boot()
    assert_environment_arrives_whole(host)

    node.run("ip", "link", "add", "lan.7", "type", "veth", "peer", "other")
    sysctl = {
        "net.ipv4.conf.lan.7.arp_ignore": "2",
        "net.ipv4.ip_local_port_range": "20000  30000",
        "net/ipv4/tcp_syn_retries": "0x3",
    }
    host.converge({"sysctl": sysctl})
    files = ("conf/lan.7/arp_ignore", "ip_local_port_range", "tcp_syn_retries")
    paths_in_proc = [f"/proc/sys/net/ipv4/{file}" for file in files]
    assert node.run("cat", *paths_in_proc).stdout == "2\n20000\t30000\n3\n"

    kept = "/etc/sysctl.d/99-zz-muster.conf"
    for reader in (
        ["/usr/lib/systemd/systemd-sysctl"],
        ["sysctl", "-p"],
        ["busybox", "sysctl", "-p"],
    ):
        node.run("sh", "-c", f"echo 0 >{paths_in_proc[0]}")
        node.run(*reader, kept)
        assert node.read(paths_in_proc[0]) == "2\n", reader

    refused = host.apply({"sysctl": sysctl | {"net.ipv4.ip_default_ttl": "999"}}, check=False)
    assert "cannot set net.ipv4.ip_default_ttl to 999" in refused.stderr
    assert "ip_default_ttl" not in node.read(kept)
    assert host.converge({}) == [f"sysctl {kept}: removed"]

    # /etc/hosts is read-only here.
    host.converge({"hostname": "shop-17"})
    assert node.run("hostname").stdout == "shop-17\n"
    growing = host.apply({"hostname": "{{ node.name }}-a"}, check=False)
    assert "this would change each time" in growing.stderr


def test_environment_under_openrc(host: Host) -> None:
    host.node.disk.replace_systemd_with_openrc()
    host.boot()
    assert_environment_arrives_whole(host)


def test_hostname_outlasts_cloud_init_with_new_metadata(host: Host) -> None:
    node = host.node
    node.disk.write("/etc/cloud/cloud.cfg.d/95-hostname.cfg", CLOUD_INIT)
    own_hosts = "[Unit]\nDefaultDependencies=no\n[Service]\nExecStartPre=umount /etc/hosts\n"
    node.disk.write("/etc/systemd/system/cloud-init-main.service.d/hosts.conf", own_hosts)
    metadata = "/var/lib/cloud/seed/nocloud/meta-data"
    node.disk.write(metadata, "instance-id: a\nlocal-hostname: cloud-a\n")
    host.boot()
    assert node.run("hostname").stdout == "cloud-a\n"

    def assert_named() -> None:
        assert node.run("hostname").stdout == "shop.example.com\n"
        assert node.run("getent", "ahostsv4", "shop.example.com").stdout.startswith("127.0.1.1")

    host.converge({"hostname": "shop.example.com"})
    assert_named()

    node.power_off()
    node.disk.write(metadata, "instance-id: b\nlocal-hostname: cloud-b\n")
    host.boot()
    assert_named()
    assert host.converge({"hostname": "shop.example.com"}) == []
