//! How far the latest update has got. The old agent writes it, and a later release reads it.

use anyhow::Result;
use muster_common::digest::Sha256;
use muster_common::wire::AgentUpdate;
use serde::{Deserialize, Serialize};

use crate::progress::log_line;
use crate::state::{self, Store};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Journal {
    pub begun: Option<Begun>,
    pub ended: Option<Ended>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Begun {
    pub update: AgentUpdate,
    /// The digest of the installed agent.
    pub replaces: Sha256,
    pub starts: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ended {
    pub update: AgentUpdate,
    pub failure: Option<String>,
}

impl Journal {
    /// Losing it costs one more try, which is better than an agent that cannot be updated.
    pub fn load(store: &Store) -> Self {
        store.load(state::UPDATE).ok().flatten().unwrap_or_default()
    }

    pub fn has_failed(&self, update: &AgentUpdate) -> bool {
        self.ended.as_ref().is_some_and(|ended| ended.update == *update && ended.failure.is_some())
    }

    pub fn starts_of(&self, update: &AgentUpdate) -> u32 {
        self.begun.filter(|begun| begun.update == *update).map_or(0, |begun| begun.starts)
    }

    pub fn begin(&mut self, store: &Store, update: AgentUpdate, replaces: Sha256) -> Result<()> {
        self.begun = Some(Begun { update, replaces, starts: self.starts_of(&update) + 1 });
        store.save(state::UPDATE, self)
    }

    /// An update has succeeded if its agent is the installed one, whenever the power failed.
    pub fn note_running(&mut self, store: &Store, installed: Sha256) -> Result<()> {
        match self.begun.filter(|begun| begun.update.binary.sha256 == installed) {
            Some(begun) => self.end(store, begun.update, None),
            None => Ok(()),
        }
    }

    /// `what` goes on from "the new agent".
    pub fn fail(&mut self, store: &Store, update: AgentUpdate, what: &str) -> Result<()> {
        let failure = format!("the new agent {what}; the earlier one carries on");
        log_line(&format!("muster-agent: {failure}"));
        self.end(store, update, Some(failure))
    }

    fn end(&mut self, store: &Store, update: AgentUpdate, failure: Option<String>) -> Result<()> {
        *self = Self { begun: None, ended: Some(Ended { update, failure }) };
        store.save(state::UPDATE, self)
    }
}
