"""The stop condition, as the first controller's API answers it, whoever made the cluster."""

import http.client
import json
import ssl
from collections.abc import Callable, Mapping

from benchmarks.bootstrap.machines import Machines
from benchmarks.timeline import instant
from harness.coordinator import Json

API_PORT = 6443
INTERVAL = 0.1


class Api:
    """One kept connection, since a kubectl for each look would take the nodes' processor time."""

    def __init__(self, machines: Machines, token: str | None = None) -> None:
        """Without a token, it signs in with the certificate that k0s makes for its admin."""
        self._sandbox, self._node = machines.lab.sandbox, machines.controllers[0]
        self._token = token
        self._connection: http.client.HTTPConnection | None = None

    def _connect(self) -> http.client.HTTPConnection:
        pki, ip = self._node.disk.folder / "var-lib/k0s/pki", self._node.ip
        with self._sandbox.dial(ip, API_PORT, timeout=5) as plain:
            context = ssl.create_default_context(cafile=pki / "ca.crt")
            if not self._token:
                context.load_cert_chain(pki / "admin.crt", pki / "admin.key")
            connection = http.client.HTTPConnection(ip, API_PORT)
            connection.sock = context.wrap_socket(plain, server_hostname=ip)
        # It would otherwise dial again by itself, from outside the lab.
        connection.auto_open = 0
        return connection

    def get(self, path: str) -> Json | None:
        """None while the API is away, or refuses."""
        headers = {"authorization": f"Bearer {self._token}"} if self._token else {}
        try:
            self._connection = self._connection or self._connect()
            self._connection.request("GET", path, headers=headers)
            response = self._connection.getresponse()
            body = response.read()
        except (OSError, http.client.HTTPException):
            self.close()
            return None
        return dict(json.loads(body)) if response.status == 200 else None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


def ready_since(node: Json, since: float) -> bool:
    """A Node reads Ready while its kubelet is away, so only a report after `since` counts."""
    return not node["spec"].get("unschedulable") and any(
        (condition["type"], condition["status"]) == ("Ready", "True")
        and instant(condition["lastHeartbeatTime"]) >= since
        for condition in node["status"].get("conditions", [])
    )


def all_ready(api: Api, since: Mapping[str, float]) -> Callable[[], bool]:
    """A probe for these nodes, each by its name."""

    def probe() -> bool:
        listed = (api.get("/api/v1/nodes") or {}).get("items", [])
        nodes = {node["metadata"]["name"]: node for node in listed}
        return all(name in nodes and ready_since(nodes[name], at) for name, at in since.items())

    return probe
