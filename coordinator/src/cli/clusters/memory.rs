//! The revision of each cluster's spec that this user has last applied or been shown.

use std::path::PathBuf;

use muster_common::digest::Sha256;

use crate::files;
use crate::fleet::diff::Seen;

/// Its file; there is none for a user without a home.
pub struct Memory(Option<PathBuf>);

impl Memory {
    /// A coordinator is known by its CA, since its URL may change.
    pub fn of(ca: Sha256, cluster: &str) -> Self {
        let folder = files::user_folder("XDG_STATE_HOME", ".local/state").ok();
        Self(folder.map(|folder| folder.join(format!("seen/{cluster}-{}.json", &ca.to_string()[..16]))))
    }

    pub fn recall(&self) -> Option<Seen> {
        serde_json::from_str(&files::read_if_present(self.0.as_ref()?).ok()??).ok()
    }

    /// What was done stays done, so a failure here is only told.
    pub fn keep(&self, seen: Seen) {
        let Some(path) = self.0.as_ref().filter(|_| self.recall() != Some(seen)) else { return };
        let write = || {
            files::create_private_dir(files::folder_of(path))?;
            files::write_private(path, serde_json::to_vec(&seen)?)
        };
        if let Err(error) = write() {
            eprintln!("warning: the revision is not remembered, so a stale file may go unnoticed: {error:#}");
        }
    }
}
