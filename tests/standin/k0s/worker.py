"""`k0s worker`, and the kubelet of a controller."""

import socket
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import yaml

from standin import kubelet, pki
from standin.client import Client, b64, unb64
from standin.flags import Flags, component_args
from standin.k0s import tokens
from standin.k0s.layout import RUN, Layout
from standin.runtime import Failure, Fatal, await_success, retry, serve_forever, write

PAUSE_IMAGE = "quay.io/k0sproject/pause:3.10.1"
REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"


def describe_kubelet(flags: Flags) -> kubelet.Kubelet:
    words = flags.text("kubelet-extra-args").split()
    if stray := [word for word in words if not word.startswith("-")]:
        raise Fatal(f"--kubelet-extra-args takes --flag=value, not {stray[0]!r}")
    extra_args = component_args(words)
    if flags.is_on("enable-cloud-provider"):
        extra_args.setdefault("cloud-provider", "external")
    return kubelet.Kubelet(
        name=extra_args.get("hostname-override", socket.gethostname()).lower(),
        labels=kubelet.parse_labels(flags.comma_items("labels")),
        taints=kubelet.parse_taints(flags.comma_items("taints")),
        extra_args=extra_args,
    )


def _request_certificate(api: Client, key: pki.Key, name: str) -> str:
    # Only this try is over when the server stays silent, or turns the token down.
    with suppress(Fatal):
        await_success("reach the API server", lambda: api.text("/healthz"), 60)
    spec = {
        "request": b64(pki.signing_request(key, pki.subject(name, ["system:nodes"]))),
        "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
        "usages": ["digital signature", "client auth"],
    }
    created = api.call(REQUESTS, "POST", {"metadata": {"generateName": "node-csr-"}, "spec": spec})

    def issued() -> str:
        status = api.call(f"{REQUESTS}/{created['metadata']['name']}")["status"]
        if "certificate" not in status:
            raise Failure("not signed yet")
        return unb64(status["certificate"])

    return await_success("have the kubelet's certificate signed", issued, 3600)


def enroll(layout: Layout, api: Client, node: str) -> None:
    key = pki.new_key()
    certificate = retry(
        "bootstrap the kubelet client configuration",
        lambda: _request_certificate(api, key, f"system:node:{node}"),
        tokens.pauses(1),
    )
    write(layout.kubelet_identity.cert, certificate + pki.key_pem(key))
    replace(api, identity=layout.kubelet_identity).write_kubeconfig(layout.kubelet_kubeconfig)


def start(layout: Layout, node: kubelet.Kubelet, kubeconfig: Path) -> None:
    [cluster] = yaml.safe_load(kubeconfig.read_text())["clusters"]
    write(RUN / "kubelet/ca.crt", unb64(cluster["cluster"]["certificate-authority-data"]), 0o644)
    kubelet.start_containerd(layout.data, RUN / "containerd.sock", PAUSE_IMAGE)
    node.start(layout.kubelet_root, RUN / "containerd.sock", kubeconfig, RUN / "kubelet/ca.crt")


def run(flags: Flags) -> None:
    layout, node = Layout(flags), describe_kubelet(flags)
    if not layout.kubelet_kubeconfig.exists():
        if not (token := tokens.read(flags)):
            raise Fatal("neither a kubelet.conf exists nor was a join token given")
        enroll(layout, tokens.decode(token, tokens.WORKER), node.name)
    start(layout, node, layout.kubelet_kubeconfig)
    serve_forever()
