"""Clones of a baked root folder. Their cluster has no controller, so no distro starts."""

import pytest

from e2e.checks import k0s_only
from harness import coordinator
from harness.cluster import Cluster
from harness.coordinator import Json
from harness.node import Node, boot
from harness.waiting import wait_for

pytestmark = k0s_only

POOLS: dict[str, Json] = {
    "control": {"role": "controller", "count": 1},
    "edge": {"role": "worker"},
}
HOST_KEY = "/etc/ssh/ssh_host_ed25519_key.pub"

# The lab keeps a disk in layers, which are one folder only in a mount namespace like this one.
AS_ONE_FOLDER = """
cd "$1"
mount -t overlay overlay -o "lowerdir=$2,upperdir=changes,workdir=work" root
mount --bind var-lib root/var/lib
shift 2
exec env "$@"
"""


def bake(cluster: Cluster, node: Node, *options: str) -> str:
    layers = ":".join(map(str, node.disk.layers))
    command = [*coordinator.CLI, "bake", "lab/edge", "--root=root", *options]
    inside = ["unshare", "--mount", "sh", "-euc", AS_ONE_FOLDER, "-"]
    return cluster.lab.sandbox.run(*inside, node.disk.folder, layers, *command).stdout


@pytest.mark.parametrize("init", ["systemd", "OpenRC"])
def test_clones_of_a_baked_root_become_nodes(cluster: Cluster, init: str) -> None:
    cluster.apply(POOLS)
    first, second = clones = [cluster.lab.add_node(name) for name in ("edge", "second")]
    for node in clones:
        node.disk.add_packages("openssh-server")
        if init == "OpenRC":
            node.disk.replace_systemd_with_openrc()
    builders_key = (first.disk.layers[-2] / HOST_KEY.lstrip("/")).read_text()
    bake(cluster, first)
    token = cluster.create_token("edge", "--uses=2")["id"]
    assert f"(amd64, {init})" in bake(cluster, first, "--with-distro", f"--token-id={token}")
    second.disk.copy_from(first.disk)

    boot(*clones)

    def waiting() -> list[str]:
        return sorted(n["name"] for n in cluster.muster.get("nodes") if n["step"] == "waiting")

    wait_for("two nodes", lambda: len(waiting()) == 2)
    names = waiting()
    assert [name.partition("-")[0] for name in names] == ["edge", "edge"]
    assert {t["id"]: t["uses"] for t in cluster.muster.get("tokens") if t["uses"]} == {token: 2}
    assert len({builders_key, first.read(HOST_KEY), second.read(HOST_KEY)}) == 3
    for node in clones:
        assert not node.succeeds("test", "-e", "/var/lib/muster/baked")
    if init == "systemd":
        wait_for("sshd", lambda: first.succeeds("systemctl", "is-active", "ssh"))

    first.power_off()
    first.boot()

    wait_for("the agent to start again", lambda: first.succeeds("muster-agent", "status"))
    assert waiting() == names
