"""Finding out why a node is stuck, without a shell on it."""

import json

from harness import coordinator, paths
from harness.cluster import Cluster
from harness.coordinator import Json
from harness.node import Node
from harness.waiting import wait_for

SECRET = "zzplanted-in-a-file"
HOST: Json = {
    "files": [{"path": "/etc/app/key", "content": f"{SECRET}\n", "secret": True}],
    "run": [r"printf 'the key is %s, \033[31min red\n' $(cat /etc/app/key)"],
}
CAUSE = "because it was given a flag that this release or role does not have"
FIX = "remove the flag that the log names"


def logs(cluster: Cluster, *options: str) -> str:
    return cluster.muster.run("logs", "solo", *options).stdout


def assert_has_every_log(cluster: Cluster) -> None:
    assert "ready (ready)" in logs(cluster)
    assert len(logs(cluster, "--source=distro", "--lines=1").splitlines()) == 1
    assert logs(cluster, "--source=commands").splitlines() == [
        "==> script 1 of `run` <==",
        "the key is [secret],  [31min red",
    ]


def assert_is_diagnosed(cluster: Cluster, node: Node) -> None:
    """Also follows the distro's log, which must go on gaining the error."""
    muster, followed = cluster.muster, paths.RUN / "followed.log"
    follow = ["logs", "solo", "--follow", "--source=distro", "--lines=0"]
    cluster.lab.sandbox.spawn([*coordinator.CLI, *follow], followed)
    wait_for("the cause", lambda: CAUSE in muster.node("solo")["reason"], 120)
    for said in (
        muster.run("describe", "solo").stdout,
        muster.run("wait", cluster.name, "--timeout=1s", check=False).stderr,
        node.run("muster-agent", "status", check=False).stdout,
    ):
        assert all(part in said for part in (CAUSE, FIX, "-no-such-flag")), said
    seen = followed.read_text().count("-no-such-flag")
    wait_for("another line", lambda: followed.read_text().count("-no-such-flag") > seen)


def test_logs_usage_and_a_known_cause(cluster: Cluster) -> None:
    cluster.apply({"all": {"role": "single"}}, host=HOST)
    node, unit = cluster.machine("solo", "all"), cluster.distro.units[0]
    node.boot()
    cluster.wait()

    assert_has_every_log(cluster)
    usage = cluster.muster.node("solo")["usage"]
    assert 0 < usage["memoryUsedBytes"] < usage["memoryBytes"]
    assert 0 < usage["diskUsedBytes"] < usage["diskBytes"]

    definition = node.read(f"/etc/systemd/system/{unit}.service").splitlines()
    [start] = [line for line in definition if line.startswith("ExecStart=")]
    folder = f"/etc/systemd/system/{unit}.service.d"
    node.run("mkdir", "-p", folder)
    node.run("tee", f"{folder}/a.conf", stdin=f"[Service]\nExecStart=\n{start} --no-such-flag\n")
    restart = ("sh", "-c", f"systemctl daemon-reload && systemctl restart --no-block {unit}")
    node.run(*restart)
    assert_is_diagnosed(cluster, node)

    node.run("rm", f"{folder}/a.conf")
    node.run(*restart)
    cluster.wait()
    assert json.loads(node.run("muster-agent", "status", "-o", "json").stdout)["reason"] is None

    node.power_off()
    cluster.muster.wait_for_state("offline", "solo")
    assert "solo is offline" in cluster.muster.run("logs", "solo", check=False).stderr
    assert "usage" not in cluster.muster.node("solo")


def test_logs_and_a_known_cause_under_openrc(cluster: Cluster) -> None:
    cluster.apply({"all": {"role": "single"}}, host=HOST)
    node, unit = cluster.machine("solo", "all"), cluster.distro.units[0]
    node.disk.replace_systemd_with_openrc()
    node.boot()
    cluster.wait()

    assert_has_every_log(cluster)
    addition = 'command_args="$command_args --no-such-flag"\n'
    node.run("tee", "-a", f"/etc/init.d/{unit}", stdin=addition)
    node.run("rc-service", unit, "restart")
    assert_is_diagnosed(cluster, node)
