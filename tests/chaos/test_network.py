import time
from collections.abc import Callable
from functools import partial

from chaos.bootstrap import Bench, Bootstrap
from chaos.comparison import differences
from chaos.looks import foundings, wait_for_status
from chaos.specs import SHAPES
from chaos.sweep import Reference
from chaos.wires import Wires
from e2e.checks import assert_works
from harness.cluster import Cluster, pools
from harness.node import boot
from harness.waiting import wait_for

LOSS = 0.3
NOTE = {"path": "/srv/note", "content": "changed\n"}
UNREACHABLE = "cannot reach the coordinator"


def test_a_partition_during_the_founding_and_one_afterwards(cluster: Cluster) -> None:
    wanted, wires = pools(controllers=1, workers=1), Wires(cluster.lab.sandbox)
    cluster.apply(wanted)
    nodes = [controller, worker] = [cluster.machine(pool, pool) for pool in wanted]

    boot(*nodes)
    controller.wait_for_user_data()
    wait_for("the founder to start", lambda: cluster.main_pid(controller), 120, interval=0.1)
    with wires.partition(nodes):
        wait_for_status(worker, UNREACHABLE)
        cluster.muster.wait_for_state("offline", controller.name, worker.name)
        assert foundings(cluster) == [1, 0]
        assert not controller.succeeds("systemctl", "is-enabled", cluster.distro.units[0])
    cluster.wait()

    distros = [cluster.main_pid(node) for node in nodes]
    with wires.partition([worker], [controller]):
        cluster.apply(wanted, host={"files": [NOTE]})
        wait_for("the change", partial(controller.succeeds, "test", "-e", NOTE["path"]))
        wait_for_status(worker, UNREACHABLE)
        assert not worker.succeeds("test", "-e", NOTE["path"])

    assert_works(cluster, [controller], nodes)
    assert worker.read(NOTE["path"]) == NOTE["content"]
    assert ([cluster.main_pid(node) for node in nodes], foundings(cluster)) == (distros, [1, 1])


def test_packet_loss_from_user_data_on(
    bench: Bench, record_property: Callable[[str, object], None]
) -> None:
    reference, wires = Reference.take(bench, "k0s"), Wires(bench.sandbox)
    for machine in bench.machines:
        # All of it would take 20 minutes.
        agent = machine.changed_files()["/usr/local/bin/muster-agent"].content
        machine.head_start = agent[:-300_000]

    run, began = Bootstrap(bench, SHAPES["k0s"], patience=600), time.monotonic()
    with wires.loss(LOSS, [machine.node for machine in bench.machines]):
        run.run()
        took, dropped = time.monotonic() - began, wires.dropped()
    record_property("packet loss", f"ready after {took:.0f} s and {dropped} lost packets")

    run.settle()
    assert dropped > 200
    assert differences(reference.state, run.state()) == []


def test_packet_loss_once_the_distro_is_downloaded(cluster: Cluster) -> None:
    """A real distro's binary would take hours."""
    wanted, wires = pools(controllers=1, workers=1), Wires(cluster.lab.sandbox)
    held = {name: {"disabled": True} for name in wanted}
    cluster.apply(wanted, nodes=held)
    nodes = [controller, worker] = [cluster.machine(it, it, f"--name={it}") for it in wanted]
    boot(*nodes)
    for node in nodes:
        wait_for_status(node, "it is prepared")

    with wires.loss(LOSS, nodes):
        cluster.apply(wanted, host={"files": [NOTE]})
        cluster.wait()
        assert wires.dropped() > 20

    assert_works(cluster, [controller], nodes)
    assert (worker.read(NOTE["path"]), foundings(cluster)) == (NOTE["content"], [1, 1])
