//! What it takes to change a node that has joined: editions, turns and terms.

use serde::{Deserialize, Serialize};

use super::{Artifact, Peer, Restore};
use crate::digest::Sha256;
use crate::distro::Version;
use crate::ids::{Term, TurnId};
use crate::span::Span;
use crate::timestamp::Timestamp;

/// Names all that a distro reads only when it starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Edition(pub Sha256);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Upkeep {
    /// The revision that wrote the spec.
    pub spec_revision: u64,
    /// Of the assignment. A node that has joined runs the one that it has until it gets a turn.
    pub edition: Option<Edition>,
    /// State from an earlier term must be stopped, and is never run again.
    pub term: Term,
    pub turn: Option<Turn>,
    /// With an order to found: the snapshot that the cluster starts from.
    pub restore: Option<Restore>,
    pub agent: Option<AgentUpdate>,
}

/// Leave to restart the distro on the assignment's edition, once.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    pub id: TurnId,
    /// How long the node has to become ready.
    pub limit: Span,
    /// The earlier binary can be trusted with whatever the new one has written.
    pub reversible: bool,
    /// The other controllers, of which `peers_needed` must answer just before the restart.
    pub peers: Vec<Peer>,
    pub peers_needed: usize,
}

/// Leave to replace the agent. One that has failed is tried again only under another `turn` or `binary`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentUpdate {
    pub turn: TurnId,
    pub binary: Artifact,
}

/// What a node's distro was last started on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Running {
    pub edition: Edition,
    pub version: Version,
}

/// How a turn ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnEnd {
    pub turn: TurnId,
    /// What went wrong and what the node did about it; absent if all went well.
    pub failure: Option<String>,
}

/// The distro's own certificates on a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Certificates {
    /// When the first of them lapses.
    pub expire: Timestamp,
    /// That is near, and a restart would renew them.
    pub renewal_due: bool,
}
