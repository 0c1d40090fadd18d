//! `registries`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Path, Problems};
use super::sources::{Gatherer, SourceMap};
use super::types::Spec;
use crate::distro::Role;
use crate::wire::{Reason, Registry};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RegistryEntry {
    /// URLs that are tried in order, before the registry itself.
    pub mirrors: Vec<String>,
}

pub(super) fn check(spec: &Spec, _: &mut Gatherer<'_>, problems: &Problems<'_>) {
    if !spec.registries.is_empty() {
        problems.unsupported(&Path::of("registries"), "this field");
    }
}

pub(super) fn resolve(_: &Spec, _: &SourceMap, _: Role) -> Result<BTreeMap<String, Registry>, Reason> {
    Ok(BTreeMap::new())
}
