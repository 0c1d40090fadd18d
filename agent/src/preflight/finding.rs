//! What a check found.

use muster_common::wire::{Check, Reason};
use serde::Serialize;

use crate::progress::sentence;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Pass,
    Skipped,
    Warning,
    Failure,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub check: Check,
    pub outcome: Outcome,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

impl Finding {
    pub fn pass(check: Check, message: impl Into<String>) -> Self {
        Self { check, outcome: Outcome::Pass, message: message.into(), fix: None }
    }

    pub fn warning(check: Check, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { check, outcome: Outcome::Warning, message: message.into(), fix: Some(fix.into()) }
    }

    pub fn failure(check: Check, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::warning(check, message, fix).fatal_if(true)
    }

    /// Makes a warning a failure.
    pub fn fatal_if(self, fatal: bool) -> Self {
        if fatal { Self { outcome: Outcome::Failure, ..self } } else { self }
    }

    pub fn is_trouble(&self) -> bool {
        matches!(self.outcome, Outcome::Warning | Outcome::Failure)
    }

    pub fn log_line(&self) -> String {
        let reason = Reason { cause: self.message.clone(), fix: self.fix.clone() };
        format!("warning ({}): {}", self.check, sentence(&reason))
    }
}

/// One reason for all of them, so that a person need not find them out one by one.
pub fn summary(findings: &[&Finding]) -> Option<Reason> {
    let mut fixes = Vec::new();
    for fix in findings.iter().filter_map(|finding| finding.fix.as_deref()) {
        if !fixes.contains(&fix) {
            fixes.push(fix);
        }
    }
    let causes: Vec<&str> = findings.iter().map(|finding| finding.message.as_str()).collect();
    (!findings.is_empty()).then(|| Reason::new(causes.join("; ")).with_fix(fixes.join("; ")))
}
