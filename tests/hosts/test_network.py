from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.coordinator import Json
from harness.host import Host
from harness.sandbox import GATEWAY
from harness.waiting import wait_for
from harness.wiring import (
    ADVERTISED,
    IMAGE_ADDRESS,
    LEASE,
    LEASE6,
    MANAGERS,
    PRIVATE_MAC,
    PRIVATE_ROUTER,
    Wiring,
)

QUICK = [
    pytest.param(name, marks=pytest.mark.ci) if name == "networkd" else name for name in MANAGERS
]
# Only looked up in the routing table.
OUTSIDE, OUTSIDE6 = "192.0.2.1", "2001:db8:ffff::1"


def public(ip: str) -> Json:
    return {
        "interface": "eth0",
        "addresses": [f"{ip}/32"],
        "gateways": [GATEWAY],
        "acceptRA": False,
        "routes": [{"to": "10.99.0.0/16", "via": "10.77.0.2"}, {"to": "10.98.0.0/16"}],
        "dns": [GATEWAY],
        "search": ["lab.test"],
        "mtu": 1400,
    }


PRIVATE: Json = {
    "mac": PRIVATE_MAC.upper(),
    "dhcp": True,
    "addresses": ["2001:db8::5/64"],
    "gateways": ["fe80::1"],
}


@pytest.mark.parametrize("manager", QUICK)
def test_description_wins_outlives_a_reboot_and_is_taken_back(host: Host, manager: str) -> None:
    node, wiring = host.node, Wiring(host.lab.sandbox, host.node)
    images_file = MANAGERS[manager](node)
    wiring.serve_dhcp()
    host.boot()
    wiring.wait_for_addresses("eth0", node.ip, IMAGE_ADDRESS)
    images_text = node.read(images_file)

    late = host.apply({"network": [PRIVATE], "timeouts": {"interface": "300ms"}}, check=False)
    assert f"waiting: the interface with MAC {PRIVATE_MAC} has not appeared" in late.stderr
    assert late.returncode == 1
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(host.apply, {"network": [PRIVATE], "timeouts": {"interface": "60s"}})
        wait_for("the agent", lambda: node.succeeds("pgrep", "muster-agent"), interval=0.05)
        wiring.plug_in()
        assert "interface eth1: configured through" in waiting.result().stdout
    wiring.wait_for_addresses("eth1", LEASE, "2001:db8::5")
    assert wiring.addresses("eth0") == {node.ip, IMAGE_ADDRESS}
    assert wiring.way_to(OUTSIDE) == ("eth0", GATEWAY)

    def assert_eth0_is_as_described() -> None:
        wiring.wait_for_addresses("eth0", node.ip)
        wait_for("the last route", lambda: wiring.ip("route show 10.98.0.0/16"))
        assert wiring.way_to(OUTSIDE) == ("eth0", GATEWAY)
        assert wiring.way_to("10.99.0.1") == ("eth0", "10.77.0.2")
        assert wiring.way_to("10.98.0.1") == ("eth0", None)
        assert wiring.mtu("eth0") == 1400
        wanted = {f"nameserver {GATEWAY}", "search lab.test"}
        wait_for("the resolver", lambda: wanted <= set(node.read("/etc/resolv.conf").splitlines()))

    both = {"network": [public(node.ip), PRIVATE]}
    assert not [change for change in host.converge(both) if "eth1" in change]
    assert_eth0_is_as_described()
    assert wiring.way_to(OUTSIDE6) == ("eth1", "fe80::1")
    assert wiring.way_to(PRIVATE_ROUTER) == ("eth1", None)

    node.power_off()
    host.boot()
    assert_eth0_is_as_described()
    wiring.plug_in()
    # Without udev, only the agent can start an interface of ifupdown's that comes late.
    assert bool(host.apply(both).stdout) == (manager in ("ifupdown", "ifupdown-ng", "busybox"))
    wiring.wait_for_addresses("eth1", LEASE, "2001:db8::5")

    host.converge({})
    wiring.wait_for_addresses("eth0", node.ip, IMAGE_ADDRESS)
    wiring.wait_for_addresses("eth1")
    assert wiring.mtu("eth0") == 1500
    assert node.read(images_file) == images_text
    assert node.run("grep", "-rlF", "`host.network`", "/etc", check=False).stdout == ""


@pytest.mark.parametrize("manager", ["networkd", "netplan", "NetworkManager", "ifupdown"])
def test_ipv6_from_advertisements_and_dhcp(host: Host, manager: str) -> None:
    wiring = Wiring(host.lab.sandbox, host.node)
    MANAGERS[manager](host.node)
    wiring.serve_dhcp()
    host.boot()
    wiring.wait_for_addresses("eth0", host.node.ip, IMAGE_ADDRESS)
    wiring.plug_in()

    host.converge({"network": [{"interface": "eth1", "dhcp": False, "dhcp6": True}]})

    wait_for("both addresses", lambda: wiring.addresses("eth1") >= {ADVERTISED, LEASE6}, timeout=30)
    assert wiring.way_to(OUTSIDE6)[0] == "eth1"
