//! How a machine becomes a node.

mod code;

use std::net::IpAddr;

pub use code::ApprovalCode;
use serde::{Deserialize, Serialize};

use super::{CloudFacts, Report};
use crate::Invalid;
use crate::distro::Arch;
use crate::ids::{ClusterName, NodeId, NodeName, PoolName};
use crate::secret::Secret;
use crate::text::printable;
use crate::text_type::checked_string;
use crate::timestamp::Timestamp;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Enroll {
    pub token: Secret,
    /// PEM. Only its key counts: the coordinator chooses all names.
    pub csr: String,
    pub facts: Facts,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aws: Option<AwsIdentity>,
}

/// The bodies under `/latest/dynamic/instance-identity/`, exactly as they were served.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AwsIdentity {
    pub document: String,
    pub signature: String,
    pub rsa2048: String,
}

checked_string!(
    /// An EC2 instance's, such as `i-0123456789abcdef0`.
    AwsInstanceId,
    check_instance_id
);

fn check_instance_id(text: &str) -> Result<String, Invalid> {
    let id = text.trim().to_ascii_lowercase();
    match id.strip_prefix("i-") {
        Some(rest) if (1..=32).contains(&rest.len()) && rest.bytes().all(|c| c.is_ascii_alphanumeric()) => {
            Ok(id)
        }
        _ => Err(Invalid(format!(
            "`{}` is not an instance id such as i-0123456789abcdef0",
            printable(text, 40)
        ))),
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Renew {
    /// PEM, for the key that the node already has.
    pub csr: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub id: NodeId,
    pub name: NodeName,
    pub cluster: ClusterName,
    pub pool: PoolName,
    /// PEM: the node's certificate, then its issuer.
    pub certificate: String,
    pub renew_after: Timestamp,
    /// The node's record, which only the coordinator can read or make. See [`Return`].
    #[serde(default)]
    pub voucher: Option<String>,
}

/// `POST` [`Return`], with a certificate of any date: 204 once the coordinator knows the node again.
pub const RETURN_ROUTE: &str = "/agent/v1/return";

/// From a node that its coordinator does not know, as after a restore from an earlier backup.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Return {
    pub voucher: String,
    pub report: Report,
}

/// What a machine says of itself. The coordinator treats it as untrusted text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Facts {
    pub hostname: String,
    pub arch: Arch,
    /// `ID` of os-release, such as `debian`.
    pub os: String,
    /// `VERSION_ID` of os-release.
    pub os_version: String,
    pub kernel: String,
    pub cpus: u32,
    pub memory_bytes: u64,
    /// The IPv4 and IPv6 addresses of the interfaces that hold the default routes.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub ipv4: Option<IpAddr>,
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub ipv6: Option<IpAddr>,
    pub agent_version: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cloud: Option<CloudFacts>,
}
