"""What the leading server does for Nodes: addresses, and clearing up after a deleted one."""

from standin.client import Json
from standin.control_plane import ControlPlane
from standin.k3s.agent import EXTERNAL_IPS, INTERNAL_IPS, NODES
from standin.k3s.supervisor import SECRETS, password_secret

FINALIZER = "wrangler.cattle.io/node"
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
MEMBER = "etcd.k3s.cattle.io/node-name"
REMOVE = "etcd.k3s.cattle.io/remove"
REMOVED = "etcd.k3s.cattle.io/removed-node-name"


class NodeController:
    def __init__(self, plane: ControlPlane, *, is_cloud_provider: bool) -> None:
        self._plane = plane
        self._is_cloud_provider = is_cloud_provider

    def sync(self) -> None:
        if not self._plane.is_leader():
            return
        for node in self._plane.admin.call(NODES)["items"]:
            metadata = node["metadata"]
            annotations = metadata.get("annotations", {})
            if "deletionTimestamp" in metadata:
                self._remove_member(annotations)
                secret = f"{SECRETS}/{password_secret(metadata['name'])}"
                self._plane.admin.find(secret, "DELETE")
                self._patch(node, {"metadata": {"finalizers": None}})
            elif annotations.get(REMOVE) == "true" and MEMBER in annotations:
                self._remove_member(annotations)
                changes = {MEMBER: None, REMOVED: annotations[MEMBER]}
                self._patch(node, {"metadata": {"annotations": changes}})
            elif INTERNAL_IPS in annotations and self._is_cloud_provider:
                self._initialize(node)
            elif INTERNAL_IPS in annotations and FINALIZER not in metadata.get("finalizers", []):
                self._patch(node, {"metadata": {"finalizers": [FINALIZER]}})

    def _patch(self, node: Json, change: Json, subresource: str = "") -> Json:
        path = f"{NODES}/{node['metadata']['name']}{subresource}"
        return self._plane.admin.call(path, "PATCH", change)

    def _remove_member(self, annotations: Json) -> None:
        if MEMBER in annotations:
            for member in self._plane.etcd.members():
                if member.get("name") == annotations[MEMBER]:
                    self._plane.etcd.remove(member)

    def _initialize(self, node: Json) -> None:
        """The work of k3s's built-in cloud provider."""
        metadata = node["metadata"]
        addresses = [
            {"type": kind, "address": address}
            for kind, annotation in (("InternalIP", INTERNAL_IPS), ("ExternalIP", EXTERNAL_IPS))
            for address in filter(None, metadata["annotations"].get(annotation, "").split(","))
        ] + [{"type": "Hostname", "address": metadata["name"]}]
        if node["status"].get("addresses") != addresses:
            node = self._patch(node, {"status": {"addresses": addresses}}, "/status")
        if FINALIZER not in metadata.get("finalizers", []):
            taints = [t for t in node["spec"].get("taints", []) if t["key"] != UNINITIALIZED]
            # The version makes the patch fail if someone else has changed the taints meanwhile.
            version = node["metadata"]["resourceVersion"]
            guarded = {"finalizers": [FINALIZER], "resourceVersion": version}
            self._patch(node, {"metadata": guarded, "spec": {"taints": taints}})
