"""The arm64 agent, as qemu-user runs it on an amd64 node."""

import hashlib
import os
import re
from dataclasses import replace

from e2e.checks import assert_works
from harness import paths
from harness.cluster import Cluster
from harness.coordinator import find_binary
from harness.distros import K3S
from harness.lab import Lab

AGENTS = paths.REPO / os.environ.get("CARGO_TARGET_DIR", "target") / "agents"
QEMU = "/usr/bin/qemu-aarch64"

# Only the kernel could start the file unaided, and a node may not change its settings.
THROUGH_QEMU = f"[Service]\nExecStart=\nExecStart={QEMU} /usr/local/bin/muster-agent run\n"


def test_it_enrolls_and_makes_a_ready_node() -> None:
    agent = (AGENTS / "muster-agent-arm64").read_bytes()
    assert len(agent) < 6_000_000
    # The stand-in is a script, and so fits any architecture.
    muster, distro = find_binary(), replace(K3S, variable_ending="_NONE")
    with Lab(distro) as lab:
        cluster = Cluster(lab, muster)
        cluster.muster.stop()
        cluster.muster.start(variables=[f"MUSTER_AGENT_DIR={AGENTS}"])
        stand_in = paths.RUN / distro.version / distro.name
        cluster.muster.run("artifact", "add", "k3s", distro.version, stand_in, "--arch=arm64")
        file = {"path": "/etc/arch", "content": "{{ facts.arch }}", "template": True}
        host = {"files": [file], "users": [{"name": "ops"}], "run": ["id ops >/etc/ran"]}
        cluster.apply({"all": {"role": "single", "host": host}})
        script = cluster.user_data("all")
        digest = hashlib.sha256(agent).hexdigest()
        assert f'aarch64|arm64) sum="{digest}"' in script

        node = lab.add_node("pi")
        node.disk.add_packages("qemu-user")
        node.disk.write("/etc/systemd/system/muster-agent.service.d/qemu.conf", THROUGH_QEMU)
        node.boot()
        node.wait_for_user_data()
        emulated, found = re.subn(r'("\$dir/muster-agent" install)', rf"{QEMU} \1", script)
        assert found == 1
        node.run("sh", stdin=f"uname() {{ echo aarch64; }}\n{emulated}")

        assert_works(cluster, [node], [node])
        assert node.read("/etc/arch") == "arm64"
        assert "(ops)" in node.read("/etc/ran")
        assert node.run("sha256sum", "/usr/local/bin/muster-agent").stdout.startswith(digest)
