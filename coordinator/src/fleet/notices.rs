//! What this coordinator does with word from another.

use std::sync::Arc;

use super::{Coordinator, log_failure};
use crate::access::ADMIN;
use crate::error::Result;
use crate::store::Notice;

impl Coordinator {
    /// Returns the answer, if it needs one.
    pub(crate) fn take_notice(self: &Arc<Self>, notice: Notice) -> Option<Notice> {
        match notice {
            Notice::Changed(cluster, nodes) => self.store().journal().note(&cluster, nodes),
            Notice::Wake(cluster, audience) => self.wakeups.wake(&cluster, audience),
            Notice::Joined => {
                let this = self.clone();
                tokio::spawn(
                    async move { log_failure("greet another coordinator", this.greet_peers().await) },
                );
            }
            Notice::Marker(_) => {}
            Notice::Unheard(mut nodes) => {
                nodes.retain(|node| self.presence.is_present(node));
                return (!nodes.is_empty()).then_some(Notice::Heard(nodes));
            }
            Notice::Heard(nodes) => self.presence.clear_suspicion(&nodes),
            Notice::BackupTaken(cluster, at) => self.note_backup(&cluster, at),
            Notice::Summons(code) => self.summonses.issue(code),
            Notice::LogWanted(node, request) => self.readings.note_wanted(node, request),
            Notice::LogSettled(id) => self.readings.close(&id),
        }
        None
    }

    /// For what belongs to no change, and can be lost.
    pub(super) fn tell_peers(self: &Arc<Self>, notice: Notice) {
        if !self.peers.is_alone() {
            let this = self.clone();
            tokio::spawn(async move {
                log_failure(
                    "tell the other coordinators",
                    this.store().notify(vec![notice]).await.map_err(Into::into),
                )
            });
        }
    }

    /// One that starts may bring other agents, and keeps only the administrators of those that it finds.
    pub(super) async fn greet_peers(&self) -> Result<()> {
        let mut session = self.store().write().await?;
        session.add_operator_token(ADMIN, self.equipment.admin).await?;
        let agents = session.agents().await?;
        session.commit().await?;
        *self.agents.write().expect("no holder panics") = agents;
        self.wake_everyone();
        self.copy_files().await;
        Ok(())
    }
}
