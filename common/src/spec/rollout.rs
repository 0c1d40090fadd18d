//! `rollout` and `removeAfterOffline`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Path, Problems};
use super::types::Spec;
use super::window::Window;
use crate::Invalid;
use crate::span::Span;
use crate::text::printable;
use crate::text_type::as_text;

const SHORTEST_LIMIT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RolloutPolicy {
    /// How many workers may be cordoned or restarting at once: a number, or a share such as `10%`, which is
    /// rounded down but never to none. `1` by default.
    pub max_unavailable: Allowance,
    /// `false` restarts workers with their pods on them.
    pub drain: bool,
    /// How long a drain may take before the node is uncordoned and the rollout pauses; `5m` by default.
    pub drain_timeout: Span,
    /// How long a restarted node has to become ready before it goes back; `10m` by default.
    pub ready_timeout: Span,
    /// `false` skips the backup before the first restart.
    pub backup: bool,
    /// `false` leaves agents as they are when the coordinator carries another.
    pub update_agent: bool,
    /// When nodes may be restarted; by default at any time.
    pub window: Option<Window>,
}

impl Default for RolloutPolicy {
    fn default() -> Self {
        Self {
            max_unavailable: Allowance::Nodes(1),
            drain: true,
            drain_timeout: Span(Duration::from_secs(300)),
            ready_timeout: Span(Duration::from_secs(600)),
            backup: true,
            update_agent: true,
            window: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Allowance {
    Nodes(u32),
    Percent(u32),
}

impl Allowance {
    pub fn of(self, nodes: u32) -> usize {
        match self {
            Self::Nodes(count) => count as usize,
            Self::Percent(share) => (nodes as usize * share as usize / 100).max(1),
        }
    }
}

impl FromStr for Allowance {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let share = text.trim().strip_suffix('%');
        match (share.unwrap_or(text).trim().parse(), share) {
            (Ok(count @ 1..), None) => Ok(Self::Nodes(count)),
            (Ok(share @ 1..=100), Some(_)) => Ok(Self::Percent(share)),
            _ => Err(Invalid(format!(
                "`{}` is neither a number of nodes from 1 nor a share from 1% to 100%",
                printable(text, 20)
            ))),
        }
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nodes(count) => write!(f, "{count}"),
            Self::Percent(share) => write!(f, "{share}%"),
        }
    }
}

as_text!(Allowance);

pub(super) fn check(spec: &Spec, problems: &Problems<'_>) {
    let (path, policy) = (Path::of("rollout"), &spec.rollout);
    for (field, limit) in [("drainTimeout", policy.drain_timeout), ("readyTimeout", policy.ready_timeout)] {
        if limit.0 < SHORTEST_LIMIT {
            problems.error(&path.key(field), format!("allow at least {}", Span(SHORTEST_LIMIT)));
        }
    }
    if let Some(window) = &policy.window {
        window.check(&path.key("window"), problems);
    }
    for (name, pool) in &spec.pools {
        if pool.remove_after_offline.is_some() && pool.role.is_controller() {
            let path = Path::of("pools").key(name).key("removeAfterOffline");
            problems.error(&path, "silence never removes a controller; use `muster node remove`");
        }
    }
}
