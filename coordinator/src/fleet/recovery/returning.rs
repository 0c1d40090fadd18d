//! Nodes that enrolled after the backup, and show the voucher that came with their certificate.

use std::sync::Arc;

use muster_common::wire::{RefusalCode, Report, Return};

use crate::error::{Error, Result};
use crate::fleet::Coordinator;
use crate::fleet::edit::Edit;
use crate::fleet::recognition::cluster_is_gone;
use crate::fleet::report::clean_facts;
use crate::pki::NodeClaim;
use crate::store::recovery::{Difference, Voucher};
use crate::store::{Admission, Event, EventKind, Node};

impl Coordinator {
    pub(in crate::fleet) fn voucher_for(&self, edit: &Edit<'_>, node: &Node) -> Result<Option<String>> {
        let Some(pool) = edit.cluster.spec().pools.get(&node.pool) else { return Ok(None) };
        let voucher = Voucher {
            node: Node { report: None, report_digest: None, ..node.clone() },
            role: pool.role,
            cluster_name: edit.cluster.name().clone(),
            epoch: self.epoch,
            standing: Default::default(),
        };
        Ok(Some(self.store().seal_voucher(&voucher)?))
    }

    /// Succeeds once the store has the node again, which takes an operator's `accept`.
    pub async fn take_back(self: &Arc<Self>, claim: &NodeClaim, request: Return) -> Result<()> {
        let voucher = self.store().open_voucher(claim.key, &request.voucher);
        let mut voucher = voucher.ok_or_else(|| {
            let message = "this coordinator did not make the voucher for this key, or lacks a master key that was \
                           made after its backup";
            Error::refused(RefusalCode::UnknownNode, message)
        })?;
        if self.store().read().await?.cluster(&voucher.node.cluster).await?.is_none() {
            self.tell_of_orphan(&voucher).await?;
            return Err(cluster_is_gone());
        }
        let mut edit = self.edit(&voucher.node.cluster).await?;
        let known = edit.session.node_with_key(claim.key).await?;
        if known.is_some_and(|node| !matches!(node.admission, Admission::Waiting { .. })) {
            return Ok(());
        }
        let Report { generation, spec_revision, standing, facts, .. } = request.report;
        let listed = edit.session.returned_node(&voucher.node.cluster, &voucher.node.id).await?;
        voucher.node.facts = clean_facts(facts);
        voucher.standing = standing;
        if listed.is_none_or(|listed| listed.standing != voucher.standing) {
            if edit.cluster.state.recovery.is_none() {
                edit.session.begin_recovery(&mut edit.cluster, self.epoch, edit.now).await?;
            }
            edit.note_difference(Difference::Enrolled, &voucher.node);
            edit.compare_assignment(&voucher.node, generation, spec_revision);
            let entered = voucher.standing.joined || voucher.standing.grant.is_some();
            if entered && !edit.cluster.state.control.is_founded() {
                edit.note_founding(&voucher.node).await?;
            }
            edit.session.save_returned(&voucher).await?;
            edit.commit().await?;
        }
        let message = format!(
            "the coordinator was restored from before this node enrolled; it carries on after `muster coordinator accept {}`",
            voucher.cluster_name
        );
        Err(Error::refused(RefusalCode::NotAdmittedYet, message))
    }

    /// Within one epoch the cluster can only have been deleted, which is no news.
    async fn tell_of_orphan(&self, voucher: &Voucher) -> Result<()> {
        let message = format!(
            "nodes call in for a cluster {} that this coordinator does not have; if it was created after the \
             backup, it runs on unmanaged, and applying its spec again makes another cluster",
            voucher.cluster_name
        );
        if voucher.epoch == self.epoch || !self.refusals.is_news(&message) {
            return Ok(());
        }
        self.record(Event::new(EventKind::StoreOutdated, message)).await
    }
}
