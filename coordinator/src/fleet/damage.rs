//! Noticing a cached file that has been damaged on the disk, so that it is had again.

use std::sync::Arc;

use muster_common::digest::Sha256;

use super::{Coordinator, log_failure};
use crate::artifacts::{Damaged, Shelf};
use crate::error::Result;
use crate::store::{Event, EventKind};

impl Coordinator {
    /// For a file that is being sent. Whoever gets it checks its digest too, so nobody waits for this.
    pub(crate) fn check_now_and_then(self: &Arc<Self>, digest: Sha256) {
        let this = self.clone();
        tokio::spawn(async move {
            for shelf in [&this.equipment.artifacts, &this.equipment.agent_shelf] {
                if shelf.is_due_for_check(digest) {
                    log_failure("check a cached file", this.check_file(shelf, digest).await.map(drop));
                }
            }
        });
    }

    /// Says whether the shelf has the file, whole, afterwards.
    pub(crate) async fn check_file(&self, shelf: &Shelf, digest: Sha256) -> Result<bool> {
        let Some(damaged) = shelf.check(digest).await? else { return Ok(true) };
        // Working out an assignment starts the download of what it lacks.
        self.wake_everyone();
        let fate = if damaged == Damaged::Replaced { "replaced" } else { "removed" };
        let message = format!("{} was damaged, and has been {fate}", shelf.path(digest).display());
        self.record(Event::new(EventKind::ArtifactFailed, message)).await?;
        Ok(damaged == Damaged::Replaced)
    }
}
