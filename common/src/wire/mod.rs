//! The protocol between agent and coordinator: JSON over HTTP/1.1 over TLS.
//!
//! Agents lag behind the coordinator. So within one version of the protocol a field may be added,
//! with a default, but never removed or given another meaning, and readers skip unknown fields.

mod addons;
mod assignment;
mod backup;
mod cloud;
mod datastore;
mod download;
mod drift;
mod enroll;
mod heartbeat;
mod host;
mod instance;
mod logs;
mod proxy;
mod registries;
mod report;
mod tunnel;
mod upkeep;
mod usage;

use std::time::Duration;

pub use addons::*;
pub use assignment::*;
pub use backup::*;
pub use cloud::*;
pub use datastore::DatastoreUrl;
pub(crate) use datastore::datastore_url;
pub use download::*;
pub use drift::*;
pub use enroll::*;
pub use heartbeat::*;
pub use host::*;
pub use instance::*;
pub use logs::*;
pub use proxy::*;
pub use registries::*;
pub use report::*;
use serde::{Deserialize, Serialize};
pub use tunnel::*;
pub use upkeep::*;
pub use usage::*;

use crate::timestamp::Timestamp;

/// The TLS server name that agents send. Only this name is asked for a client certificate.
pub const AGENT_SERVER_NAME: &str = "agent.muster.internal";

/// An agent reports at every change, and at least this often unless [`HEARD_HEADER`] excuses it.
pub const HEARTBEAT: Duration = Duration::from_secs(15);

/// The longest that the coordinator holds a request for an assignment.
pub const LONG_POLL: Duration = Duration::from_secs(50);

/// The routes of version 1.
pub mod route {
    /// `GET`, no certificate needed: [`super::Clock`].
    pub const TIME: &str = "/agent/v1/time";
    /// `POST` [`super::Enroll`], no certificate needed: [`super::Identity`]. Safe to repeat with one key.
    pub const ENROLL: &str = "/agent/v1/enroll";
    /// `POST` [`super::Renew`]: [`super::Identity`]. The only route open to an expired certificate.
    pub const RENEW: &str = "/agent/v1/renew";
    /// `GET`, with `?have=<tag>` once the agent has one: [`super::Delivery`] as soon as the assignment
    /// differs from that one, or 204 after [`super::LONG_POLL`].
    pub const ASSIGNMENT: &str = "/agent/v1/assignment";
    /// `POST` [`super::Report`]: 204 once it is stored.
    pub const REPORT: &str = "/agent/v1/report";
    /// `GET <this>/<sha256>`, with `Range` to resume: a binary or file that the assignment names.
    pub const ARTIFACTS: &str = "/agent/v1/artifacts";
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    pub now: Timestamp,
}

/// The body of every answer that is not a success, for agents and operators alike.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[error("{message}")]
pub struct Refusal {
    pub code: RefusalCode,
    /// The cause and what to do about it, for a person.
    pub message: String,
}

impl Refusal {
    pub fn new(code: RefusalCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
pub enum RefusalCode {
    /// The enrollment token is wrong, expired, used up or revoked.
    TokenRefused,
    /// The token is good, but the newcomer must wait for a seat, a name or approval. Ask again soon.
    NotAdmittedYet,
    /// The certificate must be renewed first.
    CertificateExpired,
    /// An operator removed this node: it stops its distro and sets the distro's state aside.
    NodeRemoved,
    /// The coordinator does not know this key, as after `muster delete`. The node changes nothing.
    UnknownNode,
    /// Another live machine has this key: the node stops as if it were removed.
    IdentityInUse,
    Unauthorized,
    BadRequest,
    InvalidSpec,
    NotFound,
    Conflict,
    /// Something that the request depends on is not there yet.
    Unavailable,
    Internal,
    /// A code from a later release.
    #[serde(other)]
    Other,
}
