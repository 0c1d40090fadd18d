//! Brings the list of a cluster's nodes up to date when its hold ends.

use muster_common::spec::Blueprint;
use muster_common::text::unknown;

use crate::error::{Error, Result};
use crate::fleet::edit::Edit;
use crate::planner::Change;
use crate::store::recovery::{Recovery, Voucher};
use crate::store::{Admission, EventKind, Node};

impl Edit<'_> {
    /// Records that the node with this name or id was removed. Returns that, for a person.
    pub(super) async fn strike_named(&mut self, name: &str, returned: &mut Vec<Voucher>) -> Result<String> {
        let mut nodes = self.session.nodes(self.cluster.id()).await?;
        nodes.retain(Node::is_admitted);
        nodes.extend(returned.iter().map(|voucher| voucher.node.clone()));
        let meant: Vec<_> =
            nodes.iter().filter(|node| [node.name.as_str(), node.id.as_str()].contains(&name)).collect();
        match meant[..] {
            [node] => {
                returned.retain(|voucher| voucher.node.id != node.id);
                self.strike(node).await?;
                Ok(format!("{} counts as removed, and is stopped if it returns", node.name))
            }
            [] => {
                let names: Vec<_> = nodes.iter().map(|node| node.name.as_str()).collect();
                Err(Error::not_found(unknown("node", name, &names)))
            }
            _ => {
                let ids: Vec<_> =
                    meant.iter().map(|node| format!("{} (enrolled {})", node.id, node.enrolled_at)).collect();
                Err(Error::conflict(format!(
                    "several nodes are named {name}; give an id: {}",
                    ids.join(", ")
                )))
            }
        }
    }

    /// Makes a returned node the node that it was. Returns what follows, for a person.
    pub(super) async fn readmit(
        &mut self,
        voucher: &Voucher,
        blueprint: &Blueprint,
        recovery: &Recovery,
    ) -> Result<Vec<String>> {
        let (Voucher { node, role, standing, .. }, mut said) = (voucher, Vec::new());
        let Node { name, pool, .. } = node;
        if blueprint.spec.pools.get(pool).is_none_or(|found| found.role != *role) {
            return Err(Error::conflict(format!(
                "{name} is a {role} of pool {pool}, which the spec lacks; give the current spec with -f, or \
                 --gone {name} if it was removed"
            )));
        }
        self.drop_newcomer(node).await?;
        match self.session.node_named(&node.cluster, name).await? {
            Some(holder) if !holder.is_admitted() => self.session.delete_node(&holder.id).await?,
            // A name is given out again only after its holder's removal.
            Some(holder) if holder.enrolled_at < node.enrolled_at => {
                self.strike(&holder).await?;
                said.push(format!("the earlier {name} was replaced, and is stopped if it returns"));
            }
            Some(holder) if holder.enrolled_at < recovery.since => {
                self.strike(node).await?;
                return Ok(vec![format!("an earlier {name} was replaced, and is stopped")]);
            }
            Some(holder) => {
                return Err(Error::conflict(format!(
                    "the name {name} has been given to another node since the restore; give up one with \
                     --gone {} (the earlier) or --gone {}",
                    node.id, holder.id
                )));
            }
            None => {}
        }
        // Nothing that waits to be done to an earlier node of this name may hit this one.
        for stored in self.session.tasks_about(&node.cluster, name).await? {
            self.session.delete_task(&stored.task.id).await?;
            self.plan(Change::Forgotten(stored.node)).await?;
        }
        let (term, joined) = (standing.term.unwrap_or(node.term), standing.joined);
        let node = Node { term, joined, since: self.now, offline: false, ..node.clone() };
        self.session.save_node(&node).await?;
        self.session.spend_instance(self.cluster.name(), &node).await?;
        if role.is_controller() {
            self.plan(Change::Enrolled(node.id.clone(), name.clone())).await?;
            self.plan(Change::Reported(node.id.clone(), Box::new(standing.clone()))).await?;
            self.note_if_filled(pool).await?;
        }
        self.event(EventKind::Enrolled, Some(name), format!("is back in pool {pool}, as before the restore"));
        said.push(format!("{name} carries on in pool {pool}"));
        Ok(said)
    }

    /// The backup may have it as one that still waits for a seat.
    async fn drop_newcomer(&mut self, node: &Node) -> Result<()> {
        if let Some(listed) = self.session.node_with_key(node.key).await?
            && matches!(listed.admission, Admission::Waiting { .. })
        {
            self.session.delete_node(&listed.id).await?;
        }
        Ok(())
    }

    /// Only the record changes: the cluster itself was rid of the node in the history that is lost.
    async fn strike(&mut self, node: &Node) -> Result<()> {
        self.drop_newcomer(node).await?;
        self.session.spend_instance(self.cluster.name(), node).await?;
        self.strike_off(node.clone(), "was removed after the coordinator's backup").await?;
        self.strike_from_plans(node).await
    }

    /// So that a token for one node does not admit a second.
    pub(super) async fn count_token_uses(&mut self, returned: &[Voucher]) -> Result<()> {
        for voucher in returned {
            if let Some(mut token) = self.session.token(&voucher.node.token).await? {
                token.uses += 1;
                self.session.save_token(&token).await?;
            }
        }
        Ok(())
    }
}
