import subprocess
import sys
from pathlib import Path

import pytest

from harness import keeper, paths, processes
from harness.commands import run
from harness.distros import K0S
from harness.lab import Lab
from harness.waiting import wait_for

pytestmark = pytest.mark.ci

COUNT_RUNS = "#!/bin/sh\necho ran >>/root/runs\n"

CRASHING_RUN = """
import sys
from harness.distros import K0S
from harness.lab import Lab

lab = Lab(K0S)
node = lab.add_node("node")
node.attach(lab.add_blank_device("disk"))
node.boot()
node.wait_for_user_data()
print("booted", flush=True)
sys.stdin.read()
"""


def test_user_data_runs_once_and_the_disk_survives_a_power_cut() -> None:
    with Lab(K0S) as lab:
        node = lab.add_node("node", COUNT_RUNS)
        node.boot()
        node.wait_for_user_data()
        node.run("touch", "/run/volatile")

        node.power_off()
        node.boot()
        node.wait_for_user_data()

        assert node.read("/root/runs") == "ran\n"
        assert not node.succeeds("test", "-e", "/run/volatile")


def test_a_node_is_kept_from_the_host_and_the_world() -> None:
    with Lab(K0S) as lab:
        node = lab.add_node("node")
        node.boot()
        node.wait_for_user_data()

        assert not node.succeeds("test", "-w", "/proc/sys/vm/swappiness")
        kind = node.run("stat", "--file-system", "--format=%T", "/proc/sys/kernel/panic")
        assert kind.stdout == "tmpfs\n"
        routes = lab.sandbox.run("ip", "-4", "route").stdout.splitlines()
        assert [route.split()[0] for route in routes] == ["10.77.0.0/24"]


def test_a_crashed_run_leaves_nothing() -> None:
    with subprocess.Popen(
        [sys.executable, "-c", CRASHING_RUN],
        cwd=paths.TESTS,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as crashing:
        assert crashing.stdout
        assert crashing.stdout.readline() == b"booted\n"
        record = keeper.Record.load()
        assert record
        node_init = int((paths.RUN / "nodes/node/init.pid").read_text())

        crashing.kill()

    wait_for("the keeper to finish", lambda: not record.is_live())
    with keeper.take_lock():
        assert processes.start_time(node_init) is None
        assert not any(Path(group).exists() for group in record.cgroups)
        assert str(paths.RUN) not in run(["losetup", "--list"]).stdout
        assert str(paths.RUN) not in Path("/proc/self/mounts").read_text()
        assert not paths.RUN.exists()
