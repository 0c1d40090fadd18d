"""A member of a real etcd cluster."""

import base64
import json
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from standin.client import Client, Json, b64
from standin.pki import Authority, Pair, subject
from standin.runtime import Failure, Fatal, as_flags, await_success, not_modeled, supervise

CLIENT_URL = "https://127.0.0.1:2379"
ALL_KEYS = {"key": "AA==", "range_end": "AA=="}
PUTS_AT_ONCE = 50


def peer_url(address: str) -> str:
    return f"https://{address}:2380"


@dataclass(frozen=True)
class Etcd:
    """The local member, as its clients see it."""

    ca: Path
    identity: Pair

    def _text(self, path: str, **body: object) -> str:
        return Client(CLIENT_URL, self.ca.read_text(), self.identity).text(path, "POST", body)

    def _call(self, path: str, **body: object) -> Json:
        return dict(json.loads(self._text(path, **body)))

    def save_snapshot(self, file: Path) -> None:
        parts = [json.loads(line) for line in self._text("/v3/maintenance/snapshot").splitlines()]
        if not all("result" in part for part in parts):
            raise Failure(f"the snapshot broke off: {parts[-1]}")
        file.touch(0o600)
        file.write_bytes(b"".join(base64.b64decode(part["result"]["blob"]) for part in parts))

    def read(self, key: str) -> str:
        [pair] = self._call("/v3/kv/range", key=b64(key)).get("kvs", [{}])
        return base64.b64decode(pair.get("value", "")).decode()

    def changes(self, since: int) -> tuple[int, list[Json]]:
        """The present revision, and what has been written after `since`."""
        found = self._call("/v3/kv/range", **ALL_KEYS, min_mod_revision=since + 1)
        return int(found["header"]["revision"]), list(found.get("kvs", []))

    def keys(self) -> set[str]:
        found = self._call("/v3/kv/range", **ALL_KEYS, keys_only=True)
        return {pair["key"] for pair in found.get("kvs", [])}

    def put(self, pairs: list[tuple[str, str]]) -> None:
        """Keys and values in base64."""
        for first in range(0, len(pairs), PUTS_AT_ONCE):
            batch = pairs[first : first + PUTS_AT_ONCE]
            self._call(
                "/v3/kv/txn", success=[{"requestPut": {"key": k, "value": v}} for k, v in batch]
            )

    def await_quorum(self, seconds: int) -> None:
        """A learner refuses this read too, so it also waits for promotion."""
        await_success("reach etcd", lambda: self._call("/v3/kv/range", key="AA=="), seconds)

    def members(self) -> list[Json]:
        return list(self._call("/v3/cluster/member/list")["members"])

    def add(self, name: str, url: str, *, learner: bool) -> str:
        """Returns the newcomer's `initial-cluster`."""
        members = self.members()
        # A newcomer that was added but never ran has no name yet, and may ask again.
        if not any(url in m["peerURLs"] and "name" not in m for m in members):
            added = self._call("/v3/cluster/member/add", peerURLs=[url], isLearner=learner)
            members = added["members"]
        named = ((name if url in m["peerURLs"] else m.get("name", m["ID"]), m) for m in members)
        return ",".join(f"{member_name}={m['peerURLs'][0]}" for member_name, m in named)

    def promote(self, member: Json) -> None:
        self._call("/v3/cluster/member/promote", ID=member["ID"])

    def remove(self, member: Json) -> None:
        self._call("/v3/cluster/member/remove", ID=member["ID"])


def start(
    *,
    name: str,
    address: str,
    data: Path,
    client_ca: Authority,
    peer_ca: Authority,
    joining: str = "",
    extra_args: Mapping[str, str],
    uid: int = 0,
) -> None:
    """With no data, no `joining` and no `initial-cluster`, etcd founds a cluster of its own."""
    folder = client_ca.files.cert.parent
    serving = client_ca.issue(folder / "server", subject("etcd-server"), ["127.0.0.1"])
    peer = peer_ca.issue(folder / "peer", subject("etcd-peer"), [address])
    args = {
        "name": name,
        "data-dir": data,
        "log-level": "warn",
        "listen-client-urls": CLIENT_URL,
        "advertise-client-urls": CLIENT_URL,
        "client-cert-auth": "true",
        "trusted-ca-file": client_ca.files.cert,
        "cert-file": serving.cert,
        "key-file": serving.key,
        "listen-peer-urls": peer_url(address),
        "initial-advertise-peer-urls": peer_url(address),
        "peer-client-cert-auth": "true",
        "peer-trusted-ca-file": peer_ca.files.cert,
        "peer-cert-file": peer.cert,
        "peer-key-file": peer.key,
    }
    if joining:
        args |= {"initial-cluster": joining, "initial-cluster-state": "existing"}
    supervise("etcd", {**args, **extra_args}, uid)


def restore(snapshot: Path, data: Path, name: str, address: str) -> None:
    """Makes the data of a one-member cluster, with the library that the distros use."""
    if not (tool := shutil.which("etcdutl") or shutil.which("etcdctl")):
        raise not_modeled("a restore on a node without the package etcd-client")
    url = peer_url(address)
    args = {
        "data-dir": data,
        "name": name,
        "initial-cluster": f"{name}={url}",
        "initial-advertise-peer-urls": url,
    }
    command = [tool, "snapshot", "restore", str(snapshot), *as_flags(args)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Fatal(done.stderr.strip().splitlines()[-1])
