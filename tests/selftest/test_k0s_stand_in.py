"""With MUSTER_LAB_K0S set, these run on the real k0s and so check the stand-in's claims."""

import base64
import gzip
import json
from collections.abc import Iterator

import pytest

from harness.coordinator import Json
from harness.distros import K0S
from harness.node import Node
from harness.waiting import wait_for
from selftest.by_hand import assert_complains, put, start, two_nodes
from standin import pki
from standin.client import b64

stricter = pytest.mark.skipif(K0S.kind == "real", reason="the real k0s lets this pass")

SECRET = "0123456789abcdef"
PKI = "/var/lib/k0s/pki"
NLLB = {"nodeLocalLoadBalancing": {"enabled": True}}


def config(spec: Json) -> str:
    return json.dumps(
        {"apiVersion": "k0s.k0sproject.io/v1beta1", "kind": "ClusterConfig", "spec": spec}
    )


def token(url: str, ca: str, user: str, token_id: str) -> str:
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [
            {"name": "k0s", "cluster": {"server": url, "certificate-authority-data": b64(ca)}}
        ],
        "users": [{"name": user, "user": {"token": f"{token_id}.{SECRET}"}}],
        "contexts": [{"name": "k0s", "context": {"cluster": "k0s", "user": user}}],
        "current-context": "k0s",
    }
    return base64.b64encode(gzip.compress(json.dumps(kubeconfig).encode())).decode()


def token_manifest(token_id: str, usage: str) -> str:
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "bootstrap.kubernetes.io/token",
            "metadata": {"name": f"bootstrap-token-{token_id}", "namespace": "kube-system"},
            "data": {"token-id": b64(token_id), "token-secret": b64(SECRET), usage: b64("true")},
        }
    )


def join_status(server: Node, credential: str) -> str:
    curl = ["curl", "-sk", "-o/dev/null", "-w%{http_code}", f"-HAuthorization: Bearer {credential}"]
    return server.run(*curl, "https://localhost:9443/v1beta1/ca", check=False).stdout


@pytest.fixture(scope="module")
def nodes() -> Iterator[list[Node]]:
    with two_nodes(K0S) as nodes:
        yield nodes


@pytest.fixture
def client(nodes: list[Node]) -> Node:
    nodes[1].run("rm", "-rf", PKI, "/etc/k0s/k0s.yaml")
    return nodes[1]


@pytest.fixture(scope="module")
def server(nodes: list[Node]) -> Node:
    node = nodes[0]
    put(node, "/etc/k0s/k0s.yaml", config(K0S.offline_config))
    for file, token_id, usage in [
        ("stack/a.yaml", "worker", "usage-bootstrap-authentication"),
        ("stack/b.yml", "unread", "usage-controller-join"),
        ("stack/c.yaml", "contro", "usage-controller-join"),
    ]:
        put(node, f"/var/lib/k0s/manifests/{file}", token_manifest(token_id, usage))
    start(node, "k0s", "controller", *K0S.offline_controller_flags)
    wait_for("the token to work", lambda: join_status(node, f"contro.{SECRET}") == "200", 120)
    return node


def test_version(client: Node) -> None:
    assert client.run("k0s", "version").stdout == f"{K0S.version}\n"


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [
        ("controller --enable-workers", "unknown flag: --enable-workers"),
        ("worker --single", "unknown flag: --single"),
        ("controller --disable-components=traefik", "unknown component traefik"),
        ("etcd leave --datadir=/var/lib/k0s", "unknown flag: --datadir"),
        ("worker not-a-token", "failed to decode"),
        pytest.param("worker --labels=node-role.kubernetes.io/a=b", "label", marks=stricter),
        pytest.param("worker --taints=edge", "invalid taint", marks=stricter),
    ],
)
def test_bad_command_line(client: Node, argv: str, complaint: str) -> None:
    assert_complains(client, ["k0s", *argv.split()], complaint)


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"netwrok": {}}, 'unknown field "netwrok"'),
        ({"api": {"port": "6443"}}, "cannot unmarshal"),
        ({"api": {"externalAddress": "api.lab.test"}, "network": NLLB}, "node-local load"),
        ({"network": {"provider": "flannel"}}, "flannel"),
        pytest.param({"api": {"adress": "10.0.0.1"}}, 'unknown field "adress"', marks=stricter),
    ],
)
def test_bad_config(client: Node, spec: Json, complaint: str) -> None:
    put(client, "/etc/k0s/k0s.yaml", config(spec))
    assert_complains(client, ["k0s", "config", "validate", "-c", "/etc/k0s/k0s.yaml"], complaint)


