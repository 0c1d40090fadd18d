//! What the kernel says that a process costs.

use anyhow::{Context, Result};

/// Linux's USER_HZ.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy)]
pub struct Process(pub u32);

impl Process {
    pub fn this() -> Self {
        Self(std::process::id())
    }

    fn read(self, file: &str) -> Result<String> {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.0)).context("the process has ended")
    }

    fn megabytes(self, field: &str) -> Result<f64> {
        let status = self.read("status")?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
        Ok(kibibytes.context("the process has ended")?.parse::<f64>()? * 1024.0 / 1e6)
    }

    pub fn rss_mb(self) -> Result<f64> {
        self.megabytes("VmRSS:")
    }

    pub fn peak_rss_mb(self) -> Result<f64> {
        self.megabytes("VmHWM:")
    }

    /// User and system time, of all threads.
    pub fn cpu_seconds(self) -> Result<f64> {
        let stat = self.read("stat")?;
        let after_name = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let ticks: Result<f64, _> = after_name.skip(11).take(2).map(str::parse::<f64>).sum();
        Ok(ticks? / TICKS_PER_SECOND)
    }

    pub fn descriptors(self) -> Result<usize> {
        Ok(std::fs::read_dir(format!("/proc/{}/fd", self.0))?.count())
    }
}
