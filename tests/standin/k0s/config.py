"""The ClusterConfig file."""

import ipaddress
import sys
from pathlib import Path
from typing import Any, TypeVar

import yaml

from standin.flags import Flags
from standin.runtime import Fatal, not_modeled

T = TypeVar("T")

DEFAULT_PATH = "/etc/k0s/k0s.yaml"

# k0s drops unknown keys under api, storage, network and images without a word. A key that muster
# misspells there would then have no effect, so the stand-in refuses those too.
KEYS = {
    "": "apiVersion kind metadata spec status",
    "spec": "api controllerManager extensions featureGates images installConfig konnectivity"
    " network scheduler storage telemetry workerProfiles",
    "spec.api": "address ca externalAddress extraArgs k0sApiPort onlyBindToAddress port rawArgs"
    " sans",
    "spec.controllerManager": "extraArgs rawArgs",
    "spec.scheduler": "extraArgs rawArgs",
    "spec.storage": "etcd kine type",
    "spec.storage.etcd": "ca externalCluster extraArgs peerAddress rawArgs",
    "spec.storage.kine": "dataSource",
    "spec.network": "calico clusterDomain controlPlaneLoadBalancing dualStack kubeProxy kuberouter"
    " nodeLocalLoadBalancing podCIDR primaryAddressFamily provider serviceCIDR",
    "spec.network.nodeLocalLoadBalancing": "enabled envoyProxy type",
    "spec.extensions": "helm storage",
    "spec.konnectivity": "adminPort agentPort externalAddress",
    "spec.telemetry": "enabled",
}


class Config:
    def __init__(self, document: Any, *, single: bool) -> None:
        self._document = document
        for path, keys in KEYS.items():
            for key in self._get(path, dict[str, Any]()).keys() - keys.split():
                raise Fatal(f'unknown field "{key}" in {path or "the config"}')

        self.address = self._get("spec.api.address", "")
        self.external_host = self._get("spec.api.externalAddress", "").split(":")[0]
        self.sans = self._get("spec.api.sans", list[str]())
        self.port = self._get("spec.api.port", 6443)
        self.join_port = self._get("spec.api.k0sApiPort", 9443)
        self.peer_address = self._get("spec.storage.etcd.peerAddress", "")
        self.service_cidr = self._get("spec.network.serviceCIDR", "10.96.0.0/12")
        self.api_args = self._extra_args("spec.api")
        self.etcd_args = self._extra_args("spec.storage.etcd")
        self.controller_manager_args = self._extra_args("spec.controllerManager")
        self.scheduler_args = self._extra_args("spec.scheduler")
        # Any storage block, even an empty one, loses --single's default.
        has_storage = "storage" in self._get("spec", dict[str, Any]())
        default_storage = "kine" if single and not has_storage else "etcd"
        self.storage = self._get("spec.storage.type", default_storage)
        self._validate(single=single)

    def _get(self, path: str, default: T) -> T:
        value = self._document
        for key in filter(None, path.split(".")):
            value = value.get(key) if isinstance(value, dict) else None
        if value is None:
            return default
        if not isinstance(value, type(default)):
            raise Fatal(f"cannot unmarshal {value!r} into {path} of type {type(default).__name__}")
        return value

    def _extra_args(self, section: str) -> dict[str, str]:
        args = self._get(f"{section}.extraArgs", dict[str, str]())
        for name, value in args.items():
            if not isinstance(value, str):
                raise Fatal(f"cannot unmarshal {value!r} into {section}.extraArgs.{name}")
        return args

    def _validate(self, *, single: bool) -> None:
        try:
            if self.address and ipaddress.ip_address(self.address).is_unspecified:
                raise ValueError("api.address must not be a wildcard")
            ipaddress.ip_network(self.service_cidr, strict=False)
            ipaddress.ip_network(self._get("spec.network.podCIDR", "10.244.0.0/16"), strict=False)
        except ValueError as error:
            raise Fatal(f"invalid node config: {error}") from error
        if self.storage not in ("etcd", "kine"):
            raise Fatal(f"invalid storage type: {self.storage}")
        provider = self._get("spec.network.provider", "kuberouter")
        if provider not in ("kuberouter", "calico", "custom"):
            raise Fatal(f"spec.network.provider: unsupported value {provider!r}")
        if self._get("spec.network.nodeLocalLoadBalancing.enabled", False):
            if self.external_host:
                raise Fatal("node-local load balancing cannot be used with an external address")
            if single:
                raise Fatal("node-local load balancing cannot be used in a single-node cluster")
        if self._get("spec.storage.etcd.externalCluster", dict[str, Any]()):
            raise not_modeled("an external etcd")
        if self.storage == "kine" and self._get("spec.storage.kine.dataSource", ""):
            raise not_modeled("kine on a data source of its own")


def load(flags: Flags) -> Config:
    path = flags.text("config", DEFAULT_PATH)
    if path == "-":
        text = sys.stdin.read()
    elif path == DEFAULT_PATH and not Path(path).exists():
        text = ""
    else:
        text = Path(path).read_text()
    try:
        return Config(yaml.safe_load(text), single=flags.is_on("single"))
    except yaml.YAMLError as error:
        raise Fatal(f"{path}: {error}") from error
