"""A second network for nodes, and the managers that images configure their network with."""

import json
from collections.abc import Callable

from harness import paths
from harness.coordinator import Json
from harness.node import Node
from harness.sandbox import GATEWAY, Sandbox
from harness.waiting import wait_for

PRIVATE_BRIDGE = "lab1"
PRIVATE_MAC = "86:00:00:00:00:01"
PRIVATE_ROUTER = "10.88.0.1"
LEASE = "10.88.0.50"
LEASE6 = "fd88::50"
# What the advertised prefix comes to with PRIVATE_MAC.
ADVERTISED = "fd88::8400:ff:fe00:1"
# Only the image's own configuration has it, so it shows whose is in effect.
IMAGE_ADDRESS = "10.77.0.111"

# The lab addresses eth0 before boot, which a real machine leaves to its manager.
BARE_ETH0 = """\
[Unit]
DefaultDependencies=no
Before=network-pre.target
Wants=network-pre.target
[Service]
Type=oneshot
ExecStart=ip address flush dev eth0
ExecStart=ip link set eth0 down
"""

UDHCPC_SCRIPT = """\
#!/bin/sh
[ "$1" = bound ] || exit 0
ip address add "$ip/$mask" dev "$interface"
ip route add default via "$router" dev "$interface" metric "${IF_METRIC:-200}"
"""


class Wiring:
    """One node's interfaces, seen from outside it."""

    def __init__(self, sandbox: Sandbox, node: Node) -> None:
        self._sandbox = sandbox
        self._node = node
        self._ports = 0
        sandbox.shell(f"""
            ip link add {PRIVATE_BRIDGE} type bridge
            echo 0 >/proc/sys/net/ipv6/conf/{PRIVATE_BRIDGE}/accept_dad
            ip address add {PRIVATE_ROUTER}/24 dev {PRIVATE_BRIDGE}
            ip address add fd88::1/64 dev {PRIVATE_BRIDGE}
            ip address add fe80::1/64 dev {PRIVATE_BRIDGE}
            ip link set {PRIVATE_BRIDGE} up
        """)

    def serve_dhcp(self) -> None:
        """DHCP that offers a default route, DHCPv6 and router advertisements."""
        alone = ["--no-daemon", "--conf-file=", "--port=0", "--leasefile-ro", "--no-ping"]
        here = ["--bind-interfaces", f"--interface={PRIVATE_BRIDGE}", "--dhcp-authoritative"]
        ranges = [f"--dhcp-range={LEASE},{LEASE}", f"--dhcp-range={LEASE6},{LEASE6},slaac"]
        self._sandbox.spawn(["dnsmasq", *alone, *here, *ranges], paths.RUN / "dhcp.log")

    def plug_in(self) -> None:
        """Gives the running node an eth1 that is down, until it is powered off."""
        self._ports += 1
        port, name = f"private{self._ports}", self._node.name
        self._sandbox.shell(f"""
            ip link add {port} type veth peer eth1 address {PRIVATE_MAC} netns {name}
            ip link set {port} master {PRIVATE_BRIDGE} up
        """)

    def ip(self, words: str) -> list[Json]:
        printed = self._sandbox.run("ip", "-json", "-n", self._node.name, *words.split()).stdout
        return list(json.loads(printed or "[]"))

    def addresses(self, interface: str) -> set[str]:
        [link] = self.ip(f"address show dev {interface}")
        return {found["local"] for found in link["addr_info"] if found["scope"] == "global"}

    def wait_for_addresses(self, interface: str, *wanted: str) -> None:
        try:
            wait_for("addresses", lambda: self.addresses(interface) == set(wanted), timeout=30)
        except TimeoutError:
            raise AssertionError(f"{interface} has {self.addresses(interface)}") from None

    def way_to(self, address: str) -> tuple[str, str | None]:
        """The interface and router that the kernel would choose. Nothing is sent."""
        [route] = self.ip(f"route get {address}")
        return route["dev"], route.get("gateway")

    def mtu(self, interface: str) -> int:
        return int(self.ip(f"link show dev {interface}")[0]["mtu"])


def _leave_eth0_to_systemd_units(node: Node) -> None:
    unit = "/etc/systemd/system/bare-eth0.service"
    node.disk.write(unit, BARE_ETH0)
    node.disk.link("/etc/systemd/system/sysinit.target.wants/bare-eth0.service", unit)


