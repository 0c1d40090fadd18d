"""Join tokens: a kubeconfig, compressed and in base64."""

import base64
import gzip
import zlib
from pathlib import Path

import yaml

from standin.client import Client, unb64
from standin.flags import Flags
from standin.runtime import Fatal

WORKER = "kubelet-bootstrap"
CONTROLLER = "controller-bootstrap"


def read(flags: Flags) -> str:
    """The token of the command line, or an empty string."""
    if file := flags.text("token-file"):
        if flags.positional:
            raise Fatal("you can only pass one token argument")
        return Path(file).read_text()
    return "".join(flags.positional)


def decode(token: str, role: str) -> Client:
    """A client of the server that the token names, with the token's credential."""
    try:
        packed = base64.b64decode(token.replace("\n", "").replace("\r", ""), validate=True)
        config = yaml.safe_load(gzip.decompress(packed))
        [context] = (entry["context"] for entry in config["contexts"])
        cluster = {c["name"]: c["cluster"] for c in config["clusters"]}[context["cluster"]]
        user = {u["name"]: u["user"] for u in config["users"]}[context["user"]]
        if config["current-context"] != config["contexts"][0]["name"]:
            raise ValueError("current-context names no context")
        client = Client(
            cluster["server"],
            unb64(cluster["certificate-authority-data"]),
            headers={"Authorization": f"Bearer {user['token']}"},
        )
    except (
        ValueError,
        KeyError,
        TypeError,
        OSError,
        EOFError,
        zlib.error,
        yaml.YAMLError,
    ) as error:
        raise Fatal(f"failed to decode join token: {error}") from error
    if context["user"] != role:
        raise Fatal(f"wrong token type {context['user']}, expected type: {role}")
    return client


def pauses(first: float, longest: float = 256) -> list[float]:
    """k0s makes ten tries, with doubling pauses between them."""
    return [min(first * 2**n, longest) for n in range(9)]
