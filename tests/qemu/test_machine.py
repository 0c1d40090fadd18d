"""One machine through three boots, with a real coordinator.

Kubernetes is too slow under emulation, so the distro only tells its version and notes each start.
"""

import hashlib
import json
import re
import shlex
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import pytest

from harness import paths
from harness.cluster import offline_spec
from harness.coordinator import Coordinator, Json, find_binary
from harness.distros import K0S
from harness.lab import Lab
from harness.waiting import wait_for
from qemu.machine import PATIENCE, ROOT_VOLUME_ID, Machine

DATA = "/var/lib/k0s"
OPENSTACK_ID = "3f1c2a9e-77b0-4c5d-9e21-0a1b2c3d4e5f"
HETZNER_ID = "100200300"
DATA_VOLUME = {
    "match": {"volumeId": OPENSTACK_ID},
    "mount": DATA,
    "format": "ext4",
    # On a busy host, the emulated udev needs more than the usual 30 s to find the disk at boot.
    "options": ["x-systemd.device-timeout=90s"],
}
# The kernel then writes nothing back by itself during the test.
SYSCTL = ("vm.dirty_expire_centisecs", "360000")
DISTRO = f"""#!/bin/sh
[ "$1" != version ] || exec echo {K0S.version}
findmnt --noheadings --output TARGET --target {DATA} >>/run/distro-starts
exec sleep infinity
"""


class Story:
    def __init__(self, lab: Lab) -> None:
        self.muster = Coordinator(lab.sandbox, find_binary())
        self.muster.start()
        (paths.RUN / "k0s").write_text(DISTRO)
        self.muster.run("artifact", "add", K0S.name, K0S.version, paths.RUN / "k0s")
        self.machine = Machine(lab.sandbox)
        new = self.machine.new_drive
        self.data = new("data", "20G", driver="virtio-blk-pci", serial=OPENSTACK_ID)
        self.used = new(
            "used", "1G", driver="scsi-hd", vendor="HC", product="Volume", serial=HETZNER_ID
        )

    def apply(self, **fields: Any) -> None:
        host = {"volumes": [DATA_VOLUME], "modules": ["dummy"], "sysctl": dict([SYSCTL]), **fields}
        file = paths.RUN / "spec.json"
        file.write_text(json.dumps(offline_spec(K0S, {"all": {"role": "single"}}, host=host)))
        self.muster.run("apply", "-f", file)

    def status(self) -> Json:
        answer = self.machine.run("cat /run/muster/status.json", check=False)
        return dict(json.loads(answer.stdout)) if answer.returncode == 0 else {}

    def wait_for_report(self, text: str) -> Json:
        """The node as the coordinator has it, once its reason holds `text`."""

        def reported() -> Json | None:
            node = self.muster.node("vm")
            return node if text in (node.get("reason") or "") else None

        return wait_for(f"the node to report `{text}`", reported, PATIENCE, interval=1)

    def wait_until(self, script: str) -> None:
        wait_for(script, lambda: self.machine.succeeds(script), PATIENCE, interval=1)

    def wait_for_the_distro_to_start_on_its_volume(self) -> None:
        self.wait_until("test -s /run/distro-starts")
        assert set(self.machine.run("cat /run/distro-starts").stdout.split()) == {DATA}

    def assert_the_kernel_is_set_up(self) -> None:
        self.machine.run("test -d /sys/module/dummy")
        assert self.machine.run(f"sysctl -n {SYSCTL[0]}").stdout == f"{SYSCTL[1]}\n"


@pytest.fixture
def story() -> Iterator[Story]:
    find_binary()
    with Lab(K0S) as lab:
        story = Story(lab)
        yield story
        # pytest shows these after a failure only.
        print(story.muster.run("describe", "vm", check=False).stdout, story.machine.console())
        print(story.machine.run("journalctl -b -n 60 --no-pager", check=False).stdout)


def test_wrong_clock_late_disk_reboot_power_cut_and_lost_disk(story: Story) -> None:
    story.apply()
    a_wrong_clock_is_named_and_outlived(story)
    a_late_disk_is_awaited(story)
    the_root_disk_is_refused(story)
    a_reboot_brings_everything_back_without_the_agent(story)
    files, before = a_used_disk_is_wiped_and_files_are_written_just_before_a_power_cut(story)
    a_boot_without_the_disk_stays_reachable_and_keeps_the_distro_down(story)

    assert story.machine.run(files).stdout == before
    assert not story.machine.succeeds("test -s /etc/unflushed"), "the cut lost nothing"


