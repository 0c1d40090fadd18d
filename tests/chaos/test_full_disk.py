import json
import signal
from concurrent.futures import ThreadPoolExecutor

from chaos.bootstrap import Bench, Bootstrap
from chaos.comparison import differences
from chaos.looks import foundings, wait_for_reason, wait_for_status
from chaos.memory_disk import MemoryDisk
from chaos.specs import SHAPES
from chaos.sweep import Reference
from e2e.checks import assert_works
from harness.cluster import Cluster, pools
from harness.node import boot
from harness.waiting import wait_for

NOTES = {"path": "/srv/notes", "content": "a line\n" * 10_000}


def test_user_data_on_a_disk_with_no_room_to_install_the_agent(bench: Bench) -> None:
    reference, machine = Reference.take(bench, "k0s"), bench.machines[0]
    agent = len(machine.changed_files()["/usr/local/bin/muster-agent"].content)
    bench.reset()
    machine.disk.fill(leaving=agent * 3 // 2)

    run = Bootstrap(bench, SHAPES["k0s"])
    with ThreadPoolExecutor() as thread:
        running = thread.submit(run.run)
        wait_for("the reason", lambda: "a disk is full" in json.dumps(machine.status()))
        assert "a disk is full. To fix: free some space" in machine.node.console()
        machine.disk.free()
        running.result()

    run.settle()
    assert differences(reference.state, run.state()) == []


def test_a_full_disk_on_a_node_before_and_after_it_has_joined(cluster: Cluster) -> None:
    wanted = pools(controllers=1, workers=1)
    cluster.apply(wanted)
    nodes = [controller, worker] = [cluster.machine(pool, pool) for pool in wanted]
    disk = MemoryDisk(cluster.lab.sandbox, worker.disk.folder, megabytes=2500)
    disk.fill(leaving=80 << 20)

    boot(*nodes)
    shown = wait_for_reason(cluster, worker, "a disk is full", "less than 150 MB free")
    assert "free some space" in shown["fix"]
    disk.free()
    cluster.wait()

    distro = cluster.main_pid(worker)
    disk.fill()
    cluster.apply(wanted, host={"files": [NOTES]})
    shown = wait_for_reason(cluster, worker, "a disk is full")
    assert (shown["state"], shown["upToDate"]) == ("failed", False)
    worker.run("systemctl", "restart", "muster-agent")
    wait_for_status(worker, "a disk is full")
    disk.free()

    assert_works(cluster, [controller], nodes)
    assert worker.read(NOTES["path"]) == NOTES["content"]
    assert cluster.main_pid(worker) == distro


def test_a_full_disk_on_the_coordinator(cluster: Cluster) -> None:
    muster, wanted = cluster.muster, pools(controllers=1, workers=1)
    muster.stop()
    disk = MemoryDisk(cluster.lab.sandbox, muster.data, megabytes=400)
    muster.start()
    cluster.apply(wanted)
    nodes = [controller, worker] = [cluster.machine(pool, pool) for pool in wanted]
    controller.boot()
    muster.wait_for_state("ready", controller.name)
    acknowledged = {token["id"] for token in muster.get("tokens")}

    disk.fill()
    # SQLite may have room left inside its files.
    for _ in range(200):
        made = muster.run("token", "create", "lab/workers", "-o", "json", check=False)
        if made.returncode != 0:
            break
        acknowledged.add(json.loads(made.stdout)["id"])
    assert "the coordinator's disk is full" in made.stderr
    earlier = cluster.distro.earlier()
    added = muster.run("artifact", "add", earlier.name, earlier.version, "/bin/sh", check=False)
    assert "No space left on device" in added.stderr
    worker.boot()
    wait_for_status(worker, "the coordinator's disk is full")
    assert muster.node(controller.name)["state"] == "ready"
    disk.free()
    assert_works(cluster, [controller], nodes)

    muster.stop(signal.SIGKILL)
    # As after a clean stop. SQLite would otherwise begin with the room of this file.
    (disk.path / "muster.db-shm").unlink()
    disk.fill()
    refused = muster.run("serve", f"--listen=:{muster.port}", check=False, timeout=20)
    assert "the coordinator's disk is full" in refused.stderr
    disk.free()
    muster.start()
    cluster.wait()
    assert {token["id"] for token in muster.get("tokens")} == acknowledged
    assert foundings(cluster) == [1, 1]
