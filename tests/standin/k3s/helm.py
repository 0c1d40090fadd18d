"""The Helm controller's Jobs. They run no Helm, and only look the chart up in its repository."""

from standin.client import Client, Json
from standin.k3s.agent import PAUSE_IMAGE

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
CHARTS = "/apis/helm.cattle.io/v1/namespaces/kube-system/helmcharts"
JOBS = "/apis/batch/v1/namespaces/kube-system/jobs"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
BOOTSTRAP_TOLERATES = (
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "CriticalAddonsOnly",
    CONTROL_PLANE,
)
SPEC_FIELDS = {
    **dict.fromkeys(("chart", "repo", "targetNamespace", "valuesContent", "version"), "string"),
    **dict.fromkeys(("bootstrap", "createNamespace"), "boolean"),
    "backOffLimit": "integer",
}
SCRIPT = """
/busybox wget -qO- "$REPO/index.yaml" | /busybox grep -q "$CHART-$VERSION.tgz" && exit
echo "Error: INSTALLATION FAILED: chart $CHART matching $VERSION not found"
exit 1
"""


def definition() -> Json:
    spec = {"type": "object", "properties": {k: {"type": v} for k, v in SPEC_FIELDS.items()}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return {
        "metadata": {"name": "helmcharts.helm.cattle.io"},
        "spec": {
            "group": "helm.cattle.io",
            "scope": "Namespaced",
            "names": {"kind": "HelmChart", "plural": "helmcharts"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def job_for(chart: Json) -> Json:
    spec, metadata = chart["spec"], chart["metadata"]
    env = [{"name": k.upper(), "value": spec.get(k, "")} for k in ("chart", "repo", "version")]
    helm = {"name": "helm", "image": PAUSE_IMAGE, "env": env}
    pod: Json = {
        "restartPolicy": "OnFailure",
        "containers": [helm | {"command": ["/busybox", "sh", "-c", SCRIPT]}],
        # Unlike the real one even without `bootstrap`, since the lab's pod network leads nowhere.
        "hostNetwork": True,
    }
    if spec.get("bootstrap"):
        pod["nodeSelector"] = {CONTROL_PLANE: "true"}
        pod["tolerations"] = [{"key": key, "operator": "Exists"} for key in BOOTSTRAP_TOLERATES]
    return {
        "metadata": {
            "name": f"helm-install-{metadata['name']}",
            "annotations": {"generation": str(metadata["generation"])},
        },
        "spec": {"backoffLimit": spec.get("backOffLimit", 1000), "template": {"spec": pod}},
    }


def sync(admin: Client) -> None:
    charts = admin.find(CHARTS)
    if charts is None:
        admin.call(DEFINITIONS, "POST", definition())
        return
    for job in map(job_for, charts["items"]):
        path = f"{JOBS}/{job['metadata']['name']}"
        if not (present := admin.find(path)):
            admin.call(JOBS, "POST", job)
        elif present["metadata"]["annotations"] != job["metadata"]["annotations"]:
            admin.find(f"{path}?propagationPolicy=Background", "DELETE")
