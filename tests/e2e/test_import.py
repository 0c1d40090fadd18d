"""A k0sctl.yaml becomes a running cluster by the commands that `muster import` prints."""

import json
import shlex

from e2e.checks import assert_works, k0s_only
from harness import paths
from harness.cluster import Cluster
from harness.node import boot
from harness.waiting import wait_for

K0SCTL = """\
apiVersion: k0sctl.k0sproject.io/v1beta1
kind: Cluster
metadata:
  name: moved
spec:
  hosts:
    - role: controller+worker
      hostname: first
      ssh: {{address: first.lab.test, user: root}}
      privateAddress: {address}
      installFlags: {flags}
      files:
        - name: team.yaml
          dstDir: /var/lib/k0s/manifests/team/
          data: |
            apiVersion: v1
            kind: Namespace
            metadata: {{name: team}}
    - role: worker
      ssh: {{address: second.lab.test, user: root}}
      privateInterface: eth0
      installFlags:
        - --labels "site=lab,disk=ssd"
        - --kubelet-extra-args="--max-pods=42"
      environment:
        GOGC: 75
      files:
        - {{src: motd.txt, dstDir: /etc/lab, perm: 0640}}
      hooks:
        apply:
          before: [cat /etc/lab/motd.txt >>/var/tmp/log]
          after: [echo applied >>/var/tmp/log]
        install:
          after: [echo installed >>/var/tmp/log]
  k0s:
    version: {version}
---
apiVersion: k0s.k0sproject.io/v1beta1
kind: ClusterConfig
spec: {config}
---
apiVersion: v1
kind: ConfigMap
metadata: {{name: brought-along, namespace: default}}
data: {{mode: "0644"}}
"""


@k0s_only
def test_imported_k0sctl_yaml(cluster: Cluster) -> None:
    distro, source, spec = cluster.distro, paths.RUN / "k0sctl.yaml", paths.RUN / "spec.yaml"
    first, second = (cluster.lab.add_node(name) for name in ("first", "second"))
    source.write_text(
        K0SCTL.format(
            address=first.ip,
            flags=json.dumps(distro.offline_controller_flags),
            version=distro.version.removeprefix("v"),
            config=json.dumps(distro.offline_config),
        )
    )
    (paths.RUN / "motd.txt").write_text("hello\n")

    imported = cluster.muster.run("import", source)
    spec.write_text(imported.stdout)
    cluster.apply_file(spec, "moved")
    commands = [line for line in imported.stderr.splitlines() if line.startswith("  muster ")]
    for node, command in zip((first, second), commands, strict=True):
        user_data = cluster.muster.run(*shlex.split(command, comments=True)[1:]).stdout
        node.disk.seed(f"stock-{node.name}", user_data)
    boot(first, second)

    kubectl = assert_works(cluster, [first], [first, second])
    control, worker = kubectl.get("node/first"), kubectl.get("node/second")
    assert control["spec"]["taints"] == [
        {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}
    ]
    assert {"site": "lab", "disk": "ssd"}.items() <= worker["metadata"]["labels"].items()
    assert worker["status"]["capacity"]["pods"] == "42"
    assert kubectl.field("{.data.mode}", "configmap/brought-along") == "0644"
    wait_for("k0s to apply its own folder", lambda: kubectl.field("{.kind}", "namespace/team"))
    assert "GOGC=75" in second.read(f"/proc/{cluster.main_pid(second)}/environ").split("\0")
    assert second.run("stat", "--format=%a", "/etc/lab/motd.txt").stdout == "640\n"
    assert second.read("/var/tmp/log") == "hello\ninstalled\napplied\n"

    # A change to `host` repeats what k0sctl ran after each apply, and not what it ran once.
    (paths.RUN / "motd.txt").write_text("again\n")
    cluster.apply_file(spec, "moved")
    wait_for("the hooks to run again", lambda: second.read("/var/tmp/log").count("applied") == 2)
    assert second.read("/var/tmp/log") == "hello\ninstalled\napplied\napplied\n"
