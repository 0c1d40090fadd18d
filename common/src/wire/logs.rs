//! Reading a node's logs through its agent.
//!
//! The coordinator ends the agent's wait for an assignment with what operators want to read. The agent
//! posts the lines in batches, until it has sent the last or the coordinator refuses one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ids::ReadingId;
use crate::text_type::word_enum;

/// On a request: this agent can send logs. On an answer: a JSON list of [`LogRequest`], each of which
/// is repeated until its first batch has come.
pub const LOGS_HEADER: &str = "muster-logs";

/// `POST` [`LogBatch`]: 204, or 404 once nobody reads any more.
pub const LOGS_ROUTE: &str = "/agent/v1/logs";

/// The most lines that can be asked for, and that a followed log gains at one look.
pub const MOST_LOG_LINES: usize = 5000;

/// While a followed log is quiet, an empty batch is sent this often.
pub const LOG_PULSE: Duration = Duration::from_secs(5);

word_enum!(LogSource, "log source", {
    Agent => "agent",
    /// The spec's `run` scripts and hooks.
    Commands => "commands",
    /// k3s or k0s.
    Distro => "distro",
});

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogRequest {
    pub id: ReadingId,
    pub source: LogSource,
    /// How many of the latest to begin with.
    pub lines: usize,
    pub follow: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogBatch {
    pub id: ReadingId,
    /// Counts from 0, so that a batch is safe to repeat.
    pub number: u64,
    /// With secrets masked.
    pub lines: Vec<String>,
    /// Present in the last batch.
    #[serde(default)]
    pub end: Option<LogEnd>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LogEnd {
    Complete,
    Failed(String),
}
