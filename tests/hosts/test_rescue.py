"""`images/rescue` on a lab node, with a loop device for a disk and made-up images."""

import hashlib
import shlex
from collections.abc import Iterator

import pytest

from harness import os_images, paths
from harness.commands import Result
from harness.distros import DISTROS
from harness.lab import Lab

IGNITION = '{"ignition": {"version": "3.3.0"}}\n'
SCRIPT = "#!/bin/sh\necho hello\n"
CONFIG = "--user-data=/root/config.ign"
FLATCAR_IMAGE = f"{os_images.FLATCAR}/flatcar_production_image.bin.bz2"


class Rescue:
    """A rescue system. Its disk has an earlier system on it."""

    def __init__(self, lab: Lab) -> None:
        self.node = node = lab.add_node("rescue")
        node.disk.add_packages("btrfs-progs", "bzip2", "qemu-utils", "xz-utils")
        node.share(paths.REPO / "images/rescue", "/opt/rescue")
        self.disk = lab.add_blank_device("disk", 160, partitions=True)
        self.small_disk = lab.add_blank_device("small", 8)
        node.attach(self.disk)
        node.attach(self.small_disk)
        node.disk.write("/root/config.ign", "\ufeff" + IGNITION.replace("\n", "\r\n"))
        node.disk.write("/root/seed/user-data", SCRIPT)
        node.disk.write("/root/seed/meta-data", "instance-id: mine\n")
        node.boot()
        node.wait_for_user_data()
        self.url, self.mirror = os_images.serve(node)
        self.shell("mke2fs -q -t ext4 -L earlier $1")

    def shell(self, script: str) -> str:
        return self.node.run("sh", "-ec", script, "-", self.disk).stdout

    def command(self, system: str, *options: str) -> list[str]:
        local = any(option.startswith("--image") for option in options)
        source = [] if local else ["--mirror", f"{self.url}/{system}/"]
        return ["sh", f"/opt/rescue/{system}.sh", "--disk", self.disk, *source, *options]

    def write(self, system: str, *options: str) -> Result:
        return self.node.run(*self.command(system, "--yes", *options))

    def refusal(self, system: str, *options: str) -> str:
        refused = self.node.run(*self.command(system, *options), check=False)
        assert refused.returncode == 1, refused.stderr
        return refused.stderr

    def within(self, partition: str, script: str) -> str:
        return self.shell(f"mount $1{partition} /mnt; trap 'cd /; umount /mnt' 0; cd /mnt;{script}")

    def local(self, image: str) -> list[str]:
        digest = hashlib.sha256((self.mirror / image).read_bytes()).hexdigest()
        return [f"--image=/srv/mirror/{image}", f"--sha256={digest.upper()}"]


@pytest.fixture
def rescue() -> Iterator[Rescue]:
    with Lab(DISTROS["k0s"]) as lab:
        yield Rescue(lab)


def test_each_system_gets_its_user_data_or_asks_hetzner(rescue: Rescue) -> None:
    assert "is not HTTPS" in rescue.write("flatcar", CONFIG).stderr
    assert rescue.within("p6", "stat -c%a config.ign; cat config.ign") == f"600\n{IGNITION}"
    for source in ([], rescue.local(FLATCAR_IMAGE)):
        rescue.write("flatcar", "--platform=Hetzner", *source)
        assert rescue.within("p6", "ls; grep . grub.cfg") == 'grub.cfg\nset oem_id="hetzner"\n'

    platform = "grep -o 'platform.id=[a-z]* ' loader/entries/*"
    rescue.write("fcos", CONFIG, "--version=42.20250901.3.0")
    written = rescue.within("p3", f"cat ignition/config.ign; {platform}")
    assert written == f"{IGNITION}platform.id=metal \n"
    rescue.write("fcos", "--platform=hetzner")
    assert rescue.within("p3", f"test ! -e ignition; {platform}") == "platform.id=hetzner \n"

    settings = "cat etc/cloud/cloud.cfg.d/*"
    seed = "cd var/lib/cloud/seed/nocloud; stat -c%a user-data; cat user-data meta-data"
    assert os_images.ALPINE_FOR_BOTH in rescue.write("alpine", "--user-data=/root/seed").stderr
    written = rescue.within("p2", f"{settings}; {seed}")
    assert written == f"datasource_list: [NoCloud, None]\n600\n{SCRIPT}instance-id: mine\n"
    rescue.write("alpine", "--platform=hetzner", "--version=3.22.9")
    assert rescue.within("", settings) == "datasource_list: [Hetzner, None]\n"
    assert rescue.shell("find /tmp -name 'tmp.*'") == ""


def test_nothing_is_written_where_anything_is_wrong(rescue: Rescue) -> None:
    before = rescue.shell("sha256sum <$1")
    fcos_image = f"{os_images.FCOS}/{os_images.FCOS_IMAGE}"
    rescue.shell(f"cd /srv/mirror; head -c -9 {fcos_image} >cut.xz")
    assert "add --yes" in rescue.refusal("fcos", CONFIG)
    for system, options, cause in [
        ("fcos", [], "would get no user-data"),
        ("fcos", ["--user-data=/root/seed/user-data"], "not a whole Ignition config"),
        ("alpine", [CONFIG], "is not for cloud-init"),
        ("fcos", [CONFIG, "--disk=/root/config.ign"], "is not a disk"),
        ("fcos", [CONFIG, f"--disk={rescue.small_disk}"], "holds 8 MiB, and the image needs 16"),
        ("fcos", [CONFIG, "--version=1.2"], "cannot download"),
        ("fcos", [CONFIG, f"--sha256={'0' * 64}"], "and should have 0000"),
        ("fcos", [CONFIG, "--image=/srv/mirror/cut.xz"], "needs --sha256"),
        ("fcos", [CONFIG, *rescue.local("cut.xz")], "cannot unpack"),
        ("flatcar", [CONFIG, *rescue.local(fcos_image)], "is not a disk image of Flatcar"),
    ]:
        assert cause in rescue.refusal(system, "--yes", *options)

    rescue.shell(f"echo more >>/srv/mirror/{FLATCAR_IMAGE}")
    assert "and should have" in rescue.refusal("flatcar", "--yes", CONFIG)
    rescue.shell("mount -o ro,noload $1 /mnt")
    assert "is in use as /mnt" in rescue.refusal("fcos", "--yes", CONFIG)
    rescue.shell("umount /mnt; mkdir -p /dev/disk/by-id")
    rescue.shell("ln -s $1 /dev/disk/by-id/scsi-0HC_Volume_7")
    assert "the Hetzner volume 7" in rescue.refusal("fcos", "--yes", CONFIG)
    rescue.shell("rm /dev/disk/by-id/scsi-0HC_Volume_7")

    on_a_terminal = ["script", "-qec", shlex.join(rescue.command("fcos", CONFIG)), "/dev/null"]
    asked = rescue.node.run(*on_a_terminal, stdin="\n", check=False)
    assert (asked.returncode, "was not changed" in asked.stdout) == (1, True)
    assert rescue.shell("sha256sum <$1") == before

    rescue.node.run(*on_a_terminal, stdin="Yes\n")
    assert "is a partition" in rescue.refusal("fcos", "--yes", CONFIG, f"--disk={rescue.disk}p3")
