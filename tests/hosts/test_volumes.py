"""Volumes on loop devices. Signatures are only written to them; nothing is activated."""

import re
import struct
from pathlib import Path

import pytest

from harness import paths
from harness.coordinator import Json
from harness.host import Host

TOOLS = ("xfsprogs", "btrfs-progs", "lvm2", "cryptsetup-bin")
# LVM may look at the one device only, and may not talk to the kernel's device mapper.
LVM = "--devices $1 --driverloaded n"
OCCUPANTS = {
    "holds btrfs, not ext4": "mkfs.btrfs -q --mixed $1",
    "has a partition table": "echo 'label: gpt\n,' | sfdisk -q --no-reread --no-tell-kernel $1",
    "holds LVM2_member": f"pvcreate {LVM} $1",
    "holds crypto_LUKS": "echo key | cryptsetup luksFormat -q --type luks1 --hash sha256"
    " --pbkdf-force-iterations 1000 $1",
    "holds swap": "mkswap $1",
    "holds data of an unknown kind": "yes | head -c 1M | dd of=$1 bs=1M seek=3 conv=fsync",
}


def add_device(host: Host, name: str, megabytes: int) -> str:
    device = host.lab.add_blank_device(name, megabytes)
    host.node.attach(device)
    return device


def shell(host: Host, script: str, *arguments: str) -> str:
    return host.node.run("sh", "-ec", script, "-", *arguments).stdout


def refusal(host: Host, volume: Json, **section: Json) -> str:
    refused = host.apply({"volumes": [volume], **section}, check=False)
    assert (refused.returncode, refused.stdout) == (1, ""), refused.stderr
    return refused.stderr


def digest(host: Host, device: str) -> str:
    return shell(host, "sha256sum <$1", device)


def mounted(host: Host, point: str) -> list[str]:
    return shell(host, 'findmnt --noheadings --output SOURCE,FSTYPE "$1"', point).split()


@pytest.mark.ci
def test_each_filesystem_is_made_once_and_comes_back_after_a_power_cut(host: Host) -> None:
    host.node.disk.add_packages(*TOOLS)
    theirs = "# mine\ntmpfs  /mnt  tmpfs  size=1m  0 0\n"
    host.node.disk.write("/etc/fstab", theirs)
    sizes = {"ext4": 32, "xfs": 320, "btrfs": 128}
    devices = {kind: add_device(host, kind, size) for kind, size in sizes.items()}
    choices: dict[str, Json] = {
        "ext4": {"device": devices["ext4"], "options": ["noatime"]},
        "xfs": {"match": {"minSize": "300M"}},
        "btrfs": {"match": {"size": "128MiB"}},
    }
    volumes = [
        {**choice, "mount": f"/srv/{kind} data", "format": kind, "label": f"new-{kind}"}
        for kind, choice in choices.items()
    ]
    section = {"volumes": volumes, "timeouts": {"device": "200ms"}}
    host.boot()

    assert len(host.converge(section)) == 9
    for kind, device in devices.items():
        point = f"/srv/{kind} data"
        assert mounted(host, point) == [device, kind]
        assert shell(host, "blkid -p -s LABEL -o value $1", device) == f"new-{kind}\n"
        shell(host, 'echo $1 >"$2/kept"', kind, point)
    fstab = host.node.read("/etc/fstab")
    assert fstab.startswith(theirs)
    assert fstab.count("nofail,x-systemd.device-timeout=30s") == 3

    host.node.power_off()
    host.boot()

    host.apply(section)
    assert shell(host, "cat /srv/*/kept").split() == sorted(sizes)
    assert host.node.read("/etc/fstab") == fstab

    # As on a new machine that is given the old disk.
    shell(host, "umount '/srv/xfs data'")
    by_label = {"match": {"label": "new-xfs"}, "mount": "/srv/moved", "format": "xfs"}
    assert host.converge({"volumes": [by_label]}) == [
        f"volume /srv/moved: mounted from {devices['xfs']}",
        "volume /srv/moved: added to /etc/fstab",
    ]
    assert host.node.read("/srv/moved/kept") == "xfs\n"


