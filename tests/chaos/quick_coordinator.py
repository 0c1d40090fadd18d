"""A coordinator that can be traced, started afresh, and asked without the CLI."""

import http.client
import json
import shutil
import signal
import ssl
from pathlib import Path
from typing import Any

from chaos import tracer
from chaos.files import Files, read_tree
from chaos.memory_disk import MemoryDisk
from harness import processes
from harness.commands import Arg
from harness.coordinator import BINARY, Coordinator
from harness.sandbox import GATEWAY, Sandbox


class QuickCoordinator(Coordinator):
    def __init__(self, sandbox: Sandbox, binary: Path, port: int, mirror: str) -> None:
        super().__init__(sandbox, binary, port)
        self._disk = MemoryDisk(sandbox, self.data, megabytes=256)
        self.data /= "data"
        self._folder = self._disk.path / "data"
        self._options = [f"--listen=:{port}", f"--url={self.url}", f"--mirror={mirror}"]
        self._connection: http.client.HTTPConnection | None = None
        self.tracer = tracer.Tracer(sandbox.seen_from_outside(Path("/")), f"coordinator-{port}")

    def launch(self) -> None:
        """Returns before it answers, since it may be killed first."""
        if self._process:
            self._process.wait()
        traced: list[Arg] = [tracer.PROGRAM, self.tracer.folder, BINARY]
        command = [*traced, "serve", f"--data-dir={self.data}", *self._options]
        self._process = self._sandbox.spawn(command, self._log)

    def reset(self) -> None:
        self.tracer.release()
        if self._process:
            for child in processes.children(self._process.pid):
                # Under the tracer, it is the grandchild.
                for process in [*processes.children(child), child]:
                    processes.end(process, signal.SIGKILL)
            self._process.wait()
        self.tracer.clear()
        self._hang_up()
        shutil.rmtree(self._folder, ignore_errors=True)
        self._log.write_text("")

    def files(self) -> Files:
        return read_tree(self._folder)

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def ask(self, route: str) -> Any:
        """None while it does not answer."""
        try:
            token = (self._folder / "admin.token").read_text().strip()
            self._connection = connection = self._connection or self._connect()
            connection.request(
                "GET", f"/api/v1/{route}", None, {"Authorization": f"Bearer {token}"}
            )
            response = connection.getresponse()
            body = response.read()
        except (OSError, http.client.HTTPException):
            self._hang_up()
            return None
        assert response.status == 200, body
        return json.loads(body)

    def _connect(self) -> http.client.HTTPConnection:
        context = ssl.create_default_context(cafile=self._folder / "ca.crt")
        connection = http.client.HTTPConnection(GATEWAY, self.port)
        # It would dial anew from outside the lab.
        connection.auto_open = 0
        plain = self._sandbox.dial(GATEWAY, self.port, timeout=30)
        connection.sock = context.wrap_socket(plain, server_hostname=GATEWAY)
        return connection

    def _hang_up(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
