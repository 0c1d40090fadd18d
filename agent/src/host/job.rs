//! What a resource is given to check and apply itself.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::time::{Duration, Instant};

use muster_common::secret::Secret;
use muster_common::span::Span;
use muster_common::wire::{Host, Reason, Remote};
use serde::Serialize;

use crate::halt::Halt;
use crate::state::Store;
use crate::system::{Root, fs};

pub type Later<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// All that differs between a node's agent and `muster-agent apply`.
pub trait Surroundings {
    /// Leaves the verified bytes at `to`, in a private file.
    fn download<'a>(&'a self, remote: &'a Remote, to: &'a Path) -> Later<'a, Result<(), Halt>>;

    /// Tries once, on a new connection. `None` where there is no coordinator.
    fn reaches_coordinator(&self) -> Later<'_, Option<bool>>;

    /// Ends when there is word that must not wait for `script`.
    fn overtaken<'a>(&'a self, script: &'a Secret) -> Later<'a, ()>;

    /// False where people or workloads would be taken by surprise.
    fn may_reboot(&self) -> bool;

    /// Whether the section is a file's on the machine, and not a coordinator's.
    fn is_local(&self) -> bool {
        false
    }

    /// The variables that send a command's downloads through the site's proxy.
    fn proxy_environment(&self) -> BTreeMap<String, String>;

    fn changed(&self, change: Change);
}

/// One thing that was changed, or would be in a dry run. It never holds a file's content or a secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Change {
    /// Such as `file` or `user`.
    pub kind: &'static str,
    pub name: String,
    /// Such as `created` or `mode 0644 to 0600`.
    pub detail: String,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.kind, self.name, self.detail)
    }
}

/// Since when each thing has been awaited, on a clock that no correction of the date can move.
#[derive(Default)]
pub struct Waits(RefCell<BTreeMap<String, Instant>>);

impl Waits {
    pub fn clear(&self) {
        self.0.borrow_mut().clear();
    }
}

pub struct Job<'a> {
    pub root: &'a Root,
    /// In a dry run its folder may not exist, and nothing may be saved.
    pub store: &'a Store,
    pub host: &'a Host,
    /// Tell of each change, and make none. What an earlier stage would have made is still missing.
    pub dry_run: bool,
    pub waits: &'a Waits,
    pub surroundings: &'a dyn Surroundings,
}

impl Job<'_> {
    /// Call it once the change is made or, in a dry run, instead of making it.
    pub fn changed(&self, kind: &'static str, name: impl ToString, detail: impl ToString) {
        self.surroundings.changed(Change { kind, name: name.to_string(), detail: detail.to_string() });
    }

    /// A wait that turns into a failure once `what` has been awaited for `limit`. Both are tried again.
    pub fn wait(&self, what: &str, limit: Span, recheck: Duration, reason: Reason) -> Halt {
        let since = *self.waits.0.borrow_mut().entry(what.to_owned()).or_insert_with(Instant::now);
        if since.elapsed() < limit.0 {
            return Halt::Waiting { reason, recheck: Some(recheck) };
        }
        let cause = format!("still after {limit}, {}", reason.cause);
        Halt::Failed { reason: Reason { cause, ..reason }, log: Vec::new() }
    }

    /// A private file with the verified bytes, for the caller to move or remove.
    pub async fn fetch(&self, remote: &Remote) -> Result<PathBuf, Halt> {
        let path = self.download_of(remote);
        if !fs::keep_if_whole(&path, remote.sha256).await? {
            self.surroundings.download(remote, &path).await?;
        }
        Ok(path)
    }

    pub fn download_of(&self, remote: &Remote) -> PathBuf {
        self.store.path("downloads").join(remote.sha256.to_string())
    }
}
