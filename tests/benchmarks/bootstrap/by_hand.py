"""The floor: binary, CAs, tokens, configs and services are in place, and only need starting."""

import base64
import gzip
import json
import re
import shutil
from contextlib import closing
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from benchmarks.bootstrap.judge import API_PORT, INTERVAL, Api
from benchmarks.bootstrap.machines import Machines, on_each, put
from harness import paths
from harness.cluster import READY_SECONDS
from harness.node import Node
from harness.waiting import wait_for

PKI = "/var/lib/k0s/pki"
TOKEN = "/etc/k0s/k0stoken"
CAS = {"ca": "kubernetes-ca", "etcd/ca": "etcd-ca", "front-proxy-ca": "kubernetes-front-proxy-ca"}


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def make_pki() -> dict[str, str]:
    """P-256, like muster's."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    public = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    files = {"sa.key": _pem(key), "sa.pub": public}
    for stem, common_name in CAS.items():
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])
        span = (now - timedelta(hours=1), now + timedelta(days=3650))
        signs_certificates = x509.KeyUsage(*(bit in (0, 5) for bit in range(9)))
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), 1, *span)
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .add_extension(signs_certificates, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .sign(key, hashes.SHA256())
        )
        files |= {f"{stem}.key": _pem(key), f"{stem}.crt": certificate.public_bytes(Encoding.PEM)}
    return {name: pem.decode() for name, pem in files.items()}


class ByHand:
    def __init__(self, machines: Machines) -> None:
        self._machines, self._distro = machines, machines.lab.distro
        self._pki = make_pki()
        for node in machines.all:
            # Beside the data, since a running node's overlay must not be changed from outside.
            shutil.copy(self._distro.binary(paths.RUN), node.disk.folder / "var-lib/k0s-binary")
            node.run("install", "/var/lib/k0s-binary", "/usr/local/bin/k0s")
            node.run("rm", "/var/lib/k0s-binary")
        on_each(machines.controllers, self._prepare_controller)
        self._token, secret = self._mint_token(machines.controllers[0])
        for node in machines.controllers:
            put(node, "/var/lib/k0s/manifests/tokens/worker.yaml", secret)
        for node in machines.workers:
            put(node, TOKEN, self._token)
            node.run("k0s", "install", "worker", f"--token-file={TOKEN}")

    def _prepare_controller(self, node: Node) -> None:
        """Several found the cluster together, which is the quickest way."""
        for name, pem in self._pki.items():
            put(node, f"{PKI}/{name}", pem, 0o640 if name.endswith(".key") else 0o644)
        members = ",".join(f"{it.name}=https://{it.ip}:2380" for it in self._machines.controllers)
        founding = {"name": node.name, "initial-cluster": members}
        storage = {"type": "etcd", "etcd": {"peerAddress": node.ip, "extraArgs": founding}}
        spec = self._distro.offline_config | {"api": {"address": node.ip}, "storage": storage}
        head = {"apiVersion": "k0s.k0sproject.io/v1beta1", "kind": "ClusterConfig"}
        put(node, "/etc/k0s/k0s.yaml", json.dumps(head | {"spec": spec}))
        flags = ["--enable-worker", "--no-taints", *self._distro.offline_controller_flags]
        node.run("k0s", "install", "controller", *flags)

    @staticmethod
    def _mint_token(node: Node) -> tuple[str, str]:
        """The workers' token, and the Secret that makes it valid."""
        options = [f"--cert={PKI}/ca.crt", f"--url=https://{node.ip}:{API_PORT}", "--out=/root"]
        node.run("k0s", "token", "pre-shared", "--role=worker", *options)
        token, secret = ("cat /root/token_*", "cat /root/bootstrap-token-*.yaml")
        return node.run("sh", "-c", token).stdout, node.run("sh", "-c", secret).stdout

    def _start(self, node: Node) -> None:
        node.run("systemctl", "start", self._machines.unit(node))

    def bootstrap(self) -> None:
        on_each(self._machines.controllers, self._start)
        if not self._machines.workers:
            return
        # Started sooner, a worker would back off.
        kubeconfig = gzip.decompress(base64.b64decode(self._token)).decode()
        [bearer] = re.findall(r"token: (\S+)", kubeconfig)
        requests = "/apis/certificates.k8s.io/v1/certificatesigningrequests?limit=1"
        with closing(Api(self._machines, bearer)) as api:
            wait_for("the token to work", lambda: api.get(requests), READY_SECONDS, INTERVAL)
        on_each(self._machines.workers, self._start)
