"""Pods for a drain to deal with."""

import json

from harness import paths
from harness.images import POD_IMAGE
from harness.kubectl import Kubectl
from harness.waiting import wait_for


def run_guarded_pods(kubectl: Kubectl, *nodes: str) -> None:
    """A pod `web-NODE` on each, and the budget `keep-web`, which allows no eviction."""
    container = {"name": "web", "image": POD_IMAGE, "imagePullPolicy": "Never"}
    pods = [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": f"web-{node}", "labels": {"app": "web"}},
            "spec": {
                "nodeName": node,
                "containers": [container],
                "terminationGracePeriodSeconds": 1,
            },
        }
        for node in nodes
    ]
    file = paths.RUN / "pods.json"
    file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": pods}))
    wait_for("the service account", lambda: kubectl.field("{.kind}", "serviceaccount/default"))
    kubectl.run("apply", "-f", file)
    kubectl.run("create", "pdb", "keep-web", "--selector=app=web", f"--min-available={len(nodes)}")
    healthy = "{.status.currentHealthy}"
    wait_for("the pods", lambda: kubectl.field(healthy, "pdb/keep-web") == str(len(nodes)), 120, 1)


def cordoned(kubectl: Kubectl) -> list[str]:
    return kubectl.field("{.items[?(@.spec.unschedulable)].metadata.name}", "nodes").split()
