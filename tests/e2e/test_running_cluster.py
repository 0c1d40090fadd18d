from e2e.checks import assert_works, run_pod
from harness.cluster import Cluster, pools
from harness.node import boot
from harness.waiting import wait_for


def test_power_cut_with_the_coordinator_gone(cluster: Cluster) -> None:
    spec = pools(controllers=1, workers=1)
    device = cluster.lab.add_blank_device("data")
    spec["workers"]["host"] = {
        "volumes": [{"device": device, "mount": "/srv/data", "format": "ext4"}],
        "run": ["echo once >>/srv/data/log"],
    }
    cluster.apply(spec)
    nodes = [controller, worker] = cluster.machines("control", 1) + cluster.machines("workers", 1)
    worker.attach(device)
    boot(*nodes)
    cluster.wait()
    kubectl = cluster.kubectl()
    identity = kubectl.field("{.metadata.uid}", "namespace/kube-system")

    cluster.muster.stop()
    for node in nodes:
        node.power_off()
    boot(*nodes)

    # The Nodes still read Ready from before, so only a new pod shows that they serve.
    run_pod(kubectl)
    assert kubectl.field("{.metadata.uid}", "namespace/kube-system") == identity
    wait_for("the volume", lambda: worker.succeeds("mountpoint", "/srv/data"))
    assert worker.read("/srv/data/log") == "once\n"
    kubectl.run("delete", "pod/probe", "--now")
    cluster.muster.start()
    assert_works(cluster, [controller], nodes)


def test_host_change_restarts_nothing(cluster: Cluster) -> None:
    spec = {"all": {"role": "single"}}
    cluster.apply(spec)
    node = cluster.machine("solo", "all")
    node.boot()
    cluster.wait()
    main_pid = ("systemctl", "show", "--property=MainPID", cluster.distro.units[0])
    before = node.run(*main_pid).stdout

    # The command is slow, so that a `wait` that returned early would be caught.
    cluster.apply(spec, host={"run": ["sleep 2; echo changed >/etc/lab-change"]})
    cluster.wait()

    assert node.read("/etc/lab-change") == "changed\n"
    assert node.run(*main_pid).stdout == before

    cluster.apply(spec, host={"run": ["echo no such luck >&2; exit 3"]})
    failure = cluster.muster.run("wait", cluster.name, "--timeout=5s", check=False)

    assert failure.returncode == 1
    assert "solo is failed at step run" in failure.stderr
    assert "no such luck" in failure.stderr
