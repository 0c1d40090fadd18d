import json
import shutil

from harness import coordinator, paths
from harness.cluster import Cluster, offline_spec, pools
from harness.node import Node, boot
from harness.waiting import wait_for

NOTE = "/etc/lab-note"


def host(text: str) -> coordinator.Json:
    """The script leaves a line for every note that a node has ever been given."""
    return {"files": [{"path": NOTE, "content": text}], "run": [f"echo {text} >>{NOTE}.history"]}


def status(node: Node) -> str:
    return node.run("muster-agent", "status", check=False).stdout


def test_a_restored_coordinator_undoes_nothing(cluster: Cluster) -> None:
    muster, distro = cluster.muster, cluster.distro
    backup, passphrase = paths.RUN / "coordinator.age", paths.RUN / "passphrase"
    passphrase.write_text("correct horse battery\n")
    unlock = f"--passphrase-file={passphrase}"
    cluster.apply(pools(controllers=1, workers=0), host=host("old"))
    controller = cluster.machine("control-1", "control")
    boot(controller)
    cluster.wait()
    muster.run("coordinator", "backup", backup, unlock)

    grown = pools(controllers=1, workers=1)
    cluster.apply(grown, host=host("new"))
    worker = cluster.machine("late", "workers", "--name=late")
    boot(worker)
    cluster.wait()
    worker_id = muster.node("late")["id"]

    def main_pids(node: Node) -> str:
        return node.run("systemctl", "show", "--property=MainPID", *distro.units).stdout

    nodes = [controller, worker]
    before = [main_pids(node) for node in nodes]

    muster.stop()
    [cached] = (coordinator.DATA / "artifacts").iterdir()
    binary = shutil.move(cached, paths.RUN / "distro-binary")
    shutil.rmtree(coordinator.DATA)
    restored = muster.run("coordinator", "restore", backup, unlock)
    assert "muster artifact add" in restored.stderr
    muster.start()
    muster.run("artifact", "add", distro.name, distro.version, binary)

    def held_for_both() -> bool:
        reason = muster.get("clusters")[0]["reason"]
        return "newer spec was applied (control-1, late)" in reason and "enrolled (late)" in reason

    wait_for("both nodes to be compared", held_for_both, timeout=60)
    wait_for("the worker to say why", lambda: "coordinator accept" in status(worker), timeout=30)
    refused = muster.run("coordinator", "accept", "lab", "--yes", check=False)
    assert "pool workers, which the spec lacks" in refused.stderr
    assert [node.read(NOTE) for node in nodes] == ["new", "new"]

    current = paths.RUN / "current.json"
    current.write_text(json.dumps(offline_spec(distro, grown, host=host("new"))))
    muster.run("coordinator", "accept", "lab", "-f", current, "--yes")
    muster.run("wait", "lab", "--timeout=60s")
    assert muster.node("late")["id"] == worker_id

    cluster.apply(grown, host=host("newest"))
    muster.run("wait", "lab", "--timeout=60s")
    assert [node.read(NOTE) for node in nodes] == ["newest", "newest"]
    assert controller.read(f"{NOTE}.history").split() == ["old", "new", "newest"]
    assert worker.read(f"{NOTE}.history").split() == ["new", "newest"]
    assert [main_pids(node) for node in nodes] == before
    assert len(cluster.kubectl().field("{.items[*].metadata.name}", "nodes").split()) == 2
