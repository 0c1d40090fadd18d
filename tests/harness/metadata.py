"""Makes a node look like a cloud's machine, with the metadata service on its own loopback.

Every other node has `off` in /etc/muster/metadata, whatever firmware shows through from the host.
"""

from pathlib import PurePosixPath

from harness.node import Node

PORT = 8169
FOLDER = "/srv/metadata"
UNIT = f"""\
[Service]
ExecStart=/usr/bin/python3 -m http.server --bind 127.0.0.1 --directory {FOLDER} {PORT}
"""


class Metadata:
    """Make it while the node is off. `answers` are bodies by path, and all else is 404."""

    def __init__(self, node: Node, dmi: dict[str, str], answers: dict[str, str]) -> None:
        self._node = node
        node.disk.write("/etc/muster/metadata", f"127.0.0.1:{PORT}\n")
        for name, text in dmi.items():
            node.disk.write(f"/etc/lab/sys-class/dmi/id/{name}", f"{text}\n")
        for path, body in answers.items():
            node.disk.write(FOLDER + path, body)
        units = PurePosixPath("/etc/systemd/system")
        node.disk.write(f"{units}/metadata.service", UNIT)
        node.disk.link(f"{units}/multi-user.target.wants/metadata.service", "../metadata.service")

    def answer(self, path: str, body: str) -> None:
        script = 'cat >"$1.new" && mv "$1.new" "$1"'
        self._node.run("sh", "-c", script, "-", FOLDER + path, stdin=body)

    def stop(self) -> None:
        self._node.run("systemctl", "stop", "metadata")
