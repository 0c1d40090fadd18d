"""Coordinators that share a PostgreSQL, and a store that moves there."""

import re
import shutil
import signal

from e2e.checks import assert_works, k0s_only
from harness import datastores
from harness.cluster import Cluster, pools
from harness.coordinator import PORT, Coordinator, Json, find_binary
from harness.kubectl import Kubectl
from harness.node import Node, boot
from harness.sandbox import GATEWAY
from harness.waiting import wait_for

pytestmark = k0s_only

CHANGE: Json = {"files": [{"path": "/etc/motd", "content": "changed\n"}]}


class Pair:
    """Takes the place of the cluster's coordinator."""

    def __init__(self, cluster: Cluster) -> None:
        self._database, _ = datastores.start_postgres(cluster.lab.sandbox, "postgres")
        self.first = cluster.muster
        self.second = Coordinator(cluster.lab.sandbox, find_binary(), PORT + 1)
        self.first.stop()
        shutil.rmtree(self.first.data)
        self.start(self.first)
        self.second.data.mkdir(mode=0o700)
        shutil.copy(self.first.data / "master.key", self.second.data)
        self.start(self.second)
        cluster.add_release(cluster.distro)

    def start(self, one: Coordinator) -> None:
        urls = [f"--url={self.first.url}", f"--url={self.second.url}"]
        one.serve(f"--database={self._database}", *urls, f"--peer-url={one.url}")

    def second_first(self, user_data: str) -> str:
        """The same user-data, with its URLs in the other order."""
        swapped = {str(one.port): str(other.port) for one, other in self._both_ways()}
        return re.sub(rf"(?<={GATEWAY}:)\d+", lambda port: swapped[port[0]], user_data)

    def _both_ways(self) -> list[tuple[Coordinator, Coordinator]]:
        return [(self.first, self.second), (self.second, self.first)]

    def assert_tokens_work_at_both(self, cluster: Cluster) -> None:
        for one, other in self._both_ways():
            header = f"Authorization: Bearer {(one.data / 'admin.token').read_text().strip()}"
            curl = ["curl", "-fsS", "--cacert", str(one.data / "ca.crt"), "-H", "@-"]
            cluster.lab.sandbox.run(*curl, f"{other.url}/api/v1/clusters", stdin=header)


def assert_attached(nodes: list[Node], coordinator: Coordinator) -> None:
    def is_attached(node: Node) -> bool:
        connections = node.run("ss", "-Htn", "state", "established", "dst", GATEWAY).stdout
        return set(re.findall(rf"{GATEWAY}:(\d+)", connections)) == {str(coordinator.port)}

    names = [node.name for node in nodes]
    wait_for(f"{names} to use {coordinator.url} alone", lambda: all(map(is_attached, nodes)), 240)


def test_one_of_two_is_killed_at_the_founding_grant_and_returns(cluster: Cluster) -> None:
    pair = Pair(cluster)
    doomed, survivor = pair.first, pair.second
    spec = pools(controllers=3, workers=2)
    cluster.apply(spec)
    pair.assert_tokens_work_at_both(cluster)
    controllers, workers = cluster.machines("control", 3), cluster.machines("workers", 2)
    nodes = controllers + workers
    for node, pool in ((controllers[1], "control"), (workers[1], "workers")):
        node.disk.seed(node.name, pair.second_first(cluster.user_data(pool)))
    cluster.muster = survivor

    # The grant waits for the last controller.
    boot(*controllers[:2], *workers)
    assert_attached([controllers[0], workers[0]], doomed)
    assert_attached([controllers[1], workers[1]], survivor)
    survivor.wait_for_state("waiting", *(node.name for node in [*controllers[:2], *workers]))
    controllers[2].boot()
    wait_for("the grant", lambda: survivor.events("founding-granted"), timeout=240, interval=0.05)
    doomed.stop(signal.SIGKILL)
    assert not survivor.events("founded")

    assert_works(cluster, controllers, nodes)
    assert [len(survivor.events(kind)) for kind in ("founding-granted", "founded")] == [1, 1]
    assert survivor.events("node-offline") == []

    # From here on the operator is at the one that has no agent.
    pair.start(doomed)
    cluster.muster = muster = doomed
    assert_attached(nodes, survivor)
    cluster.apply(spec, host=CHANGE | {"run": ["echo said on $(hostname)"]})
    cluster.wait()
    assert {node.read("/etc/motd") for node in nodes} == {"changed\n"}
    assert "said on workers-1" in muster.run("logs", "workers-1", "--source=commands").stdout
    kubeconfig = muster.run("kubeconfig", cluster.name, f"--tunnel={muster.url}").stdout
    readiness = Kubectl(cluster.lab.sandbox, kubeconfig).readiness()
    assert readiness == {node.name: True for node in nodes}
    assert_attached(nodes, survivor)

    # By the time that this one is missed, any mistake about the others would have shown.
    workers[0].power_off()
    offline = wait_for("it to be missed", lambda: muster.events("node-offline"), timeout=180)
    assert [event["node"] for event in offline] == [workers[0].name]
    for one in (doomed, survivor):
        one.wait_for_state("offline", workers[0].name)
    assert len(muster.events("node-offline")) == 1


def test_a_store_moves_from_sqlite_to_postgresql_under_a_cluster(cluster: Cluster) -> None:
    muster, spec = cluster.muster, pools(controllers=1, workers=0)
    database, password = datastores.start_postgres(cluster.lab.sandbox, "postgres")
    cluster.apply(spec)
    node = cluster.machine("control", "control")
    node.boot()
    cluster.wait()
    history, distro = muster.get("events"), cluster.main_pid(node)

    muster.stop()
    moved = muster.run("coordinator", "move", "--to", database)
    assert password not in moved.stdout + moved.stderr
    for file in muster.data.glob("muster.db*"):
        file.unlink()
    muster.serve(f"--url={muster.url}", f"--database={database}")

    assert muster.get("events")[: len(history)] == history
    cluster.apply(spec, host=CHANGE)
    assert_works(cluster, [node], [node])
    assert node.read("/etc/motd") == "changed\n"
    assert cluster.main_pid(node) == distro
    assert len(muster.events("founding-granted")) == 1
