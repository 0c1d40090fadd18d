//! Staying known to the other coordinators, and hearing them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Company;
use crate::fleet::Coordinator;
use crate::store::{Attendance, Notice};

const ROLL_CALL: Duration = Duration::from_secs(1);
/// Less than the others wait before they take this one for dead.
const ANSWER_LIMIT: Duration = Duration::from_secs(8);

impl Coordinator {
    /// From here on no notice is missed unnoticed. `None` on SQLite.
    pub(crate) async fn join(self: &Arc<Self>) -> Result<Option<Attendance>> {
        let Some(mut attendance) = self.store().attend(self.peers.own.clone()).await? else {
            return Ok(None);
        };
        self.call_peers(&mut attendance).await?;
        Ok(Some(attendance))
    }

    pub(crate) async fn attend(self: Arc<Self>, mut attendance: Attendance) {
        loop {
            let Err(error) = self.follow(attendance).await;
            tracing::warn!("cannot hear other coordinators through the database: {error:#}");
            self.peers.company.send_modify(|company| (company.attending, company.leads) = (false, false));
            // Held requests must not go on trusting what they remember.
            self.wake_everyone();
            attendance = loop {
                match timeout(ANSWER_LIMIT, self.join()).await {
                    Ok(Ok(Some(attendance))) => break attendance,
                    _ => sleep(ROLL_CALL).await,
                }
            };
            tracing::info!("the database answers again");
            tokio::spawn(self.clone().start_over());
        }
    }

    async fn follow(self: &Arc<Self>, mut attendance: Attendance) -> Result<Infallible> {
        let mut next_call = Instant::now() + ROLL_CALL;
        loop {
            let heard = tokio::select! {
                biased;
                () = sleep_until(next_call) => None,
                heard = attendance.next() => Some(heard?),
            };
            if matches!(heard, None | Some((_, Notice::Joined))) {
                self.call_peers(&mut attendance).await?;
                next_call = Instant::now() + ROLL_CALL;
            }
            match heard {
                Some((sender, notice)) if sender != self.peers.own.id => {
                    // On this connection, since the others may all be waiting for a lock.
                    if let Some(answer) = self.take_notice(notice) {
                        timeout(ANSWER_LIMIT, attendance.say(&answer))
                            .await
                            .context("it does not answer")??;
                    }
                }
                Some((_, Notice::Marker(marker))) => {
                    self.peers.marker_seen.send_modify(|seen| *seen = marker.max(*seen))
                }
                _ => {}
            }
        }
    }

    async fn call_peers(self: &Arc<Self>, attendance: &mut Attendance) -> Result<()> {
        let mut others =
            timeout(ANSWER_LIMIT, attendance.call_roll()).await.context("it does not answer")??;
        let leads = others.first() == Some(&self.peers.own);
        others.retain(|member| *member != self.peers.own);
        let before =
            self.peers.company.send_replace(Company { attending: true, leads, others: others.clone() });
        for member in others.iter().filter(|member| !before.others.contains(member)) {
            tracing::info!("the coordinator at {} shares this database", member.url);
            if self.equipment.vault.is_in_data_folder() {
                tracing::warn!(
                    "each coordinator sees only the backups that it took itself; give all one --backup-store"
                );
            }
        }
        let gone: Vec<_> = before.others.iter().filter(|member| !others.contains(member)).collect();
        gone.iter().for_each(|member| tracing::warn!("the coordinator at {} is gone", member.url));
        if !gone.is_empty() {
            tokio::spawn(self.clone().take_over());
        }
        Ok(())
    }
}
