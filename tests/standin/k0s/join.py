"""Both ends of the API through which a controller joins."""

import json
from datetime import UTC, datetime

from standin.client import Client, Json, b64, unb64
from standin.etcd import peer_url
from standin.k0s import tokens
from standin.k0s.layout import Layout
from standin.runtime import log, retry, write
from standin.server import Answer, Denied, Request

SHARED_FILES = {"cert": "ca.crt", "key": "ca.key", "saPub": "sa.pub", "saKey": "sa.key"}
ETCD_FILES = {"cert": "etcd/ca.crt", "key": "etcd/ca.key"}
USAGES = ("usage-bootstrap-controller-join", "usage-controller-join")


def admits(secret: Json | None, presented: str) -> bool:
    if not secret or secret.get("type") != "bootstrap.kubernetes.io/token":
        return False
    data = {key: unb64(value) for key, value in secret["data"].items()}
    if "expiration" in data and datetime.fromisoformat(data["expiration"]) < datetime.now(UTC):
        return False
    is_for_controllers = any(data.get(usage) == "true" for usage in USAGES)
    return is_for_controllers and presented == f"{data.get('token-id')}.{data.get('token-secret')}"


class JoinApi:
    def __init__(self, layout: Layout, admin: Client) -> None:
        self._layout = layout
        self._admin = admin

    def handle(self, request: Request) -> Answer:
        if request.path not in ("/v1beta1/ca", "/v1beta1/etcd/members"):
            raise Denied(404, "404 page not found")
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        path = f"/api/v1/namespaces/kube-system/secrets/bootstrap-token-{token[:6]}"
        if not admits(self._admin.find(path), token):
            raise Denied(401, "go away")
        if request.path == "/v1beta1/ca":
            return self._files(SHARED_FILES)
        joiner = json.loads(request.body)
        cluster = self._layout.etcd.add(joiner["node"], joiner["peerAddress"], learner=False)
        return {"initialCluster": cluster.split(","), "ca": self._files(ETCD_FILES)}

    def _files(self, names: dict[str, str]) -> Json:
        return {key: b64((self._layout.pki / name).read_text()) for key, name in names.items()}


def _store(layout: Layout, names: dict[str, str], received: Json) -> None:
    for key, name in names.items():
        write(layout.pki / name, unb64(received[key]), 0o640)


def fetch_authority(layout: Layout, peer: Client) -> None:
    received = retry("sync CA", lambda: peer.call("/v1beta1/ca"), tokens.pauses(0.1), quiet=True)
    _store(layout, SHARED_FILES, received)


def become_member(layout: Layout, peer: Client, name: str, address: str) -> str:
    """Returns this member's `initial-cluster`."""
    log("info", f"Synchronizing etcd config with existing cluster via {peer.server}")
    request = {"node": name, "peerAddress": peer_url(address)}
    received = retry(
        "synchronize etcd config",
        lambda: peer.call("/v1beta1/etcd/members", "POST", request),
        tokens.pauses(1, longest=60),
        quiet=True,
    )
    if not all((layout.pki / file).exists() for file in ETCD_FILES.values()):
        _store(layout, ETCD_FILES, received["ca"])
    return ",".join(received["initialCluster"])
