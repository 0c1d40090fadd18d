"""A node's disk: its changes to the shared root, and its own /var/lib."""

import json
import os
import shutil
import stat
from pathlib import Path

from harness import images, paths
from harness.commands import run
from harness.distros import Distro

GUEST = Path(__file__).parent / "guest"

# They would touch the host's kernel, or only burn time.
MASKED_UNITS = [
    "console-getty.service",
    "e2scrub_reap.service",
    "ldconfig.service",
    "systemd-binfmt.service",
    "systemd-modules-load.service",
    "systemd-networkd.service",
    "systemd-networkd-wait-online.service",
    "systemd-sysctl.service",
    "timers.target",
]

# A container may not lower its OOM score, which containerd otherwise tries for every pod.
K0S_CONTAINERD = """\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
restrict_oom_score_adj = true
"""


class Disk:
    """Change it only while the node is off."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.layers = [paths.NODE_ROOT]
        for name in ("work", "root"):
            (folder / name).mkdir(parents=True)
        shutil.copytree(GUEST / "common", folder / "changes")
        run(["cp", "-a", paths.NODE_ROOT / "var/lib", folder / "var-lib"])
        for unit in MASKED_UNITS:
            self.link(f"/etc/systemd/system/{unit}", "/dev/null")

    def _place(self, path: str) -> Path:
        """Where the node's `path` is kept. Whatever the lab had put there is removed."""
        if path.startswith("/var/lib/"):
            place = self.folder / "var-lib" / path.removeprefix("/var/lib/")
        else:
            place = self.folder / "changes" / path.lstrip("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        place.unlink(missing_ok=True)
        return place

    def write(self, path: str, content: str | bytes, mode: int = 0o644) -> None:
        place = self._place(path)
        place.write_bytes(content.encode() if isinstance(content, str) else content)
        place.chmod(mode)

    def link(self, path: str, target: str) -> None:
        self._place(path).symlink_to(target)

    def delete(self, path: str) -> None:
        """Hides a file of the shared root behind an overlay whiteout."""
        os.mknod(self._place(path), stat.S_IFCHR, 0)

    def add_packages(self, *packages: str) -> None:
        """Debian's, as if the image had come with them. Once for each disk."""
        layer = Path(run([paths.TESTS / "layer", *packages], timeout=600).stdout.strip())
        self.layers.insert(0, layer)
        run(["cp", "-a", f"{layer}/var/lib/.", self.folder / "var-lib"])

    def remove_own(self, path: str) -> None:
        """Takes back what the lab has put there."""
        self._place(path)

    def copy_from(self, image: "Disk") -> None:
        for part in ("changes", "var-lib"):
            shutil.rmtree(self.folder / part)
            run(["cp", "-a", image.folder / part, self.folder / part])

    def seed(self, hostname: str, user_data: str) -> None:
        self.write("/etc/hostname", f"{hostname}\n")
        self.write("/var/lib/cloud/seed/nocloud/meta-data", f"instance-id: {hostname}\n")
        self.write("/var/lib/cloud/seed/nocloud/user-data", user_data, 0o600)

    def prepare_offline(self, distro: Distro, pod_subnet: str) -> None:
        """Supplies what the distro would otherwise pull: images and a pod network."""
        self.write(f"{distro.image_folder}/lab.tar", images.bundle())
        network = {"type": "bridge", "ipam": {"type": "host-local", "subnet": pod_subnet}}
        conflist = {"cniVersion": "1.0.0", "name": "lab", "plugins": [network]}
        self.write("/etc/cni/net.d/10-lab.conflist", json.dumps(conflist))
        self.link("/opt/cni/bin", "/usr/lib/cni")
        if distro.name == "k0s":
            self.write("/etc/k0s/containerd.d/lab.toml", K0S_CONTAINERD)

    def stall_service(self, name: str) -> str:
        """Has it run and do nothing, until the returned file is removed."""
        drop_in = f"/etc/systemd/system/{name}.service.d/stall.conf"
        self.write(drop_in, "[Service]\nExecStart=\nExecStart=/bin/sleep infinity\n")
        return drop_in

    def replace_curl_with_busybox_wget(self) -> None:
        self.delete("/usr/bin/curl")
        self.delete("/usr/bin/openssl")  # or busybox would leave TLS to it
        self.link("/usr/bin/wget", "busybox")

    def replace_systemd_with_openrc(self) -> None:
        self.layers.insert(0, paths.OPENRC_LAYER)
        shutil.copytree(GUEST / "openrc", self.folder / "changes", dirs_exist_ok=True)
        self.delete("/usr/bin/systemctl")
        # Debian's own services expect a whole machine.
        for layer in self.layers:
            for script in layer.glob("etc/init.d/*"):
                self.delete(f"/etc/init.d/{script.name}")
        for runlevel in ("sysinit", "boot", "default"):
            self.link(f"/etc/runlevels/{runlevel}/lab", "/etc/init.d/lab")
        self.link("/usr/sbin/init", "/usr/bin/busybox")
