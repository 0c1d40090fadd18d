"""An HTTPS client for the Kubernetes API, etcd and the join APIs, and its kubeconfig form."""

import base64
import http.client
import json
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from standin.pki import Pair
from standin.runtime import Failure, write

Json = dict[str, Any]


class Refused(Failure):
    def __init__(self, url: str, status: int, body: str) -> None:
        super().__init__(f"{url}: {status} {http.client.responses[status]}: {body[:300].strip()}")
        self.status = status


def b64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def unb64(text: str) -> str:
    return base64.b64decode(text, validate=True).decode()


def client_context(ca: str | None, identity: Pair | None) -> ssl.SSLContext:
    """Without a CA, any server is trusted."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca is None:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    else:
        context.load_verify_locations(cadata=ca)
    if identity:
        context.load_cert_chain(identity.cert, identity.key)
    return context


@dataclass(frozen=True)
class Client:
    server: str
    ca: str | None
    identity: Pair | None = None
    headers: dict[str, str] = field(default_factory=dict)

    def text(self, path: str, method: str = "GET", body: object = None) -> str:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        payload = None if body is None else json.dumps(body)
        try:
            context = client_context(self.ca, self.identity)
            link = http.client.HTTPSConnection(
                urlsplit(self.server).netloc, timeout=10, context=context
            )
            try:
                link.request(method, path, payload, {"Content-Type": kind, **self.headers})
                response = link.getresponse()
                answer = response.read().decode()
            finally:
                link.close()
        except (OSError, http.client.HTTPException) as error:
            raise Failure(f"{self.server}{path}: {error}") from error
        if response.status >= 300:
            raise Refused(self.server + path, response.status, answer)
        return answer

    def call(self, path: str, method: str = "GET", body: object = None) -> Json:
        answer: Json = json.loads(self.text(path, method, body))
        return answer

    def find(self, path: str, method: str = "GET") -> Json | None:
        try:
            return self.call(path, method)
        except Refused as error:
            if error.status != 404:
                raise
            return None

    def write_kubeconfig(
        self, path: Path, *, inline_identity: bool = False, ca_file: Path | None = None
    ) -> Path:
        assert self.ca
        assert self.identity
        cluster = {"server": self.server}
        if ca_file:
            cluster["certificate-authority"] = str(ca_file)
        else:
            cluster["certificate-authority-data"] = b64(self.ca)
        files = {"client-certificate": self.identity.cert, "client-key": self.identity.key}
        if inline_identity:
            user = {f"{key}-data": b64(file.read_text()) for key, file in files.items()}
        else:
            user = {key: str(file) for key, file in files.items()}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "user", "user": user}],
            "contexts": [{"name": "default", "context": {"cluster": "local", "user": "user"}}],
            "current-context": "default",
        }
        # YAML, not JSON: readers of these files must cope with what the real distros write.
        write(path, yaml.safe_dump(config), 0o640)
        return path
