import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import paths
from harness.coordinator import Json
from harness.distros import K3S
from harness.node import Node
from harness.waiting import wait_for
from selftest.by_hand import assert_complains, put, start, two_nodes
from standin.flags import parse
from standin.k3s import datastore, known_flags

pytestmark = pytest.mark.skipif(K3S.kind == "real", reason="these expect the stand-in's messages")

CONFIG = "/etc/rancher/k3s/config.yaml"
SERVER_DIR = "/var/lib/rancher/k3s/server"
SECRETS = {"token": "for-servers", "agent-token": "for-agents"}
CONTRACT = paths.REPO.parent / "shared/contracts/k3s-flags.json"


@pytest.fixture(scope="module")
def nodes() -> Iterator[list[Node]]:
    with two_nodes(K3S) as nodes:
        yield nodes


@pytest.fixture
def client(nodes: list[Node]) -> Node:
    nodes[1].run("rm", "-rf", "/etc/rancher", SERVER_DIR)
    return nodes[1]


@pytest.fixture(scope="module")
def server(nodes: list[Node]) -> Node:
    put(nodes[0], CONFIG, json.dumps({"cluster-init": True, **SECRETS}))
    start(nodes[0], "k3s", "server", kind="notify")
    wait_for("its Node", lambda: nodes[0].succeeds("k3s", "kubectl", "get", "node/server"))
    return nodes[0]


def test_version(client: Node) -> None:
    assert client.run("k3s", "--version").stdout.split()[:3] == ["k3s", "version", K3S.version]


@pytest.mark.parametrize(
    ("command", "config", "complaint"),
    [
        ("agent", {"tls-san": ["a"]}, "flag provided but not defined: -tls-san"),
        ("server", {"clusterinit": True}, "flag provided but not defined: -clusterinit"),
        ("server", {"cluster-init": "yes"}, "invalid value"),
        ("server", {"node-label": ["node-role.kubernetes.io/worker=true"]}, "label"),
        ("server", {"node-taint": ["edge=true"]}, "invalid taint"),
        ("server", {"token": "abcdef.0123456789abcdef"}, "failed to normalize token"),
        ("server", {"token": f"K10{'0' * 64}::server:a"}, "CA hash does not match"),
        ("agent", {"token": "a", "server": "10.77.0.11:6443"}, "only https://"),
        ("server", {"token": "a", "server": "https://127.0.0.1:1"}, "refused"),
    ],
)
def test_bad_config(client: Node, command: str, config: Json, complaint: str) -> None:
    put(client, f"{CONFIG}.d/10-test.yaml", json.dumps(config))
    assert_complains(client, ["k3s", command], complaint)


def test_certificate_without_its_key(client: Node, server: Node) -> None:
    certificate = f"{SERVER_DIR}/tls/server-ca.crt"
    put(client, certificate, server.read(certificate))
    assert_complains(client, ["k3s", "server"], "half a key pair")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"token": "for-agents"}, "401"),
        ({"token": f"K10{'0' * 64}::server:for-servers"}, "CA hash does not match"),
        ({"cluster-domain": "other"}, "critical configuration value mismatch"),
    ],
)
def test_server_cannot_join(client: Node, server: Node, change: Json, complaint: str) -> None:
    put(client, CONFIG, json.dumps({"server": f"https://{server.ip}:6443", **SECRETS, **change}))
    assert_complains(client, ["k3s", "server"], complaint)


def test_server_cannot_take_a_members_name(client: Node, server: Node) -> None:
    put(client, CONFIG, json.dumps({"server": f"https://{server.ip}:6443", **SECRETS}))
    assert_complains(client, ["k3s", "server", "--node-name=server"], "duplicate node", exits=False)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"token": "for-servers"}, "401"),
        ({"token": f"K10{'0' * 64}::node:for-agents"}, "CA hash does not match"),
        ({"node-name": "server"}, "Node password rejected"),
    ],
)
def test_agent_keeps_trying(client: Node, server: Node, change: Json, complaint: str) -> None:
    ca_hash = hashlib.sha256(server.read(f"{SERVER_DIR}/tls/server-ca.crt").encode()).hexdigest()
    good = {"server": f"https://{server.ip}:6443", "token": f"K10{ca_hash}::node:for-agents"}
    put(client, CONFIG, json.dumps(good | change))
    assert_complains(client, ["k3s", "agent"], complaint, exits=False)


def test_only_ping_and_cacerts_are_open(server: Node) -> None:
    def status(path: str) -> str:
        url = f"https://localhost:6443{path}"
        return server.run("curl", "-sk", "-o/dev/null", "-w%{http_code}", url).stdout

    statuses = [status(path) for path in ("/ping", "/cacerts", "/readyz", "/v1-k3s/readyz")]
    assert statuses == ["200", "200", "401", "401"]


@pytest.mark.parametrize(
    ("on_disk", "argv", "mode"),
    [
        ([], "", "sqlite"),
        ([], "--server=https://a", "sqlite"),
        ([], "--cluster-init", "found"),
        ([], "--cluster-init --server=https://a --token=b", "join"),
        (["member/wal"], "--server=https://a --token=b", "resume"),
        (["member/wal", "tombstone"], "--server=https://a --token=b", "join"),
        (["member/wal", "tombstone"], "", "found"),
    ],
)
def test_when_it_founds(tmp_path: Path, on_disk: list[str], argv: str, mode: str) -> None:
    for name in on_disk:
        (tmp_path / "server/db/etcd" / name).mkdir(parents=True)
    flags = parse([f"--data-dir={tmp_path}", *argv.split()], known_flags.SERVER, {}, "{}")
    assert datastore.choose(flags) == mode


@pytest.mark.skipif(not CONTRACT.exists(), reason="../shared/contracts is not there")
def test_it_knows_the_flags_of_the_contract() -> None:
    flags = json.loads(CONTRACT.read_text())
    assert known_flags.SERVER.keys() == {flag["name"] for flag in flags if flag["server"]}
    assert known_flags.AGENT.keys() == {flag["name"] for flag in flags if flag["agent"]}


def test_a_snapshot_is_restored_only_with_its_token(server: Node, client: Node) -> None:
    assert_complains(client, ["k3s", "etcd-snapshot", "save"], "etcd datastore disabled")
    server.run("k3s", "etcd-snapshot", "save", "--etcd-snapshot-dir=/tmp/saved")
    encoded = server.run("sh", "-c", "base64 /tmp/saved/on-demand-server-*").stdout
    client.run("sh", "-c", "base64 -d >/tmp/snapshot", stdin=encoded)
    restore = ["k3s", "server", "--cluster-reset-restore-path=/tmp/snapshot"]
    reset = [*restore, "--cluster-reset"]

    assert_complains(client, restore, "--cluster-reset required")
    assert_complains(client, [*reset, "--server=https://server:6443"], "server URL is set")
    assert_complains(client, reset, "please pass --token")
    assert_complains(client, [*reset, "--token=another"], "encrypted with different token")
    client.run(*reset, f"--token={SECRETS['token']}")
    ca = f"{SERVER_DIR}/tls/server-ca.crt"
    assert client.read(ca) == server.read(ca)
