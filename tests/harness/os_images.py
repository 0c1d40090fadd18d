"""A mirror of made-up Flatcar, Fedora CoreOS and Alpine images, for `images/rescue`.

They have the real ones' names, partitions and labels, and hold no system.
"""

import hashlib
import json
from pathlib import Path

from harness.node import Node
from harness.waiting import wait_for

FLATCAR = "flatcar/amd64-usr/4230.2.1"
FCOS = "fcos/prod/streams/stable/builds/42.20250901.3.0/x86_64"
FCOS_IMAGE = "fedora-coreos-42.20250901.3.0-metal.x86_64.raw.xz"
ALPINE = "alpine/latest-stable/releases/cloud"
ALPINE_FOR_BIOS = "generic_alpine-3.22.9-x86_64-bios-cloudinit-r0.qcow2"
ALPINE_FOR_BOTH = "alpine-3.22.10-x86_64-cloudinit-r0.qcow2"

# `disk FILE MIB NUMBER:NAME:START_MIB:MIB...` makes a GPT; `fill FILE START_MIB` puts `fs` in it.
BUILD = rf"""
disk() {{
  file=$1; truncate -s "$2"M "$file"; shift 2
  {{ echo 'label: gpt'; for part; do
    echo "$part" | (IFS=: read n name at size; echo "$file$n : start=${{at}}MiB, size=${{size}}MiB, name=$name")
  done; }} | sfdisk -q "$file"
}}
fill() {{ dd if=fs of="$1" bs=1M seek="$2" conv=notrunc,sparse status=none; rm fs; }}
mkdir -p /srv/mirror && cd /srv/mirror
mkdir -p {FLATCAR} {FCOS} {ALPINE} oem boot/loader.1/entries root/etc/cloud/cloud.cfg.d

disk f 140 1:EFI-SYSTEM:2:1 2:BIOS-BOOT:3:1 3:USR-A:4:1 4:USR-B:5:1 6:OEM:6:128 7:OEM-CONFIG:134:1 9:ROOT:135:1
truncate -s 128M fs && mkfs.btrfs -q -L OEM fs && fill f 6
bzip2 <f >{FLATCAR}/flatcar_production_image.bin.bz2
echo 'set oem_id="hetzner"' >oem/grub.cfg
truncate -s 128M fs && mkfs.btrfs -q -L OEM --rootdir oem fs && fill f 6
bzip2 <f >{FLATCAR}/flatcar_production_hetzner_image.bin.bz2

disk c 16 1:BIOS-BOOT:1:1 2:EFI-SYSTEM:2:1 3:boot:3:8 4:root:11:1
ln -s loader.1 boot/loader
echo 'options mitigations=auto $ignition_firstboot ignition.platform.id=metal ostree=/ostree/boot.1' \
  >boot/loader/entries/ostree-1.conf
mke2fs -q -t ext4 -L boot -d boot fs 8M && fill c 3
xz -0 <c >{FCOS}/{FCOS_IMAGE}

mke2fs -q -t ext4 -L / -d root fs 8M
cp fs whole && printf '\125\252' | dd of=whole bs=1 seek=510 conv=notrunc status=none
qemu-img convert -f raw -O qcow2 whole {ALPINE}/{ALPINE_FOR_BIOS}
disk a 12 1:EFI:1:1 2:/:2:8 && fill a 2
qemu-img convert -f raw -O qcow2 a {ALPINE}/{ALPINE_FOR_BOTH}
"""  # noqa: E501


def serve(node: Node) -> tuple[str, Path]:
    """Returns the mirror's URL on the node, and its folder as seen from outside."""
    node.run("sh", "-ec", BUILD)
    mirror = node.disk.folder / "changes/srv/mirror"

    def publish(path: str, text: str) -> None:
        node.run("install", "-D", "/dev/stdin", f"/srv/mirror/{path}", stdin=text)

    def digest(kind: str, file: Path) -> str:
        return hashlib.new(kind, file.read_bytes()).hexdigest()

    publish("flatcar/amd64-usr/current/version.txt", "FLATCAR_BUILD=4230\nFLATCAR_VERSION=4230.2.1")
    for image in list((mirror / FLATCAR).iterdir()):
        lists = [f"# {it} HASH\n{digest(it, image)}  {image.name}\n" for it in ("MD5", "SHA512")]
        publish(f"{FLATCAR}/{image.name}.DIGESTS", "".join(lists))

    location = f"https://example.com/{FCOS_IMAGE}"
    stream = {"location": location, "signature": f"{location}.sig"}
    publish("fcos/streams/stable.json", json.dumps(stream, indent=4))
    sha256 = digest("sha256", mirror / FCOS / FCOS_IMAGE)
    metal = {"path": FCOS_IMAGE, "sha256": sha256, "uncompressed-sha256": "0" * 64}
    images = {"metal": metal, "qemu": {"path": "other", "sha256": "1" * 64}}
    publish(f"{FCOS}/meta.json", json.dumps({"images": images}, indent=4))

    for image in list((mirror / ALPINE).iterdir()):
        publish(f"{ALPINE}/{image.name}.sha512", digest("sha512", image))
    node.run("ln", "-s", "latest-stable", "/srv/mirror/alpine/v3.22")

    node.run("systemd-run", "python3", "-mhttp.server", "-b127.0.0.1", "-d/srv/mirror", "8000")
    url = "http://127.0.0.1:8000"
    wait_for("the mirror", lambda: node.succeeds("curl", "-fs", url))
    return url, mirror