@stricter
@pytest.mark.parametrize(
    ("key", "complaint"),
    [
        (None, "half a key pair"),
        ("garbage", "not an unencrypted PEM"),
        (pki.key_pem(pki.new_key()), "is not the key of"),
    ],
    ids=["missing", "garbage", "another"],
)
def test_bad_ca_key(client: Node, server: Node, key: str | None, complaint: str) -> None:
    put(client, f"{PKI}/ca.crt", server.read(f"{PKI}/ca.crt"))
    if key:
        put(client, f"{PKI}/ca.key", key)
    assert_complains(client, ["k0s", "controller"], complaint)


def test_ca_that_the_api_server_cannot_read(client: Node, server: Node) -> None:
    for file in (f"{PKI}/ca.crt", f"{PKI}/ca.key"):
        put(client, file, server.read(file))
        client.run("chmod", "600", file)
    client.run("useradd", "--system", "kube-apiserver")
    assert_complains(client, ["k0s", "controller", "--single"], "ca.crt: permission", exits=False)


@pytest.mark.parametrize(
    "credential", [f"contro.{'x' * 16}", f"worker.{SECRET}", f"unread.{SECRET}"]
)
def test_join_api_refuses(server: Node, credential: str) -> None:
    assert join_status(server, credential) == "401"


def test_token_of_the_other_role(client: Node, server: Node) -> None:
    ca = server.read(f"{PKI}/ca.crt")
    workers = token(f"https://{server.ip}:6443", ca, "kubelet-bootstrap", "worker")
    assert_complains(client, ["k0s", "controller", workers], "wrong token type")


def test_token_with_another_ca(client: Node, server: Node) -> None:
    ca = server.read(f"{PKI}/etcd/ca.crt")
    joining = token(f"https://{server.ip}:9443", ca, "controller-bootstrap", "contro")
    complaint = "certificate (verify failed|signed by unknown authority)"
    assert_complains(client, ["k0s", "controller", "--debug", joining], complaint, exits=False)


def test_member_list_and_leave(server: Node) -> None:
    listed = json.loads(server.run("k0s", "etcd", "member-list").stdout)
    assert listed == {"members": {"server": f"https://{server.ip}:2380"}}
    unknown = server.run("k0s", "etcd", "leave", "--peer-address=10.77.0.99", check=False)
    assert unknown.returncode == 1
    assert "peer not found" in unknown.stderr


def test_backup_needs_a_folder_and_a_running_controller(client: Node) -> None:
    client.run("mkdir", "-p", "/var/lib/k0s")
    assert_complains(client, ["k0s", "backup", "--save-path=/none"], "save-path directory")
    assert_complains(client, ["k0s", "backup", "--save-path=/tmp"], "unable to detect cluster")


def test_restore_needs_a_config_a_stopped_k0s_and_no_etcd_data(server: Node, client: Node) -> None:
    server.run("sh", "-c", "k0s backup --save-path=- >/tmp/backup.tgz")
    names = server.run("tar", "-tf", "/tmp/backup.tgz").stdout.split()
    assert names[0] == "etcd-snapshot.db"
    assert {"pki/ca.key", "k0s.yaml"} <= set(names)
    restore = ["k0s", "restore", "--config-out=/tmp/k0s.yaml", "--data-dir=/var/lib/restored"]
    assert "k0s seems to be running" in server.run(*restore, "/tmp/backup.tgz", check=False).stderr

    encoded = server.run("base64", "/tmp/backup.tgz").stdout
    client.run("sh", "-c", "base64 -d >/tmp/backup.tgz", stdin=encoded)
    client.run("tar", "-czf", "/tmp/other.tgz", "-C/etc", "passwd")
    assert_complains(client, [*restore, "/tmp/other.tgz"], "backed-up configuration file")
    client.run(*restore, "/tmp/backup.tgz")
    assert client.succeeds("test", "-d", "/var/lib/restored/etcd/member/wal")
    assert_complains(client, [*restore, "/tmp/backup.tgz"], "not empty")
