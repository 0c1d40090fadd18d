//! Admits further controllers, one at a time: on k0s a joiner votes at once, so two can cost quorum.

use super::state::Membership;
use super::turn::{Purpose, Stage};
use super::{Decision, Plan};

impl Plan<'_> {
    pub(super) fn advance_joins(&mut self) {
        let control = &mut self.control;
        if !control.is_founded() {
            return;
        }
        let in_use: Vec<_> =
            control.controllers.values().filter_map(|controller| controller.etcd_address).collect();
        for (id, departure) in control.departures.iter_mut().filter(|(_, departure)| !departure.asked) {
            departure.asked = true;
            // etcd members are removed by address, which must never hit one that stays.
            departure.address = departure.address.filter(|address| !in_use.contains(address));
            self.decisions.push(Decision::Forget(id.clone(), departure.clone()));
        }
        if control.obstacle_to_joining().is_none()
            && let Some(next) = control.candidates().first()
            && let Some(joiner) = control.controllers.get_mut(next)
        {
            joiner.admit_as(Membership::Joiner, self.now);
            self.decisions.push(Decision::JoinAdmitted(joiner.name.clone()));
        }
        self.dismiss_stalled_joiner();
    }

    /// Only one that reports, since the next may not start before this one has confirmed that it stopped.
    fn dismiss_stalled_joiner(&mut self) {
        let control = &self.control;
        let Some((id, joiner)) = control.with(Membership::Joiner).next() else { return };
        let Some(since) = joiner.admitted_at.filter(|_| joiner.online && joiner.standing.term.is_some())
        else {
            return;
        };
        let (id, name, limit) = (id.clone(), joiner.name.clone(), self.policy.rollout.ready_timeout);
        if self.now < since + limit.0 {
            self.wake_at(since + limit.0);
        } else if control.task_runner().is_some() {
            let control = &mut self.control;
            let mut turn = control.rollout.open(name.clone(), true, Purpose::Dismiss, self.now);
            turn.enter(Stage::Clearing, self.now);
            control.rollout.turns.insert(id.clone(), turn);
            control.set_membership(&id, Membership::Leaving);
            control.controllers.entry(id).and_modify(|joiner| joiner.stalled = true);
            self.decisions.push(Decision::JoinStalled(name, limit));
        }
    }
}
