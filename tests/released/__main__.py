"""`tests/python -m released VERSION` fills that folder from the lab, given its `specs`."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from harness import paths
from harness.cluster import Cluster, pools
from harness.coordinator import Coordinator, Json, find_binary
from harness.distros import DISTROS
from harness.lab import Lab
from harness.node import Node
from harness.waiting import wait_for

STATE = "/var/lib/muster"
LISTS = ["get tokens", "api-token list", "backup list"]
USER_DATA = [
    *(f"lab/workers --format {it}" for it in ("sh", "one-liner", "cloud-config", "ignition")),
    "talos/control --format talos",
]
# Each of these leaves a record on the node.
HOST: Json = {
    "environment": {"GOGC": "80"},
    "users": [{"name": "ops", "groups": ["adm"], "passwordHash": "$6$salt$" + "x" * 24}],
    "files": [{"path": "/etc/app/key", "content": "secret", "secret": True}],
    "links": [{"path": "/etc/app/link", "target": "/etc/app/key"}],
    "sysctl": {"net.ipv4.tcp_syncookies": 1},
    "units": [{"name": "app", "content": "[Service]\nExecStart=/bin/sleep infinity\n"}],
    "hooks": {"apply": {"before": ["true"]}},
}


def run_clusters(cluster: Cluster, specs: Path) -> list[Node]:
    """A controller that has been through a rollout, and one that holds every field of a spec."""
    muster = cluster.muster
    layout: Json = pools(controllers=1, workers=0) | {"workers": {"role": "worker"}}
    cluster.apply(layout)
    controller = cluster.machine("controller", "control")
    controller.boot()
    cluster.wait()
    layout["control"]["host"] = HOST
    cluster.apply(layout, rollout={"backup": False})
    cluster.wait()
    muster.run("backup", "create", "lab")
    muster.run("api-token", "create", "viewer", "--role=read-only")
    for name in ("everything", "talos"):
        muster.run("apply", "-f", specs / f"{name}.yaml")
    other = cluster.lab.add_node("everything", muster.run("user-data", "everything/all").stdout)
    other.boot()
    wait_for("its assignment", lambda: other.succeeds("test", "-s", f"{STATE}/assignment.json"))
    return [controller, other]


def keep_node(node: Node, folder: Path) -> None:
    folder.mkdir(parents=True)
    node.run("systemctl", "stop", "muster-agent")
    found = node.run("find", STATE, "-maxdepth", "1", "-type", "f", "-size", "+0")
    for path in found.stdout.split():
        (folder / Path(path).name).write_text(node.read(path))


def printed_by(muster: Coordinator) -> Json:
    def output(line: str) -> str:
        return muster.run(*line.split()).stdout

    texts = {f"user-data {it}": output(f"user-data {it}") for it in USER_DATA}
    lists = {f"{it} -o json": json.loads(output(f"{it} -o json")) for it in LISTS}
    # The rest of these follows the clock.
    lasting = ("id", "name", "cluster", "pool", "role", "distro", "version", "facts")
    for kind in ("clusters", "nodes"):
        rows = [{key: row[key] for key in lasting if key in row} for row in muster.get(kind)]
        lists[f"get {kind} -o json"] = rows
    return texts | lists


def keep_coordinator(muster: Coordinator, release: Path) -> None:
    (release / "printed.json").write_text(json.dumps(printed_by(muster), indent=2) + "\n")
    # Programs are too large to keep.
    shutil.rmtree(muster.data / "agents")
    (release / "passphrase").write_text("only for this fixture\n")
    archive = paths.RUN / "coordinator.age"
    muster.run("coordinator", "backup", archive, "--passphrase-file", release / "passphrase")
    shutil.copy(archive, release)
    muster.stop()
    with closing(sqlite3.connect(muster.data / "muster.db")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    left_out = shutil.ignore_patterns("artifacts", "lock", "urls", "muster.db-*")
    shutil.copytree(muster.data, release / "coordinator", ignore=left_out)


def main(version: str) -> None:
    release = Path(__file__).resolve().parent / version
    if (release / "coordinator").exists():
        sys.exit(f"{release} is written already, and what a release has stored never changes")
    muster = find_binary()
    with Lab(DISTROS["k0s"]) as lab:
        cluster = Cluster(lab, muster)
        for node in run_clusters(cluster, release / "specs"):
            keep_node(node, release / "nodes" / node.name)
        keep_coordinator(cluster.muster, release)


main(*sys.argv[1:])
