"""A member of a real etcd cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from standin.client import Client, Json
from standin.pki import Authority, Pair, subject
from standin.runtime import await_success, supervise

CLIENT_URL = "https://127.0.0.1:2379"


def peer_url(address: str) -> str:
    return f"https://{address}:2380"


@dataclass(frozen=True)
class Etcd:
    """The local member, as its clients see it."""

    ca: Path
    identity: Pair

    def _call(self, path: str, **body: object) -> Json:
        return Client(CLIENT_URL, self.ca.read_text(), self.identity).call(path, "POST", body)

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


def start_as_sqlite(database: Path, ca: Authority) -> None:
    """Stands in for kine: the file marks the choice, and a loopback etcd holds the data."""
    database.parent.mkdir(parents=True, exist_ok=True)
    database.touch()
    data = database.with_name(f"{database.name}-etcd")
    start(name="sqlite", address="127.0.0.1", data=data, client_ca=ca, peer_ca=ca, extra_args={})
