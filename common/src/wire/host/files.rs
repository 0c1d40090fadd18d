//! Files and links.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::mode::Mode;
use crate::secret::Content;
use crate::wire::Remote;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct File {
    /// Absolute, with no `.` or `..` in it.
    pub path: String,
    /// Empty if the file is `remote`.
    pub content: Content,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote: Option<Remote>,
    /// A folder, which has no content.
    #[serde(default)]
    pub folder: bool,
    pub mode: Mode,
    /// For parent folders that have to be created.
    pub dir_mode: Mode,
    /// A name or a number.
    pub owner: String,
    pub group: String,
    pub secret: bool,
    /// Written before the network and packages are set up.
    #[serde(default)]
    pub early: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    /// Where the symbolic link goes. A file that is there is kept as `NAME.muster-old`.
    pub path: String,
    /// What it points to: absolute, or relative to the link's folder. It need not exist.
    pub target: String,
}
