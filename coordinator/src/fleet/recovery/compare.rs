//! Holds what a node reports against what the store knows.

use muster_common::timestamp::Timestamp;
use muster_common::wire::{Generation, Order, Report, Standing};

use crate::error::{Error, Result};
use crate::fleet::edit::Edit;
use crate::planner::Change;
use crate::store::recovery::Difference;
use crate::store::{EventKind, Node};

impl Edit<'_> {
    /// Holds a report against the store, before anything else is made of it.
    pub(in crate::fleet) async fn compare(
        &mut self,
        node: &mut Node,
        report: &Report,
        epoch: u64,
    ) -> Result<()> {
        let recovery = self.cluster.state.recovery.as_ref();
        let awaited = recovery.is_some_and(|recovery| recovery.awaits(node));
        let state = &self.cluster.state;
        let ahead = report.generation > (Generation { epoch, number: state.revision })
            || (!awaited && report.spec_revision > state.definition_revision);
        // Nobody ran a restore: the database was copied back.
        let is_news = ahead
            && recovery
                .is_none_or(|recovery| !recovery.holds() && !recovery.whistleblowers.contains(&node.id));
        if is_news && !awaited {
            self.session.begin_recovery(&mut self.cluster, epoch, self.now).await?;
            let recovery = self.cluster.state.recovery.iter_mut();
            recovery.for_each(|recovery| _ = recovery.whistleblowers.insert(node.id.clone()));
        }
        if ahead {
            self.plan(Change::StoreIsOutdated).await?;
        }
        if !awaited && !is_news {
            return Ok(());
        }
        if report.standing.joined && report.spec_revision == 0 && report.generation == Generation::default() {
            return Err(Error::unavailable("the report does not say yet which assignment the node has"));
        }
        if ahead {
            self.note_difference(Difference::LaterGeneration, node);
        }
        if self.cluster.state.recovery.as_ref().is_some_and(|recovery| recovery.absent.contains(&node.id)) {
            self.note_difference(Difference::Reappeared, node);
        }
        self.compare_assignment(node, report.generation, report.spec_revision);
        self.compare_standing(node, &report.standing).await?;
        if self.cluster.hold().is_none() {
            self.wake_node(node);
        }
        Ok(())
    }

    /// A restore skips past all revisions that can have been used, so a higher one is newer in any epoch.
    pub(super) fn compare_assignment(&mut self, node: &Node, generation: Generation, spec_revision: u64) {
        let Some(recovery) = &mut self.cluster.state.recovery else { return };
        let generation =
            Generation { epoch: plausible(generation.epoch), number: plausible(generation.number) };
        recovery.seen.generation = recovery.seen.generation.max(generation);
        recovery.seen.spec_revision = recovery.seen.spec_revision.max(plausible(spec_revision));
        if spec_revision > recovery.known.spec_revision {
            self.note_difference(Difference::NewerSpec, node);
        } else if spec_revision == 0 && generation > recovery.known.generation {
            self.note_difference(Difference::NewerAssignment, node);
        }
    }

    async fn compare_standing(&mut self, node: &mut Node, standing: &Standing) -> Result<()> {
        // It is already to give up what it runs.
        if !node.is_current(standing) {
            return Ok(());
        }
        if let Some(term) = standing.term.filter(|term| *term > node.term) {
            self.note_difference(Difference::LaterTerm, node);
            // It has left the cluster that the store has it in. Its reports say whether it is in again.
            (node.term, node.joined) = (term, false);
            self.strike_from_plans(node).await?;
            if self.is_controller(node) {
                self.plan(Change::Enrolled(node.id.clone(), node.name.clone())).await?;
            }
        }
        let control = &self.cluster.state.control;
        if control.is_founded() {
            if standing.joined && !node.joined {
                self.note_difference(Difference::Membership, node);
            }
            return Ok(());
        }
        let granted = match control.order_for(&node.id) {
            Order::Found { grant, .. } | Order::StandDown { grant } => Some(grant),
            _ => None,
        };
        if standing.joined || standing.grant > granted {
            self.note_founding(node).await?;
        }
        Ok(())
    }

    /// Whatever an operator accepts, the planner then founds nothing.
    pub(super) async fn note_founding(&mut self, witness: &Node) -> Result<()> {
        self.note_difference(Difference::Founding, witness);
        self.plan(Change::StoreIsOutdated).await
    }

    pub(super) fn note_difference(&mut self, difference: Difference, node: &Node) {
        let Some(recovery) = &mut self.cluster.state.recovery else { return };
        let is_new = !recovery.differences.contains_key(&difference);
        recovery.note(difference, &node.name);
        if is_new {
            let message = format!("the cluster is held, since it may be ahead: {}", difference.describe());
            self.event(EventKind::StoreOutdated, Some(&node.name), message);
        }
    }

    /// Takes a node off the planner's record, with no task: it was cleared away in the history that is lost.
    pub(super) async fn strike_from_plans(&mut self, node: &Node) -> Result<()> {
        self.plan(Change::Removed(node.id.clone())).await?;
        for stored in self.session.tasks_about(&node.cluster, &node.name).await? {
            if stored.node == node.id {
                self.session.delete_task(&stored.task.id).await?;
            }
        }
        self.plan(Change::Forgotten(node.id.clone())).await
    }
}

/// Epochs and revisions start from times in milliseconds. A node must not use up the numbers beyond those.
fn plausible(number: u64) -> u64 {
    Timestamp::from_millis(number.try_into().unwrap_or(i64::MAX)).millis().unsigned_abs()
}