def a_wrong_clock_is_named_and_outlived(story: Story) -> None:
    machine = story.machine
    machine.boot(clock=datetime(2015, 1, 1, tzinfo=UTC))
    machine.run(story.muster.run("user-data", "lab/all", "--format=sh").stdout)

    wrong = r"this machine's clock is wrong: it is \d{4,} days behind"
    wait_for("the console to name the clock", lambda: re.search(wrong, machine.console()), PATIENCE)
    assert re.search(wrong, machine.run("muster-agent status").stdout)
    # Verification is still on: the token has not left the machine.
    assert story.muster.get("nodes") == []
    agent = story.status()["agentPid"]

    machine.run(f"date --set=@{time.time():.0f}")

    wait_for("the node to enroll", lambda: story.muster.node("vm"), PATIENCE, interval=1)
    assert story.status()["agentPid"] == agent


def a_late_disk_is_awaited(story: Story) -> None:
    machine = story.machine
    node = story.wait_for_report(f"no disk for {DATA} matches {{volumeId: {OPENSTACK_ID}}}")
    assert node["state"] == "waiting"
    assert not machine.succeeds(f"grep {DATA} /etc/fstab || test -e /run/distro-starts")

    machine.attach(story.data)

    story.wait_for_the_distro_to_start_on_its_volume()
    story.assert_the_kernel_is_set_up()


def the_root_disk_is_refused(story: Story) -> None:
    choices: dict[str, Json] = {
        "is on the disk that holds /,": {"device": "/dev/nvme0n1"},
        "with / on its disk": {"match": {"volumeId": ROOT_VOLUME_ID}},
    }
    for refusal, choice in choices.items():
        section = shlex.quote(json.dumps({"volumes": [{**choice, "mount": "/srv/root"}]}))
        dry_run = f"echo {section} | muster-agent apply --dry-run -f -"
        assert refusal in story.machine.run(dry_run, check=False).stdout


def a_reboot_brings_everything_back_without_the_agent(story: Story) -> None:
    machine = story.machine
    machine.run("systemctl disable muster-agent")
    machine.shut_down()
    machine.boot(story.data, story.used)

    story.wait_until(f"mountpoint {DATA}")
    assert story.status() == {}
    story.assert_the_kernel_is_set_up()

    machine.run("systemctl enable --now muster-agent")
    story.wait_for_the_distro_to_start_on_its_volume()
    assert machine.run(f"grep -c {DATA} /etc/fstab").stdout == "1\n"


def a_used_disk_is_wiped_and_files_are_written_just_before_a_power_cut(
    story: Story,
) -> tuple[str, str]:
    """Returns a script that shows the files, and what it printed before the cut."""
    machine = story.machine
    machine.run("echo 'label: gpt\n,' | sfdisk /dev/sda && udevadm settle && test -b /dev/sda1")
    # As on a machine without udev.
    machine.run("rm /dev/disk/by-id/scsi-0HC_Volume_*")
    used = {"match": {"volumeId": HETZNER_ID}, "mount": "/srv/used", "format": "ext4"}
    story.apply(volumes=[DATA_VOLUME, used])
    refused = story.wait_for_report("for /srv/used has a partition table")
    [request] = re.findall(r"`wipe: (\w+)`", refused["fix"])

    contents = {
        f"{folder}/lab/{number}": f"{folder} {number}\n" * 500
        for folder in ("/etc", DATA, "/srv/used")
        for number in range(5)
    }
    files = [{"path": path, "content": content} for path, content in contents.items()]
    # The report of a script that fails is the first word that the files are written.
    story.apply(volumes=[DATA_VOLUME, used | {"wipe": request}], files=files, run=["exit 1"])
    story.wait_for_report("`run` failed")
    # Inode and time show that a file has not just been written anew after the cut.
    show = f"sha256sum {' '.join(contents)} && stat -c '%n %i %y' {' '.join(contents)}"
    before = machine.run(f"{show} && echo lost >/etc/unflushed").stdout
    machine.cut_power()

    for path, content in contents.items():
        assert f"{hashlib.sha256(content.encode()).hexdigest()}  {path}\n" in before
    story.apply(volumes=[DATA_VOLUME, used], files=files)
    return show, before


def a_boot_without_the_disk_stays_reachable_and_keeps_the_distro_down(story: Story) -> None:
    machine = story.machine
    machine.boot(story.used)

    fault = f"for {DATA} has not appeared"
    assert story.wait_for_report(fault)["state"] == "waiting"
    assert fault in machine.console()
    by_hand = machine.run(f"systemctl start {K0S.units[0]}", check=False)
    assert by_hand.returncode == 1
    assert "dependency" in by_hand.stdout
    assert machine.succeeds("systemctl is-active multi-user.target")
    assert not machine.succeeds(f"test -e /run/distro-starts || find {DATA} -type f | grep .")

    machine.attach(story.data)

    story.wait_for_the_distro_to_start_on_its_volume()
