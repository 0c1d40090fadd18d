//! What is remembered of the network. It is one document, so that a change is settled by one write.

use anyhow::Result;
use muster_common::digest::Sha256;
use muster_common::wire::Reason;
use serde::{Deserialize, Serialize};

use super::link::Link;
use super::plan::Plan;
use super::snapshot::Snapshot;
use crate::host::Job;
use crate::state::Store;

const DOCUMENT: &str = "network.json";

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// What is in effect, and has passed.
    pub links: Vec<Link>,
    /// There from before a change begins until it has passed or been undone.
    pub journal: Option<Journal>,
    pub undone: Option<Undone>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Journal {
    pub way_back: Plan,
    pub snapshot: Snapshot,
}

/// A description that is not tried again.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Undone {
    pub description: Sha256,
    pub reason: Reason,
    pub log: Vec<String>,
}

impl State {
    pub fn load(store: &Store) -> Result<Self> {
        Ok(store.load(DOCUMENT)?.unwrap_or_default())
    }

    /// Writes only what differs, and nothing in a dry run.
    pub fn save(&self, job: &Job<'_>) -> Result<()> {
        match job.dry_run {
            true => Ok(()),
            false if *self == Self::default() => job.store.remove(DOCUMENT),
            false => job.store.save(DOCUMENT, self),
        }
    }
}
