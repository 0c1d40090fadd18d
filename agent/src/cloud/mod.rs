//! Which cloud this machine is in, and what that cloud says of it.

use muster_common::wire::AwsIdentity;

use crate::agent::Agent;

pub async fn aws_identity(_agent: &Agent) -> Option<AwsIdentity> {
    None
}
