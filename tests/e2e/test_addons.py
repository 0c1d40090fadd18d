"""Manifests, charts and registries, on machines whose pod network comes from among them."""

import json

import pytest

from e2e.checks import assert_works, k0s_only
from harness import paths
from harness.cluster import Cluster, pools
from harness.coordinator import Json
from harness.distros import K0S, K3S
from harness.images import POD_IMAGE
from harness.node import Node, boot
from harness.origin import Origin
from harness.waiting import wait_for

UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
PASSWORD = 'a "quoted" pass\\word #1'

BRIDGE = {"type": "bridge", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}
POD_NETWORK = f"""
apiVersion: apps/v1
kind: DaemonSet
metadata: {{name: network, namespace: kube-system}}
spec:
  selector: {{matchLabels: {{app: network}}}}
  template:
    metadata: {{labels: {{app: network}}}}
    spec:
      hostNetwork: yes
      tolerations: [{{operator: Exists}}]
      volumes: [{{name: cni, hostPath: {{path: /etc/cni/net.d}}}}]
      containers:
        - name: install
          image: {POD_IMAGE}
          volumeMounts: [{{name: cni, mountPath: /cni}}]
          command: [/busybox, sh, -c, 'echo "$0" >/cni/pods.conflist; exec /busybox sleep 9999']
          args: ['{json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [BRIDGE]})}']
"""

# Each object comes before what it needs.
BACKWARDS = """
apiVersion: lab.test/v1
kind: Widget
metadata: {name: one, namespace: team}
spec: {mode: 0644, extra: 1}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.lab.test}
spec:
  group: lab.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: v1
kind: Namespace
metadata: {name: team}
"""

BROKEN = """\
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: hunter2-hunter2}
immutable: hunter2-hunter2
---
apiVersion: v1
kind: ConfgMap
metadata: {name: typo}
"""

CLAIM = """
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
"""

LEAVING = """
{apiVersion: v1, kind: Namespace, metadata: {name: team}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: gone, namespace: team}, data: {a: b}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: found}, data: {a: b}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {muster/keep: "true"}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: bare}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: owner}, data: {a: b}}
---
"""

APP = """
apiVersion: v1
kind: Pod
metadata:
  name: app
  annotations: {tag: {{ required "a tag is needed" .Values.tag | quote }}}
spec:
  containers: [{name: app, image: "registry.lab.test/team/app:1"}]
"""


def without_pod_network(node: Node) -> Node:
    (node.disk.folder / "changes/etc/cni/net.d/10-lab.conflist").unlink()
    return node


def await_addon(cluster: Cluster, name: str, part: str) -> Json:
    def found() -> Json | None:
        unfinished = cluster.muster.get("clusters")[0]["unfinishedAddons"]
        return next((a for a in unfinished if a["name"] == name and part in a["reason"]), None)

    return wait_for(f"{name} to say: {part}", found, 150)


def await_reason(cluster: Cluster, nodes: list[Node], reason: str) -> None:
    def reached() -> bool:
        return [node["reason"] for node in cluster.muster.get("nodes")] == [reason] * len(nodes)

    wait_for(f"every node to say: {reason}", reached, 150)


