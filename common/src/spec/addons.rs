//! `manifests`, `charts` and `cloudProvider`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Path, Problems};
use super::sources::{Gatherer, SourceMap};
use super::types::Spec;
use crate::distro::Role;
use crate::text_type::word_enum;
use crate::wire::{Addons, Reason};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Chart {
    /// The release's name.
    pub name: String,
}

word_enum!(CloudProvider, "cloud provider", { External => "external" });

pub(super) fn check(spec: &Spec, _: &mut Gatherer<'_>, problems: &Problems<'_>) {
    let fields = [
        ("manifests", !spec.manifests.is_empty()),
        ("charts", !spec.charts.is_empty()),
        ("cloudProvider", spec.cloud_provider.is_some()),
    ];
    for (field, _) in fields.into_iter().filter(|(_, set)| *set) {
        problems.unsupported(&Path::of(field), "this field");
    }
}

pub(super) fn resolve(_: &Spec, _: &SourceMap, _: Role) -> Result<Addons, Reason> {
    Ok(Addons::default())
}
