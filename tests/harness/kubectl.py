"""kubectl, run in the lab with the kubeconfig that muster hands out."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness import paths
from harness.commands import Arg, Result
from harness.sandbox import Sandbox

KUBECONFIG = paths.RUN / "kubeconfig"
CLI: list[Arg] = [
    f"KUBECONFIG={KUBECONFIG}",
    f"KUBECACHEDIR={paths.RUN / 'kube-cache'}",
    f"XDG_CACHE_HOME={paths.RUN / 'cache'}",
    paths.KUBE_BIN / "kubectl",
]


class Kubectl:
    def __init__(self, sandbox: Sandbox, kubeconfig: str) -> None:
        self._sandbox = sandbox
        KUBECONFIG.write_text(kubeconfig)

    def run(self, *argv: Arg, check: bool = True) -> Result:
        return self._sandbox.run(*CLI, "--request-timeout=20s", *argv, check=check)

    def start(self, name: str, *argv: Arg, variables: Sequence[str] = ()) -> Path:
        """Leaves a command running until the lab ends, and returns the file with its output."""
        output = paths.RUN / f"kubectl-{name}.log"
        self._sandbox.spawn([*variables, *CLI, *argv], output)
        return output

    def get(self, *argv: str) -> dict[str, Any]:
        return dict(json.loads(self.run("get", "--output=json", *argv).stdout))

    def field(self, path: str, *argv: str) -> str:
        """One JSONPath of what `get` returns; empty if the object or the API is not there."""
        return self.run("get", f"--output=jsonpath={path}", *argv, check=False).stdout

    def readiness(self) -> dict[str, bool]:
        each = '{.metadata.name}={.status.conditions[?(@.type=="Ready")].status} '
        pairs = self.field(f"{{range .items[*]}}{each}{{end}}", "nodes").split()
        return {name: status == "True" for name, status in (pair.split("=") for pair in pairs)}
