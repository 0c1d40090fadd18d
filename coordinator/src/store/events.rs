//! What happened, for operators.

use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::Result;
use muster_common::ids::{ClusterName, NodeName};
use muster_common::timestamp::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::sql::query;
use super::{Session, json};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    pub at: Timestamp,
    pub cluster: Option<ClusterName>,
    pub node: Option<NodeName>,
    pub kind: EventKind,
    pub message: String,
    /// The operator whose request caused it.
    #[serde(default)]
    pub actor: Option<String>,
}

tokio::task_local! {
    static ACTOR: String;
}

/// Every event that `work` makes names this operator. Tasks that it spawns are the coordinator's own doing.
pub async fn acting_as<T>(operator: String, work: impl Future<Output = T>) -> T {
    ACTOR.scope(operator, work).await
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    ClusterApplied,
    ClusterReady,
    ClusterDeleted,
    KubeconfigIssued,
    TokenCreated,
    TokenRevoked,
    ApiTokenCreated,
    ApiTokenRevoked,
    ArtifactAdded,
    ArtifactFailed,
    Enrolled,
    EnrollmentWaiting,
    EnrollmentRefused,
    FoundingGranted,
    FoundingWithdrawn,
    Founded,
    StoreOutdated,
    JoinAdmitted,
    JoinStalled,
    NodeApproved,
    NodeRejected,
    NodeReady,
    NodeDegraded,
    NodeFailed,
    NodeOffline,
    NodeRemoved,
    NodeDisabled,
    RemovalBegun,
    RemovalFailed,
    RolloutBegun,
    RolloutPaused,
    RolloutResumed,
    RolloutUndone,
    RolloutFinished,
    TurnBegun,
    TurnEnded,
    DriftRepaired,
    ExpiryNear,
    BackupTaken,
    BackupFailed,
    BackupDeleted,
    RestoreBegun,
    CoordinatorBackedUp,
    CoordinatorRestored,
    RecoveryAccepted,
    ConfigServed,
    KeyRotated,
    /// A kind from a later release.
    #[serde(other)]
    Other,
}

impl Event {
    pub fn new(kind: EventKind, message: impl Into<String>) -> Self {
        // A request may be the first to notice these, but does not cause them.
        let is_noticed = matches!(kind, EventKind::Founded | EventKind::JoinStalled);
        let actor = ACTOR.try_with(String::clone).ok().filter(|_| !is_noticed);
        Self { at: Timestamp::now(), cluster: None, node: None, kind, message: message.into(), actor }
    }

    pub fn in_cluster(self, cluster: &ClusterName) -> Self {
        Self { cluster: Some(cluster.clone()), ..self }
    }

    #[cfg(test)]
    pub fn on_node(self, node: &NodeName) -> Self {
        Self { node: Some(node.clone()), ..self }
    }
}

/// Microseconds that never repeat, so that events of one millisecond keep their order.
fn position(at: Timestamp) -> i64 {
    static LAST: AtomicI64 = AtomicI64::new(0);
    LAST.fetch_max(at.millis() * 1000, Ordering::Relaxed);
    LAST.fetch_add(1, Ordering::Relaxed)
}

impl Session<'_> {
    pub async fn add_event(&mut self, event: &Event) -> Result<()> {
        let cluster = event.cluster.as_ref().map_or("", ClusterName::as_str);
        let insert = query("INSERT INTO events VALUES ($1, $2, $3)").bind(position(event.at)).bind(cluster);
        self.execute(insert.bind(json(event)?)).await.map(drop)
    }

    /// The latest `limit`, oldest first.
    pub async fn events(&mut self, cluster: Option<&str>, limit: u32) -> Result<Vec<Event>> {
        let select = match cluster {
            Some(name) => {
                query("SELECT document FROM events WHERE cluster = $1 ORDER BY at_micros DESC LIMIT $2")
                    .bind(name)
            }
            None => query("SELECT document FROM events ORDER BY at_micros DESC LIMIT $1"),
        };
        let mut events: Vec<Event> = self.documents(select.bind(i64::from(limit))).await?;
        events.reverse();
        Ok(events)
    }

    pub async fn keep_latest_events(&mut self, count: u32) -> Result<()> {
        let delete = query(
            "DELETE FROM events WHERE at_micros <= (SELECT at_micros FROM events ORDER BY at_micros DESC LIMIT 1 OFFSET $1)",
        );
        self.execute(delete.bind(i64::from(count))).await.map(drop)
    }
}
