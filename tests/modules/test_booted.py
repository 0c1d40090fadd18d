"""The AWS module with real nodes: each instance that appears in moto boots in the lab."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from e2e.checks import assert_one_cluster
from harness import coordinator
from harness.cluster import Cluster, offline_spec
from harness.commands import Result
from harness.distros import K0S
from harness.kubectl import Kubectl
from harness.lab import Lab
from harness.node import Node
from modules.aws import Aws, Json, tags_of
from modules.tools import Muster, Tofu

# moto's addresses lead nowhere, so the API has a name that the lab resolves.
ENDPOINT = "api.lab.test"


@pytest.fixture
def cluster() -> Iterator[Cluster]:
    muster = coordinator.find_binary()
    with Lab(K0S) as lab:
        yield Cluster(lab, muster)


class Hypervisor:
    def __init__(self, lab: Lab, aws: Aws) -> None:
        self._lab, self._aws = lab, aws
        self._by_instance: dict[str, Node] = {}
        self._devices: dict[str, str] = {}
        self.nodes: dict[str, Node] = {}

    def apply(self, tofu: Tofu, *argv: str) -> Result:
        """Follows moto for as long as `tofu apply` runs."""
        with ThreadPoolExecutor() as pool:
            running = pool.submit(tofu.apply, *argv, check=False)
            while not wait([running], timeout=2).done:
                self._follow()
        self._follow()
        return running.result()

    def _follow(self) -> None:
        instances = {it["InstanceId"]: name for name, it in self._aws.instances().items()}
        for gone in self._by_instance.keys() - instances.keys():
            self._by_instance.pop(gone).power_off()
        for new in instances.keys() - self._by_instance.keys():
            self._boot(new, instances[new])

    def _boot(self, instance: str, name: str) -> None:
        node = self._lab.add_node(instance, self._aws.user_data(instance))
        node.name = name.removeprefix("lab-")
        for volume in self._aws.call("ec2", "describe_volumes")["Volumes"]:
            if tags_of(volume).get("Name") == name and volume["Size"] == 1:
                if (known_as := volume["VolumeId"]) not in self._devices:
                    self._devices[known_as] = self._lab.add_blank_device(known_as)
                node.attach(f"{self._devices[known_as]}:/dev/{known_as}")
        if node.name == "control-1":
            self._lab.sandbox.add_host_name(ENDPOINT, node.ip)
        node.boot()
        self._by_instance[instance] = self.nodes[node.name] = node


def test_machines_become_a_cluster_and_are_replaced_in_turn(
    cluster: Cluster, tmp_path: Path
) -> None:
    sandbox = cluster.lab.sandbox
    aws = Aws(sandbox, tmp_path)
    muster = Muster(sandbox, coordinator.find_binary(), tmp_path, coordinator.DATA)
    tofu, machines = Tofu(sandbox, tmp_path, muster.variables), Hypervisor(cluster.lab, aws)
    volume = {"device": "/dev/{{ vars.volume }}", "mount": "/srv/data", "format": "ext4"}
    pools: dict[str, Json] = {
        "control": {"role": "controller"},
        "workers": {"role": "worker", "host": {"volumes": [volume]}},
    }
    spec = tmp_path / "spec.json"
    spec.write_text(json.dumps(offline_spec(K0S, pools)))
    tofu.init("aws/cluster")

    def ask_for(controllers: int) -> None:
        wanted = {"control": {"count": controllers}, "workers": {"count": 1, "volume": {"size": 1}}}
        tofu.set(spec=str(spec), api={"dns_name": ENDPOINT}, pools=wanted, timeout_minutes=8)

    def apply(*argv: str) -> None:
        result = machines.apply(tofu, *argv)
        assert result.returncode == 0, result.stdout + result.stderr

    ask_for(3)
    apply()
    kubectl = Kubectl(sandbox, tofu.outputs()["kubeconfig"])
    assert kubectl.readiness() == {"workers-1": True}
    assert machines.nodes["workers-1"].succeeds("findmnt", "/srv/data")
    machines.nodes["workers-1"].run("touch", "/srv/data/kept")
    tofu.assert_no_changes()

    replaced = ["control-2", "control-3", "workers-1"]
    apply(*(f'-replace=module.machine["{name}"].aws_instance.this' for name in replaced))
    story = [
        event["kind"]
        for event in muster.get("events")
        if event["node"] in replaced[:2] and event["kind"] in ("node-removed", "enrolled")
    ]
    assert story[2:] == ["node-removed", "enrolled"] * 2
    assert kubectl.readiness() == {"workers-1": True}
    assert machines.nodes["workers-1"].succeeds("test", "-e", "/srv/data/kept")
    assert_one_cluster(kubectl, [machines.nodes[f"control-{n}"] for n in (1, 2, 3)])

    ask_for(1)
    assert "Controllers leave one at a time" in tofu.apply(check=False).stderr
    ask_for(2)
    apply()
    states = {node["name"]: node["state"] for node in muster.get("nodes")}
    assert states == dict.fromkeys(["control-1", "control-2", "workers-1"], "ready")

    apply("-destroy")
    assert muster.get("clusters") == []
    aws.assert_empty()
