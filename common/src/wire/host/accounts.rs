//! Users and groups.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::secret::Secret;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    /// The group's name.
    pub name: String,
    /// Its number; a free one by default. The number of a group that exists is never changed.
    pub gid: Option<u32>,
    /// Takes the free number from the range for services.
    #[serde(default)]
    pub system: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct User {
    /// The login name. A user that exists keeps whatever is not set here.
    pub name: String,
    /// Its number; a free one by default. The number of a user that exists is never changed.
    pub uid: Option<u32>,
    /// The number of the user's own group; the same as `uid` by default, if that is free.
    pub gid: Option<u32>,
    /// Instead of a group of the user's own: one that exists, or is listed in `host.groups`.
    pub primary_group: Option<String>,
    /// Further groups, each of which exists or is listed in `host.groups`.
    #[serde(default)]
    pub groups: Vec<String>,
    /// The home folder; by default below `/home`. It is created if it is missing, and never moved.
    pub home: Option<String>,
    /// The login shell; by default the host's usual one, or `nologin` for a `system` user with no keys.
    pub shell: Option<String>,
    /// An account for a service: a low number, and no home folder unless it has `home` or keys.
    #[serde(default)]
    pub system: bool,
    /// A full name or description.
    pub comment: Option<String>,
    /// A hash as `openssl passwd -6` prints it. Without one, no password logs in.
    pub password_hash: Option<Secret>,
    /// Lets the user run anything as root with no password, through sudo or doas.
    #[serde(default)]
    pub sudo: bool,
    /// Lines for `~/.ssh/authorized_keys`. One that leaves the spec is taken out again; others' lines stay.
    #[serde(default)]
    pub ssh_authorized_keys: Vec<String>,
}
