//! `backup`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Path, Problems};
use super::types::Spec;
use crate::span::Span;

const USUALLY_KEPT: u32 = 10;
const SHORTEST_INTERVAL: Span = Span(Duration::from_secs(1));
const SHORTEST_SENSIBLE_INTERVAL: Span = Span(Duration::from_secs(300));

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BackupPolicy {
    /// The time between scheduled backups, such as `6h`. Without it there are none.
    pub every: Option<Span>,
    /// How many of the latest backups are kept, whatever they were taken for; `10` by default.
    pub keep: Option<u32>,
}

impl BackupPolicy {
    pub fn kept(&self) -> usize {
        self.keep.unwrap_or(USUALLY_KEPT) as usize
    }
}

pub(super) fn check(spec: &Spec, problems: &Problems<'_>) {
    let path = Path::of("backup");
    if spec.backup.keep == Some(0) {
        problems.error(&path.key("keep"), "keep at least 1; for no scheduled backups, leave `every` out");
    }
    let (Some(every), path) = (spec.backup.every, path.key("every")) else { return };
    if every.0 < SHORTEST_INTERVAL.0 {
        problems.error(
            &path,
            format!("allow at least {SHORTEST_INTERVAL}; for no scheduled backups, leave it out"),
        );
    } else if every.0 < SHORTEST_SENSIBLE_INTERVAL.0 {
        problems
            .warn(&path, format!("each backup reads the whole datastore, and this takes one every {every}"));
    }
    if spec.external_datastore().is_some() {
        problems
            .warn(&path, "these backups leave out the external datastore, and so every Kubernetes object");
    }
}
