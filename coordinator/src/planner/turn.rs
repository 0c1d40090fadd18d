//! What is on record about a rollout. A node is changed, or taken out, only in a turn of its own.

use std::collections::BTreeMap;

use muster_common::ids::{NodeId, NodeName, TaskId, TurnId};
use muster_common::timestamp::Timestamp;
use muster_common::wire::Reason;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Rollout {
    pub turns: BTreeMap<NodeId, Turn>,
    pub pause: Option<Pause>,
    /// Present while there is work that no offline node accounts for.
    pub since: Option<Timestamp>,
    /// A change of the spec has begun it, or has been added to it.
    pub for_spec: bool,
    pub(super) backup: BackupStage,
    /// Until the rollout ends, drains delete the pods that budgets protect, and a controller that does not
    /// serve is restarted whatever the others do.
    pub(super) force: bool,
    last_turn: TurnId,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pause {
    pub reason: Reason,
    /// A corrected spec ends such a pause, but not one that an operator asked for.
    pub by_failure: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum BackupStage {
    #[default]
    NotNeeded,
    Due,
    Awaited,
    Done,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    pub id: TurnId,
    pub name: NodeName,
    pub controller: bool,
    pub purpose: Purpose,
    pub stage: Stage,
    /// When the stage began.
    pub since: Timestamp,
    /// Why the stage's task last failed.
    pub obstacle: Option<String>,
    /// A drain has been asked for, so the Node may be cordoned.
    pub(super) cordoned: bool,
    pub(super) force: bool,
    /// The node has said that it is restarting.
    pub(super) begun: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    Restart,
    UpdateAgent,
    Disable,
    Remove,
    /// Removal for having been offline, unless Kubernetes still hears from it.
    Reap,
    /// Taking back the admission of a joiner that has stalled.
    Dismiss,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Queued,
    /// A controller looks whether the Node is Ready.
    Confirming,
    Draining,
    /// The node's own agent is at work.
    Working,
    /// A controller deletes its Node and its etcd member.
    Clearing,
    Uncordoning,
}

impl Rollout {
    /// Made from the time, so that a store restored from a backup repeats none.
    pub(super) fn next_id(&mut self, now: Timestamp) -> TurnId {
        self.last_turn = TurnId(now.millis().unsigned_abs().max(self.last_turn.0 + 1));
        self.last_turn
    }

    pub(super) fn open(
        &mut self,
        name: NodeName,
        controller: bool,
        purpose: Purpose,
        now: Timestamp,
    ) -> Turn {
        Turn {
            id: self.next_id(now),
            name,
            controller,
            purpose,
            stage: Stage::Queued,
            since: now,
            obstacle: None,
            cordoned: false,
            force: self.force && purpose != Purpose::Remove,
            begun: false,
        }
    }

    pub(super) fn abandon(&mut self) {
        *self = Self { last_turn: self.last_turn, ..Self::default() };
    }

    /// How many count against `maxUnavailable`.
    pub(super) fn unavailable(&self) -> usize {
        let counts = |turn: &&Turn| turn.cordoned || (turn.stage == Stage::Working && !turn.disturbs_etcd());
        self.turns.values().filter(counts).count()
    }

    /// The one controller that is restarting or leaving.
    pub(super) fn busy_controller(&self) -> Option<&Turn> {
        self.turns.values().find(|turn| turn.disturbs_etcd())
    }
}

impl Turn {
    pub(super) fn enter(&mut self, stage: Stage, now: Timestamp) {
        (self.stage, self.since, self.obstacle) = (stage, now, None);
        self.cordoned |= stage == Stage::Draining;
    }

    pub(super) fn disturbs_etcd(&self) -> bool {
        self.controller
            && self.purpose != Purpose::UpdateAgent
            && !matches!(self.stage, Stage::Queued | Stage::Uncordoning)
    }

    pub fn is_leaving(&self) -> bool {
        self.stage != Stage::Uncordoning
    }

    pub(super) fn task(&self) -> Option<TaskId> {
        let letter = match self.stage {
            Stage::Confirming => 'a',
            Stage::Draining => 'd',
            Stage::Clearing => 'c',
            Stage::Uncordoning => 'u',
            Stage::Queued | Stage::Working => return None,
        };
        Some(self.id.task(letter))
    }

    /// What is being done, for a person.
    pub fn doing(&self) -> &'static str {
        match (self.stage, self.purpose) {
            (Stage::Queued, _) => "waiting for its turn to be drained",
            (Stage::Confirming, _) => "to be removed once its Node is not Ready",
            (Stage::Draining, _) => "being drained",
            (Stage::Working, Purpose::UpdateAgent) => "updating its agent",
            (Stage::Working, _) => "restarting",
            (Stage::Clearing, _) => "being taken out of the cluster",
            (Stage::Uncordoning, _) => "being uncordoned",
        }
    }
}
