"""Tokens in their short and secure forms."""

import hashlib
import re
from dataclasses import dataclass

from standin.client import Client, b64
from standin.runtime import Failure, Fatal

BOOTSTRAP = re.compile(r"[a-z0-9]{6}\.[a-z0-9]{16}")
SECURE = re.compile(r"K10([0-9a-f]{64})?::(?:([^:]+):)?(.+)")


def ca_hash(pem: str) -> str:
    return hashlib.sha256(pem.encode()).hexdigest()


@dataclass(frozen=True)
class Token:
    ca_hash: str
    user: str
    password: str

    @staticmethod
    def parse(text: str) -> "Token":
        if text and not text.startswith("K10"):
            return Token("", "", text)
        if not (match := SECURE.fullmatch(text)):
            raise Failure("invalid token format")
        return Token(match[1] or "", match[2] or "", match[3])

    def check(self, ca: str) -> None:
        if self.ca_hash and self.ca_hash != ca_hash(ca):
            raise Failure(
                "token CA hash does not match the Cluster CA certificate hash: "
                f"{self.ca_hash} != {ca_hash(ca)}"
            )

    def connect(self, url: str, user: str) -> Client:
        """Fetches the server's CA, checks it, and returns a client that trusts it."""
        ca = Client(url, None).text("/cacerts")
        self.check(ca)
        is_bootstrap = BOOTSTRAP.fullmatch(self.password)
        credential = f"Bearer {self.password}" if is_bootstrap else basic(user, self.password)
        return Client(url, ca, headers={"Authorization": credential})


def basic(user: str, password: str) -> str:
    return f"Basic {b64(f'{user}:{password}')}"


def password_of(text: str, user: str) -> str:
    """Reads a server's own `token` (user `server`) or `agent-token` (user `node`)."""
    token = Token.parse(text)
    if token.user not in ("", user) or BOOTSTRAP.fullmatch(token.password):
        raise Fatal(
            f"failed to normalize token; must be K10<CA-HASH>::{user}:<PASSWORD> or <PASSWORD>"
        )
    return token.password
