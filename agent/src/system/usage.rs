//! How busy and how full the machine is.

use std::time::{Duration, Instant};

use muster_common::wire::Usage;
use nix::sys::statvfs::statvfs;

use super::Root;

/// Over less time, the kernel's ticks give no steady figure.
const SHORTEST_SPAN: Duration = Duration::from_secs(if cfg!(test) { 0 } else { 2 });

#[derive(Default)]
pub struct Meter {
    read_at: Option<Instant>,
    /// Since boot: the busy ticks, and all.
    ticks: (u64, u64),
    usage: Usage,
}

impl Meter {
    /// The disk is the one that holds `folder`, or will.
    pub fn read(&mut self, root: &Root, folder: &str) -> Usage {
        if self.read_at.is_some_and(|at| at.elapsed() < SHORTEST_SPAN) {
            return self.usage;
        }
        let (busy, all) = ticks(&root.text("/proc/stat"));
        let share = (busy.saturating_sub(self.ticks.0) * 100).checked_div(all.saturating_sub(self.ticks.1));
        let memory = root.text("/proc/meminfo");
        let bytes = |name: &str| {
            let value = memory.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
            value.and_then(|value| value.parse::<u64>().ok()).unwrap_or(0) * 1024
        };
        let disk = root.at(folder).ancestors().find_map(|folder| statvfs(folder).ok());
        // These are narrower on 32-bit machines.
        #[allow(clippy::unnecessary_cast)]
        let (used, free) = disk.map_or((0, 0), |disk| {
            let (block, used) =
                (disk.fragment_size() as u64, disk.blocks().saturating_sub(disk.blocks_free()));
            (used as u64 * block, disk.blocks_available() as u64 * block)
        });
        self.usage = Usage {
            cpu_percent: share.map_or(self.usage.cpu_percent, |share| share.min(100) as u8),
            memory_used_bytes: bytes("MemTotal:").saturating_sub(bytes("MemAvailable:")),
            memory_bytes: bytes("MemTotal:"),
            disk_used_bytes: used,
            // Without root's reserve, so that the share is the one that `df` shows.
            disk_bytes: used + free,
        };
        (self.read_at, self.ticks) = (Some(Instant::now()), (busy, all));
        self.usage
    }
}

/// The columns after the eighth count guests, whose time is in the first two as well.
fn ticks(stat: &str) -> (u64, u64) {
    let columns: Vec<u64> = stat.split_whitespace().skip(1).take(8).map_while(|it| it.parse().ok()).collect();
    let (all, idle): (u64, u64) = (columns.iter().sum(), columns.iter().skip(3).take(2).sum());
    (all - idle, all)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Machine;

    #[test]
    fn cpu_is_measured_since_the_last_reading_and_caches_are_not_in_use() {
        let (machine, mut meter) = (Machine::bare(), Meter::default());
        machine.write("/proc/meminfo", "MemTotal:  1000 kB\nMemFree:  100 kB\nMemAvailable:  600 kB\n");
        let mut after = |stat: &str| {
            machine.write("/proc/stat", stat);
            meter.read(&machine.root, "/not/made/yet")
        };
        assert_eq!(after("cpu  5 0 5 80 10 0 0 0 5 0\ncpu0 1 1").cpu_percent, 10);
        let usage = after("cpu  70 0 15 100 15 0 0 0 50 0\ncpu0 1 1");
        assert_eq!(
            (usage.cpu_percent, usage.memory_used_bytes, usage.memory_bytes),
            (75, 409_600, 1_024_000)
        );
        assert!(0 < usage.disk_bytes && usage.disk_used_bytes <= usage.disk_bytes);
    }
}
