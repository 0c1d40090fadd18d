//! Who wrote the spec that a cluster has, and whether an `apply` would overwrite it unseen.

use std::fmt;

use muster_common::distro::Version;
use muster_common::ids::ClusterName;
use muster_common::spec::talos::AnyDistro;
use muster_common::text::printable;
use muster_common::timestamp::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{ApplyRequest, Outcome};
use crate::error::{Error, Result};
use crate::store::{Cluster, EventKind, Session};

/// The event is mostly among the latest, and reading them all would slow every `apply`.
const LOOK_BACK: [u32; 3] = [16, 400, 100_000];

/// Names one spec of one cluster. The default stands for a cluster that does not exist.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Seen {
    pub revision: u64,
    /// When the cluster was created, which tells it from an earlier one of its name.
    pub created_at: Option<Timestamp>,
}

impl Seen {
    pub(in crate::fleet) fn of(cluster: &Cluster) -> Self {
        Self { revision: cluster.state.definition_revision, created_at: Some(cluster.state.created_at) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Authorship {
    pub revision: u64,
    /// Absent, like `at`, once its event has been cleared away.
    pub by: Option<String>,
    pub at: Option<Timestamp>,
    /// It is an earlier spec, which `rollout undo` or `restore` has brought back.
    pub brought_back: bool,
}

impl fmt::Display for Authorship {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "revision {}", self.revision)?;
        let (Some(by), Some(at)) = (&self.by, self.at) else { return Ok(()) };
        write!(f, ", {} by {by} at {at}", if self.brought_back { "brought back" } else { "applied" })
    }
}

/// The message of the event, from which [`Authorship::of`] reads the author.
pub(in crate::fleet) fn record(
    outcome: Outcome,
    operator: &str,
    author: Option<&str>,
    version: &Version,
) -> String {
    format!("{} by {}, at {version}", outcome.as_str(), self::author(operator, author))
}

pub(crate) fn author(operator: &str, claimed: Option<&str>) -> String {
    claimed.map_or(operator.to_owned(), |author| format!("{operator} ({})", printable(author, 100)))
}

pub(crate) fn other_distro(name: &ClusterName, has: AnyDistro) -> Error {
    Error::conflict(format!(
        "{name} is a {has} cluster, and `distro` cannot change; choose another name, or run `muster delete {name}`"
    ))
}

impl Authorship {
    pub(in crate::fleet) async fn of(cluster: &Cluster, session: &mut Session<'_>) -> Result<Self> {
        let revision = cluster.state.definition_revision;
        for limit in LOOK_BACK {
            let events = session.events(Some(cluster.name().as_str()), limit).await?;
            for event in events.iter().rev() {
                let by = match event.kind {
                    EventKind::ClusterApplied => event
                        .message
                        .split_once(" by ")
                        .and_then(|(_, rest)| Some(rest.rsplit_once(", at ")?.0)),
                    EventKind::RolloutUndone => Some("`rollout undo`"),
                    EventKind::RestoreBegun => Some("`restore`"),
                    _ => continue,
                };
                let brought_back = event.kind != EventKind::ClusterApplied;
                return Ok(Self { revision, by: by.map(str::to_owned), at: Some(event.at), brought_back });
            }
            if events.len() < limit as usize {
                break;
            }
        }
        Ok(Self { revision, by: None, at: None, brought_back: false })
    }

    /// Whether someone has applied this since `seen`. A restored coordinator's lower revision is no news.
    pub(crate) fn is_news(&self, created_at: Timestamp, seen: Seen) -> bool {
        !self.brought_back && (seen.created_at != Some(created_at) || self.revision > seen.revision)
    }
}

pub(crate) fn check_expected(request: &ApplyRequest, present: Option<&Authorship>) -> Result<()> {
    let revision = present.map_or(0, |present| present.revision);
    let Some(expected) = request.if_revision.filter(|expected| *expected != revision) else { return Ok(()) };
    let found = present.map_or("does not exist".to_owned(), |present| format!("is at {present}"));
    Err(Error::conflict(format!(
        "revision {expected} was expected, but the cluster {found}; nothing was stored. `muster diff` shows \
         what this file would change now"
    )))
}

pub(crate) fn check_seen(
    request: &ApplyRequest,
    name: &ClusterName,
    created_at: Timestamp,
    present: &Authorship,
) -> Result<()> {
    if !request.last_seen.is_some_and(|seen| present.is_news(created_at, seen)) {
        return Ok(());
    }
    Err(Error::conflict(format!(
        "the spec of {name} has changed since you last saw it: it is at {present}; nothing was stored. Take that \
         change into your file, check it with `muster diff` and apply again; or add --overwrite"
    )))
}
