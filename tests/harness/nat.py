"""A site behind a router that translates outbound connections and drops all inbound ones."""

from harness import paths
from harness.node import Node
from harness.sandbox import BRIDGE, GATEWAY, Sandbox

ROUTER = "nat"
# The lab's own side of the router, where the coordinator and kubectl are.
OUTSIDE = "192.0.2.1"
PUBLIC = "192.0.2.2"
# The router forgets a connection that has been silent for this long.
FORGETS_AFTER = 30

IN_ROUTER = f"ip netns exec {ROUTER}"
IPTABLES = f"{IN_ROUTER} chroot {paths.NODE_ROOT} /usr/sbin/iptables-nft"


class Nat:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        inside, settings = f"ip -n {ROUTER}", f"{IN_ROUTER} sysctl -q"
        sandbox.shell(f"""
            ip netns add {ROUTER}
            ip link add site type veth peer wan netns {ROUTER}
            ip address add {OUTSIDE}/24 dev site
            ip link set site up
            {inside} address add {PUBLIC}/24 dev wan
            {inside} link set wan up
            {inside} route add default via {OUTSIDE}
            {inside} link add {BRIDGE} type bridge
            {inside} address add {GATEWAY}/24 dev {BRIDGE}
            {inside} link set {BRIDGE} up
            {IPTABLES} -t nat -A POSTROUTING -o wan -j MASQUERADE
            {IPTABLES} -A FORWARD -i wan -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT
            {IPTABLES} -A FORWARD -i wan -j DROP
            {IPTABLES} -A INPUT -i wan -j DROP
            {settings} net.ipv4.ip_forward=1 net.netfilter.nf_conntrack_tcp_loose=0
            {settings} net.netfilter.nf_conntrack_tcp_timeout_established={FORGETS_AFTER}
        """)

    def enclose(self, *nodes: Node) -> None:
        """Before they boot. The outside gets a route to them, so only the router is in its way."""
        for node in nodes:
            node.router = ROUTER
            self._sandbox.run("ip", "route", "add", node.ip, "via", PUBLIC)

    def dropped(self) -> int:
        """How many packets from outside it has kept from the site."""
        listed = self._sandbox.run("sh", "-c", f"{IPTABLES} -nvxL FORWARD").stdout
        [rule] = [line for line in listed.splitlines() if "DROP" in line]
        return int(rule.split()[0])