def write_raid_superblock(image: Path) -> None:
    """Version 1.0, at the end, so that the disk begins like the filesystem inside the mirror."""
    sector = image.stat().st_size // 512 - 16
    block = bytearray(256)
    struct.pack_into("<II8x16s", block, 0, 0xA92B4EFC, 1, b"a mirror's name.")
    struct.pack_into("<Q", block, 144, sector)
    total = sum(struct.unpack("<64I", block))
    struct.pack_into("<I", block, 216, (total & 0xFFFFFFFF) + (total >> 32))
    with image.open("r+b") as file:
        file.seek(sector * 512)
        file.write(block)


@pytest.mark.ci
def test_a_disk_that_holds_anything_keeps_every_byte_until_its_wipe_is_requested(
    host: Host,
) -> None:
    host.node.disk.add_packages(*TOOLS)
    device, clone = add_device(host, "used", 32), add_device(host, "clone", 32)
    volume = {"device": device, "mount": "/srv/data", "format": "ext4"}
    host.boot()
    fstab = shell(host, "cat /etc/fstab || true")

    def refused_untouched(why: str) -> str:
        before = digest(host, device)
        told = refusal(host, volume)
        assert why in told
        assert digest(host, device) == before
        return told

    for why, occupy in OCCUPANTS.items():
        shell(host, f"blkdiscard --force --zeroout $1; {occupy}", device)
        refused_untouched(why)
    shell(host, "blkdiscard --force --zeroout $1; mkfs.ext4 -q $1 30M", device)
    write_raid_superblock(paths.RUN / "disks/used")
    assert shell(host, "blkid -p -s TYPE -o value $1", device) == "linux_raid_member\n"
    told = refused_untouched("holds linux_raid_member")
    assert shell(host, "cat /etc/fstab || true") == fstab

    [request] = re.findall(r"`wipe: (\w+)`", told)
    wiping = volume | {"wipe": request}
    shell(host, "dd if=$1 of=$2 bs=1M conv=fsync", device, clone)
    assert "for other content" in refusal(host, wiping | {"device": clone})
    assert digest(host, clone) == digest(host, device)

    made = host.converge({"volumes": [wiping]})
    assert made[0].startswith(f"volume /srv/data: wiped {device}, which holds linux_raid_member")
    assert mounted(host, "/srv/data") == [device, "ext4"]

    # The old content is restored, and the request is still in the spec.
    shell(host, "umount /srv/data; : >/etc/fstab; dd if=$2 of=$1 bs=1M conv=fsync", device, clone)
    assert "is spent" in refusal(host, wiping)
    assert digest(host, device) == digest(host, clone)


@pytest.mark.ci
def test_under_openrc_an_ambiguous_a_missing_or_a_system_disk_is_never_taken(host: Host) -> None:
    host.node.disk.replace_systemd_with_openrc()
    host.node.disk.write("/etc/fstab", "")
    first, second = add_device(host, "first", 24), add_device(host, "second", 24)
    volume = {"match": {"size": "24MiB"}, "mount": "/srv/data", "format": "ext4"}
    briefly = {"device": "300ms"}
    host.boot()
    blank = digest(host, first)

    both = refusal(host, volume)
    assert "more than one disk for /srv/data matches {size: 24MiB}" in both
    assert f"{first} (24MiB)" in both
    assert f"{second} (24MiB)" in both
    late = refusal(host, volume | {"match": {"serial": "late"}}, timeouts=briefly)
    assert "waiting: no disk for /srv/data" in late
    assert "still after 0s 300ms" in late
    by_path = {"device": first, "mount": "/srv/data", "format": "xfs"}
    assert "add xfsprogs to `host.packages`" in refusal(host, by_path)
    assert "/dev/null is no block device" in refusal(host, by_path | {"device": "/dev/null"})
    assert [digest(host, first), digest(host, second)] == [blank, blank]
    assert host.node.read("/etc/fstab") == ""

    shell(host, "mkfs.ext4 -q $1; mount $1 /boot", first)
    assert "is on the disk that holds /boot" in refusal(host, by_path | {"format": "ext4"})
    host.converge({"volumes": [volume], "timeouts": briefly})
    assert mounted(host, "/srv/data") == [second, "ext4"]
    assert host.node.read("/etc/fstab").endswith(" /srv/data ext4 nofail 0 0\n")
