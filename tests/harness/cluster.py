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
        self.add_release(distro)

    def add_release(self, release: Distro) -> None:
        folder = paths.RUN / release.version
        folder.mkdir(exist_ok=True)
        self.muster.run("artifact", "add", release.name, release.version, release.binary(folder))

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

    def rebuild(self, old: Node, pool: str) -> Node:
        """A blank machine with the host name and the user-data of `old`, at a new address."""
        new = self.lab.add_node(f"{old.name}-new")
        new.disk.seed(old.name, self.user_data(pool))
        new.name = old.name
        return new

    def rollout(self, *command: str) -> Json:
        answer = self.muster.run("rollout", *(command or ["status"]), self.name, "-o", "json")
        return dict(json.loads(answer.stdout))

    def wait_for_pause(self) -> str:
        """Returns what `muster wait` says of a rollout that has failed."""
        timeout = f"--timeout={READY_SECONDS // 2}s"
        said = self.muster.run("wait", self.name, timeout, check=False, timeout=READY_SECONDS)
        assert said.returncode == 1, said.stderr
        _, found, why = said.stderr.partition(f"the rollout of {self.name} is paused: ")
        assert found, said.stderr
        return why

    def main_pid(self, node: Node) -> int:
        """Of whichever of the distro's services the node runs; 0 if none."""
        shown = node.run("systemctl", "show", "--property=MainPID", "--value", *self.distro.units)
        return max(map(int, shown.stdout.split()))

    def wait(self) -> None:
        timeout = f"--timeout={READY_SECONDS}s"
        self.muster.run("wait", self.name, timeout, timeout=READY_SECONDS + 30)

    def kubectl(self) -> Kubectl:
        return Kubectl(self.lab.sandbox, self.muster.run("kubeconfig", self.name).stdout)
