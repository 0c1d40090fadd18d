"""Hetzner and OpenStack: the providers' own schemas, a real coordinator, and no cloud at all."""

import re
import shutil
from pathlib import Path

import pytest

from harness import paths
from harness.commands import run
from modules.tools import TOOLS, Muster, Tofu, need_provider

PROVIDERS = {
    "aws": ("hashicorp/aws", 6),
    "hetzner": ("hetznercloud/hcloud", 1),
    "openstack": ("terraform-provider-openstack/openstack", 3),
}


def test_the_modules_are_formatted() -> None:
    run([TOOLS / "bin/tofu", "fmt", "-check", "-recursive", paths.REPO / "images/tofu"])


@pytest.mark.parametrize("cloud", PROVIDERS)
def test_the_example_is_valid(tofu: Tofu, muster: Muster, cloud: str) -> None:
    need_provider(*PROVIDERS[cloud])
    tofu.init(f"examples/{cloud}")
    assert "Warning" not in tofu.run("validate").stdout
    muster.run("validate", "-f", tofu.root / "cluster.yaml", "--set=pools.control.count=1")


def test_modules_for_two_clouds_can_name_each_other(tofu: Tofu) -> None:
    need_provider(*PROVIDERS["hetzner"])
    manual = (paths.REPO / "images/tofu/README.md").read_text()
    [example] = re.findall(r'```hcl\n(module "home".*?)```', manual, re.DOTALL)
    (tofu.modules / "both").mkdir()
    (tofu.modules / "both/main.tf").write_text(example.replace("./muster/images/tofu", ".."))
    tofu.init("both")
    assert "Warning" not in tofu.run("validate").stdout


def run_mocked(tofu: Tofu, cloud: str, module: str) -> None:
    need_provider(*PROVIDERS[cloud])
    tofu.init(f"{cloud}/{module}")
    assert "Warning" not in tofu.run("validate").stdout
    shutil.copy(Path(__file__).with_name("mocked") / f"{cloud}-{module}.tftest.hcl", tofu.root)
    assert "passed, 0 failed" in tofu.run("test").stdout


def test_a_snapshot_on_a_mocked_provider(tofu: Tofu) -> None:
    run_mocked(tofu, "hetzner", "snapshot")


@pytest.mark.parametrize("cloud", ["hetzner", "openstack"])
def test_a_coordinator_on_a_mocked_provider(tofu: Tofu, cloud: str) -> None:
    run_mocked(tofu, cloud, "coordinator")


@pytest.mark.parametrize("cloud", ["hetzner", "openstack"])
def test_a_cluster_on_a_mocked_provider(tofu: Tofu, muster: Muster, cloud: str) -> None:
    run_mocked(tofu, cloud, "cluster")

    kinds = [event["kind"] for event in muster.get("events")]
    assert "token-created" in kinds
    assert "cluster-deleted" in kinds
    assert muster.get("clusters") == []
