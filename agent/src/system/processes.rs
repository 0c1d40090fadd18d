//! Running processes, as `/proc` shows them.

use std::path::PathBuf;
use std::time::Duration;

use muster_common::timestamp::Timestamp;
use nix::time::{ClockId, clock_gettime};

use super::{Root, fs};

/// The unit of times in `/proc`, on every architecture that muster runs on.
const TICK_MILLIS: u64 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Process {
    pub id: u32,
    pub parent: u32,
    since_boot: Duration,
}

impl Process {
    /// The process with this id, unless it has ended.
    pub fn find(root: &Root, id: u32) -> Option<Self> {
        let stat = root.text(format!("/proc/{id}/stat"));
        // The name before these fields may hold anything, brackets too.
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let since_boot = Duration::from_millis(fields.get(19)?.parse::<u64>().ok()? * TICK_MILLIS);
        (fields[0] != "Z").then_some(Self { id, parent: fields[1].parse().ok()?, since_boot })
    }

    pub fn all(root: &Root) -> anyhow::Result<Vec<Self>> {
        let folders = fs::list(&root.at("/proc"))?;
        Ok(folders
            .iter()
            .filter_map(|path| Self::find(root, path.file_name()?.to_str()?.parse().ok()?))
            .collect())
    }

    pub fn is_alive(&self, root: &Root) -> bool {
        Self::find(root, self.id).is_some_and(|now| now.since_boot == self.since_boot)
    }

    pub fn age(&self) -> Duration {
        clock_gettime(ClockId::CLOCK_BOOTTIME)
            .map(Duration::from)
            .unwrap_or_default()
            .saturating_sub(self.since_boot)
    }

    /// Worked out anew each time, so that it stays right when the clock is set.
    pub fn started_at(&self) -> Timestamp {
        Timestamp::from_millis(Timestamp::now().millis() - self.age().as_millis() as i64)
    }

    pub fn program(&self, root: &Root) -> PathBuf {
        std::fs::read_link(root.at(format!("/proc/{}/exe", self.id))).unwrap_or_default()
    }

    pub fn arguments(&self, root: &Root) -> Vec<String> {
        root.text(format!("/proc/{}/cmdline", self.id)).split('\0').map(str::to_owned).collect()
    }
}
