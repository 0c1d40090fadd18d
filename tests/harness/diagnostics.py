"""What to read after a failure."""

import re
from collections.abc import Iterator

from harness import paths
from harness.cluster import Cluster
from harness.commands import Result
from harness.node import Node

LINES = 40
LINE_WIDTH = 300
TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r")


def _output(result: Result) -> str:
    return result.stdout + result.stderr


def _service_log(node: Node, *units: str) -> str:
    if node.succeeds("test", "-d", "/run/openrc"):
        return node.run("cat", *(f"/var/log/{unit}.log" for unit in units), check=False).stdout
    selection = [f"--unit={unit}" for unit in units]
    return node.run("journalctl", "--output=short-precise", *selection, check=False).stdout


def logs(cluster: Cluster) -> Iterator[tuple[str, str]]:
    """Titled logs, in full."""
    for log in sorted(paths.RUN.glob("coordinator*.log")):
        yield log.stem, log.read_text(errors="replace")
    for kind in ("nodes", "events"):
        yield f"get-{kind}", _output(cluster.muster.run("get", kind, check=False))
    for node in cluster.lab.nodes:
        yield (
            f"{node.name}.describe",
            _output(cluster.muster.run("describe", node.name, check=False)),
        )
        console = TERMINAL_CODES.sub("", node.console())
        yield f"{node.name}.console", re.sub(r"\n+", "\n", console)
        if node.is_on:
            yield f"{node.name}.agent", _service_log(node, "muster-agent")
            yield f"{node.name}.distro", _service_log(node, *cluster.distro.units)


def tail(text: str) -> str:
    return "\n".join(line[:LINE_WIDTH] for line in text.splitlines()[-LINES:])