def _enable_networkd(node: Node) -> None:
    _leave_eth0_to_systemd_units(node)
    # Or it would remove the lab's route that refuses link-local addresses.
    node.disk.write("/etc/systemd/networkd.conf.d/lab.conf", "[Network]\nManageForeignRoutes=no\n")
    name = "systemd-networkd.service"
    for folder in ("", "multi-user.target.wants/"):
        node.disk.link(f"/etc/systemd/system/{folder}{name}", f"/usr/lib/systemd/system/{name}")
    node.disk.link(
        "/etc/systemd/system/dbus-org.freedesktop.network1.service",
        f"/usr/lib/systemd/system/{name}",
    )


def with_networkd(node: Node) -> str:
    _enable_networkd(node)
    path = "/etc/systemd/network/10-cloud-init-eth0.network"
    addresses = f"Address={node.ip}/24\nAddress={IMAGE_ADDRESS}/24"
    node.disk.write(path, f"[Match]\nName=eth0\n[Network]\n{addresses}\nGateway={GATEWAY}\n")
    return path


def with_netplan(node: Node) -> str:
    node.disk.add_packages("netplan.io")
    _enable_networkd(node)
    path = "/etc/netplan/50-cloud-init.yaml"
    eth0 = {
        "addresses": [f"{node.ip}/24", f"{IMAGE_ADDRESS}/24"],
        "routes": [{"to": "default", "via": GATEWAY}],
    }
    network = {"version": 2, "ethernets": {"eth0": eth0}}
    node.disk.write(path, json.dumps({"network": network}), 0o600)
    return path


def with_network_manager(node: Node) -> str:
    node.disk.add_packages("network-manager")
    _leave_eth0_to_systemd_units(node)
    # As on server images, an interface without a profile is left alone.
    node.disk.write("/etc/NetworkManager/conf.d/00-server.conf", "[main]\nno-auto-default=*\n")
    path = "/etc/NetworkManager/system-connections/cloud-init-eth0.nmconnection"
    head = "id=cloud-init eth0\ntype=ethernet\ninterface-name=eth0\nautoconnect-priority=120"
    addresses = f"address1={node.ip}/24,{GATEWAY}\naddress2={IMAGE_ADDRESS}/24"
    node.disk.write(path, f"[connection]\n{head}\n[ipv4]\nmethod=manual\n{addresses}\n", 0o600)
    return path


def _write_interfaces(node: Node) -> str:
    path = "/etc/network/interfaces.d/50-cloud-init"
    node.disk.write("/etc/network/interfaces", "source-directory /etc/network/interfaces.d\n")
    options = [
        f"address {node.ip}",
        "netmask 255.255.255.0",
        f"gateway {GATEWAY}",
        f"up ip address add {IMAGE_ADDRESS}/24 dev eth0",
    ]
    node.disk.write(path, "\n    ".join(["auto eth0\niface eth0 inet static", *options]) + "\n")
    return path


def with_ifupdown(node: Node) -> str:
    node.disk.add_packages("ifupdown", "dhcpcd-base")
    _leave_eth0_to_systemd_units(node)
    return _write_interfaces(node)


def _like_alpine(node: Node) -> str:
    """OpenRC, and busybox's `ip`."""
    node.disk.replace_systemd_with_openrc()
    for folder in ("bin", "sbin"):
        node.disk.link(f"/usr/{folder}/ip", "/usr/bin/busybox")
    start = "mkdir -p /run/network; ip address flush dev eth0; ifup -a || true"
    script = f"#!/usr/sbin/openrc-run\nstart() {{ {start}; }}\n"
    node.disk.write("/etc/init.d/networking", script, 0o755)
    node.disk.link("/etc/runlevels/default/networking", "/etc/init.d/networking")
    return _write_interfaces(node)


def with_ifupdown_ng(node: Node) -> str:
    node.disk.add_packages("ifupdown-ng")
    for name in ("ifup", "ifdown"):
        node.disk.link(f"/usr/sbin/{name}", "ifupdown-ng")
    return _like_alpine(node)


def with_busybox_ifup(node: Node) -> str:
    for name in ("ifup", "ifdown", "udhcpc"):
        node.disk.link(f"/usr/sbin/{name}", "/usr/bin/busybox")
    node.disk.write("/etc/udhcpc/default.script", UDHCPC_SCRIPT, 0o755)
    for hook in ("pre-up", "up", "down", "post-down"):
        node.disk.write(f"/etc/network/if-{hook}.d/.keep", "")
    return _like_alpine(node)


# Each prepares a node that is off, and returns the file in which its image configures eth0.
MANAGERS: dict[str, Callable[[Node], str]] = {
    "networkd": with_networkd,
    "netplan": with_netplan,
    "NetworkManager": with_network_manager,
    "ifupdown": with_ifupdown,
    "ifupdown-ng": with_ifupdown_ng,
    "busybox": with_busybox_ifup,
}
