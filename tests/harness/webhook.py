"""A webhook's receiver on the lab's loopback, which keeps each request as it came."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from harness import paths, servers
from harness.sandbox import Sandbox

ADDRESS = ("127.0.0.1", 8171)


class Webhook:
    def __init__(self, sandbox: Sandbox) -> None:
        self.url = "http://{}:{}/hook".format(*ADDRESS)
        self._file = paths.RUN / "webhook.jsonl"
        self._file.touch()
        servers.start(sandbox, __name__, [self._file], paths.RUN / "webhook.log")

    def requests(self) -> list[tuple[str, str]]:
        """The signature and the body of each."""
        *whole_lines, _ = self._file.read_text().split("\n")
        return [(signature, body) for signature, body in map(json.loads, whole_lines)]


def serve(file: Path) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            with file.open("a") as kept:
                print(json.dumps([self.headers["Muster-Signature"], body]), file=kept)
            self.send_response(204)
            self.end_headers()

    servers.run(HTTPServer(ADDRESS, Handler))


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
