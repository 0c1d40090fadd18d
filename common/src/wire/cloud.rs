//! What a cloud's metadata service says of a machine.

use serde::{Deserialize, Serialize};

/// A claim of the machine's, like all its facts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct CloudFacts {}
