//! `network`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{HostScope, HostSection};
use crate::spec::problem::{Path, Problems};
use crate::spec::template::Template;
use crate::wire::{Host, Reason};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InterfaceEntry {
    /// The interface's name.
    pub interface: Option<Template>,
}

pub(super) fn check(path: &Path, host: &HostSection, problems: &Problems<'_>) {
    if !host.network.is_empty() {
        problems.unsupported(&path.key("network"), "this field");
    }
}

pub(super) fn resolve(_: &HostScope<'_>, _: &mut Host) -> Result<(), Reason> {
    Ok(())
}
