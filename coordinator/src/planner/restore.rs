//! The one way back from `Founded`: an operator's restore.

use muster_common::ids::{BackupId, NodeId, TaskId};

use super::state::{ControlPlane, Membership, Phase, Restoring};
use super::turn::Purpose;
use super::{Decision, Plan};

impl Plan<'_> {
    pub(super) fn begin_restore(&mut self, backup: BackupId) {
        let control = &mut self.control;
        control.rollout.abandon();
        control.departures.clear();
        for controller in control.controllers.values_mut() {
            // Its etcd is nobody's concern any more.
            (controller.membership, controller.etcd_address) = (Membership::Fenced, None);
            (controller.prepared_since, controller.stalled) = (None, false);
        }
        let id = control.rollout.next_id(self.now);
        (control.phase, control.outdated) = (Phase::Gathering, false);
        control.restoring = Some(Restoring { backup, id, obstacle: None });
        self.remove_silent_old_controllers();
    }

    /// In asking for the restore, the operator has given word that these are off. One that falls silent later may
    /// still serve, and is waited for.
    fn remove_silent_old_controllers(&mut self) {
        let fenced = self.control.with(Membership::Fenced);
        let silent: Vec<NodeId> = fenced.filter(|(_, old)| !old.online).map(|(id, _)| id.clone()).collect();
        for id in silent {
            self.control.controllers.remove(&id);
            self.decisions.push(Decision::Remove(id, Purpose::Dismiss));
        }
    }
}

impl ControlPlane {
    /// The backup that the cluster is being rebuilt from.
    pub fn restoring(&self) -> Option<&BackupId> {
        self.restoring.as_ref().map(|restoring| &restoring.backup)
    }

    /// The task that deletes stale Nodes. Nobody joins before it is done.
    pub fn sweep(&self) -> Option<TaskId> {
        self.restoring.as_ref().filter(|_| self.is_founded()).map(|restoring| restoring.id.task('s'))
    }
}
