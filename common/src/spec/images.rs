//! `images`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Path, Problems};
use super::sources::SourceMap;
use super::types::Layer;
use crate::distro::{Arch, Distro, Role};
use crate::wire::{Bundle, Reason};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ImageEntry {
    /// A file relative to the spec, or a URL with `sha256`.
    pub source: String,
}

pub(super) fn check(path: &Path, images: &[ImageEntry], _: Distro, problems: &Problems<'_>) {
    if !images.is_empty() {
        problems.unsupported(path, "this field");
    }
}

pub(super) fn resolve(_: &[Layer<'_>], _: &SourceMap, _: Role, _: Arch) -> Result<Vec<Bundle>, Reason> {
    Ok(Vec::new())
}
