"""kubectl, and a cluster, across a NAT that drops all inbound traffic."""

import hashlib
import json
import random
import time
from pathlib import Path

from e2e.checks import assert_works
from harness import nat, paths
from harness.cluster import Cluster, pools
from harness.coordinator import HEALTH_PROBE, PORT
from harness.images import POD_IMAGE
from harness.kubectl import CLI, Kubectl
from harness.node import Node, boot
from harness.waiting import wait_for

# Longer than the router's memory, a long poll, and the coordinator's limit for an idle connection.
IDLE_SECONDS = 70
FAILOVER_SECONDS = 5
CLOUD_ENDPOINT = "198.51.100.10"
WEB_SERVER = (
    "echo hello; /busybox mkdir /www; echo page >/www/index.html; /busybox httpd -fp80 -h/www"
)
# Each with its value for kubectl's switches.
PROTOCOLS = {"websocket": "true", "spdy": "false"}


def behind_nat(cluster: Cluster) -> nat.Nat:
    site = nat.Nat(cluster.lab.sandbox)
    cluster.muster.stop()
    cluster.muster.start(host=nat.OUTSIDE)
    return site


def through_tunnel(cluster: Cluster, *options: str) -> Kubectl:
    tunnel = f"--tunnel=https://{nat.OUTSIDE}:{PORT}"
    kubeconfig = cluster.muster.run("kubeconfig", cluster.name, tunnel, *options).stdout
    return Kubectl(cluster.lab.sandbox, kubeconfig)


def wait_for_output(output: Path, text: str) -> None:
    wait_for(f"{text!r} in {output}", lambda: text in output.read_text())


def start_web_server(kubectl: Kubectl, node: Node) -> None:
    wait_for("the service account", lambda: kubectl.field("{.kind}", "serviceaccount/default"))
    image = [f"--image={POD_IMAGE}", "--image-pull-policy=Never"]
    placed = json.dumps({"spec": {"nodeName": node.name}})
    command = ["--command", "--", "/busybox", "sh", "-c", WEB_SERVER]
    kubectl.run("run", "web", *image, f"--overrides={placed}", *command)
    wait_for("its log", lambda: kubectl.run("logs", "web", check=False).stdout == "hello\n", 120, 1)


def assert_streams_work(cluster: Cluster, kubectl: Kubectl, first_port: int) -> None:
    """exec, with input that ends before the output, and port-forward."""
    sandbox = cluster.lab.sandbox
    data = random.randbytes(4 << 20).hex()
    for port, (name, websockets) in enumerate(PROTOCOLS.items(), first_port):
        choice = [
            f"KUBECTL_{it}_WEBSOCKETS={websockets}" for it in ("REMOTE_COMMAND", "PORT_FORWARD")
        ]
        command = ["exec", "-v=7", "-i", "web", "--", "/busybox", "sha256sum"]
        summed = sandbox.run(*choice, *CLI, *command, stdin=data)
        assert summed.stdout.split()[0] == hashlib.sha256(data.encode()).hexdigest()
        # kubectl would fall back in silence. It begins a WebSocket with GET, and SPDY with POST.
        assert ('verb="POST"' in summed.stderr) == (name == "spdy"), summed.stderr

        output = kubectl.start(
            f"forward-{port}", "port-forward", "web", f"{port}:80", variables=choice
        )
        wait_for_output(output, "Forwarding from")
        assert sandbox.run(*HEALTH_PROBE, f"http://127.0.0.1:{port}/").stdout == "page\n"


def carrier(kubectl: Kubectl, controllers: list[Node]) -> Node:
    """The controller that a new connection reaches, which it must do soon."""
    began = time.monotonic()
    [server] = json.loads(kubectl.run("get", "--raw=/api").stdout)["serverAddressByClientCIDRs"]
    assert time.monotonic() - began < FAILOVER_SECONDS
    [node] = [node for node in controllers if server["serverAddress"].startswith(f"{node.ip}:")]
    return node


