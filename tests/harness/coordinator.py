"""The `muster` binary: the coordinator in the lab, and the CLI beside it."""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from harness import paths, processes
from harness.commands import Arg, Result, run
from harness.sandbox import GATEWAY, Sandbox
from harness.waiting import wait_for

Json = dict[str, Any]

PORT = 7543
ADDRESS = f"{GATEWAY}:{PORT}"
BINARY = paths.RUN / "muster"
LOG = paths.RUN / "coordinator.log"
DATA = paths.RUN / "coordinator"
CLOCK = paths.RUN / "coordinator.clock"


def cli_for(data: Path) -> list[Arg]:
    return [f"MUSTER_DATA_DIR={data}", f"XDG_STATE_HOME={paths.RUN / 'state'}", BINARY]


CLI = cli_for(DATA)

HEALTH_PROBE: list[Arg] = [paths.NODE_ROOT / "usr/bin/busybox", "wget", "-Yoff", "-qO-"]


@cache
def find_binary(*, release: bool = False) -> Path:
    """`MUSTER_BIN`, or else a fresh build."""
    if given := os.environ.get("MUSTER_BIN"):
        return Path(given).resolve(strict=True)
    build = ["cargo", "build", *(["--release"] if release else [])]
    subprocess.run(build, cwd=paths.REPO, check=True)
    target = paths.REPO / os.environ.get("CARGO_TARGET_DIR", "target")
    return target / ("release" if release else "debug") / "muster"


class Coordinator:
    def __init__(self, sandbox: Sandbox, binary: Path, port: int = PORT) -> None:
        """A further coordinator needs another port, and gets a folder and a log of its own."""
        self.port = port
        self.url = f"https://{GATEWAY}:{port}"
        self.data = DATA if port == PORT else DATA.with_name(f"{DATA.name}-{port}")
        self._log = self.data.with_suffix(".log")
        self._sandbox = sandbox
        self._process: subprocess.Popen[bytes] | None = None
        self._clock: list[str] = []
        if not BINARY.exists():
            BINARY.symlink_to(binary)

    def start(self, host: str = GATEWAY, *, variables: Sequence[str] = ()) -> None:
        """`host` is what user-data calls the coordinator. Each variable is `NAME=VALUE`."""
        self.serve(f"--url=https://{host}:{self.port}", variables=variables)

    def serve(self, *options: str, variables: Sequence[str] = ()) -> None:
        own = [f"--data-dir={self.data}", f"--listen=:{self.port}"]
        command: list[Arg] = [*self._clock, *variables, BINARY, "serve", *own, *options]
        self._process = self._sandbox.spawn(command, self._log)
        wait_for("the coordinator to answer", self._answers, interval=0.05)

    def restart_with_agent(self, agent: bytes) -> None:
        """As if it had been upgraded to a release with this agent."""
        folder = paths.RUN / "agents"
        folder.mkdir(exist_ok=True)
        (folder / "muster-agent-amd64").write_bytes(agent)
        self.stop()
        self.start(variables=[f"MUSTER_AGENT_DIR={folder}"])

    def start_afresh_in_the_past(self, days: int) -> None:
        """From now on `set_clock_back` moves its date and the CLI's, and no other program's."""
        self.stop()
        shutil.rmtree(self.data)
        self.set_clock_back(days)
        [library] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
        settings = [f"TIMESTAMP_FILE={CLOCK}", "NO_CACHE=1", "DONT_FAKE_MONOTONIC=1"]
        self._clock = [f"LD_PRELOAD={library}", *(f"FAKETIME_{it}" for it in settings)]
        self.start()

    def set_clock_back(self, days: int) -> None:
        draft = CLOCK.with_suffix(".new")
        draft.write_text(f"-{days}d\n")
        draft.replace(CLOCK)

    def _answers(self) -> bool:
        if not self._process or self._process.poll() is not None:
            raise RuntimeError(f"the coordinator exited:\n{self._log.read_text()}")
        health = f"http://{GATEWAY}:{self.port}/healthz"
        return self._sandbox.run(*HEALTH_PROBE, health, check=False).returncode == 0

    def stop(self, sig: signal.Signals = signal.SIGTERM) -> None:
        assert self._process
        [server] = processes.children(self._process.pid)
        processes.end(server, sig)
        self._process.wait()

    def run(self, *argv: Arg, check: bool = True, timeout: float = 120) -> Result:
        command = self._sandbox.command([*self._clock, *cli_for(self.data), *argv])
        return run(command, check=check, timeout=timeout)

    def get(self, kind: str) -> list[Json]:
        return list(json.loads(self.run("get", kind, "-o", "json").stdout))

    def node(self, name: str) -> Json:
        """Empty until the node has enrolled."""
        return next((node for node in self.get("nodes") if node["name"] == name), {})

    def events(self, kind: str) -> list[Json]:
        return [event for event in self.get("events") if event["kind"] == kind]

    def wait_for_state(self, state: str, *names: str, timeout: float = 240) -> None:
        """Waits until the nodes are all in `state` at the same time."""

        def reached() -> bool:
            return {n["name"] for n in self.get("nodes") if n["state"] == state} >= set(names)

        wait_for(f"{', '.join(names)} to be {state}", reached, timeout)
