"""Most of these use a worker whose cluster has no controller yet, so that no distro starts."""

import pytest

from harness.cluster import Cluster, pools
from harness.coordinator import Json
from harness.distros import DISTROS, Distro
from harness.waiting import wait_for
from harness.wiring import IMAGE_ADDRESS, Wiring, with_networkd

STRAY = "10.66.0.5"


@pytest.fixture
def distro() -> Distro:
    return DISTROS["k0s"]


def wait_for_status(cluster: Cluster, state: str, words: str) -> Json:
    def reached() -> Json | None:
        node = cluster.muster.node("subject")
        return node if node.get("state") == state and words in str(node.get("reason")) else None

    return wait_for(f"the node to be {state}: {words}", reached)


def eth0_at(ip: str, limit: str) -> Json:
    return {
        "network": [{"interface": "eth0", "addresses": [f"{ip}/24"]}],
        "timeouts": {"network": limit},
    }


@pytest.mark.ci
def test_change_that_cuts_the_agent_off_is_undone_even_after_a_power_cut(cluster: Cluster) -> None:
    spec = pools(controllers=1, workers=1)
    cluster.apply(spec, host=eth0_at(STRAY, "5s"))
    node = cluster.machine("subject", "workers")
    wiring = Wiring(cluster.lab.sandbox, node)
    with_networkd(node)
    node.boot()

    wait_for_status(
        cluster, "failed", "undone: with it the coordinator could not be reached for 5s"
    )
    assert wiring.addresses("eth0") == {node.ip, IMAGE_ADDRESS}

    cluster.apply(spec, host=eth0_at(STRAY, "20s"))
    wiring.wait_for_addresses("eth0", STRAY)
    node.power_off()
    cluster.apply(spec, host=eth0_at(node.ip, "30s") | {"run": ["touch /srv/passed"]})
    cluster.muster.stop()
    node.boot()
    log = ("journalctl", "--boot", "--unit=muster-agent")
    wait_for("the undoing", lambda: "was cut short" in node.run(*log, check=False).stdout)
    assert wiring.addresses("eth0") == {node.ip, IMAGE_ADDRESS}

    cluster.muster.start()
    wait_for("the step after", lambda: node.succeeds("test", "-e", "/srv/passed"))
    assert wiring.addresses("eth0") == {node.ip}


def test_addresses_that_no_file_accounts_for_come_back(cluster: Cluster) -> None:
    cluster.apply(pools(controllers=1, workers=1), host=eth0_at(STRAY, "2s"))
    node = cluster.machine("subject", "workers")
    wiring = Wiring(cluster.lab.sandbox, node)
    node.disk.write(with_networkd(node), "")
    node.disk.link("/etc/systemd/system/bare-eth0.service", "/dev/null")
    node.boot()

    wait_for_status(cluster, "failed", "the change to the network was undone")
    assert wiring.addresses("eth0") == {node.ip}
    assert wiring.ip("route show default")


def test_change_that_takes_a_controllers_address_is_undone(cluster: Cluster) -> None:
    spec = {"all": {"role": "single", "nodeIP": {"address": IMAGE_ADDRESS}}}
    cluster.apply(spec)
    node = cluster.machine("subject", "all")
    wiring = Wiring(cluster.lab.sandbox, node)
    with_networkd(node)
    node.boot()
    cluster.wait()

    cluster.apply(spec, host=eth0_at(node.ip, "2s"))

    wait_for_status(cluster, "failed", f"undone: with it this controller lacked {IMAGE_ADDRESS}")
    wiring.wait_for_addresses("eth0", node.ip, IMAGE_ADDRESS)


def test_private_interface_is_missing_then_has_no_address_then_is_up(cluster: Cluster) -> None:
    """All the while eth0 has the public address, which must never stand in."""
    spec = pools(controllers=1, workers=1)
    cluster.apply(spec, nodeIP={"interface": "eth1"})
    node = cluster.machine("subject", "workers")
    wiring = Wiring(cluster.lab.sandbox, node)
    node.boot()

    def assert_awaited(cause: str) -> None:
        assert not wait_for_status(cluster, "waiting", cause).get("nodeIP")

    assert_awaited("interface eth1 is missing")
    wiring.plug_in()
    assert_awaited("interface eth1 has no address")
    wiring.ip("address add fd88::5/64 dev eth1")
    assert_awaited("eth1 has fd88::5, but the interface is down")
    # So many probes for a duplicate that they do not end.
    node.run("sysctl", "net.ipv6.conf.eth1.dad_transmits=1000")
    wiring.ip("link set eth1 up")
    assert_awaited("eth1 has fd88::5, but it is still tentative")

    wiring.ip("address add 10.88.0.5/24 dev eth1")
    assert (
        wait_for("an address", lambda: cluster.muster.node("subject").get("nodeIP")) == "10.88.0.5"
    )
