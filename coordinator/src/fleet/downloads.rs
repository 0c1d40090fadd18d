//! Downloads for the whole fleet: each runs once, however many ask, and is tried until it works.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_common::digest::Sha256;
use muster_common::distro::{Arch, Version};

use super::{Coordinator, log_failure};
use crate::artifacts::FetchError;
use crate::store::{Event, EventKind};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_THROTTLING: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Wanted {
    Binary(Version, Arch),
    File(Sha256),
}

/// Downloads under way, each with why its last try failed.
#[derive(Default)]
pub(super) struct Downloads(Mutex<HashMap<Wanted, Option<String>>>);

impl Coordinator {
    /// Starts the download unless it is under way, and returns why its last try failed.
    pub(super) fn download(self: &Arc<Self>, wanted: Wanted) -> Option<String> {
        let mut downloads = self.downloads.0.lock().expect("no holder panics");
        let failure = downloads.entry(wanted.clone()).or_insert_with(|| {
            tokio::spawn(self.clone().keep_downloading(wanted));
            None
        });
        failure.clone()
    }

    async fn keep_downloading(self: Arc<Self>, wanted: Wanted) {
        let mut pause = FIRST_PAUSE;
        while let Err(error) = self.download_once(&wanted).await {
            let cause = format!("{:#}", error.cause);
            let earlier = self
                .downloads
                .0
                .lock()
                .expect("no holder panics")
                .insert(wanted.clone(), Some(cause.clone()));
            if earlier.flatten().as_ref() != Some(&cause) {
                self.wakeups.wake_everyone();
                let what = match &wanted {
                    Wanted::Binary(version, arch) => format!("{version} for {arch}"),
                    Wanted::File(sha256) => format!("the file with sha256 {sha256}"),
                };
                let event = Event::new(EventKind::ArtifactFailed, format!("cannot get {what}: {cause}"));
                log_failure("record an event", self.record(event).await);
            }
            let least = error.retry_after.unwrap_or_default().clamp(pause, LONGEST_THROTTLING);
            // Whoever shares our public address was told the same time to come back.
            let [jitter] = muster_common::random_bytes();
            tokio::time::sleep(least + least * u32::from(jitter) / 1024).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        self.downloads.0.lock().expect("no holder panics").remove(&wanted);
        self.wakeups.wake_everyone();
        self.share_files().await;
    }

    async fn download_once(&self, wanted: &Wanted) -> Result<(), FetchError> {
        match wanted {
            Wanted::Binary(version, arch) => self.download_binary(version, *arch).await,
            Wanted::File(sha256) => self.download_file(*sha256).await,
        }
    }
}
