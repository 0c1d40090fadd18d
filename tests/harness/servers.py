"""Runs one of the harness's small web servers as a program inside the lab."""

import sys
from collections.abc import Sequence
from http.server import HTTPServer
from pathlib import Path

from harness import paths
from harness.commands import Arg
from harness.sandbox import Sandbox
from harness.waiting import wait_for

LISTENING = "listening"


def start(sandbox: Sandbox, module: str, arguments: Sequence[Arg], log: Path) -> None:
    """The module must end in `run`."""
    sandbox.spawn([f"PYTHONPATH={paths.TESTS}", sys.executable, "-m", module, *arguments], log)
    wait_for(f"{module} to listen", lambda: LISTENING in log.read_text())


def run(server: HTTPServer) -> None:
    print(LISTENING, flush=True)
    server.serve_forever()
