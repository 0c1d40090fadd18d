//! Why a step did not finish.

use std::time::Duration;

use muster_common::wire::Reason;

use crate::diagnosis;
use crate::state::Damaged;
use crate::system::{CommandFailed, fs};

/// How often to look for something that may appear at any moment.
pub const SOON: Duration = Duration::from_millis(200);
/// How often to look at something that takes a person to change.
pub const RARELY: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, PartialEq)]
pub enum Halt {
    /// Another of the agent's loops is at work on it.
    Working(Reason),
    /// Held up from outside. Without `recheck`, only a new assignment can end the wait.
    Waiting { reason: Reason, recheck: Option<Duration> },
    /// Tried again with backoff.
    Failed { reason: Reason, log: Vec<String> },
    /// Newer word has come from the coordinator.
    Superseded,
}

impl Halt {
    pub fn until_told(reason: Reason) -> Self {
        Self::Waiting { reason, recheck: None }
    }

    pub fn waiting(recheck: Duration, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Waiting { reason: Reason::new(cause).with_fix(fix), recheck: Some(recheck) }
    }

    pub fn failed(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Failed { reason: Reason::new(cause).with_fix(fix), log: Vec::new() }
    }

    pub fn from_error(error: &anyhow::Error, fix: &str) -> Self {
        let log = error.downcast_ref::<CommandFailed>().map(|failed| failed.log.clone()).unwrap_or_default();
        let symptom = format!("{error:#}");
        let mut reason = diagnosis::of_step(&symptom, &log)
            .map_or_else(|| Reason::new(symptom.as_str()), |known| known.explain(&symptom));
        reason.fix = Some(reason.fix.map_or_else(|| fix.to_owned(), |known| format!("{known}; {fix}")));
        Self::Failed { reason, log }
    }
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::from_error(&error, "correct this on the node or in the spec; the agent keeps trying")
    }
}

/// What an error says, and what to do about it if it is a full disk or a damaged state file.
pub fn reason_of(error: &anyhow::Error) -> Reason {
    let symptom = format!("{error:#}");
    match (error.downcast_ref::<Damaged>(), diagnosis::of_step(&symptom, &[])) {
        (Some(damaged), _) => {
            Reason::new(format!("{symptom}, so the agent changes nothing")).with_fix(damaged.fix())
        }
        (_, Some(known)) if fs::is_disk_full(error) => known.explain(&symptom),
        _ => Reason::new(symptom),
    }
}

/// An error in one line, with what its command said last.
pub fn with_last_line(error: &anyhow::Error) -> String {
    let said = error.downcast_ref::<CommandFailed>().and_then(|failed| failed.log.last());
    said.map_or_else(|| format!("{error:#}"), |said| format!("{error:#}: {said}"))
}