def test_kubectl_reaches_a_cluster_behind_nat(cluster: Cluster) -> None:
    site = behind_nat(cluster)
    cluster.apply(pools(controllers=3, workers=0))
    nodes = cluster.machines("control", 3)
    site.enclose(*nodes)
    early = through_tunnel(cluster).run("get", "--raw=/version", check=False)
    assert "muster: no controller of lab is up yet" in early.stderr
    boot(*nodes)
    cluster.wait()

    dropped = site.dropped()
    direct = cluster.kubectl().run("get", "--raw=/version", "--request-timeout=3s", check=False)
    assert direct.returncode != 0
    assert site.dropped() > dropped

    kubectl = through_tunnel(cluster, "--expires=1h")
    assert kubectl.readiness() == {node.name: True for node in nodes}
    # Without HTTP/2 kubectl sends no pings, so nothing but muster keeps this watch alive.
    kubectl.run("create", "namespace", "quiet")
    watch = ["get", "secrets", "--namespace=quiet", "--watch", "--output=name"]
    watched = kubectl.start("watch", *watch, variables=["DISABLE_HTTP2=1"])
    kubectl.run("create", "secret", "generic", "early", "--namespace=quiet")
    wait_for_output(watched, "secret/early")
    start_web_server(kubectl, nodes[2])
    followed = kubectl.start("logs", "logs", "--follow", "web")
    late = f"/busybox sleep {IDLE_SECONDS}; echo later >/proc/1/fd/1; echo awake"
    slept = kubectl.start("exec", "exec", "web", "--", "/busybox", "sh", "-c", late)
    assert_streams_work(cluster, kubectl, 8080)
    kubectl = through_tunnel(cluster, "--exec")
    assert_streams_work(cluster, kubectl, 8090)
    assert len(list((paths.RUN / "cache/muster/kube").iterdir())) == 1

    wait_for("the idle exec", lambda: "awake" in slept.read_text(), IDLE_SECONDS + 30)
    wait_for_output(followed, "hello\nlater\n")
    kubectl.run("create", "secret", "generic", "late", "--namespace=quiet")
    wait_for_output(watched, "secret/late")

    hung = carrier(kubectl, nodes)
    api_server = hung.run("pgrep", "--exact", "kube-apiserver").stdout.strip()
    hung.run("kill", "-STOP", api_server)
    dead = carrier(kubectl, nodes)
    assert dead is not hung
    hung.run("kill", "-CONT", api_server)

    assert carrier(kubectl, nodes) is dead
    dead.power_off()
    assert carrier(kubectl, nodes) is not dead
    wait_for("a write", lambda: kubectl.run("delete", "secret/late", "-nquiet", check=False).stdout)

    cluster.muster.stop()
    cluster.muster.start(host=nat.OUTSIDE)
    wait_for("the tunnel", lambda: kubectl.field("{.kind}", "namespace/quiet"), 30)


def test_a_worker_behind_nat_joins_a_controller_outside(cluster: Cluster) -> None:
    """The mixed cluster of docs/spec.md, less the pod network, whose images are out of reach."""
    site = behind_nat(cluster)
    cluster.apply(pools(controllers=1, workers=1, role="controller"), endpoint=CLOUD_ENDPOINT)
    cloud, edge = cluster.machine("cloud", "control"), cluster.machine("edge", "workers")
    site.enclose(edge)
    cluster.lab.sandbox.shell(f"""
        echo 1 >/proc/sys/net/ipv4/ip_forward
        ip route add {CLOUD_ENDPOINT} via {cloud.ip}
    """)
    boot(cloud, edge)
    cloud.run("ip", "address", "add", f"{CLOUD_ENDPOINT}/32", "dev", "lo")

    assert_works(cluster, [cloud], [edge])
    assert not edge.succeeds("busybox", "nc", "-w2", cloud.ip, "6443")
    assert through_tunnel(cluster).readiness() == {"edge": True}

    cloud.run("systemctl", "stop", "muster-agent")
    refused = through_tunnel(cluster).run("get", "--raw=/version", check=False)
    assert "no controller of lab can carry the tunnel (cloud: its agent is not" in refused.stderr
