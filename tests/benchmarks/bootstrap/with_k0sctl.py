"""k0sctl has the binary on its disk, and a key for root. It runs in the lab, with no way out."""

import json
import os
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from benchmarks.bootstrap.machines import RESTART_FLAG, Machines, put
from harness import paths
from harness.cluster import READY_SECONDS
from harness.commands import Arg, run
from harness.coordinator import Json
from harness.node import Node

VARIABLE = "MUSTER_BENCH_K0SCTL"
HOME = paths.RUN / "k0sctl"
KEY = HOME / "key"


def find_k0sctl() -> Path:
    if not (given := os.environ.get(VARIABLE)):
        raise SystemExit(f"set {VARIABLE} to a k0sctl binary, or leave k0sctl out of --contenders")
    if not (Path(given).is_file() and os.access(given, os.X_OK)):
        raise SystemExit(f"{VARIABLE} names {given}, which is not a program")
    return Path(given).resolve()


class WithK0sctl:
    def __init__(self, machines: Machines) -> None:
        self._machines, self._distro = machines, machines.lab.distro
        key = Ed25519PrivateKey.generate()
        HOME.mkdir(mode=0o700)
        KEY.touch(0o600)
        KEY.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()))
        public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
        for node in machines.all:
            put(node, "/root/.ssh/authorized_keys", f"{public}\n")

    def _host(self, node: Node, flags: list[str]) -> Json:
        host = {
            "ssh": {"address": node.ip, "user": "root", "keyPath": str(KEY)},
            "privateAddress": node.ip,
            "k0sBinaryPath": str(self._distro.real_binary),
        }
        if node in self._machines.workers:
            return host | {"role": "worker", "installFlags": flags}
        flags = [*self._distro.offline_controller_flags, *flags]
        return host | {"role": "controller+worker", "noTaints": True, "installFlags": flags}

    def _apply(self, hosts: list[Json]) -> None:
        config = {"spec": self._distro.offline_config | {"telemetry": {"enabled": False}}}
        file = HOME / "k0sctl.yaml"
        spec = {"hosts": hosts, "k0s": {"version": self._distro.version, "config": config}}
        head = {"apiVersion": "k0sctl.k0sproject.io/v1beta1", "kind": "Cluster"}
        file.write_text(json.dumps(head | {"metadata": {"name": "lab"}, "spec": spec}))
        # Nothing of the caller's: no keys, no SSH agent, no known hosts.
        alone = ["env", "-i", f"HOME={HOME}", "SSH_KNOWN_HOSTS=/dev/null"]
        command: list[Arg] = [*alone, find_k0sctl(), "apply", f"--config={file}"]
        run(self._machines.lab.sandbox.command(command), timeout=READY_SECONDS)

    def bootstrap(self) -> None:
        self._apply([self._host(node, []) for node in self._machines.all])

    def restart(self) -> None:
        """A new file sends k0sctl down its upgrade path, the one that drains and awaits a Node."""
        source = HOME / "restarted"
        source.write_text("yes\n")
        files = {"files": [{"src": str(source), "dst": "/etc/restarted"}]}
        self._apply([self._host(node, [RESTART_FLAG]) | files for node in self._machines.all])
