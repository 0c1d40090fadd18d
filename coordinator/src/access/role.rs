//! What each role may ask for.

use axum::http::Method;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[schema(as = AccessRole)]
pub enum Role {
    /// May do everything
    Admin,
    /// Sees statuses, events, logs and metrics; gets no secret and changes nothing
    ReadOnly,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::ReadOnly => "read-only",
        }
    }

    pub fn permits(self, method: &Method, path: &str) -> bool {
        match self {
            Self::Admin => true,
            Self::ReadOnly => matches!(*method, Method::GET | Method::HEAD) && tells_no_secret(path),
        }
    }
}

/// A route is for admins alone until it is listed here.
fn tells_no_secret(path: &str) -> bool {
    let Some(route) = path.strip_prefix("/api/v1/") else { return false };
    matches!(
        route.split('/').collect::<Vec<_>>()[..],
        ["api-tokens" | "certificates" | "clusters" | "events" | "metrics" | "nodes" | "tokens"]
            | ["clusters" | "nodes", _]
            | ["clusters", _, "ports" | "rollout"]
            | ["nodes", _, "logs"]
    )
}
