"""What becomes of real agents reaches a webhook, signed."""

import hmac
import json

from e2e.checks import k0s_only
from harness.cluster import Cluster, pools
from harness.coordinator import Json
from harness.waiting import wait_for
from harness.webhook import Webhook

SECRET = "shared with the receiver"


def receive(webhook: Webhook, kind: str) -> Json:
    def message() -> Json | None:
        bodies = (json.loads(body) for _, body in webhook.requests())
        return next((body for body in bodies if body["kind"] == kind), None)

    return wait_for(f"{kind} at the webhook", message, timeout=120)


@k0s_only
def test_cluster_ready_node_failed_and_node_offline(cluster: Cluster) -> None:
    webhook = Webhook(cluster.lab.sandbox)
    cluster.muster.stop()
    settings = [f"MUSTER_WEBHOOK_URL={webhook.url}", f"MUSTER_WEBHOOK_SECRET={SECRET}"]
    cluster.muster.start(variables=settings)
    broken: dict[str, Json] = {"broken": {"role": "worker", "host": {"run": ["exit 3"]}}}
    cluster.apply(pools(controllers=1, workers=0) | broken)

    cluster.machine("control", "control").boot()
    cluster.wait()
    assert receive(webhook, "cluster-ready")["cluster"] == cluster.name

    worker = cluster.machine("worker", "broken")
    worker.boot()
    failed = receive(webhook, "node-failed")
    assert failed["node"] == worker.name
    assert "script 1 of `run` failed" in failed["message"]

    worker.power_off()
    assert receive(webhook, "node-offline")["text"].startswith("node lab/worker is offline")

    requests = webhook.requests()
    kinds = [json.loads(body)["kind"] for _, body in requests]
    assert kinds[:3] == ["cluster-ready", "node-failed", "node-offline"]
    for signature, body in requests:
        assert signature == f"sha256={hmac.digest(SECRET.encode(), body.encode(), 'sha256').hex()}"
