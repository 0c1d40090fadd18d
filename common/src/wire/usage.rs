//! How busy and how full a machine is.

use serde::{Deserialize, Serialize};

/// On a report: [`Usage`] as JSON. It is beside the report, which would otherwise never repeat itself.
pub const USAGE_HEADER: &str = "muster-usage";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// Of all CPUs together, over the last few seconds.
    pub cpu_percent: u8,
    /// Without the caches that the kernel would give up.
    pub memory_used_bytes: u64,
    pub memory_bytes: u64,
    /// Of the filesystem that holds the distro's data folder.
    pub disk_used_bytes: u64,
    pub disk_bytes: u64,
}
