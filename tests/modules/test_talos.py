"""What Talos machines are handed, judged by the real talosctl. Talos itself is not booted."""

import base64
import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

import pytest
import yaml

from harness import processes
from harness.commands import Arg, Result, run
from harness.waiting import wait_for
from modules.aws import Aws
from modules.island import Island
from modules.tools import TOOLS, Muster, Tofu

ENDPOINT = "127.0.0.10"
PODS_ON_CONTROLLERS = "cluster: {allowSchedulingOnControlPlanes: true}"
# What a careless rewrite would give another type, or other bytes.
AWKWARD = r"""
machine:
  nodeLabels: {version: "1.30", "on": "no", octal: "0644"}
  files:
    - {path: /var/motd, op: create, permissions: 0o644, content: "grüß \"dich\" \\\n\t# 🙂\n---\n"}
---
{apiVersion: v1alpha1, kind: ExtensionServiceConfig, name: ups, environment: ["A=b: c"]}
"""


class Talosctl:
    def __init__(self, island: Island, folder: Path) -> None:
        self._island = island
        self.folder = folder

    def run(self, *argv: Arg, check: bool = True) -> Result:
        command: list[Arg] = [f"HOME={self.folder}", TOOLS / "bin/talosctl", *argv]
        return run(self._island.command(command), check=check)

    def generate(self, *options: Arg, port: int = 6443) -> None:
        url = f"https://placeholder:{port}"
        self.run("gen", "config", "talos", url, f"--output={self.folder}", *options)

    def complaint(self, config: str, mode: str) -> str:
        """Empty if Talos would take the config."""
        (file := self.folder / "judged.yaml").write_text(config)
        verdict = self.run("validate", "--strict", f"--mode={mode}", "-c", file, check=False)
        return verdict.stderr if verdict.returncode else ""

    def understanding(self, config: str) -> list[Any]:
        """The documents as Talos reads them, whose YAML is not quite Python's."""
        (file := self.folder / "read.yaml").write_text(config)
        patch = "--patch=debug: false"
        return list(yaml.safe_load_all(self.run("machineconfig", "patch", file, patch).stdout))


@pytest.fixture
def talosctl(island: Island, tmp_path: Path) -> Talosctl:
    return Talosctl(island, tmp_path)


def apply(muster: Muster, folder: Path, **fields: Any) -> None:
    pools = {
        "controlplane": {"role": "controller", "count": 1, "machineConfig": "controlplane.yaml"},
        "worker": {"role": "worker", "count": 1, "machineConfig": "worker.yaml"},
    }
    head = {"apiVersion": "muster/v1", "kind": "Cluster", "name": "demo", "distro": "talos"}
    (spec := folder / "spec.yaml").write_text(json.dumps(head | {"pools": pools} | fields))
    assert "warning" not in muster.run("apply", "-f", spec).stderr


def fetch(island: Island, muster: Muster, talosctl: Talosctl, pool: str, host: int) -> str:
    """As the machine at 127.0.0.HOST would, with nothing but its kernel arguments."""
    line = muster.run("user-data", f"demo/{pool}", "--format=talos").stdout
    assert len(line) < 2048, "it must leave room on a kernel's command line"
    arguments = dict(word.split("=", 1) for word in line.split())
    (packed := talosctl.folder / "early.zst").write_bytes(
        base64.b64decode(arguments["talos.config.early"], validate=True)
    )
    early = run(["zstd", "--decompress", "--stdout", packed]).stdout
    assert talosctl.complaint(early, "metal") == ""
    (roots := talosctl.folder / "roots.pem").write_text(yaml.safe_load(early)["certificates"])
    url = arguments["talos.config"].replace("${mac}", f"02:00:00:00:00:{host:02x}")
    url = url.replace("${uuid}", f"0badcafe-0000-4000-8000-{host:012x}")
    curl: list[Arg] = ["curl", "-gsS", "--cacert", roots, "--interface", f"127.0.0.{host}", url]
    return run(island.command(curl)).stdout


def pointed(documents: list[Any], url: str, names: list[str]) -> list[Any]:
    """All that muster may change."""
    machine, cluster = documents[0]["machine"], documents[0]["cluster"]
    cluster["controlPlane"]["endpoint"] = url
    machine["certSANs"] += names
    if machine["type"] == "controlplane":
        cluster["apiServer"]["certSANs"] = cluster["apiServer"].get("certSANs", []) + names
    return documents


@pytest.mark.parametrize("contract", ["v1.8", "v1.12"])
def test_a_served_config_is_valid_and_differs_only_in_endpoint_and_names(
    island: Island, muster: Muster, talosctl: Talosctl, contract: str
) -> None:
    options = [f"--talos-version={contract}", "--additional-sans=own.test"]
    talosctl.generate(*options, f"--config-patch={AWKWARD}", port=7443)
    apply(muster, talosctl.folder, endpoint=ENDPOINT)
    for pool, host, shared in [("controlplane", 2, [ENDPOINT]), ("worker", 3, [])]:
        served = fetch(island, muster, talosctl, pool, host)
        assert talosctl.complaint(served, "metal") == ""
        written = talosctl.understanding((talosctl.folder / f"{pool}.yaml").read_text())
        expected = pointed(written, f"https://{ENDPOINT}:7443", [*shared, f"127.0.0.{host}"])
        assert talosctl.understanding(served) == expected
        assert fetch(island, muster, talosctl, pool, host) == '"muster: served once already"'


