"""An OIDC provider on the lab's loopback. Its page has a button for each person."""

import base64
import hashlib
import json
import secrets
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from harness import paths, servers
from harness.sandbox import Sandbox

ADDRESS = ("127.0.0.1", 8172)
ISSUER = "http://{}:{}".format(*ADDRESS)
CLIENT, SECRET = "muster", "client-secret"
GROUPS = {"admin@example.com": ["platform"], "reader@example.com": [], "guest@example.com": []}

Fields = dict[str, str]


def start(sandbox: Sandbox) -> None:
    servers.start(sandbox, __name__, [], paths.RUN / "oidc.log")


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _id_token(key: rsa.RSAPrivateKey, grant: Fields) -> str:
    email = grant["email"]
    claims = {"iss": ISSUER, "aud": CLIENT, "exp": int(time.time()) + 300, "nonce": grant["nonce"]}
    claims |= {"sub": email, "email": email, "email_verified": True, "groups": GROUPS[email]}
    signed = ".".join(_encode(json.dumps(part).encode()) for part in ({"alg": "RS256"}, claims))
    return f"{signed}.{_encode(key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"


def serve() -> None:
    key = rsa.generate_private_key(65537, 2048)
    modulus = _encode(key.public_key().public_numbers().n.to_bytes(256))
    documents: dict[str, object] = {
        "/.well-known/openid-configuration": {
            "issuer": ISSUER,
            "authorization_endpoint": f"{ISSUER}/authorize",
            "token_endpoint": f"{ISSUER}/token",
            "jwks_uri": f"{ISSUER}/keys",
        },
        "/keys": {"keys": [{"kty": "RSA", "n": modulus, "e": "AQAB"}]},
    }
    login = f"Basic {base64.b64encode(f'{CLIENT}:{SECRET}'.encode()).decode()}"
    grants: dict[str, Fields] = {}

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status: int, headers: Fields, body: str = "") -> None:
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

        def answer_json(self, status: int, document: object) -> None:
            self.answer(status, {"Content-Type": "application/json"}, json.dumps(document))

        def do_GET(self) -> None:
            if self.path.startswith("/authorize?"):
                buttons = "".join(f"<button name=email value={it}>{it}</button>" for it in GROUPS)
                self.answer(200, {"Content-Type": "text/html"}, f"<form method=post>{buttons}")
            else:
                self.answer_json(200 if self.path in documents else 404, documents.get(self.path))

        def do_POST(self) -> None:
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            if self.path == "/token":
                self.redeem(form)
            else:
                self.grant(dict(parse_qsl(urlsplit(self.path).query)) | form)

        def grant(self, asked: Fields) -> None:
            code = secrets.token_hex(8)
            grants[code] = asked
            result = urlencode({"code": code, "state": asked["state"]})
            self.answer(303, {"Location": f"{asked['redirect_uri']}?{result}"})

        def redeem(self, form: Fields) -> None:
            grant = grants.pop(form["code"], {})
            challenge = _encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            expected = (login, grant.get("redirect_uri"), grant.get("code_challenge"))
            if (self.headers["Authorization"], form["redirect_uri"], challenge) == expected:
                self.answer_json(200, {"id_token": _id_token(key, grant)})
            else:
                self.answer_json(400, {"error": "invalid_grant"})

    servers.run(ThreadingHTTPServer(ADDRESS, Handler))


if __name__ == "__main__":
    serve()
