"""The secrets that all servers share, and the rule that the datastore's copy wins."""

import json
import secrets
import time

from standin import kine, pki
from standin.client import Json, Refused, b64
from standin.etcd import Etcd
from standin.flags import Flags
from standin.k3s import config
from standin.k3s.external import ExternalEtcd
from standin.k3s.tokens import Token, ca_hash, password_of
from standin.runtime import Fatal, log, write

AUTHORITIES = ("server-ca", "client-ca", "request-header-ca", "etcd/server-ca", "etcd/peer-ca")
FILES = [
    *(f"tls/{stem}.{ending}" for stem in AUTHORITIES for ending in ("crt", "key")),
    "tls/service.key",
    "cred/passwd",
]
CLOCK_TOLERANCE = 3
KEY = "/bootstrap/standin"


class Bootstrap:
    def __init__(self, flags: Flags) -> None:
        self._flags = flags
        self.folder = config.data_dir(flags) / "server"
        self._stored = self.folder / "db/bootstrap.json"
        saved = self.folder / "token"
        self.token = config.secret(flags, "token") or (
            saved.read_text().strip() if saved.exists() else secrets.token_hex(16)
        )
        self.server_password = password_of(self.token, "server")
        agent_token = config.secret(flags, "agent-token")
        self.agent_password = (
            password_of(agent_token, "node") if agent_token else self.server_password
        )

    def authority(self, stem: str) -> pki.Authority:
        return pki.Authority(self.folder / "tls" / stem, f"k3s-{stem}")

    def export(self) -> Json:
        return {name: (self.folder / name).read_text() for name in FILES}

    def download(self, url: str) -> None:
        """Takes the cluster's set in place of whatever is on disk."""
        peer = Token.parse(self.token).connect(url, "server")
        self._compare_settings(url)
        for name, content in peer.call("/v1-k3s/server-bootstrap").items():
            write(self.folder / name, content)

    def _compare_settings(self, url: str) -> None:
        try:
            theirs = Token("", "", self.agent_password).connect(url, "node").call("/v1-k3s/config")
        except Refused as error:
            if error.status != 401:
                raise
            log("warning", f"Skipping cluster configuration validation: {error}")
            return
        ours = config.critical(self._flags)
        if differing := [name for name in ours if ours[name] != theirs[name]]:
            raise Fatal(f"critical configuration value mismatch between servers: {differing}")

    def share_through(self, datastore: ExternalEtcd) -> None:
        """The first server leaves its set there, and later ones take it."""
        if shared := datastore.load_bootstrap():
            write(self._stored, shared)
        self.restore()
        self.complete()
        if not shared:
            datastore.save_bootstrap(self._stored.read_text())

    def store_in(self, datastore: Etcd) -> None:
        """So that a snapshot holds the set."""
        if not datastore.read(KEY):
            datastore.put([(b64(KEY), b64(self._stored.read_text()))])

    def reset_from(self, datastore: Etcd) -> None:
        """After a restore the datastore's set wins, however new the files are."""
        stored = datastore.read(KEY)
        if json.loads(stored)["password"] == self.server_password:
            for name in FILES:
                (self.folder / name).unlink(missing_ok=True)
        write(self._stored, stored)
        self.restore()

    def restore(self) -> None:
        """Brings the files in line with the datastore, if there is one yet."""
        if not self._stored.exists() and (found := kine.read(self.folder / "db/state.db", KEY)):
            write(self._stored, found)
        if not self._stored.exists():
            return
        stored = json.loads(self._stored.read_text())
        if stored["password"] != self.server_password:
            raise Fatal("bootstrap data already found and encrypted with different token")
        for name, content in stored["files"].items():
            path = self.folder / name
            if path.exists() and path.read_text() == content:
                continue
            if path.exists() and path.stat().st_mtime >= stored["time"] + CLOCK_TOLERANCE:
                raise Fatal(f"{path} newer than datastore and could cause a cluster outage")
            write(path, content)

    def complete(self) -> None:
        """Creates what is missing, and hands the set to the datastore."""
        for stem in AUTHORITIES:
            self.authority(stem)
        service_key = self.folder / "tls/service.key"
        if not service_key.exists():
            write(service_key, pki.key_pem(pki.new_key()))
        pki.load_key(service_key)
        write(
            self.folder / "cred/passwd",
            f"{self.agent_password},node,node,k3s:agent\n"
            f"{self.server_password},server,server,k3s:server\n",
        )
        ca = (self.folder / "tls/server-ca.crt").read_text()
        Token.parse(self.token).check(ca)
        prefix = f"K10{ca_hash(ca)}::"
        for name in ("token", "node-token"):
            write(self.folder / name, f"{prefix}server:{self.server_password}\n")
        write(self.folder / "agent-token", f"{prefix}node:{self.agent_password}\n")
        if not self._stored.exists():
            stored = {"password": self.server_password, "files": self.export(), "time": time.time()}
            write(self._stored, json.dumps(stored))