def test_user_data_is_valid_on_a_cloud_and_fits_ec2(muster: Muster, talosctl: Talosctl) -> None:
    talosctl.generate()
    apply(muster, talosctl.folder, endpoint=ENDPOINT)
    for pool, names in [("controlplane", [ENDPOINT]), ("worker", [])]:
        written = (talosctl.folder / f"{pool}.yaml").read_text()
        rendered = muster.run(
            "user-data", f"demo/{pool}", "--format=talos-config", "--platform=aws"
        )
        assert "warning: this user-data holds secrets" in rendered.stderr
        assert len(rendered.stdout) < 16384 < len(written)
        assert talosctl.complaint(rendered.stdout, "cloud") == ""
        expected = pointed(talosctl.understanding(written), f"https://{ENDPOINT}:6443", names)
        assert talosctl.understanding(rendered.stdout) == expected


def test_without_rewriting_a_config_from_windows_is_served_as_talosctl_wrote_it(
    island: Island, muster: Muster, talosctl: Talosctl
) -> None:
    talosctl.generate()
    written = (file := talosctl.folder / "controlplane.yaml").read_text()
    file.write_text(written, encoding="utf-16", newline="\r\n")
    apply(muster, talosctl.folder, rewriteEndpoint=False)
    assert fetch(island, muster, talosctl, "controlplane", 2) == written
    refused = muster.run(
        "user-data", "demo/controlplane", "--format=talos-config", "--platform=aws", check=False
    )
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "--with-docs=false" in refused.stderr


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("    kubelet:\n", "    kublet:\n", "kublet"),
        ("        disk: /dev/sda", "        #", "install disk"),
    ],
)
def test_a_mistake_that_muster_carries_along_fails_the_same_check(
    island: Island, muster: Muster, talosctl: Talosctl, right: str, wrong: str, cause: str
) -> None:
    talosctl.generate()
    file = talosctl.folder / "controlplane.yaml"
    file.write_text(file.read_text().replace(right, wrong, 1))
    apply(muster, talosctl.folder)
    assert cause in talosctl.complaint(fetch(island, muster, talosctl, "controlplane", 2), "metal")


def test_the_ec2_example_bootstraps_each_cluster_once(
    island: Island, muster: Muster, tofu: Tofu, tmp_path: Path
) -> None:
    aws = Aws(island, tmp_path)
    tofu.init("examples/talos-ec2")
    tofu.set(ami="ami-000000000000000a3", allowed_cidrs=["198.51.100.0/24"])
    assert "There is no talosconfig here" in tofu.apply(check=False).stderr
    talosctl = Talosctl(island, tofu.root)
    talosctl.generate(f"--config-patch={PODS_ON_CONTROLLERS}")

    def apply_and_boot(folder: Path, answers: list[str], *options: str) -> None:
        folder.mkdir()
        log, calls = folder / "apply.log", folder / "calls.log"
        applying = island.spawn(tofu.command("apply", "-auto-approve", *options), log)
        wait_for("the wait", lambda: applying.poll() or "is up:" in log.read_text(), timeout=900)
        assert applying.poll() is None, log.read_text()
        [elastic] = aws.call("ec2", "describe_addresses")["Addresses"]
        address, user_data = elastic["PublicIp"], aws.user_data(elastic["InstanceId"])
        assert address.startswith("127."), "the machine can listen only on loopback"
        assert talosctl.complaint(user_data, "cloud") == ""
        (config := folder / "user-data").write_text(user_data)
        program = Path(__file__).with_name("talos_machine.py")
        machine = island.spawn([sys.executable, program, config, address, *answers], calls)
        assert applying.wait(timeout=600) == 0, log.read_text()

        assert "cluster talos is ready as far as muster can see" in log.read_text()
        assert next(yaml.safe_load_all(user_data))["machine"]["token"] not in log.read_text()
        sources = ["198.51.100.0/24", f"{address}/32"]
        assert aws.rules() == {("talos", f"{p}/tcp", s) for p in (6443, 50000) for s in sources}
        tofu.assert_no_changes()
        tofu.apply("-replace=terraform_data.bootstrap")
        assert calls.read_text().split() == answers
        [process] = processes.children(machine.pid)
        os.kill(process, signal.SIGKILL)
        machine.wait()

    apply_and_boot(tmp_path / "first", ["FailedPrecondition", "OK"])
    first = aws.instances()["talos"]["InstanceId"]
    apply_and_boot(tmp_path / "second", ["AlreadyExists"], "-replace=terraform_data.creation")
    assert aws.instances()["talos"]["InstanceId"] != first

    tofu.destroy()
    aws.assert_empty()
    assert muster.get("clusters") == []
