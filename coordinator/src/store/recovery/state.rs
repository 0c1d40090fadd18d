//! What a store that is behind its cluster has found out so far. Its serde form is how it is stored.

use std::collections::{BTreeMap, BTreeSet};

use muster_common::ids::{NodeId, NodeName, TokenId};
use muster_common::timestamp::Timestamp;
use muster_common::wire::Generation;
use serde::{Deserialize, Serialize};

use crate::store::Cluster;

/// For each kind of difference.
const MOST_NAMED: usize = 5;

/// It stays when the hold ends, since a node that was off is compared whenever it returns.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recovery {
    pub since: Timestamp,
    /// Some node has neither reported nor been silent for long enough to count as offline.
    pub listening: bool,
    /// The store has no founding, and no silence can show that there has been none since.
    pub doubts_founding: bool,
    /// The latest that the store knew of, or that an operator has accepted.
    pub known: Marks,
    /// The latest that any node has shown.
    pub seen: Marks,
    /// Those that no operator has accepted yet.
    pub differences: BTreeMap<Difference, Witnesses>,
    /// Each node's bare word that the database is old holds the cluster only once.
    pub whistleblowers: BTreeSet<NodeId>,
    /// Offline in the backup, and so perhaps removed since. One that returns needs an operator.
    #[serde(default)]
    pub absent: BTreeSet<NodeId>,
    /// They may have been revoked since, so they admit nobody until an operator has confirmed them.
    #[serde(default)]
    pub unconfirmed_tokens: BTreeSet<TokenId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Marks {
    pub spec_revision: u64,
    pub generation: Generation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Difference {
    NewerSpec,
    /// From an agent that is too old to say which spec it has.
    NewerAssignment,
    /// Than this coordinator has issued.
    LaterGeneration,
    LaterTerm,
    Founding,
    Membership,
    Enrolled,
    /// It was online in the backup.
    Silent,
    /// It was offline in the backup.
    Reappeared,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Witnesses {
    first: BTreeSet<NodeName>,
    more: bool,
}

impl Recovery {
    /// What an earlier recovery has left open stays open.
    pub(super) fn of(cluster: &Cluster, epoch: u64, now: Timestamp) -> Self {
        let state = &cluster.state;
        let generation = Generation { epoch, number: state.revision };
        let known = Marks { spec_revision: state.definition_revision, generation };
        let earlier = state.recovery.clone().map(|earlier| (earlier.differences, earlier.whistleblowers));
        let (differences, whistleblowers) = earlier.unwrap_or_default();
        Self {
            since: now,
            listening: true,
            doubts_founding: !state.control.is_founded(),
            known,
            seen: known,
            differences,
            whistleblowers,
            absent: state.recovery.iter().flat_map(|earlier| earlier.absent.clone()).collect(),
            unconfirmed_tokens: BTreeSet::new(),
        }
    }

    pub fn needs_operator(&self) -> bool {
        self.doubts_founding || !self.differences.is_empty()
    }

    pub fn holds(&self) -> bool {
        self.listening || self.needs_operator()
    }

    pub fn note(&mut self, difference: Difference, node: &NodeName) {
        let witnesses = self.differences.entry(difference).or_default();
        if witnesses.first.len() < MOST_NAMED {
            witnesses.first.insert(node.clone());
        }
        witnesses.more |= !witnesses.first.contains(node);
    }

    /// What differs, for a person.
    pub fn findings(&self) -> Vec<String> {
        let found = self.differences.iter().map(|(difference, witnesses)| {
            let names: Vec<_> = witnesses.first.iter().map(NodeName::as_str).collect();
            let more = if witnesses.more { " and more" } else { "" };
            format!("{} ({}{more})", difference.describe(), names.join(", "))
        });
        let doubt = self.doubts_founding && !self.differences.contains_key(&Difference::Founding);
        found.chain(doubt.then(|| "the cluster may have been founded since".to_owned())).collect()
    }
}

impl Difference {
    pub fn describe(self) -> &'static str {
        match self {
            Self::NewerSpec => "a newer spec was applied",
            Self::NewerAssignment => "an older agent has a later assignment, perhaps of a newer spec",
            Self::LaterGeneration => "assignments were handed out that the database knows nothing of",
            Self::LaterTerm => "a node was disabled, or its cluster restored",
            Self::Founding => "the cluster was founded",
            Self::Membership => "a node joined",
            Self::Enrolled => "a node enrolled",
            Self::Silent => "a node is silent, and needs --gone if it was removed",
            Self::Reappeared => "a node that was offline is back, and needs --gone if it was removed",
        }
    }
}
