//! Which newcomers are listed, when strangers with a pool's token could make any number.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use muster_common::wire::ApprovalCode;

use crate::error::Result;
use crate::fleet::edit::Edit;
use crate::limits::Source;
use crate::store::Node;

/// Per pool. As many places again are kept for newcomers from networks that have none on the list.
pub(in crate::fleet) const MOST_LISTED: u32 = 100;

/// How long an operator's command waits for a machine, which asks at least every 3 s.
pub(in crate::fleet) const SUMMONS_LASTS: Duration = Duration::from_secs(10);

/// The codes that operators have just asked for. Their machines are listed however long the list is.
#[derive(Default)]
pub(in crate::fleet) struct Summonses(Mutex<Vec<(ApprovalCode, Instant)>>);

impl Summonses {
    pub fn issue(&self, code: ApprovalCode) {
        let mut codes = self.0.lock().expect("no holder panics");
        codes.retain(|(_, since)| since.elapsed() < SUMMONS_LASTS);
        codes.push((code, Instant::now()));
    }

    fn name(&self, wanted: &ApprovalCode) -> bool {
        let codes = self.0.lock().expect("no holder panics");
        codes.iter().any(|(code, since)| code == wanted && since.elapsed() < SUMMONS_LASTS)
    }
}

impl Edit<'_> {
    pub(in crate::fleet) async fn has_room_to_list(&mut self, node: &Node) -> Result<bool> {
        let waiting = self.session.newcomers_waiting(&node.cluster, &node.pool).await?;
        if waiting < MOST_LISTED || self.coordinator.summonses.name(&node.code()) {
            return Ok(true);
        }
        if waiting >= 2 * MOST_LISTED {
            return Ok(false);
        }
        let listed = self.session.newcomers_to(&node.cluster, &node.pool).await?;
        Ok(listed.iter().all(|other| other.source.map(Source::from) != node.source.map(Source::from)))
    }
}
