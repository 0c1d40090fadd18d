"""What the lab knows about each distro, and whether it runs the real one or the stand-in."""

import os
import zipapp
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness import paths


@dataclass(frozen=True)
class Distro:
    name: str
    version: str
    # The services of a controller and of a worker.
    units: tuple[str, str]
    image_folder: str
    sqlite_file: str
    # With no registry in reach, whatever would pull an image is turned off.
    offline_config: dict[str, Any]
    offline_controller_flags: list[str]
    # What upgrades start from. The stand-in runs the same Kubernetes under either name.
    earlier_version: str
    variable_ending: str = ""

    def earlier(self) -> "Distro":
        return replace(self, version=self.earlier_version, variable_ending="_EARLIER")

    @property
    def real_binary(self) -> Path | None:
        variable = f"MUSTER_LAB_{self.name.upper()}{self.variable_ending}"
        if not (path := os.environ.get(variable)):
            return None
        if not Path(path).is_file():
            raise FileNotFoundError(f"{variable} names {path}, which is not a file")
        return Path(path).resolve()

    @property
    def kind(self) -> str:
        return "real" if self.real_binary else "stand-in"

    def binary(self, folder: Path) -> Path:
        """The real binary, or else the stand-in, packed into `folder`."""
        return self.real_binary or self.pack_stand_in(folder)

    def pack_stand_in(self, folder: Path) -> Path:
        target = folder / self.name
        zipapp.create_archive(
            paths.TESTS,
            target,
            interpreter="/usr/bin/python3",
            main=f"standin.{self.name}.cli:main",
            filter=lambda path: path.parts[0] == "standin" and "__pycache__" not in path.parts,
        )
        with zipfile.ZipFile(target, "a") as archive:
            archive.writestr("standin/VERSION", self.version)
        return target


K0S = Distro(
    name="k0s",
    version="v1.34.3+k0s.0",
    earlier_version="v1.33.4+k0s.0",
    units=("k0scontroller", "k0sworker"),
    image_folder="/var/lib/k0s/images",
    sqlite_file="/var/lib/k0s/db/state.db",
    offline_config={
        "network": {
            "provider": "custom",
            "kubeProxy": {"disabled": True},
            "nodeLocalLoadBalancing": {"enabled": False},
        },
        "images": {"default_pull_policy": "Never"},
    },
    offline_controller_flags=[
        "--disable-components=konnectivity-server,metrics-server,coredns,update-prober"
    ],
)

K3S = Distro(
    name="k3s",
    version="v1.34.3+k3s1",
    earlier_version="v1.33.4+k3s1",
    units=("k3s", "k3s-agent"),
    image_folder="/var/lib/rancher/k3s/agent/images",
    sqlite_file="/var/lib/rancher/k3s/server/db/state.db",
    offline_config={
        "flannel-backend": "none",
        "disable": ["coredns", "local-storage", "metrics-server", "servicelb", "traefik"],
        "disable-kube-proxy": True,
        "disable-network-policy": True,
    },
    offline_controller_flags=[],
)

DISTROS = {distro.name: distro for distro in (K0S, K3S)}
