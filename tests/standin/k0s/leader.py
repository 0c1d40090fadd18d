"""The cluster-wide work of a controller."""

from standin.client import Client, Refused
from standin.control_plane import ControlPlane
from standin.k0s.layout import Layout
from standin.manifests import Applier
from standin.runtime import repeat

ROLE_LABEL = "node.k0sproject.io/role"
RBAC = "rbac.authorization.k8s.io"
BOOTSTRAP_ROLES = (
    "system:node-bootstrapper",
    "system:certificates.k8s.io:certificatesigningrequests:nodeclient",
)


def admit_bootstrap_tokens(admin: Client) -> None:
    for role in BOOTSTRAP_ROLES:
        binding = {
            "metadata": {"name": f"k0s:{role}"},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"apiGroup": RBAC, "kind": "Group", "name": "system:bootstrappers"}],
        }
        try:
            admin.call(f"/apis/{RBAC}/v1/clusterrolebindings", "POST", binding)
        except Refused as error:
            if error.status != 409:
                raise


def label_roles(admin: Client) -> None:
    for node in admin.call(f"/api/v1/nodes?labelSelector={ROLE_LABEL}")["items"]:
        name, labels = node["metadata"]["name"], node["metadata"]["labels"]
        role = f"node-role.kubernetes.io/{labels[ROLE_LABEL]}"
        if role not in labels:
            admin.call(f"/api/v1/nodes/{name}", "PATCH", {"metadata": {"labels": {role: "true"}}})


def start(layout: Layout, plane: ControlPlane, disabled: list[str]) -> None:
    applier = Applier(layout.admin_kubeconfig)

    def apply_manifests() -> None:
        if plane.is_leader():
            applier.sync(layout.data.glob("manifests/*/*.yaml"), prune=True)

    if "applier-manager" not in disabled:
        repeat(apply_manifests, every=1)
    if "node-role" not in disabled:
        repeat(lambda: label_roles(plane.admin), every=60)  # as slow as k0s
