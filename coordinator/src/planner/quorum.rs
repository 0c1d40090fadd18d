//! What the controllers can do without.

use muster_common::ids::NodeId;

use super::state::{ControlPlane, Membership};

/// Too few controllers serve.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shortfall {
    pub serving: usize,
    pub needed: usize,
}

fn majority(voters: usize) -> usize {
    voters / 2 + 1
}

impl ControlPlane {
    /// All that etcd may list.
    fn voters(&self) -> usize {
        let listed = self.controllers.values().filter(|controller| controller.etcd_address.is_some());
        listed.count() + self.departures.values().filter(|gone| gone.address.is_some()).count()
    }

    fn serving_without(&self, id: &NodeId) -> usize {
        self.serving().filter(|other| *other != id).count()
    }

    /// How many others must serve while this controller restarts.
    pub(super) fn peers_needed(&self, id: &NodeId) -> usize {
        match self.voters() {
            // There is nothing to lose, and the restart may be the cure.
            _ if self.serving().next().is_none() => 0,
            _ if self.rollout.force && !self.serving().any(|serving| serving == id) => 0,
            _ if self.external_datastore => self.serving_without(id).min(1),
            // No order of restarts keeps the quorum of one or two.
            voters @ ..=2 => voters.saturating_sub(1),
            voters => majority(voters),
        }
    }

    pub(super) fn check_restart(&self, id: &NodeId) -> Result<(), Shortfall> {
        let (serving, needed) = (self.serving_without(id), self.peers_needed(id));
        if serving >= needed { Ok(()) } else { Err(Shortfall { serving, needed }) }
    }

    /// etcd needs a quorum to take a member out, and must have one afterwards.
    pub fn check_departure(&self, id: &NodeId) -> Result<(), Shortfall> {
        if self.external_datastore || !self.is_member(id) {
            return Ok(());
        }
        let (voters, serving) = (self.voters(), self.serving_without(id));
        let own_vote = self.serving().count() - serving;
        let needed = majority(voters.saturating_sub(1)).max(majority(voters) - own_vote);
        if serving >= needed { Ok(()) } else { Err(Shortfall { serving, needed }) }
    }

    /// Whether a controller that has yet to report that it serves may be what etcd's quorum rests on.
    pub fn needs_for_quorum(&self, id: &NodeId) -> bool {
        let voters = self.with(Membership::Member).count() + self.with(Membership::Founder).count();
        match self.controllers.get(id).map(|controller| controller.membership) {
            _ if self.external_datastore => false,
            Some(Membership::Founder) => {
                self.is_founded() && (voters - 1) * 2 <= voters + self.departures.len()
            }
            // On k0s it votes from the moment that it is added.
            Some(Membership::Joiner | Membership::Leaving) => self.task_runner().is_none(),
            _ => false,
        }
    }
}
