//! Files too large to travel inside an assignment.

use serde::{Deserialize, Serialize};

use crate::digest::Sha256;
use crate::secret::Secret;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remote {
    pub sha256: Sha256,
    /// Never sent to a node, which asks the coordinator: a URL may hold a password or a signature.
    #[serde(skip)]
    pub url: Option<Secret>,
}

/// An archive of container images.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bundle {
    pub remote: Remote,
    /// Such as `tar.zst`. The distros choose how to unpack an archive by its name.
    pub extension: String,
}
