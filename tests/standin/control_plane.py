"""The real API server, controller manager and scheduler."""

import ipaddress
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from standin.client import Client
from standin.etcd import CLIENT_URL, Etcd
from standin.pki import Authority, Pair, subject
from standin.runtime import await_success, supervise

LEADER_LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager"


def service_hosts(service_cidr: str) -> list[str]:
    """The names that every API server's certificate covers."""
    first = ipaddress.ip_network(service_cidr, strict=False)[1]
    return ["127.0.0.1", "::1", "localhost", "kubernetes", "kubernetes.default.svc", str(first)]


@dataclass(frozen=True)
class ControlPlane:
    folder: Path
    server_ca: Authority
    client_ca: Authority
    serving: Pair
    service_key: Path
    service_public_key: Path
    etcd: Etcd
    port: int
    service_cidr: str
    alone: bool
    uid: int = 0

    def client(self, stem: str, user: str, *groups: str) -> Client:
        identity = self.client_ca.issue(self.folder / stem, subject(user, groups))
        ca = self.server_ca.files.cert.read_text()
        return Client(f"https://127.0.0.1:{self.port}", ca, identity)

    @cached_property
    def admin(self) -> Client:
        return self.client("client-admin", "system:admin", "system:masters")

    def start_api_server(self, extra_args: Mapping[str, str], seconds: int) -> None:
        to_kubelet = self.admin.identity
        assert to_kubelet
        args = {
            "secure-port": self.port,
            "tls-cert-file": self.serving.cert,
            "tls-private-key-file": self.serving.key,
            "client-ca-file": self.client_ca.files.cert,
            "anonymous-auth": "false",
            "authorization-mode": "Node,RBAC",
            "enable-admission-plugins": "NodeRestriction",
            "enable-bootstrap-token-auth": "true",
            "allow-privileged": "true",
            "etcd-servers": CLIENT_URL,
            "etcd-cafile": self.etcd.ca,
            "etcd-certfile": self.etcd.identity.cert,
            "etcd-keyfile": self.etcd.identity.key,
            "kubelet-client-certificate": to_kubelet.cert,
            "kubelet-client-key": to_kubelet.key,
            "kubelet-preferred-address-types": "InternalIP",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": self.service_public_key,
            "service-account-signing-key-file": self.service_key,
            "service-cluster-ip-range": self.service_cidr,
        }
        supervise("kube-apiserver", {**args, **extra_args}, self.uid)
        await_success("reach the API server", lambda: self.admin.text("/readyz"), seconds)

    def start_controller_manager(self, extra_args: Mapping[str, str]) -> None:
        args = {
            "controllers": "*,tokencleaner",
            "cluster-signing-cert-file": self.client_ca.files.cert,
            "cluster-signing-key-file": self.client_ca.files.key,
            "root-ca-file": self.server_ca.files.cert,
            "service-account-private-key-file": self.service_key,
        }
        self._start_component("kube-controller-manager", {**args, **extra_args})

    def start_scheduler(self, extra_args: Mapping[str, str]) -> None:
        self._start_component("kube-scheduler", extra_args)

    def _start_component(self, program: str, extra_args: Mapping[str, object]) -> None:
        client = self.client(program, f"system:{program}", "system:masters")
        args = {
            "kubeconfig": client.write_kubeconfig(self.folder / f"{program}.conf"),
            "secure-port": 0,
            "leader-elect": str(not self.alone).lower(),
        }
        supervise(program, {**args, **extra_args}, self.uid)

    def is_leader(self) -> bool:
        """Follows the controller manager's election instead of holding another."""
        if self.alone:
            return True
        lease = self.admin.find(LEADER_LEASE)
        holder = lease["spec"].get("holderIdentity", "") if lease else ""
        return bool(holder.startswith(f"{socket.gethostname()}_"))
