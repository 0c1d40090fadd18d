"""The Pulumi example, under Pulumi's mocks and against a real coordinator."""

import json
import shutil
from pathlib import Path

import pytest

from harness import paths
from harness.commands import Arg, run
from modules.island import Island
from modules.tools import Muster, assignments

NODE = paths.CACHE / "linters/bin"
MACHINES = {"aws": "aws:ec2/instance:Instance", "hetzner": "hcloud:index/server:Server"}
NAMES = ["control-1", "control-2", "control-3", "workers-1", "workers-2"]


@pytest.fixture(scope="module")
def example(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A compiled copy."""
    run([paths.TESTS / "setup", "linters"], timeout=600)
    images = tmp_path_factory.mktemp("pulumi") / "images"
    shutil.copytree(paths.REPO / "images", images, ignore=shutil.ignore_patterns("node_modules"))
    inside: list[Arg] = ["env", f"--chdir={images / 'pulumi'}", f"PATH={NODE}:/usr/bin:/bin"]
    run([*inside, "npm", "install", "--ignore-scripts", "--no-audit"], timeout=600)
    run([*inside, "npx", "tsc", "--outDir", "built"], timeout=600)
    return images / "pulumi"


@pytest.mark.parametrize("cloud", MACHINES)
def test_it_makes_a_cluster_and_takes_it_away(
    example: Path, island: Island, muster: Muster, cloud: str
) -> None:
    inside: list[Arg] = ["env", f"--chdir={example}", *assignments(muster.variables)]
    program: list[Arg] = [NODE / "node", Path(__file__).parent / "pulumi_mocks.cjs", cloud]
    made = json.loads(run(island.command([*inside, *program]), timeout=300).stdout)

    outputs = made["outputs"]
    [cluster] = muster.get("clusters")
    assert cluster["endpoint"] == outputs["endpoint"]
    assert {pool["name"]: pool["count"] for pool in cluster["pools"]} == {
        "control": 3,
        "workers": 2,
    }
    assert f"https://{outputs['endpoint']}:6443" in outputs["kubeconfig"]
    assert outputs["isSecret"]

    machines = {
        it["name"]: it["inputs"] for it in made["resources"] if it["type"] == MACHINES[cloud]
    }
    tokens = {token["name"]: token["id"] for token in muster.get("tokens")}
    assert sorted(machines) == sorted(tokens) == NAMES
    for name, machine in machines.items():
        # Pulumi wraps a secret in an object.
        assert f"mst1.{tokens[name]}." in machine["userData"]["value"]

    if cloud == "aws":
        groups = [it["inputs"] for it in made["resources"] if it["type"].endswith(":SecurityGroup")]
        rules = [rule for group in groups for rule in group["ingress"]]
        assert {rule["fromPort"] for rule in rules if "cidrBlocks" in rule} == {80, 443, 6443}
        assert {2380, 10250} <= {rule["fromPort"] for rule in rules if rule.get("self")}

    deleting = [it["inputs"] for it in reversed(made["resources"]) if "delete" in it["inputs"]]
    assert len(deleting) == len(NAMES) + 2
    for step in deleting:
        variables = assignments(step["environment"])
        run(island.command([*inside, *variables, *step["interpreter"], step["delete"]]))
    assert not muster.get("clusters")
