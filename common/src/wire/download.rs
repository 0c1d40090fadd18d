//! Files too large to travel inside an assignment.

use serde::{Deserialize, Serialize};

use crate::digest::Sha256;
use crate::secret::Secret;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remote {
    pub sha256: Sha256,
    /// Absent for a file that was uploaded. Never sent to a node, which asks the coordinator: a URL may
    /// hold a password or a signature.
    #[serde(skip)]
    pub url: Option<Secret>,
}
