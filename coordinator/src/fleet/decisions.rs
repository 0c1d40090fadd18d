//! Carries out what the planner has decided, within the same transaction.

use muster_common::ids::NodeName;
use muster_common::wire::Work;

use super::edit::Edit;
use crate::error::Result;
use crate::planner::{Decision, Purpose};
use crate::store::EventKind;

impl Edit<'_> {
    pub(super) async fn carry_out(&mut self, decision: Decision) -> Result<()> {
        let (kind, node, message) = match decision {
            Decision::Granted(names) => {
                let names: Vec<_> = names.iter().map(NodeName::as_str).collect();
                let restoring = self.cluster.state.control.restoring().is_some();
                let verb = if restoring { "restore" } else { "found" };
                (EventKind::FoundingGranted, None, format!("{} may {verb} the cluster", names.join(", ")))
            }
            Decision::Withdrawn(cause) => {
                (EventKind::FoundingWithdrawn, None, format!("the founding grant is withdrawn: {cause}"))
            }
            Decision::Outdated => {
                let message = "a node knows more than the database, which must be an old copy; it will not found this cluster";
                (EventKind::StoreOutdated, None, message.to_owned())
            }
            Decision::Founded(name) => (EventKind::Founded, Some(name), "the cluster's API is up".to_owned()),
            Decision::JoinAdmitted(name) => {
                (EventKind::JoinAdmitted, Some(name), "may join the controllers".to_owned())
            }
            Decision::JoinStalled(name, limit) => (
                EventKind::JoinStalled,
                Some(name),
                format!("has not joined within {limit}, and is taken out again"),
            ),
            Decision::Forget(id, gone) => {
                let work = Work::Forget { node: gone.name.clone(), etcd_address: gone.address };
                return self.add_task(&id, &gone.name, work).await;
            }
            Decision::Remove(id, purpose) => {
                let Some(node) = self.session.node(&id).await? else { return Ok(()) };
                let message = match purpose {
                    Purpose::Reap => {
                        "removed, since it has been offline for longer than `removeAfterOffline`"
                    }
                    Purpose::Dismiss => "removed, since it is silent and the cluster is being restored",
                    _ => "drained and removed",
                };
                return self.strike_off(node, message).await;
            }
            Decision::RemovalFailed(name, cause) => (EventKind::RemovalFailed, Some(name), cause),
            Decision::TakenOut(id, purpose) => {
                let Some(mut node) = self.session.node(&id).await? else { return Ok(()) };
                self.end_term(&mut node).await?;
                if purpose != Purpose::Disable {
                    return Ok(());
                }
                (EventKind::NodeDisabled, Some(node.name), "drained and taken out of the cluster".to_owned())
            }
            Decision::RolloutBegun => (EventKind::RolloutBegun, None, "a rollout begins".to_owned()),
            Decision::BackUp => return self.back_up_for_rollout().await,
            Decision::TurnBegun(name, purpose) => {
                let what = match purpose {
                    Purpose::UpdateAgent => "update its agent",
                    Purpose::Disable => "leave",
                    _ => "restart",
                };
                (EventKind::TurnBegun, Some(name), format!("its turn to {what} begins"))
            }
            Decision::TurnEnded(name, purpose) => {
                let what = if purpose == Purpose::UpdateAgent {
                    "runs the new agent"
                } else {
                    "has restarted and is ready"
                };
                (EventKind::TurnEnded, Some(name), what.to_owned())
            }
            Decision::Paused(cause) => {
                (EventKind::RolloutPaused, None, format!("the rollout is paused: {cause}"))
            }
            Decision::RolloutFinished => {
                (EventKind::RolloutFinished, None, "the rollout is finished".to_owned())
            }
        };
        self.event(kind, node.as_ref(), message);
        Ok(())
    }
}
