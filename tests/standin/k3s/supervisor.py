"""Port 6443: k3s's own routes, with the API server behind them."""

import hashlib
import json
import ssl
import threading

from cryptography import x509

from standin import pki
from standin.client import Client, Refused, b64, client_context
from standin.control_plane import ControlPlane
from standin.flags import Flags
from standin.k3s import config, tokens
from standin.k3s.bootstrap import Bootstrap
from standin.k3s.datastore import JOIN_PATH
from standin.server import Answer, Denied, Request, Upstream

SECRETS = "/api/v1/namespaces/kube-system/secrets"


def password_secret(node: str) -> str:
    return f"{node}.node-password.k3s"


class Supervisor:
    def __init__(
        self, flags: Flags, bootstrap: Bootstrap, plane: ControlPlane, *, joinable: bool
    ) -> None:
        self._flags = flags
        self._bootstrap = bootstrap
        self._plane = plane
        self._joinable = joinable
        self._ca = plane.server_ca.files.cert.read_text()
        self._contexts: dict[x509.Name | None, ssl.SSLContext] = {}
        self._contexts_lock = threading.Lock()
        self.is_ready = False

    def handle(self, request: Request) -> Answer:
        path = request.path
        if path == "/ping":
            return "pong"
        if path == "/cacerts":
            return self._ca
        if path in ("/v1-k3s/server-bootstrap", JOIN_PATH):
            return self._answer_server(request)
        if path.startswith("/v1-k3s/"):
            return self._answer_agent(request)
        self._require_ready()
        return Upstream(self._plane.port, self._context_like(request.peer_certificate))

    def _require_ready(self) -> None:
        if not self.is_ready:
            raise Denied(503, "runtime core not ready")

    def _context_like(self, certificate: bytes | None) -> ssl.SSLContext:
        """TLS ends here, so the API server is shown a new certificate of the same subject."""
        name = x509.load_der_x509_certificate(certificate).subject if certificate else None
        with self._contexts_lock:
            if name not in self._contexts:
                stem = self._plane.folder / "relayed-client"
                identity = self._plane.client_ca.issue(stem, name) if name else None
                self._contexts[name] = client_context(self._ca, identity)
            return self._contexts[name]

    def _answer_server(self, request: Request) -> Answer:
        expected = tokens.basic("server", self._bootstrap.server_password)
        if request.headers.get("authorization") != expected:
            raise Denied(401, "not authorized")
        if not self._joinable:
            raise Denied(400, "etcd disabled")
        if request.path != JOIN_PATH:
            return self._bootstrap.export()
        joiner = json.loads(request.body)
        for member in self._plane.etcd.members():
            if member.get("name", "").rpartition("-")[0] == joiner["name"].rpartition("-")[0]:
                raise Denied(409, "duplicate node name found, please use a unique name")
        return self._plane.etcd.add(joiner["name"], joiner["url"], learner=True)

    def _is_agent(self, request: Request) -> bool:
        credential = request.headers.get("authorization", "")
        if credential == tokens.basic("node", self._bootstrap.agent_password):
            return True
        if request.peer_certificate:
            name = x509.load_der_x509_certificate(request.peer_certificate).subject
            _, is_node, node = name.rfc4514_string().split(",")[0].partition("CN=system:node:")
            if is_node and self._plane.admin.find(f"/api/v1/nodes/{node}"):
                return True
        if not tokens.BOOTSTRAP.fullmatch(credential.removeprefix("Bearer ")):
            return False
        bearer = Client(self._plane.admin.server, self._ca, headers={"Authorization": credential})
        try:
            return bool(bearer.text("/version"))
        except Refused:
            return False

    def _answer_agent(self, request: Request) -> Answer:
        if not self._is_agent(request):
            raise Denied(401, "not authorized")
        if request.path == "/v1-k3s/config":
            return config.critical(self._flags)
        self._require_ready()
        match request.path:
            case "/v1-k3s/readyz":
                return "ok"
            case "/v1-k3s/apiservers":
                return json.dumps(self._servers())
            case "/v1-k3s/client-ca.crt":
                return self._plane.client_ca.files.cert.read_text()
            case "/v1-k3s/client-kubelet.crt":
                return self._certify_kubelet(request)
        raise Denied(404, "404 page not found")

    def _servers(self) -> list[str]:
        path = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"
        endpoints = self._plane.admin.call(path)["endpoints"] or []
        return [f"{e['addresses'][0]}:{config.port(self._flags)}" for e in endpoints]

    def _certify_kubelet(self, request: Request) -> str:
        node, admin = request.headers["k3s-node-name"], self._plane.admin
        digest = hashlib.sha256(request.headers["k3s-node-password"].encode()).hexdigest()
        claim = {"metadata": {"name": password_secret(node)}, "data": {"hash": b64(digest)}}
        stored = admin.find(f"{SECRETS}/{password_secret(node)}")
        if (stored or admin.call(SECRETS, "POST", claim))["data"] != claim["data"]:
            raise Denied(403, "Node password rejected, duplicate hostname")
        key = x509.load_pem_x509_csr(json.loads(request.body).encode()).public_key()
        return self._plane.client_ca.sign(pki.subject(f"system:node:{node}", ["system:nodes"]), key)
