//! Reading along in the log of a distro that is in trouble.

use std::time::{Duration, Instant};

use super::Evidence;
use crate::init::Service;
use crate::logs::Feed;

const PACE: Duration = Duration::from_secs(3);

/// It begins at the log's end. What still stops the distro is said again, and what was cured is not.
pub struct LogWatch {
    feed: Feed,
    at_end: bool,
    /// When it last read, and how often the distro had exited by then.
    looked: Option<(Instant, u32)>,
    pub evidence: Evidence,
}

impl LogWatch {
    pub fn new(service: &Service) -> Self {
        Self { feed: service.feed("cat"), at_end: false, looked: None, evidence: Evidence::default() }
    }

    pub async fn catch_up(&mut self, exits: u32) {
        if self.looked.is_some_and(|(at, then)| at.elapsed() < PACE && then == exits) {
            return;
        }
        // A log that cannot be read leaves the failure unexplained, and no worse.
        if self.at_end {
            self.evidence.take_in(&self.feed.news().await.unwrap_or_default(), Instant::now());
        } else {
            self.at_end = self.feed.latest(0).await.is_ok();
        }
        self.looked = Some((Instant::now(), exits));
    }
}
