//! `backup`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::Problems;
use super::types::Spec;
use crate::span::Span;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BackupPolicy {
    /// The time between scheduled backups, such as `6h`. Without it there are none.
    pub every: Option<Span>,
    /// How many backups are kept.
    pub keep: Option<u32>,
}

pub(super) fn check(_spec: &Spec, _problems: &Problems<'_>) {}
