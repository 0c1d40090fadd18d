//! What Kubernetes' answers say of this node.

use std::collections::BTreeMap;

use muster_common::timestamp::Timestamp;
use muster_common::wire::Reason;
use serde::Deserialize;

const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

/// Something that runs on the cluster has yet to do its part, so the distro's log would not help.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.cause)]
pub struct AwaitsAddon(pub Reason);

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Metadata,
    spec: NodeSpec,
    status: NodeStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    taints: Vec<BTreeMap<String, Option<String>>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub annotations: BTreeMap<String, String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    conditions: Vec<NodeCondition>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeCondition {
    r#type: String,
    status: String,
    message: String,
    last_heartbeat_time: Option<Timestamp>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Lease {
    spec: LeaseSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    renew_time: Option<Timestamp>,
}

impl Node {
    fn condition(&self, name: &str) -> Option<&NodeCondition> {
        self.status.conditions.iter().find(|condition| condition.r#type == name)
    }

    /// Whether k3s says that this server has no vote in etcd.
    pub fn lacks_vote(&self) -> bool {
        self.condition("EtcdIsVoter").is_some_and(|condition| condition.status != "True")
    }

    /// As good as a renewed Lease, which a new kubelet takes 10 s longer to show.
    pub fn was_reported_since(&self, distro_started: Timestamp) -> bool {
        self.condition("Ready")
            .and_then(|ready| ready.last_heartbeat_time)
            .is_some_and(|at| at >= distro_started)
    }

    pub fn awaited_addon(&self) -> Option<AwaitsAddon> {
        let no_network =
            |ready: &NodeCondition| ready.status != "True" && ready.message.contains("NetworkPluginNotReady");
        let tainted = |taint: &BTreeMap<_, Option<String>>| {
            taint.get("key").and_then(Option::as_deref) == Some(UNINITIALIZED)
        };
        let awaited =
            match (self.condition("Ready").is_some_and(no_network), self.spec.taints.iter().any(tainted)) {
                (true, true) => "a pod network (CNI), and for a cloud controller to initialize it",
                (true, false) => "a pod network (CNI)",
                (false, true) => "a cloud controller to initialize it",
                (false, false) => return None,
            };
        let fix = "if this lasts, check that the distro, `manifests` or `charts` provides one; `muster get clusters` \
                   shows what is not applied, and `kubectl get pods -A` what does not run";
        Some(AwaitsAddon(Reason::new(format!("the Node waits for {awaited}")).with_fix(fix)))
    }

    pub fn why_not_ready(&self) -> Option<String> {
        match self.condition("Ready") {
            Some(ready) if ready.status == "True" => None,
            Some(ready) => Some(format!("the Node is not Ready: {}", ready.message)),
            None => Some("the Node has no Ready condition yet".to_owned()),
        }
    }
}

impl Lease {
    /// A Node reads Ready for a while after its kubelet died. The kubelet stamps the Lease by this
    /// machine's clock, so the two times compare.
    pub fn why_stale(&self, distro_started: Timestamp) -> Option<String> {
        let renewed = self.spec.renew_time.is_some_and(|renewed| renewed >= distro_started);
        (!renewed).then(|| "the kubelet has not renewed its Lease since the distro started".to_owned())
    }
}

/// The checks that the body of a failing `/readyz` names.
pub fn failing_checks(body: &str) -> Vec<&str> {
    body.lines().filter_map(|line| line.strip_prefix("[-]")?.split(' ').next()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_node_is_ready_only_by_its_condition() {
        for (conditions, why) in [
            (json!([]), Some("the Node has no Ready condition yet")),
            (
                json!([{"type": "Ready", "status": "Unknown", "message": "gone"}]),
                Some("the Node is not Ready: gone"),
            ),
            (json!([{"type": "DiskPressure", "status": "False"}, {"type": "Ready", "status": "True"}]), None),
        ] {
            let node: Node = from_value(json!({"status": {"conditions": conditions}})).unwrap();
            assert_eq!(node.why_not_ready().as_deref(), why);
        }
    }

    #[test]
    fn only_a_status_from_after_the_start_counts() {
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": "1970-01-01T00:00:05Z"});
        let node: Node = from_value(json!({"status": {"conditions": [ready]}})).unwrap();
        let fresh = [4999, 5001].map(|started| node.was_reported_since(Timestamp::from_millis(started)));
        assert_eq!(fresh, [true, false]);
    }

    #[test]
    fn a_lease_from_before_the_start_is_stale() {
        let lease: Lease = from_value(json!({"spec": {"renewTime": "1970-01-01T00:00:05.000900Z"}})).unwrap();
        let stale =
            [4999, 5000, 5001].map(|started| lease.why_stale(Timestamp::from_millis(started)).is_some());
        assert_eq!(stale, [false, false, true]);
    }
}