@pytest.mark.parametrize(
    "distro", [pytest.param("k0s", marks=pytest.mark.ci), "k3s"], indirect=True
)
def test_nodes_wait_for_a_pod_network_from_manifests_and_a_broken_one_is_named(
    cluster: Cluster,
) -> None:
    muster, folder = cluster.muster, paths.RUN / "manifests"
    (folder / "team").mkdir(parents=True)
    (folder / "team/all.yml").write_text(BACKWARDS, "utf-8-sig", newline="\r\n")
    (folder / "broken.yaml").write_text(BROKEN)
    labels = {"node-role.kubernetes.io/lab": "true"}
    fields = {"manifests": ["manifests"], "cloudProvider": "external", "labels": labels}
    cluster.apply(pools(controllers=1, workers=1), **fields)
    names = ("control", "workers")
    nodes = [without_pod_network(cluster.machine(name, name)) for name in names]

    boot(*nodes)

    both = "the Node waits for a pod network (CNI), and for a cloud controller to initialize it"
    await_reason(cluster, nodes, both)
    kubectl = cluster.kubectl()
    labeled = ("nodes", "--selector=node-role.kubernetes.io/lab")
    wait_for("the labels", lambda: len(kubectl.get(*labeled)["items"]) == len(nodes))
    widget = ("widget/one", "--namespace=team")
    wait_for("the widget", lambda: kubectl.field("{.spec.mode}", *widget) == "420")

    (folder / "network.yaml").write_text(POD_NETWORK)
    cluster.apply(pools(controllers=1, workers=1), **fields)

    await_reason(cluster, nodes, "the Node waits for a cloud controller to initialize it")
    kubectl.run("taint", "nodes", "--all", f"{UNINITIALIZED}-")
    muster.wait_for_state("ready", *names)
    for node in nodes:
        assert node.ip in kubectl.field("{.status.addresses}", f"node/{node.name}")
    waited = muster.run("wait", cluster.name, "--timeout=1s", check=False)
    assert waited.returncode != 0
    secret = "Secret login (manifests/broken.yaml:1) fails: the API answers"
    assert secret in muster.run("get", "clusters").stdout
    for said in (waited.stderr, muster.run("describe", cluster.name).stdout):
        assert secret in said
        assert "ConfgMap typo (manifests/broken.yaml:7) fails: the API has no kind" in said
        assert "hunter2" not in said
    assert not nodes[1].succeeds("grep", "-r", "hunter2", "/var/lib/muster")

    (folder / "broken.yaml").unlink()
    (folder / "team/all.yml").write_text(BACKWARDS.replace(", extra: 1", ""))
    cluster.apply(pools(controllers=1, workers=1), **fields)

    assert_works(cluster, nodes[:1], nodes)
    assert kubectl.get(*widget)["spec"] == {"mode": 420}


def test_what_leaves_the_spec_is_deleted_unless_it_holds_data_or_was_found(
    cluster: Cluster,
) -> None:
    spec: dict[str, Json] = {"all": {"role": "single"}}
    repository = Origin(cluster.lab.sandbox, 8080)
    repository.add_chart("app", "1.0.0", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}")
    chart = {"name": "app", "repo": repository.url, "version": "1.0.0"}
    if cluster.distro is K0S:
        # Losing a repository would restart it.
        chart = {"name": "app", "chart": f"{repository.url}/app-1.0.0.tgz"}
    # The k0s stand-in has no Helm, and the lab no image for the Jobs of a real k3s.
    charts = [chart] if (cluster.distro is K0S) == bool(cluster.distro.real_binary) else []
    cluster.apply(spec, charts=charts)
    node = cluster.machine("solo", "all")
    node.boot()
    cluster.wait()
    kubectl = cluster.kubectl()
    kubectl.run("create", "configmap", "found", "--from-literal=theirs=1")
    (paths.RUN / "leaving.yaml").write_text(LEAVING + CLAIM)
    cluster.apply(spec, charts=charts, manifests=["leaving.yaml"])
    cluster.muster.run("wait", cluster.name, "--timeout=60s")
    uid = kubectl.field("{.metadata.uid}", "configmap/owner")
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid}
    kubectl.run("patch", "pvc/data", "-p", json.dumps({"metadata": {"ownerReferences": [owner]}}))
    # What knows of the objects now is only the cluster, as for a controller that takes over.
    node.run("systemctl", "stop", "muster-agent")

    cluster.apply(spec)
    node.run("systemctl", "start", "muster-agent")

    await_addon(cluster, "ConfigMap owner", "PersistentVolumeClaim default/data would be deleted")
    kubectl.run("patch", "pvc/data", "-p", '{"metadata": {"ownerReferences": null}}')
    cluster.muster.run("wait", cluster.name, "--timeout=60s")
    assert not kubectl.get("configmaps", "-A", "--field-selector=metadata.name=gone")["items"]
    for name in ("configmap/owner", "configmap/app", "serviceaccount/bare"):
        assert not kubectl.field("{.kind}", name)
    for name in ("namespace/team", "pvc/data", "configmap/found", "configmap/kept"):
        assert "deletionTimestamp" not in kubectl.get(name)["metadata"]
    kind = "charts" if cluster.distro is K0S else "helmcharts"
    assert not (charts and kubectl.get(kind, "-A")["items"])


