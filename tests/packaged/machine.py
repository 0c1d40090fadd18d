"""A lab machine for the coordinator, which sees nothing of the checkout."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import Any

from e2e.checks import run_pod
from harness import diagnostics, paths
from harness.cluster import READY_SECONDS, offline_spec
from harness.commands import Arg, run
from harness.distros import K0S
from harness.kubectl import Kubectl
from harness.lab import Lab
from harness.node import Node
from harness.waiting import wait_for

DATA = "/var/lib/muster-coordinator"
SETTINGS = "/etc/muster-coordinator/environment"
UNAME = {"amd64": "x86_64|amd64", "arm64": "aarch64|arm64", "arm": "arm*"}


class Machine:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._inbox = paths.RUN / "inbox"
        self._inbox.mkdir()
        self.node = lab.add_node("coordinator")
        self.node.share(self._inbox, "/mnt")
        self.node.boot()
        self.node.wait_for_user_data()

    def receive(self, file: Path) -> str:
        """Returns its path on the machine."""
        shutil.copy(file, self._inbox)
        return f"/mnt/{file.name}"

    def run(self, *argv: Arg, stdin: str = "") -> str:
        return self.node.run(*argv, stdin=stdin).stdout

    def service(self, name: str) -> str:
        return self.run("systemctl", "show", f"--property={name}", "--value", "muster").strip()

    def wait_for_coordinator(self) -> None:
        wait_for("the coordinator", lambda: self.node.succeeds("muster", "get", "clusters"))

    def apply_spec(self, **fields: Any) -> None:
        spec = offline_spec(K0S, {"all": {"role": "single"}}, **fields)
        self.run("muster", "apply", "-f", "-", stdin=json.dumps(spec))

    def served_agents(self) -> dict[str, bytes]:
        """By architecture, what a machine with new user-data would download."""
        # A name that has had user-data would get the same again.
        script = self.run("muster", "user-data", "lab/all", "--name", f"new-{token_hex(4)}")
        agents = {}
        for arch, uname in UNAME.items():
            if named := re.search(rf'{re.escape(uname)}\) sum="(\w+)"', script):
                file = paths.RUN / "download"
                url = f"http://{self.node.ip}:7543/download/agent/{named[1]}"
                self._lab.sandbox.run("curl", "-fsS", "-o", file, url)
                agents[arch] = file.read_bytes()
                assert hashlib.sha256(agents[arch]).hexdigest() == named[1]
        return agents

    def bring_up_a_node(self) -> Node:
        binary = self.receive(K0S.binary(paths.RUN))
        self.run("muster", "artifact", "add", K0S.name, K0S.version, binary)
        self.apply_spec()
        node = self._lab.add_node("node", self.run("muster", "user-data", "lab/all"))
        node.boot()
        self._wait_until_ready()
        kubectl = Kubectl(self._lab.sandbox, self.run("muster", "kubeconfig", "lab"))
        assert kubectl.readiness() == {"node": True}
        run_pod(kubectl)
        assert_static(self.served_agents()["amd64"])
        return node

    def _wait_until_ready(self) -> None:
        def ready() -> bool:
            nodes = json.loads(self.run("muster", "get", "nodes", "-o", "json"))
            return [node["state"] for node in nodes] == ["ready"]

        wait_for("the node to be ready", ready, READY_SECONDS, interval=1)


def assert_static(agent: bytes) -> None:
    """It runs in a root that holds nothing else."""
    root = paths.RUN / "empty"
    root.mkdir(exist_ok=True)
    (root / "agent").write_bytes(agent)
    (root / "agent").chmod(0o755)
    assert run(["chroot", root, "/agent", "--version"]).stdout.startswith("muster-agent ")


@contextmanager
def blank_machine() -> Iterator[Machine]:
    with Lab(K0S) as lab:
        try:
            yield Machine(lab)
        finally:
            # pytest shows it after a failure.
            for node in (node for node in lab.nodes if node.is_on):
                units = ["--unit=muster", "--unit=muster-agent"]
                print(diagnostics.tail(node.run("journalctl", *units, check=False).stdout))
