//! Making the one founding grant, and moving it when it cannot succeed.

use std::time::Duration;

use muster_common::ids::GrantId;

use super::state::{ControlPlane, Grant, Membership, Phase};
use super::{Decision, Plan};

/// How long the first prepared controller waits for others that have not shown up. Founding three
/// together saves about 20 s over two joins, so a longer wait would cost more than it could gain.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// The same, when enough others have enrolled and are still preparing.
pub(super) const PATIENCE_WITH_COMPANY: Duration = Duration::from_secs(45);

/// The largest of 1, 3 and 5 that `controllers` can fill.
pub(super) fn set_size(controllers: usize) -> usize {
    [5, 3].into_iter().find(|size| *size <= controllers).unwrap_or(1)
}

impl Plan<'_> {
    pub(super) fn advance_founding(&mut self) {
        if let Some(cause) = why_hopeless(&self.control) {
            self.withdraw(cause);
        }
        let control = &mut self.control;
        if let Phase::Withdrawing(grant) = &control.phase
            && control
                .with(Membership::Founder)
                .all(|(_, founder)| founder.standing.stood_down == Some(grant.id))
        {
            control.release_founders();
            control.phase = Phase::Gathering;
        }
        if control.phase == Phase::Gathering
            && !control.outdated
            && control.with(Membership::Fenced).next().is_none()
        {
            self.gather();
        }
    }

    /// Does nothing unless a grant is in force and the cluster is not yet founded.
    pub(super) fn withdraw(&mut self, cause: String) {
        if let Phase::Granted(grant) = &self.control.phase {
            self.control.phase = Phase::Withdrawing(grant.clone());
            self.decisions.push(Decision::Withdrawn(cause));
        }
    }

    fn gather(&mut self) {
        let (control, now) = (&mut self.control, self.now);
        let largest_set = if control.restoring.is_some() { 1 } else { self.policy.largest_set };
        let mut chosen = control.candidates();
        let Some(since) = chosen.first().and_then(|first| control.controllers[first].prepared_since) else {
            return;
        };
        let size = set_size(chosen.len()).min(largest_set);
        let enrolled = control.controllers.values().filter(|controller| controller.online).count();
        let deadline = since + if set_size(enrolled) > size { PATIENCE_WITH_COMPANY } else { PATIENCE };
        if size < largest_set && now < deadline {
            return self.wake_at(deadline);
        }
        chosen.truncate(size);
        control.grants_made += 1;
        let mut grant = Grant { id: GrantId(control.grants_made), founders: Default::default() };
        for (id, founder) in control.controllers.iter_mut().filter(|(id, _)| chosen.contains(id)) {
            founder.admit_as(Membership::Founder, now);
            grant.founders.extend(founder.peer().map(|peer| (id.clone(), peer)));
        }
        self.decisions
            .push(Decision::Granted(grant.founders.values().map(|peer| peer.name.clone()).collect()));
        control.phase = Phase::Granted(grant);
    }
}

fn why_hopeless(control: &ControlPlane) -> Option<String> {
    let Phase::Granted(grant) = &control.phase else { return None };
    if control.with(Membership::Founder).count() * 2 <= grant.founders.len() {
        return Some("too few founders are left for a quorum".to_owned());
    }
    control.with(Membership::Founder).find_map(|(_, founder)| {
        let moved = founder.standing.address.filter(|address| Some(*address) != founder.etcd_address)?;
        Some(format!("the address of {} changed to {moved}", founder.name))
    })
}
