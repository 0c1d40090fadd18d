"""A cluster made as an operator makes one: apply a spec, hand out user-data, wait."""

import json
from pathlib import Path
from typing import Any

from harness import paths
from harness.coordinator import Coordinator, Json
from harness.distros import Distro
from harness.kubectl import Kubectl
from harness.lab import Lab
from harness.node import Node

READY_SECONDS = 360


def offline_spec(distro: Distro, pools: dict[str, Json], **fields: Any) -> Json:
    """A spec whose cluster needs no image registry."""
    controller_flags = {"flags": distro.offline_controller_flags}
    return {
        "apiVersion": "muster/v1",
        "kind": "Cluster",
        "name": "lab",
        "distro": distro.name,
        "version": distro.version,
        "config": distro.offline_config,
        "pools": {
            name: pool if pool["role"] == "worker" else controller_flags | pool
            for name, pool in pools.items()
        },
        **fields,
    }


def pools(controllers: int, workers: int, role: str = "controller+worker") -> dict[str, Json]:
    """The pools `control` and `workers`."""
    control = {"control": {"role": role, "count": controllers}}
    return control | ({"workers": {"role": "worker", "count": workers}} if workers else {})


class Cluster:
    def __init__(self, lab: Lab, muster: Path) -> None:
        self.lab = lab
        self.distro = distro = lab.distro
        self.name = "lab"
        self.muster = Coordinator(lab.sandbox, muster)
        self.muster.start()
        self.muster.run("artifact", "add", distro.name, distro.version, distro.binary(paths.RUN))

    def apply(self, pools: dict[str, Json], **fields: Any) -> None:
        file = paths.RUN / "spec.json"
        file.write_text(json.dumps(offline_spec(self.distro, pools, **fields), indent=2))
        self.apply_file(file, "lab")

    def apply_file(self, file: Path, name: str) -> None:
        self.name = name
        self.muster.run("apply", "-f", file)

    def create_token(self, pool: str, *options: str) -> Json:
        created = self.muster.run("token", "create", f"{self.name}/{pool}", *options, "-o", "json")
        return dict(json.loads(created.stdout))

    def user_data(self, pool: str, *options: str) -> str:
        return self.muster.run("user-data", f"{self.name}/{pool}", *options).stdout

    def machine(self, name: str, pool: str, *options: str) -> Node:
        """A machine, still off, with what `muster user-data` prints for `options`."""
        return self.lab.add_node(name, self.user_data(pool, *options))

    def machines(self, pool: str, count: int, *options: str) -> list[Node]:
        """Machines named `POOL-1`, `POOL-2` and so on."""
        return [self.machine(f"{pool}-{n + 1}", pool, *options) for n in range(count)]

    def wait(self) -> None:
        timeout = f"--timeout={READY_SECONDS}s"
        self.muster.run("wait", self.name, timeout, timeout=READY_SECONDS + 30)

    def kubectl(self) -> Kubectl:
        return Kubectl(self.lab.sandbox, self.muster.run("kubeconfig", self.name).stdout)
