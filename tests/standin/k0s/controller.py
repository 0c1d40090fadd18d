"""`k0s controller`."""

import os
import socket
from dataclasses import replace

from standin import etcd, kine, network, pki, server
from standin.client import Client
from standin.control_plane import ControlPlane, service_hosts
from standin.flags import Flags
from standin.k0s import backup, config, join, leader, tokens, worker
from standin.k0s.config import Config
from standin.k0s.layout import RUN, Layout
from standin.kubelet import Kubelet, parse_taints
from standin.runtime import Fatal, await_success, serve_forever, uid_of, write

COMPONENTS = """
    applier-manager autopilot control-api coredns csr-approver endpoint-reconciler helm
    konnectivity-server kube-controller-manager kube-proxy kube-scheduler metrics-server
    network-provider node-role system-rbac update-prober windows-node worker-config
"""
CONTROL_PLANE_TAINT = "node-role.kubernetes.io/control-plane:NoSchedule"
START_SECONDS = 120


def has_joined(layout: Layout, spec: Config) -> bool:
    if spec.storage == "etcd":
        return (layout.etcd_data / "member/snap/db").exists()
    return (layout.pki / "ca.key").exists() and (layout.pki / "ca.crt").exists()


def ensure_service_key(layout: Layout) -> None:
    private, public = layout.pki / "sa.key", layout.pki / "sa.pub"
    if not pki.both_or_neither(private, public):
        key = pki.new_key()
        write(private, pki.key_pem(key), 0o640)
        write(public, pki.public_pem(key), 0o644)
    if public.read_text().split() != pki.public_pem(pki.load_key(private)).split():
        raise Fatal(f"{public} is not the PUBLIC KEY block of {private}")


def prepare(layout: Layout, spec: Config, *, alone: bool) -> ControlPlane:
    """Makes the certificates. Like k0s, it hands over the keys but leaves all modes alone."""
    ca = pki.Authority(layout.pki / "ca", "kubernetes-ca")
    pki.Authority(layout.pki / "front-proxy-ca", "kubernetes-front-proxy-ca")
    ensure_service_key(layout)
    uid = uid_of("kube-apiserver")
    for key in ("ca.key", "sa.key"):
        os.chown(layout.pki / key, uid, 0)
    layout.data.chmod(0o755)
    layout.pki.chmod(0o751)
    hosts = [spec.address, spec.external_host, *spec.sans, *network.addresses()]
    hosts += [socket.gethostname(), *service_hosts(spec.service_cidr)]
    return ControlPlane(
        folder=layout.pki,
        server_ca=ca,
        client_ca=ca,
        serving=ca.issue(layout.pki / "server", pki.subject("kubernetes"), hosts),
        service_key=layout.pki / "sa.key",
        service_public_key=layout.pki / "sa.pub",
        etcd=layout.etcd,
        port=spec.port,
        service_cidr=spec.service_cidr,
        alone=alone,
        uid=uid,
    )


def start_storage(layout: Layout, spec: Config, peer: Client | None) -> None:
    name = spec.etcd_args.get("name", socket.gethostname())
    address = spec.peer_address or network.first_address()
    joining = ""
    if peer and spec.storage == "etcd":
        joining = join.become_member(layout, peer, name, address)
    ca = pki.Authority(layout.pki / "etcd/ca", "etcd-ca")
    ca.issue(layout.pki / "apiserver-etcd-client", pki.subject("apiserver-etcd-client"))
    (layout.pki / "etcd").chmod(0o711)
    if spec.storage == "kine":
        kine.start(layout.sqlite, ca, layout.etcd)
    else:
        uid = uid_of("etcd")
        layout.etcd_data.mkdir(mode=0o700, exist_ok=True)
        restored = layout.etcd_data.rglob("*")
        for path in (layout.etcd_data, *restored, layout.pki / "etcd", ca.files.cert):
            os.chown(path, uid, 0)
        write(layout.own_peer_address, address)
        etcd.start(
            name=name,
            address=address,
            data=layout.etcd_data,
            client_ca=ca,
            peer_ca=ca,
            joining=joining,
            extra_args=spec.etcd_args,
            uid=uid,
        )
    layout.etcd.await_quorum(START_SECONDS)


def describe_kubelet(flags: Flags) -> Kubelet:
    node = worker.describe_kubelet(flags)
    is_tainted = not flags.is_on("single") and not flags.is_on("no-taints")
    return replace(
        node,
        labels={**node.labels, leader.ROLE_LABEL: "control-plane"},
        taints=node.taints + parse_taints([CONTROL_PLANE_TAINT] if is_tainted else []),
    )


def run(flags: Flags) -> None:
    layout, spec, node = Layout(flags), config.load(flags), describe_kubelet(flags)
    single, disabled = flags.is_on("single"), flags.comma_items("disable-components")
    for name in set(disabled) - set(COMPONENTS.split()):
        raise Fatal(f"unknown component {name}")

    backup.announce(flags.text("config", config.DEFAULT_PATH), spec)
    peer = None
    if not has_joined(layout, spec) and (token := tokens.read(flags)):
        peer = tokens.decode(token, tokens.CONTROLLER)
        join.fetch_authority(layout, peer)
    plane = prepare(layout, spec, alone=single or spec.storage == "kine")
    admin = replace(plane.admin, server=f"https://localhost:{spec.port}")
    admin.write_kubeconfig(layout.admin_kubeconfig, inline_identity=True)

    start_storage(layout, spec, peer)
    address = spec.address or network.first_address()
    plane.start_api_server({"advertise-address": address, **spec.api_args}, START_SECONDS)
    await_success("set up RBAC", lambda: leader.admit_bootstrap_tokens(admin), START_SECONDS)
    if not single and "control-api" not in disabled:
        server.serve("", spec.join_port, plane.serving, None, join.JoinApi(layout, admin).handle)
    if "kube-controller-manager" not in disabled:
        plane.start_controller_manager(spec.controller_manager_args)
    if "kube-scheduler" not in disabled:
        plane.start_scheduler(spec.scheduler_args)
    leader.start(layout, plane, disabled)

    if single or flags.is_on("enable-worker"):
        if not layout.kubelet_kubeconfig.exists():
            worker.enroll(layout, admin, node.name)
        direct = Client(f"https://[::1]:{spec.port}", admin.ca, layout.kubelet_identity)
        worker.start(layout, node, direct.write_kubeconfig(RUN / "kubelet-direct.conf"))
    serve_forever()
