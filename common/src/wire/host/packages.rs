//! Packages.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Package {
    /// The package's name, wherever no other is given. A name that a package provides counts too.
    pub name: String,
    /// Its name on Debian and Ubuntu, several names with spaces between them, or `none`.
    pub apt: Option<String>,
    /// Its name for dnf, yum and rpm-ostree, several names with spaces between them, or `none`.
    pub dnf: Option<String>,
    /// Its name on Alpine, several names with spaces between them, or `none`.
    pub apk: Option<String>,
    /// Its name on openSUSE, several names with spaces between them, or `none`.
    pub zypper: Option<String>,
    /// Leaves it out on a system with no package manager, such as Flatcar. By default that is an error.
    #[serde(default)]
    pub skip_without_manager: bool,
}

impl Package {
    /// What one manager is to install, given its field.
    pub fn names<'a>(&'a self, field: &'a Option<String>) -> impl Iterator<Item = &'a str> {
        let names = field.as_deref().unwrap_or(&self.name).split_whitespace();
        names.filter(|name| !name.eq_ignore_ascii_case("none"))
    }
}
