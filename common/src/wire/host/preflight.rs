//! The checks before an install.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Preflight {
    /// Lets the agent add missing cgroup options to the kernel's command line, and reboot once.
    pub fix_boot_options: Option<bool>,
}
