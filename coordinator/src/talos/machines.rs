//! What an operator can do to one Talos machine.

use muster_common::ids::NodeId;
use muster_common::text::unknown;

use super::TalosCluster;
use super::asking::LONGEST_SILENCE;
use super::cluster::{Machine, Seat};
use super::edit::Edit;
use crate::error::{Error, Result};
use crate::fleet::Coordinator;
use crate::store::EventKind;

impl Coordinator {
    /// `None` if the name is to be looked for among the nodes with agents.
    pub async fn talos_machine(
        &self,
        name: &str,
        within: Option<&str>,
    ) -> Result<Option<(TalosCluster, NodeId)>> {
        let find = |cluster: TalosCluster| {
            let id = cluster.machines.iter().find(|machine| machine.name.as_str() == name)?.id.clone();
            Some((cluster, id))
        };
        if let Some(within) = within {
            let Some(cluster) = self.talos_cluster(within).await? else { return Ok(None) };
            let names: Vec<_> = cluster.machines.iter().map(|machine| machine.name.as_str()).collect();
            let unknown = Error::not_found(unknown("node", name, &names));
            return find(cluster).map(Some).ok_or(unknown);
        }
        let mut found: Vec<_> = self.talos_clusters().await?.into_iter().filter_map(find).collect();
        if !found.is_empty() && found.len() + self.store().read().await?.nodes_named(name).await?.len() > 1 {
            return Err(Error::conflict(format!(
                "several clusters have a node {name}; write CLUSTER/{name}"
            )));
        }
        Ok(found.pop())
    }

    /// Frees its seat. The machine itself is not touched.
    pub async fn remove_talos_machine(
        &self,
        cluster: &TalosCluster,
        id: &NodeId,
        operator: &str,
    ) -> Result<()> {
        let mut edit = self.edit_talos(&cluster.id).await?;
        let Machine { name, pool, seat, served_at, .. } = edit.machine(id)?.clone();
        if served_at.is_none() && seat != Seat::Wanted {
            let field =
                if seat == Seat::Listed { format!("pools.{pool}.addresses") } else { "endpoint".to_owned() };
            return Err(Error::conflict(format!(
                "{name} is known only from the spec; change `{field}` and apply"
            )));
        }
        edit.cluster.machines.retain(|machine| machine.id != *id);
        edit.event(EventKind::NodeRemoved, Some(&name), format!("removed by {operator}"));
        edit.commit().await
    }

    /// Lets it fetch its config once more.
    pub async fn retry_talos_machine(
        &self,
        cluster: &TalosCluster,
        id: &NodeId,
        operator: &str,
    ) -> Result<()> {
        let mut edit = self.edit_talos(&cluster.id).await?;
        let Machine { name, served_at, .. } = edit.machine(id)?;
        if served_at.is_none() {
            return Err(Error::conflict(format!(
                "{name} has fetched no config, so it needs no leave to try again; see `muster describe {name}`"
            )));
        }
        edit.give_leave(id, &format!("{operator} lets it fetch its config once more"))?;
        edit.commit().await
    }

    /// Lets a newcomer take a free seat. The approval is for its UUID or MAC, at the address that it asks from.
    pub async fn approve_talos_machine(
        &self,
        cluster: &TalosCluster,
        id: &NodeId,
        operator: &str,
    ) -> Result<()> {
        let mut edit = self.edit_talos(&cluster.id).await?;
        let machine = edit.machine(id)?;
        let Some(hardware) = machine.hardware.as_ref().filter(|_| !machine.is_seated()) else {
            let name = &machine.name;
            return Err(Error::conflict(format!(
                "{name} has its seat, and needs no approval; `muster node retry {name}` lets it fetch its config again"
            )));
        };
        let message = format!("{operator} approves {} ({hardware})", machine.address);
        edit.give_leave(id, &message)?;
        edit.commit().await
    }
}

impl Edit<'_> {
    /// It outlasts Talos's pause, but must not stay open to whoever reads the URL later.
    fn give_leave(&mut self, id: &NodeId, message: &str) -> Result<()> {
        let until = self.now + LONGEST_SILENCE;
        let machine = self.machine(id)?;
        machine.leave_until = Some(until);
        let name = machine.name.clone();
        self.event(EventKind::NodeApproved, Some(&name), format!("{message}, until {until}"));
        Ok(())
    }

    fn machine(&mut self, id: &NodeId) -> Result<&mut Machine> {
        let found = self.cluster.machines.iter_mut().find(|machine| machine.id == *id);
        found.ok_or_else(|| Error::not_found("the node is gone"))
    }
}
