"""The coordinator runs and has the binary. It knows no cluster, and no node has the agent."""

from pathlib import Path

from benchmarks.bootstrap.machines import RESTART_FLAG, Machines, on_each
from harness.cluster import Cluster, pools


class WithMuster:
    def __init__(self, machines: Machines, muster: Path) -> None:
        self._machines = machines
        self._cluster = Cluster(machines.lab, muster)
        self._pools = pools(len(machines.controllers), len(machines.workers))

    def bootstrap(self) -> None:
        self._cluster.apply(self._pools)
        scripts = {pool: self._cluster.user_data(pool, "--format=sh") for pool in self._pools}
        on_each(
            self._machines.all,
            lambda node: node.run("sh", stdin=scripts[node.name.partition("-")[0]]),
        )
        self._cluster.wait()

    def restart(self) -> None:
        flags = {"control": self._cluster.distro.offline_controller_flags, "workers": []}
        self._cluster.apply(
            {
                name: pool | {"flags": [*flags[name], RESTART_FLAG]}
                for name, pool in self._pools.items()
            }
        )
        self._cluster.wait()