@k0s_only
@pytest.mark.skipif(not K0S.real_binary, reason="needs real k0s: the stand-in has no Helm")
def test_k0s_installs_its_pod_network_chart_first_and_pulls_through_a_mirror(
    cluster: Cluster,
) -> None:
    repository = Origin(cluster.lab.sandbox, 8080)
    repository.add_chart("flannel", "1.10.0", POD_NETWORK)
    repository.add_chart("app", "2.0.0", APP)
    mirror = Origin(cluster.lab.sandbox, 5000, login=f"puller:{PASSWORD}")
    mirror.add_image("team/app", "1")
    login = {"username": "puller", "password": PASSWORD}
    registries = {
        "registry.lab.test": {"mirrors": [mirror.url]},
        mirror.host: {"auth": login, "ca": str(mirror.certificate)},
    }
    network = {"name": "flannel", "repo": repository.url, "namespace": "kube-system"}

    def apply(*more: Json, tag: str | None) -> None:
        app = {"name": "app", "repo": repository.url, "version": "2.0.0", "namespace": "team"}
        charts = [app | {"values": {"tag": tag}}, network, *more]
        cluster.apply({"all": {"role": "single"}}, charts=charts, registries=registries)

    apply(tag=None)
    node = without_pod_network(cluster.machine("solo", "all"))

    node.boot()

    assert await_addon(cluster, "chart app", "a tag is needed")["failed"]
    apply(tag="1.10")
    kubectl = assert_works(cluster, [node], [node])
    pod = kubectl.get("pod/app", "--namespace=team")
    assert (pod["status"]["phase"], pod["metadata"]["annotations"]["tag"]) == ("Running", "1.10")
    assert '/v2/team/app/manifests/1?ns=registry.lab.test HTTP/1.1" 200' in mirror.log.read_text()
    holders = node.run("grep", "-rlsD", "skip", "word #1", "/etc", "/run", check=False).stdout
    assert "/etc/k0s/containerd.d/muster-registries.toml" in holders
    assert set(node.run("stat", "--format=%a", *holders.split()).stdout.split()) == {"600"}

    repository.add_chart("late", "1.0.0", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: late}")
    apply({"name": "late", "repo": repository.url}, tag="1.10")
    await_addon(cluster, "chart late", "reads a repository only when it starts")
    apply({"name": "late", "chart": f"{repository.url}/late-1.0.0.tgz"}, tag="1.10")
    cluster.wait()
    assert kubectl.field("{.kind}", "configmap/late")

    repository.add_chart(
        "store", "1.0.0", "apiVersion: v1\nkind: Namespace\nmetadata: {name: data}"
    )
    apply({"name": "store", "chart": f"{repository.url}/store-1.0.0.tgz"}, tag="1.10")
    cluster.wait()
    assert not kubectl.field("{.kind}", "configmap/late")
    apply(tag="1.10")
    await_addon(cluster, "chart store", "Namespace data would be deleted")
    kubectl.run("annotate", "chart/muster-store", "--namespace=kube-system", "muster/keep=true")
    cluster.wait()
    assert kubectl.field("{.status.phase}", "namespace/data") == "Active"


@pytest.mark.parametrize("distro", ["k3s"], indirect=True)
@pytest.mark.skipif(bool(K3S.real_binary), reason="the lab has no image for k3s's Helm Jobs")
def test_k3s_runs_a_bootstrap_chart_on_a_node_that_is_not_ready(cluster: Cluster) -> None:
    repository = Origin(cluster.lab.sandbox, 8080)
    repository.add_chart("net", "1.0.0", POD_NETWORK)

    def apply(version: str, *, bootstrap: bool) -> None:
        chart = {"name": "net", "repo": repository.url, "version": version, "bootstrap": bootstrap}
        cluster.apply({"all": {"role": "single"}}, charts=[chart])

    apply("1.0.0", bootstrap=False)
    node = without_pod_network(cluster.machine("solo", "all"))

    node.boot()

    await_reason(cluster, [node], "the Node waits for a pod network (CNI)")
    assert not await_addon(cluster, "chart net", "give it `bootstrap: true`")["failed"]
    apply("1.0.0", bootstrap=True)
    wait_for("the chart", lambda: cluster.muster.get("clusters")[0]["reason"] == "all: 1 not ready")
    # The earlier Job is still there and complete, and must not be taken for this one.
    apply("2.0.0", bootstrap=True)
    assert await_addon(cluster, "chart net", "Error: INSTALLATION FAILED: chart net")["failed"]
