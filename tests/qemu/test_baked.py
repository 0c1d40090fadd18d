"""One baked disk image, booted twice, with no user-data.

With real k0s the two join a controller in a container and become Ready. The stand-in does not fit
on this disk, so without it they go as far as waiting for a controller.
"""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from e2e.checks import run_pod
from harness import coordinator, images, paths
from harness.cluster import Cluster
from harness.commands import run
from harness.coordinator import Json, find_binary
from harness.distros import K0S
from harness.lab import Lab
from harness.waiting import wait_for
from qemu.machine import IMAGE, Machine

POOLS: dict[str, Json] = {
    "control": {"role": "controller", "count": 1},
    "edge": {"role": "worker", "count": 2},
}
BUILDER_ID = "0123456789abcdef0123456789abcdef"
# Two kubelets are emulated on whatever cores there are.
PATIENCE = 900


@pytest.fixture
def cluster() -> Iterator[Cluster]:
    muster = find_binary()
    with Lab(K0S) as lab:
        cluster = Cluster(lab, muster)
        yield cluster
        # pytest shows these after a failure only.
        for node in cluster.muster.get("nodes"):
            print(cluster.muster.run("describe", node["name"]).stdout)
        for console in (paths.RUN / "vm").glob("console*.log"):
            print(console.read_text(errors="replace")[-4000:])


def stock_image() -> Path:
    """It has been booted once, as most have, and has a pod network that needs no registry."""
    image = paths.RUN / "edge.img"
    run(["cp", "--sparse=always", IMAGE / "root.img", image])
    network = {"type": "bridge", "ipam": {"type": "host-local", "subnet": "10.244.1.0/24"}}
    conflist = {"cniVersion": "1.0.0", "name": "lab", "plugins": [network]}
    (paths.RUN / "conflist").write_text(json.dumps(conflist))
    (paths.RUN / "machine-id").write_text(f"{BUILDER_ID}\n")
    commands = f"""
        rm /etc/machine-id
        write {paths.RUN}/machine-id /etc/machine-id
        mkdir /etc/cni
        mkdir /etc/cni/net.d
        write {paths.RUN}/conflist /etc/cni/net.d/10-lab.conflist
        mkdir /opt/cni
        symlink /opt/cni/bin /usr/lib/cni
    """
    said = run(["debugfs", "-w", "-f", "-", image], stdin=commands).stderr
    assert len(said.splitlines()) == 1, said
    return image


def spoil_the_cache() -> None:
    """From now on, a node that downloads its binary or archive gets a wrong digest."""
    files = list((coordinator.DATA / "artifacts").iterdir())
    assert len(files) >= 2
    for file in files:
        with file.open("r+b") as content:
            content.write(b"spoiled")


def test_two_boots_of_one_image_are_two_nodes(cluster: Cluster) -> None:
    muster = cluster.muster
    (paths.RUN / "lab.tar").write_bytes(images.bundle())
    cluster.apply(POOLS, images=["lab.tar"])
    if K0S.real_binary:
        cluster.machine("control", "control").boot()
    else:
        (paths.RUN / "k0s").write_text(f"#!/bin/sh\necho {K0S.version}\n")
        muster.run("artifact", "add", K0S.name, K0S.version, paths.RUN / "k0s")
    image = stock_image()
    muster.run("bake", "lab/edge", "--image", image, "--with-distro", "--with-images", timeout=600)
    if K0S.real_binary:
        muster.wait_for_state("ready", "control")
    spoil_the_cache()

    machines = [Machine(cluster.lab.sandbox, number, image) for number in (9, 10)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(Machine.boot, machines))

    def arrived() -> dict[str, str] | None:
        key, goal = ("state", "ready") if K0S.real_binary else ("step", "waiting")
        nodes = [n for n in muster.get("nodes") if n["pool"] == "edge" and n[key] == goal]
        return {node["name"]: node["nodeIP"] for node in nodes} if len(nodes) == 2 else None

    addresses = wait_for("two nodes", arrived, PATIENCE, interval=3)
    assert [name.partition("-")[0] for name in addresses] == ["vm", "vm"]
    assert set(addresses.values()) == {machine.ip for machine in machines}
    for path in ("/etc/machine-id", "/var/lib/muster/node.key"):
        assert len({machine.run(f"sha256sum {path}").stdout for machine in machines}) == 2
    for machine in machines:
        assert machine.run("cat /etc/machine-id").stdout.strip() != BUILDER_ID
        machine.run("test ! -e /var/lib/muster/baked && test ! -e /var/lib/muster/token")
    if K0S.real_binary:
        kubectl = cluster.kubectl()
        assert kubectl.readiness() == dict.fromkeys(addresses, True)
        run_pod(kubectl)
