//! `ports`, and the ports that a cluster needs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Path, Problems};
use super::types::Spec;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExtraPorts {
    /// TCP ports.
    pub tcp: Vec<u16>,
    /// UDP ports.
    pub udp: Vec<u16>,
}

pub(super) fn check(spec: &Spec, problems: &Problems<'_>) {
    if spec.ports != ExtraPorts::default() {
        problems.unsupported(&Path::of("ports"), "this field");
    }
}
