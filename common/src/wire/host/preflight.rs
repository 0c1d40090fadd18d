//! The checks before an install.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text_type::word_enum;

word_enum!(Check, "check", {
    Cgroups => "cgroups",
    Modules => "modules",
    Ports => "ports",
    Disk => "disk",
    Memory => "memory",
    Clock => "clock",
    Firewall => "firewall",
    Selinux => "selinux",
    Controllers => "controllers",
});

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Preflight {
    /// Checks that are not made. Appended.
    // Text, so that an agent can read the name of a check that is newer than it is.
    #[schemars(with = "Vec<Check>")]
    pub skip: Vec<String>,
    /// Lets the agent put missing cgroup options on the kernel's command line, and reboot once. Off by
    /// default. The last one wins.
    pub fix_boot_options: Option<bool>,
}

impl Preflight {
    pub fn skips(&self, check: Check) -> bool {
        self.skip.iter().any(|name| name == check.as_str())
    }
}
