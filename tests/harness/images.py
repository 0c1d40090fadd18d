"""The one container image of the lab: busybox, under the names of the distros' pause images."""

import hashlib
import io
import json
import platform
import tarfile
from functools import cache

from harness import paths

ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
POD_IMAGE = "lab.test/busybox:1"
PAUSE_IMAGES = ["quay.io/k0sproject/pause:3.10.1", "docker.io/rancher/mirrored-pause:3.6"]


def _tar(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


@cache
def bundle() -> bytes:
    """An archive in the format of `docker save`."""
    layer = _tar({"busybox": (paths.NODE_ROOT / "usr/bin/busybox").read_bytes()})
    config = {
        "architecture": ARCH,
        "os": "linux",
        "config": {"Entrypoint": ["/busybox", "sleep", "2147483647"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = {"Config": "config.json", "RepoTags": [POD_IMAGE, *PAUSE_IMAGES], "Layers": ["l"]}
    return _tar(
        {
            "l": layer,
            "config.json": json.dumps(config).encode(),
            "manifest.json": json.dumps([manifest]).encode(),
        }
    )
