"""`k3s server`."""

import socket
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from standin import pki
from standin.client import Refused
from standin.control_plane import ControlPlane, service_hosts
from standin.etcd import Etcd
from standin.flags import Flags, component_args
from standin.k3s import agent, config, datastore, helm
from standin.k3s.bootstrap import Bootstrap
from standin.k3s.external import ExternalEtcd
from standin.k3s.node_controller import MEMBER, NodeController
from standin.k3s.supervisor import Supervisor
from standin.manifests import Applier
from standin.runtime import await_success, notify_ready, repeat, serve_forever
from standin.server import serve

ADMIN_KUBECONFIG = "/etc/rancher/k3s/k3s.yaml"
API_SERVER_PORT = 6444


def advertised_address(flags: Flags) -> str:
    fallback = flags.comma_items("node-external-ip") or config.node_ips(flags)
    return flags.text("advertise-address") or fallback[0]


def prepare(flags: Flags, bootstrap: Bootstrap, node: str, *, alone: bool) -> ControlPlane:
    tls = bootstrap.folder / "tls"
    server_ca, etcd_ca = bootstrap.authority("server-ca"), bootstrap.authority("etcd/server-ca")
    service_cidr = (flags.comma_items("service-cidr") or ["10.43.0.0/16"])[0]
    hosts = [node, socket.gethostname(), advertised_address(flags), *config.node_ips(flags)]
    hosts += flags.comma_items("node-external-ip") + flags.comma_items("tls-san")
    hosts += service_hosts(service_cidr)
    return ControlPlane(
        folder=tls,
        server_ca=server_ca,
        client_ca=bootstrap.authority("client-ca"),
        serving=server_ca.issue(tls / "serving-kube-apiserver", pki.subject("k3s"), hosts),
        service_key=tls / "service.key",
        service_public_key=tls / "service.key",
        etcd=Etcd(etcd_ca.files.cert, etcd_ca.issue(tls / "etcd/client", pki.subject("client"))),
        port=API_SERVER_PORT,
        service_cidr=service_cidr,
        alone=alone,
    )


def write_kubeconfigs(flags: Flags, plane: ControlPlane, url: str) -> Path:
    path = Path(flags.text("write-kubeconfig", ADMIN_KUBECONFIG))
    replace(plane.admin, server=url).write_kubeconfig(path, inline_identity=True)
    path.chmod(int(flags.text("write-kubeconfig-mode", "600"), 8))
    credentials = plane.folder.with_name("cred") / "admin.kubeconfig"
    return plane.admin.write_kubeconfig(credentials, ca_file=plane.server_ca.files.cert)


def promote_learners(etcd: Etcd) -> None:
    for member in etcd.members():
        if member.get("isLearner"):
            with suppress(Refused):  # it has not caught up yet
                etcd.promote(member)


def manifest_files(folder: Path) -> list[Path]:
    return [
        file
        for file in folder.rglob("[!.]*")
        if file.suffix in (".yaml", ".yml", ".json") and not Path(f"{file}.skip").exists()
    ]


def start_controllers(flags: Flags, plane: ControlPlane, kubeconfig: Path) -> None:
    plane.start_controller_manager(component_args(flags.items("kube-controller-manager-arg")))
    plane.start_scheduler(component_args(flags.items("kube-scheduler-arg")))
    is_cloud_provider = not flags.is_on("disable-cloud-controller")
    repeat(NodeController(plane, is_cloud_provider=is_cloud_provider).sync, every=1)
    if not flags.text("datastore-endpoint"):
        repeat(lambda: promote_learners(plane.etcd), every=1)
    if not flags.is_on("disable-helm-controller"):
        repeat(lambda: helm.sync(plane.admin) if plane.is_leader() else None, every=2)
    applier, manifests = Applier(kubeconfig), config.data_dir(flags) / "server/manifests"
    repeat(lambda: applier.sync(manifest_files(manifests), prune=False), every=15)


def mark_as_server(flags: Flags, plane: ControlPlane, node: str) -> None:
    labels, annotations = {"node-role.kubernetes.io/control-plane": "true"}, {}
    if not plane.alone and not flags.text("datastore-endpoint"):
        labels["node-role.kubernetes.io/etcd"] = "true"
        annotations[MEMBER] = datastore.member_name(flags, node)
    change = {"metadata": {"labels": labels, "annotations": annotations}}
    path = f"{agent.NODES}/{node}"
    await_success("label the Node", lambda: plane.admin.call(path, "PATCH", change), 60)


def run(flags: Flags) -> None:
    node, mode, bootstrap = agent.describe_kubelet(flags), datastore.choose(flags), Bootstrap(flags)
    if mode == "join":
        bootstrap.download(flags.text("server"))
    if mode == "external":
        bootstrap.share_through(ExternalEtcd(flags.text("datastore-endpoint")))
    else:
        bootstrap.restore()
        bootstrap.complete()

    plane = prepare(flags, bootstrap, node.name, alone=mode == "sqlite")
    url = f"https://127.0.0.1:{config.port(flags)}"
    kubeconfig = write_kubeconfigs(flags, plane, url)
    supervisor = Supervisor(flags, bootstrap, plane, joinable=mode not in ("sqlite", "external"))
    host, client_ca = flags.text("bind-address"), plane.client_ca.files.cert
    serve(host, config.port(flags), plane.serving, client_ca, supervisor.handle)

    api_args = {"bind-address": "127.0.0.1", "advertise-address": advertised_address(flags)}
    if mode == "external":
        api_args["etcd-servers"] = flags.text("datastore-endpoint")
    else:
        datastore.start(flags, mode, bootstrap, node.name, plane.etcd)
        plane.etcd.await_quorum(agent.START_SECONDS)
        await_success("store the bootstrap data", lambda: bootstrap.store_in(plane.etcd), 60)
    api_args |= component_args(flags.items("kube-apiserver-arg"))
    plane.start_api_server(api_args, agent.START_SECONDS)
    start_controllers(flags, plane, kubeconfig)
    supervisor.is_ready = True
    notify_ready()

    if not flags.is_on("disable-agent"):
        agent.join(flags, node, url, bootstrap.agent_password)
        mark_as_server(flags, plane, node.name)
    serve_forever()
