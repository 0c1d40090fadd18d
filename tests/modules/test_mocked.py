"""Hetzner and OpenStack: the providers' own schemas, a real coordinator, and no cloud at all."""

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


def test_the_snapshot_module_is_valid(tofu: Tofu) -> None:
    need_provider(*PROVIDERS["hetzner"])
    tofu.init("hetzner/snapshot")
    assert "Warning" not in tofu.run("validate").stdout


@pytest.mark.parametrize("cloud", ["hetzner", "openstack"])
def test_a_cluster_on_a_mocked_provider(tofu: Tofu, muster: Muster, cloud: str) -> None:
    need_provider(*PROVIDERS[cloud])
    tofu.init(f"{cloud}/cluster")
    shutil.copy(Path(__file__).with_name(f"{cloud}.tftest.hcl"), tofu.root)

    tofu.run("test")

    kinds = [event["kind"] for event in muster.get("events")]
    assert "token-created" in kinds
    assert "cluster-deleted" in kinds
    assert muster.get("clusters") == []
