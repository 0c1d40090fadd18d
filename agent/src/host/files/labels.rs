//! SELinux labels for what a batch writes, which a rename does not give.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::host::Job;
use crate::system::{Command, Root, fs, programs};

pub struct Labels<'a> {
    root: &'a Root,
    /// Names what is yet to be labeled, before it is written: after a power cut it would look finished.
    /// `None` without SELinux.
    list: Option<PathBuf>,
}

impl<'a> Labels<'a> {
    pub fn new(job: &Job<'a>) -> Self {
        let root = job.root;
        let on = crate::system::selinux::is_enabled(root) && programs::find(root, "restorecon").is_some();
        Self { root, list: on.then(|| job.store.path("unlabeled")) }
    }

    pub fn add(&self, paths: &[PathBuf]) -> Result<()> {
        let Some(list) = self.list.as_ref().filter(|_| !paths.is_empty()) else { return Ok(()) };
        let mut text = String::from_utf8_lossy(&fs::read(list)?.unwrap_or_default()).into_owned();
        for line in paths.iter().map(|path| format!("{}\n", self.root.at(path).display())) {
            if !text.split_inclusive('\n').any(|listed| listed == line) {
                text += &line;
            }
        }
        fs::ensure(list, text.as_bytes(), 0o600).map(drop)
    }

    /// A failure does no lasting harm, since `restore` follows.
    pub async fn copy(&self, from: &Path, to: &Path) {
        if let (Some(_), Ok(chcon)) = (&self.list, Command::find(self.root, "chcon")) {
            let _ = chcon.arg("--reference").arg(self.root.at(from)).arg(self.root.at(to)).run().await;
        }
    }

    pub async fn restore(&self) -> Result<()> {
        let Some(list) = self.list.as_ref().filter(|list| list.exists()) else { return Ok(()) };
        Command::find(self.root, "restorecon")?.args(["-i", "-f"]).arg(list).run().await?;
        fs::remove(list)
    }
}
