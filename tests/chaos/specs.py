"""The two clusters that are bootstrapped over and over, and the files that they need."""

import hashlib
import io
import json
import tarfile
from dataclasses import dataclass
from pathlib import Path

from harness import paths
from harness.coordinator import Json
from harness.distros import DISTROS
from harness.origin import Origin

FOLDER = paths.RUN / "specs"
DOWNLOADED = b"from a URL\n"
# Long enough for the agent to be back, and to start a second one beside it.
SCRIPT = "flock --nonblock /run/lab/script sleep 0.3 || touch /srv/ran-twice-at-once"


@dataclass(frozen=True)
class Shape:
    distro: str
    pools: Json
    # Of the machines `first` and `second`.
    their_pools: tuple[str, str]

    @property
    def binary(self) -> Path:
        return FOLDER / self.distro

    @property
    def spec(self) -> Path:
        return FOLDER / f"{self.distro}.json"

    @property
    def amended_spec(self) -> Path:
        """It differs in nothing that a node does anything about."""
        return FOLDER / f"{self.distro}-amended.json"


CONTROLLER = {"role": "controller+worker", "count": 1}
SLEEPER = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
WORKER = {
    "role": "worker",
    "count": 1,
    "labels": {"node-role.kubernetes.io/worker": "true"},
    # On this machine alone, since the reload that it takes is a tenth of a bootstrap.
    "host": {"units": [{"name": "lab-sleeper.service", "content": SLEEPER, "enabled": True}]},
}
SHAPES = {
    "k0s": Shape("k0s", {"control": CONTROLLER, "workers": WORKER}, ("control", "workers")),
    "k3s": Shape("k3s", {"control": CONTROLLER | {"count": 2}}, ("control", "control")),
}


def _host(origin: Origin) -> Json:
    origin.put("motd", DOWNLOADED)
    fetched = {"source": f"{origin.url}/motd", "sha256": hashlib.sha256(DOWNLOADED).hexdigest()}
    return {
        "users": [{"name": "ops"}],
        "files": [
            {"path": "/srv/site/notes", "content": "inline\n", "mode": "0640", "owner": "ops"},
            {"path": "/srv/site/motd", **fetched},
        ],
        "links": [{"path": "/srv/notes", "target": "site/notes"}],
        "environment": {"SITE": "lab"},
        "run": [SCRIPT],
        "hooks": {"apply": {"before": ["touch /run/lab/before"], "after": ["mkdir -p /srv/after"]}},
    }


def write_all(origin: Origin) -> None:
    FOLDER.mkdir()
    with tarfile.open(FOLDER / "images.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("manifest.json"), io.BytesIO())
    source = Path(__file__).with_name("instant_distro.py").read_text()
    for shape in SHAPES.values():
        # The padding has the download come in many pieces.
        shape.binary.write_text(f"#!/usr/bin/python3 -IS\n{source}#{'.' * 200_000}\n")
        spec = {
            "apiVersion": "muster/v1",
            "kind": "Cluster",
            "name": "lab",
            "distro": shape.distro,
            "version": DISTROS[shape.distro].version,
            "images": ["images.tar"],
            "host": _host(origin),
            "pools": shape.pools,
        }
        shape.spec.write_text(json.dumps(spec))
        shape.amended_spec.write_text(json.dumps(spec | {"rollout": {"readyTimeout": "9m"}}))
