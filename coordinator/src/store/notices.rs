//! What coordinators on one PostgreSQL tell each other. A notice travels with a commit, and holds no secret.

use anyhow::Result;
use muster_common::ids::{ClusterId, NodeId, ReadingId};
use muster_common::timestamp::Timestamp;
use muster_common::wire::{ApprovalCode, LogRequest};
use serde::{Deserialize, Serialize};

use super::members::CoordinatorId;
use super::sql::query;
use super::{Session, Store, json};

pub(super) const CHANNEL: &str = "muster";
/// PostgreSQL takes 8,000 bytes.
pub const IDS_PER_NOTICE: usize = 400;

/// Controllers change far more often than what workers are told, and workers are many.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Audience {
    Controllers,
    Workers,
    Node(NodeId),
}

/// Releases run side by side during an upgrade, so one that cannot be read is skipped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Notice {
    /// For the journal.
    Changed(ClusterId, Vec<NodeId>),
    Wake(ClusterId, Audience),
    /// The sender has started, or is back.
    Joined,
    /// Once it is back at its sender, so is every notice that was committed before it.
    Marker(u64),
    /// The sender is about to call these offline.
    Unheard(Vec<NodeId>),
    /// The answer: the sender keeps watch over these.
    Heard(Vec<NodeId>),
    BackupTaken(ClusterId, Timestamp),
    /// An operator looks for the newcomer with this code.
    Summons(ApprovalCode),
    LogWanted(NodeId, LogRequest),
    /// The agent has begun to send it, or nobody reads any more.
    LogSettled(ReadingId),
}

impl Session<'_> {
    /// For the other coordinators, if this session is committed.
    pub fn notify(&mut self, notice: Notice) {
        if self.link.is_postgres() {
            self.notices.push(notice);
        }
    }

    pub(super) async fn send_notices(&mut self) -> Result<()> {
        if !self.link.is_postgres() {
            return Ok(());
        }
        // Changes first, so that whoever is woken finds them noted.
        let mut notices = Vec::new();
        for (cluster, nodes) in &self.touched {
            let nodes: Vec<_> = nodes.iter().cloned().collect();
            let batches = nodes.chunks(IDS_PER_NOTICE).chain(nodes.is_empty().then_some(&[][..]));
            notices.extend(batches.map(|batch| Notice::Changed(cluster.clone(), batch.to_vec())));
        }
        notices.append(&mut self.notices);
        if notices.is_empty() {
            return Ok(());
        }
        let letters = notices.iter().map(|notice| json(&(&self.store.id, notice)));
        let send = query("SELECT pg_notify($1, letter) FROM json_array_elements_text($2::json) AS letter");
        let send = send.bind(CHANNEL).bind(json(&letters.collect::<Result<Vec<_>>>()?)?);
        self.execute(send).await.map(drop)
    }
}

impl Store {
    /// For notices that belong to no change.
    pub async fn notify(&self, notices: Vec<Notice>) -> Result<()> {
        let mut session = self.write().await?;
        notices.into_iter().for_each(|notice| session.notify(notice));
        session.commit().await
    }
}

pub(super) fn read(letter: &str) -> Option<(CoordinatorId, Notice)> {
    serde_json::from_str(letter).ok()
}
