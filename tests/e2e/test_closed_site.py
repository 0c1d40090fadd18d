"""Sites with no way out but a proxy, no registry, or no IPv4."""

import hashlib
import sys

import pytest

from e2e.checks import assert_works, k0s_only
from harness import images, paths, proxy
from harness.cluster import Cluster, pools
from harness.coordinator import PORT
from harness.kubectl import Kubectl
from harness.node import boot
from harness.sandbox import BRIDGE
from harness.waiting import wait_for

COORDINATOR_IPV6 = "fd77::1"


def test_behind_a_proxy_with_images_from_an_archive(cluster: Cluster) -> None:
    """User-data, agent, tunnel and image pulls use the proxy; nothing inside the cluster does."""
    sandbox = cluster.lab.sandbox
    proxy.start(sandbox)
    cluster.muster.stop()
    cluster.muster.start(host=proxy.OUTSIDE)
    (paths.RUN / "images.tar").write_bytes(images.bundle())
    (site := paths.RUN / "site").mkdir()
    (site / "motd").write_text("from a URL\n")
    web = [sys.executable, "-m", "http.server", "--bind=127.0.0.1", f"--directory={site}", "8080"]
    sandbox.spawn(web, paths.RUN / "site.log")
    motd = {
        "path": "/etc/motd",
        "source": "http://127.0.0.1:8080/motd",
        "sha256": hashlib.sha256(b"from a URL\n").hexdigest(),
    }
    cluster.apply(
        pools(controllers=1, workers=1),
        proxy={"http": proxy.URL, "https": proxy.URL},
        images=["images.tar"],
        host={"files": [motd], "run": ['echo "$https_proxy" >/root/proxy']},
    )
    nodes = [controller, worker] = [cluster.machine(n, n) for n in ("control", "workers")]
    for node in nodes:
        node.disk.remove_own(f"{cluster.distro.image_folder}/lab.tar")

    boot(*nodes)

    kubectl = assert_works(cluster, [controller], nodes)
    assert worker.read("/etc/motd") == "from a URL\n"
    assert worker.read("/root/proxy") == f"{proxy.URL}\n"
    kubectl.run("run", "puller", "--image=registry.outside.test/app")
    wait_for("an image pull", lambda: "registry.outside.test:443" in proxy.asked_for())
    inside = (
        "10.",
        "127.",
        "[::1]",
        "localhost",
        "control",
        "workers",
        "http://10.",
        "http://127.",
    )
    assert [target for target in proxy.asked_for() if target.startswith(inside)] == []

    tunnel = Kubectl(sandbox, cluster.muster.run("kubeconfig", "lab", "--tunnel").stdout)
    assert tunnel.readiness() == {"control": True, "workers": True}

    units = "/etc/systemd/system"
    assert not worker.succeeds("grep", "-rq", proxy.PASSWORD, units, "/run/muster")
    assert proxy.PASSWORD not in worker.run("journalctl", "--unit=muster-agent").stdout
    assert worker.run("stat", "--format=%a", "/etc/muster/proxy").stdout == "600\n"


@k0s_only
def test_machines_with_only_ipv6(cluster: Cluster) -> None:
    if not cluster.distro.real_binary:
        pytest.skip("the stand-in knows only IPv4; set MUSTER_LAB_K0S")
    cluster.lab.sandbox.run(
        "ip", "address", "add", f"{COORDINATOR_IPV6}/64", "dev", BRIDGE, "nodad"
    )
    cluster.muster.stop()
    cluster.muster.start(host=f"[{COORDINATOR_IPV6}]")
    wanted = pools(controllers=1, workers=1)
    cluster.apply(wanted)
    nodes = [cluster.lab.add_node(pool) for pool in ("control", "workers")]
    boot(*nodes)
    for number, node in enumerate(nodes, 11):
        node.wait_for_user_data()
        node.run("ip", "-4", "address", "flush", "dev", "eth0")
        node.run("ip", "address", "add", f"fd77::{number}/64", "dev", "eth0", "nodad")
        node.run("ip", "-6", "route", "add", "default", "via", COORDINATOR_IPV6)
        user_data = cluster.user_data(node.name)
        assert f"https://[{COORDINATOR_IPV6}]:{PORT}" in user_data
        node.run("sh", stdin=user_data)

    cluster.muster.wait_for_state("failed", "control")
    assert "IPv6SingleStack" in cluster.muster.node("control")["fix"]
    config = cluster.distro.offline_config
    ranges = {"podCIDR": "fd00:1::/108", "serviceCIDR": "fd00:2::/108"}
    wanted["control"]["flags"] = [
        *cluster.distro.offline_controller_flags,
        "--feature-gates=IPv6SingleStack=true",
    ]
    cluster.apply(wanted, config=config | {"network": config["network"] | ranges})

    cluster.wait()
    assert cluster.kubectl().readiness() == {"control": True, "workers": True}
    assert [node["nodeIP"] for node in cluster.muster.get("nodes")] == ["fd77::11", "fd77::12"]
