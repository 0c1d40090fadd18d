"""What lapses while nobody looks. Only the coordinator's clock is moved."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from e2e.checks import assert_works, k0s_only
from harness import paths
from harness.cluster import Cluster, pools
from harness.coordinator import PORT
from harness.kubectl import Kubectl
from harness.node import Node, boot
from harness.sandbox import GATEWAY
from harness.waiting import wait_for
from standin import pki

TWO_YEARS = 730
STATE = "/var/lib/muster"
KUBELET = {
    "k0s": ("/var/lib/k0s/kubelet/pki/kubelet-client-current.pem", "/var/lib/k0s/pki/ca"),
    "k3s": (
        "/var/lib/rancher/k3s/agent/client-kubelet.crt",
        "/var/lib/rancher/k3s/server/tls/client-ca",
    ),
}


def ends(cluster: Cluster, kind: str) -> dict[str, datetime]:
    listed = (it for it in cluster.muster.get("certificates") if it["kind"] == kind)
    return {it["name"]: datetime.fromisoformat(it["expiresAt"]) for it in listed}


def in_the_past(cluster: Cluster, node: Node, route: str, body: object, *options: str) -> Any:
    """Asks the coordinator as it was two years ago, when its certificate was another."""
    name = f"agent.muster.internal:{PORT}"
    curl = ["curl", "-fsSk", "--noproxy", "*", "--resolve", f"{name}:{GATEWAY}", "--json", "@-"]
    cluster.muster.set_clock_back(TWO_YEARS)
    answer = node.run(*curl, *options, f"https://{name}{route}", stdin=json.dumps(body))
    cluster.muster.set_clock_back(0)
    return json.loads(answer.stdout)


def expired_copy(pem: str, controller: Node, authority: str) -> str:
    """The same certificate, as the cluster would have signed it two years ago."""
    old, then = (
        x509.load_pem_x509_certificate(pem.encode()),
        datetime.now(UTC) - timedelta(TWO_YEARS),
    )
    key: Any = serialization.load_pem_private_key(
        controller.read(f"{authority}.key").encode(), None
    )
    draft = x509.CertificateBuilder(
        old.issuer,
        old.subject,
        old.public_key(),
        old.serial_number,
        extensions=list(old.extensions),
    )
    draft = draft.not_valid_before(then).not_valid_after(then + timedelta(365))
    signed = draft.sign(key, hashes.SHA256()).public_bytes(pki.PEM).decode()
    return pem.replace(old.public_bytes(pki.PEM).decode(), signed)


def put_in_storage(cluster: Cluster, node: Node, controller: Node) -> None:
    """Leaves it off, with certificates that were last renewed two years ago."""
    node.run("systemctl", "stop", "muster-agent", cluster.distro.units[1])
    key: Any = serialization.load_pem_private_key(node.read(f"{STATE}/node.key").encode(), None)
    identity = json.loads(node.read(f"{STATE}/identity.json"))
    node.run("tee", "/run/node.crt", stdin=identity["content"]["certificate"])
    digest = hashes.SHA384() if key.key_size == 384 else hashes.SHA256()
    csr = x509.CertificateSigningRequestBuilder(pki.subject("node")).sign(key, digest)
    request = {"csr": csr.public_bytes(pki.PEM).decode()}
    credentials = ("--cert", "/run/node.crt", "--key", f"{STATE}/node.key")
    identity["content"] = in_the_past(cluster, node, "/agent/v1/renew", request, *credentials)
    identity.pop("sha256", None)
    node.run("tee", f"{STATE}/identity.json", stdin=json.dumps(identity))
    file, authority = KUBELET[cluster.distro.name]
    node.run("tee", file, stdin=expired_copy(node.read(file), controller, authority))
    node.power_off()


def test_old_user_data_and_devices_back_from_storage(cluster: Cluster) -> None:
    """Field failures 6 and 7."""
    muster, distro = cluster.muster, cluster.distro
    muster.start_afresh_in_the_past(TWO_YEARS)
    muster.run("artifact", "add", distro.name, distro.version, distro.binary(paths.RUN))
    cluster.apply(pools(controllers=1, workers=3, role="controller"))
    control = cluster.machine("control", "control")
    known, revoked = cluster.machine("known", "workers"), cluster.machine("revoked", "workers")
    token = cluster.create_token("workers", "--expires=30d")["id"]
    late = cluster.machine("late", "workers", "--token-id", token)

    muster.stop()  # it looks when it starts, and then once a minute
    muster.set_clock_back(TWO_YEARS - 25)
    muster.start()
    [warning] = wait_for("a warning", lambda: muster.events("expiry-near"))
    assert token in warning["message"]

    # The coordinator runs on, so nodes reach it only if it has renewed its own certificate.
    muster.set_clock_back(0)
    boot(control, known, revoked, late)
    [refusal, *_] = wait_for("a refusal", lambda: muster.events("enrollment-refused"))
    assert "expired" in refusal["message"]
    assert token in refusal["message"]
    late.power_off()
    muster.wait_for_state("ready", "control", "known", "revoked", timeout=180)
    wait_for("the dates", lambda: len(ends(cluster, "distro")) == 3)

    for node in (known, revoked):
        put_in_storage(cluster, node, control)
    assert max(ends(cluster, "agent")[name] for name in ("known", "revoked")) < datetime.now(UTC)
    muster.run("node", "remove", "revoked", "--yes", "--force")
    cluster.apply(pools(controllers=1, workers=1, role="controller"))
    boot(known, revoked)

    def has_new_certificates() -> bool:
        pem = known.run("cat", KUBELET[distro.name][0], check=False).stdout
        if "BEGIN CERTIFICATE" not in pem:
            return False
        kubelet = x509.load_pem_x509_certificate(pem.encode()).not_valid_after_utc
        return min(kubelet, ends(cluster, "agent")["known"]) > datetime.now(UTC)

    wait_for("the known device's new certificates", has_new_certificates, timeout=90)
    wait_for("the refusal", lambda: "this node was removed" in revoked.console(), timeout=90)
    wait_for("its Node to go", lambda: "revoked" not in cluster.kubectl().readiness())
    assert_works(cluster, [control], [known])
    assert len([it for it in muster.events("expiry-near") if token in it["message"]]) == 1

    issued = len(muster.events("kubeconfig-issued"))
    kubectl = Kubectl(cluster.lab.sandbox, muster.run("kubeconfig", "lab", "--exec").stdout)
    for _ in range(3):
        assert kubectl.readiness() == {"known": True}
    assert len(muster.events("kubeconfig-issued")) == issued + 1


@k0s_only
def test_a_restart_renews_the_distros_certificates(cluster: Cluster) -> None:
    if not cluster.distro.real_binary:
        pytest.skip("the stand-in's certificates always last a year")
    # k0s dates them five minutes back, so they end in four and are due in one.
    short = {"api": {"ca": {"certificatesExpireAfter": "9m"}}}
    config = cluster.distro.offline_config | short
    cluster.apply({"control": {"role": "controller", "count": 1}}, config=config)
    cluster.machine("control", "control").boot()
    cluster.wait()
    first = wait_for("the date", lambda: ends(cluster, "distro").get("control"))
    assert first < datetime.now(UTC) + timedelta(minutes=5)

    def is_renewed() -> bool:
        return ends(cluster, "distro").get("control", first) > first

    wait_for("the renewal", is_renewed, timeout=200, interval=1)
    cluster.muster.wait_for_state("ready", "control", timeout=60)
    assert datetime.now(UTC) < first
    assert len(cluster.muster.events("turn-begun")) == 1
