"""`k3s agent`, and the kubelet of a server."""

import itertools
import json
import secrets
import socket
from dataclasses import replace
from pathlib import Path

from standin import kubelet, pki
from standin.client import Client
from standin.flags import Flags, component_args
from standin.k3s import config
from standin.k3s.balancer import Balancer
from standin.k3s.tokens import Token
from standin.runtime import Fatal, await_success, notify_ready, repeat, retry, serve_forever, write

NODES = "/api/v1/nodes"
INTERNAL_IPS = "k3s.io/internal-ip"
EXTERNAL_IPS = "k3s.io/external-ip"
NODE_PASSWORD = Path("/etc/rancher/node/password")
CONTAINERD_SOCKET = Path("/run/k3s/containerd/containerd.sock")
PAUSE_IMAGE = "docker.io/rancher/mirrored-pause:3.6"
START_SECONDS = 15 * 60


def describe_kubelet(flags: Flags) -> kubelet.Kubelet:
    return kubelet.Kubelet(
        name=(flags.text("node-name") or socket.gethostname()).lower(),
        labels=kubelet.parse_labels(flags.comma_items("node-label")),
        taints=kubelet.parse_taints(flags.items("node-taint")),
        extra_args=component_args(flags.items("kubelet-arg")),
    )


def _fetch_certificate(supervisor: Client, folder: Path, node: str) -> pki.Pair:
    if not NODE_PASSWORD.exists():
        write(NODE_PASSWORD, secrets.token_hex(16) + "\n")
    files, key = pki.Pair.at(folder / "client-kubelet"), pki.new_key()
    claim = {"k3s-Node-Name": node, "k3s-Node-Password": NODE_PASSWORD.read_text().strip()}
    # A node that has joined gets in with its certificate even when its token has expired.
    identity = files if files.cert.exists() else None
    supervisor = replace(supervisor, identity=identity, headers=supervisor.headers | claim)
    client_ca = supervisor.text("/v1-k3s/client-ca.crt")
    request = pki.signing_request(key, pki.subject(node))
    certificate = supervisor.text("/v1-k3s/client-kubelet.crt", "POST", request)
    write(folder / "client-ca.crt", client_ca)
    write(files.key, pki.key_pem(key))
    write(files.cert, certificate + client_ca)
    return files


def join(flags: Flags, node: kubelet.Kubelet, url: str, token: str) -> Client:
    """Returns the kubelet's client once its Node exists. A bad token is retried for ever."""
    folder, addresses = config.data_dir(flags) / "agent", ",".join(config.node_ips(flags))
    supervisor = retry(
        "validate the token",
        lambda: Token.parse(token).connect(url, "node"),
        itertools.repeat(2),
    )
    identity = retry(
        "retrieve agent configuration",
        lambda: _fetch_certificate(supervisor, folder, node.name),
        itertools.repeat(5),
    )
    assert supervisor.ca
    write(folder / "server-ca.crt", supervisor.ca)
    api = Client(url, supervisor.ca, identity)
    kubeconfig = api.write_kubeconfig(
        folder / "kubelet.kubeconfig", ca_file=folder / "server-ca.crt"
    )

    kubelet.start_containerd(folder, CONTAINERD_SOCKET, flags.text("pause-image", PAUSE_IMAGE))
    await_success("reach the API server", lambda: api.text("/readyz"), START_SECONDS)
    own_args = {"node-ip": addresses}
    supervisor = replace(supervisor, identity=identity)  # its token may have expired
    settings = await_success("read the settings", lambda: supervisor.call("/v1-k3s/config"), 60)
    if not settings["disable-cloud-controller"]:
        own_args["cloud-provider"] = "external"
    node = replace(node, extra_args=own_args | dict(node.extra_args))
    node.start(Path("/var/lib/kubelet"), CONTAINERD_SOCKET, kubeconfig, folder / "client-ca.crt")

    external = ",".join(flags.comma_items("node-external-ip")) or None
    annotations = {INTERNAL_IPS: addresses, EXTERNAL_IPS: external}
    change = {"metadata": {"labels": node.labels, "annotations": annotations}}
    path = f"{NODES}/{node.name}"
    await_success("label the Node", lambda: api.call(path, "PATCH", change), START_SECONDS)
    return api


def run(flags: Flags) -> None:
    node, token = describe_kubelet(flags), config.secret(flags, "token")
    if not token:
        raise Fatal("--token is required")
    if not flags.text("server"):
        raise Fatal("--server is required")
    state = config.data_dir(flags) / "agent/etc/k3s-agent-load-balancer.json"
    balancer = Balancer(flags.text("server"), state, int(flags.text("lb-server-port", "6444")))
    api = join(flags, node, balancer.url, token)
    repeat(lambda: balancer.learn(json.loads(api.text("/v1-k3s/apiservers"))), every=5)
    notify_ready()
    serve_forever()
