//! How long a machine that got no config counts as still asking.
//!
//! Talos doubles its pause after each refusal, without bound, and gives up after three hours. So the next request
//! comes about as long after the latest as that came after the first.

use std::time::Duration;

use muster_common::timestamp::Timestamp;
use serde::{Deserialize, Serialize};

/// Talos's longest pause is 68 minutes.
pub(super) const LONGEST_SILENCE: Duration = Duration::from_secs(75 * 60);
/// The first requests come seconds apart, and the store hears of them this often.
const NOTED_EVERY: Duration = Duration::from_secs(60);
const SLACK: Duration = Duration::from_secs(180);

/// A run of requests that got no config.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Asking {
    first: Timestamp,
    latest: Timestamp,
}

impl Asking {
    pub fn after_refusal(earlier: Option<Self>, now: Timestamp) -> Self {
        match earlier.filter(|run| run.goes_on(now)) {
            Some(run) if now.since(run.latest) < NOTED_EVERY => run,
            Some(run) => Self { latest: now, ..run },
            None => Self { first: now, latest: now },
        }
    }

    pub fn goes_on(self, now: Timestamp) -> bool {
        now.since(self.latest) < (self.latest.since(self.first) + SLACK).min(LONGEST_SILENCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_outlasts_each_of_taloss_pauses_and_ends_after_its_last() {
        let at = |seconds| Timestamp::from_millis(0) + Duration::from_secs(seconds);
        let (mut run, mut clock) = (Asking::after_refusal(None, at(0)), 0);
        assert!(!run.goes_on(at(180)));
        for doublings in 0..=12 {
            // With the most jitter, and a second for the request.
            clock += (1 << doublings) + 1;
            assert!(run.goes_on(at(clock)), "at {clock} s");
            run = Asking::after_refusal(Some(run), at(clock));
        }
        let much_later = at(clock) + LONGEST_SILENCE;
        assert!(!run.goes_on(much_later));
        assert_eq!(Asking::after_refusal(Some(run), much_later), Asking::after_refusal(None, much_later));
    }
}
