//! What the agent keeps across restarts, in a folder that only root can enter.

mod document;
mod record;

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
pub use document::Damaged;
use muster_common::digest::Sha256;
use muster_common::endpoint::CoordinatorUrl;
use muster_common::image::STATE as FOLDER;
pub use muster_common::image::document::{CONFIG, HARDWARE, IDENTITY, KEY, TOKEN};
use muster_common::secret::Secret;
use muster_common::wire::Step;
use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};
pub use record::{Basis, Installed, Launch, Life, Record, Retreat, Trial};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::system::{Root, fs};

/// What a node is held up at while it cannot read or write these files.
pub const STEP: Step = Step::named("state");

pub const CLOUD: &str = "cloud.json";
pub const ASSIGNMENT: &str = "assignment.json";
pub const RECORD: &str = "record.json";
pub const TIMINGS: &str = "timings.json";
pub const UPDATE: &str = "update.json";
pub const WIPED: &str = "wiped.json";
pub const FORMATTING: &str = "formatting.json";

/// Which coordinator this machine belongs to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    pub urls: Vec<CoordinatorUrl>,
    pub ca_sha256: Sha256,
    /// The URL of the proxy that user-data named.
    #[serde(default)]
    pub proxy: Option<Secret>,
}

#[derive(Debug, Clone)]
pub struct Store(PathBuf);

impl Store {
    pub fn open(root: &Root) -> Result<Self> {
        let folder = root.at(FOLDER);
        fs::create_folder(&folder, 0o700)?;
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o700))
            .with_context(|| format!("cannot make {FOLDER} private"))?;
        Ok(Self(folder))
    }

    /// For reading only: the folder is not made.
    pub fn at(root: &Root) -> Self {
        Self(root.at(FOLDER))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Keeps other agents out until it is dropped. It unlocks then, since a child that is being started
    /// shares the open file.
    pub fn lock(&self) -> Result<Flock<File>> {
        let path = self.path("lock");
        let file = File::create(&path).with_context(|| format!("cannot open {}", path.display()))?;
        match Flock::lock(file, FlockArg::LockExclusiveNonblock) {
            Ok(lock) => Ok(lock),
            Err((_, Errno::EWOULDBLOCK)) => bail!("another muster-agent is running on this machine"),
            Err((_, error)) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
        }
    }

    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.path(name);
        fs::read(&path)?.map(|bytes| document::decode(&path, &bytes)).transpose()
    }

    /// For what can be had again.
    pub fn load_unless_damaged<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.load(name).or_else(|error| if error.is::<Damaged>() { Ok(None) } else { Err(error) })
    }

    /// Returns once the document is on disk.
    pub fn save<T: Serialize>(&self, name: &str, content: &T) -> Result<()> {
        fs::ensure(&self.path(name), &document::encode(content)?, 0o600).map(drop)
    }

    /// Saves what is not worth a wait for the disk, or a failure.
    pub fn note<T: Serialize>(&self, name: &str, content: &T) {
        if let Ok(bytes) = document::encode(content) {
            let _ = fs::publish(&self.path(name), &bytes);
        }
    }

    /// Leaves what stays true of the machine when it enrolls as a new node.
    pub fn forget_node(&self) -> Result<()> {
        let record: Record = self.load(RECORD)?.unwrap_or_default();
        let documents = [IDENTITY, KEY, HARDWARE, CLOUD, ASSIGNMENT, TIMINGS, UPDATE];
        documents.into_iter().try_for_each(|name| self.remove(name))?;
        self.save(RECORD, &record.for_new_node())
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        fs::remove(&self.path(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Machine;

    #[test]
    fn an_unreadable_document_is_an_error_that_quotes_nothing() {
        let machine = Machine::bare();
        let store = Store::open(&machine.root).unwrap();
        for (text, ending) in [
            (r#"{"format":2,"content":0}"#, "record.json was written by a newer agent (format 2)"),
            (r#"{"format":1,"content":"hunter2"}"#, "record.json is damaged at byte 31"),
        ] {
            machine.write("/var/lib/muster/record.json", text);
            let error = store.load::<Record>(RECORD).unwrap_err().to_string();
            assert!(error.ends_with(ending), "{error}");
        }
    }

    #[test]
    fn only_one_agent_holds_the_lock() {
        let machine = Machine::bare();
        let store = Store::open(&machine.root).unwrap();
        let first = store.lock().unwrap();
        assert_eq!(store.lock().unwrap_err().to_string(), "another muster-agent is running on this machine");
        let _inherited = File::try_clone(&first).unwrap();
        drop(first);
        store.lock().unwrap();
    }
}
