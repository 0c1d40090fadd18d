import shutil
from pathlib import Path

from chaos.looks import wait_for_reason
from e2e.checks import assert_works
from harness import paths
from harness.cluster import Cluster, pools
from harness.node import boot
from harness.origin import Origin
from harness.waiting import wait_for


def damage(file: Path) -> None:
    """Flips one bit."""
    with file.open("r+b") as opened:
        opened.seek(file.stat().st_size // 2)
        [byte] = opened.read(1)
        opened.seek(-1, 1)
        opened.write(bytes([byte ^ 1]))


def test_on_the_coordinator_and_on_a_node(cluster: Cluster) -> None:
    muster, wanted = cluster.muster, pools(controllers=1, workers=1)
    muster.stop()
    muster.start(variables=[f"MUSTER_MIRROR={Origin(cluster.lab.sandbox, 8000).url}"])
    cluster.apply(wanted)
    nodes = [controller, worker] = [cluster.machine(pool, pool) for pool in wanted]
    [cached] = (muster.data / "artifacts").iterdir()
    whole = shutil.copy(cached, paths.RUN / "whole")
    for file in [cached, *(muster.data / "agents").iterdir()]:
        damage(file)
    worker.disk.write(f"/usr/local/bin/.muster-downloads/{cached.name}", cached.read_bytes())

    boot(*nodes)
    for node in nodes:
        shown = wait_for_reason(cluster, node, "its cached copy was damaged")
        assert "muster artifact add" in shown["fix"]
    told = " ".join(event["message"] for event in muster.events("artifact-failed"))
    assert "was damaged, and has been replaced" in told
    assert f"{cached} was damaged, and has been removed" in told
    distro = cluster.distro
    muster.run("artifact", "add", distro.name, distro.version, whole)
    cluster.wait()

    binary = f"/usr/local/bin/{distro.name}"

    def is_whole() -> bool:
        return worker.run("sha256sum", binary).stdout.startswith(cached.name)

    assert is_whole()
    # As a new file, since a running program cannot be written to.
    zeroed = f"cp {binary} /srv/new; dd if=/dev/zero of=/srv/new count=1 conv=notrunc"
    worker.run("sh", "-ec", f"{zeroed}; mv /srv/new {binary}")
    worker.run("systemctl", "restart", distro.units[1])
    wait_for("the binary to be fetched again", is_whole, timeout=120, interval=3)
    assert f"{binary} is damaged, and is downloaded again" in worker.console()

    assert_works(cluster, [controller], nodes)
