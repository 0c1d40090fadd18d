//! A pool's enrollment policy: whom it turns away, and whom it lists as waiting.

mod aws;
mod pkcs7;
mod waiting_list;

use std::net::IpAddr;

use muster_common::wire::{AwsIdentity, AwsInstanceId, RefusalCode};
pub(super) use waiting_list::{MOST_LISTED, SUMMONS_LASTS, Summonses};

use super::edit::Edit;
use crate::error::{Error, Result};
use crate::store::Node;

/// Under the code that makes every agent in the field show it, and ask less often.
pub(super) fn turned_away(message: impl ToString) -> Error {
    Error::refused(RefusalCode::TokenRefused, message)
}

pub(super) fn spent(instance: &AwsInstanceId, enrolled_as: &str) -> Error {
    turned_away(format!(
        "instance {instance} has enrolled before, as {enrolled_as}; if this is that instance after a reset, remove \
         that node and run `muster node release {instance}`"
    ))
}

impl Edit<'_> {
    /// Refuses a newcomer that its pool's policy rules out, and notes on it what it has proved. A refusal says
    /// nothing of the ranges and accounts that would do.
    pub(super) async fn screen(
        &mut self,
        node: &mut Node,
        source: IpAddr,
        aws: Option<&AwsIdentity>,
    ) -> Result<()> {
        let (pool, proved_before) = (&node.pool, node.instance.take());
        node.source = Some(source);
        let Some(policy) = self.cluster.spec().pools.get(pool).map(|pool| &pool.enrollment) else {
            return Ok(());
        };
        if !policy.allows(source) {
            return Err(turned_away(format!(
                "pool {pool} admits no machine from {source}; if this one is yours, add that address to the pool's \
                 `enrollment.sources`"
            )));
        }
        let Some(policy) = &policy.aws else { return Ok(()) };
        let refused = |cause| {
            turned_away(format!("pool {pool} admits only EC2 instances of its accounts, and {cause}"))
        };
        let document = aws::verify(policy, aws).map_err(refused)?;
        let instance = &document.instance_id;
        if let Some(enrolled_as) = self.session.instance_enrolled_as(instance).await? {
            return Err(spent(instance, &enrolled_as));
        }
        // The time that it has waited for a seat or for approval is not held against it.
        if proved_before.as_ref() != Some(instance) {
            document.check_age(policy.age_limit(), self.now).map_err(turned_away)?;
        }
        node.instance = Some(document.instance_id);
        Ok(())
    }
}
