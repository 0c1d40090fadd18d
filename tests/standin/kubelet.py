"""The real containerd and kubelet."""

import json
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from standin.runtime import Failure, Fatal, await_success, supervise, write

RESERVED_DOMAINS = ("kubernetes.io", "k8s.io")
OPEN_DOMAINS = ("kubelet.kubernetes.io", "node.kubernetes.io")
OPEN_LABELS = re.compile(
    r"kubernetes\.io/(hostname|os|arch)|beta\.kubernetes\.io/(os|arch|instance-type)"
    r"|(topology|failure-domain\.beta)\.kubernetes\.io/(zone|region)"
)
TAINT = re.compile(r"([^=:]+)(?:=([^=:]*))?:(NoSchedule|PreferNoSchedule|NoExecute)")

CONTAINERD = """\
version = 2
root = "{data}/containerd"
state = "{socket.parent}/containerd"
grpc.address = "{socket}"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause_image}"
restrict_oom_score_adj = true
cni.bin_dir = "/opt/cni/bin"
"""


def _is_within(label: str, domains: tuple[str, ...]) -> bool:
    prefix = label.rpartition("/")[0]
    return any(f".{prefix}".endswith(f".{domain}") for domain in domains)


def parse_labels(items: list[str]) -> dict[str, str]:
    labels = {key: value for key, _, value in (item.partition("=") for item in items)}
    for key in labels:
        is_open = _is_within(key, OPEN_DOMAINS) or OPEN_LABELS.fullmatch(key)
        if _is_within(key, RESERVED_DOMAINS) and not is_open:
            raise Fatal(f"unknown 'kubernetes.io' or 'k8s.io' label for --node-labels: {key}")
    return labels


def parse_taints(items: list[str]) -> list[dict[str, str]]:
    taints = []
    for item in items:
        if not (match := TAINT.fullmatch(item)):
            raise Fatal(f"invalid taint spec: {item}")
        taints.append({"key": match[1], "value": match[2] or "", "effect": match[3]})
    return taints


def start_containerd(data: Path, socket: Path, pause_image: str) -> None:
    """Also imports the bundles in `data`/images."""
    config = socket.with_name("containerd.toml")
    write(config, CONTAINERD.format(data=data, socket=socket, pause_image=pause_image))
    supervise("containerd", {"config": config, "log-level": "warn"})

    def ctr(*args: str | Path) -> None:
        command = ["ctr", f"--address={socket}", "--namespace=k8s.io", *args]
        if (result := subprocess.run(command, capture_output=True, text=True)).returncode != 0:
            raise Failure(result.stderr.strip())

    await_success("reach containerd", lambda: ctr("version"), 60)
    for bundle in data.glob("images/*"):
        ctr("images", "import", bundle)


@dataclass(frozen=True)
class Kubelet:
    name: str
    labels: Mapping[str, str]
    taints: list[dict[str, str]]
    extra_args: Mapping[str, str]

    def start(self, root: Path, socket: Path, kubeconfig: Path, client_ca: Path) -> None:
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"x509": {"clientCAFile": str(client_ca)}},
            "containerRuntimeEndpoint": f"unix://{socket}",
            "registerWithTaints": self.taints,
            "failSwapOn": False,
            # Nodes share the host's disk, and how full that is must not decide a test.
            "evictionHard": {"memory.available": "50Mi"},
            "imageGCHighThresholdPercent": 100,
        }
        config_file = socket.with_name("kubelet.json")
        write(config_file, json.dumps(config))
        args = {
            "config": config_file,
            "kubeconfig": kubeconfig,
            "root-dir": root,
            "cert-dir": root / "pki",
            "node-labels": ",".join(f"{key}={value}" for key, value in self.labels.items()),
        }
        supervise("kubelet", {**args, **self.extra_args, "hostname-override": self.name})
