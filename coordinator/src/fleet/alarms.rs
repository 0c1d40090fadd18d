//! Plans again when a deadline of the planner's passes.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_common::ids::ClusterId;
use muster_common::timestamp::Timestamp;

use super::{Coordinator, log_failure};
use crate::error::Error;
use crate::planner::Change;

/// A sleep does not follow the wall clock, so a far deadline is approached in steps.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

/// The earliest for each cluster. A later one is set again by the plan that this one causes.
#[derive(Default)]
pub(super) struct Alarms(Mutex<HashMap<ClusterId, Timestamp>>);

impl Coordinator {
    pub(super) fn set_alarm(self: &Arc<Self>, id: &ClusterId, deadline: Timestamp) {
        let deadline = deadline.min(Timestamp::now() + LONGEST_SLEEP);
        let mut alarms = self.alarms.0.lock().expect("no holder panics");
        if alarms.get(id).is_none_or(|set| deadline < *set) {
            alarms.insert(id.clone(), deadline);
            tokio::spawn(self.clone().ring(id.clone(), deadline));
        }
    }

    /// Boxed, because planning again can set another alarm.
    fn ring(self: Arc<Self>, id: ClusterId, deadline: Timestamp) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async move {
            tokio::time::sleep(deadline.since(Timestamp::now())).await;
            {
                let mut alarms = self.alarms.0.lock().expect("no holder panics");
                if alarms.get(&id) != Some(&deadline) {
                    return;
                }
                alarms.remove(&id);
            }
            while let failure @ Err(Error::Internal(_)) = self.replan(&id, Change::Reconsider).await {
                log_failure("plan", failure);
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
        })
    }
}
