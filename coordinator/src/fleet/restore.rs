//! Ends a cluster's life on its present controllers, so that it can begin again from a backup.

use muster_common::distro::Version;
use muster_common::ids::BackupId;
use muster_common::spec::{Blueprint, VersionChoice};

use super::edit::Edit;
use crate::error::Result;
use crate::planner::Change;
use crate::store::{EventKind, Node};

impl Edit<'_> {
    /// The caller has checked the backup. From here on no node counts as joined.
    pub(super) async fn begin_restore(
        &mut self,
        backup: BackupId,
        version: Version,
        operator: &str,
    ) -> Result<()> {
        self.refuse_if_held()?;
        let id = self.cluster.id().clone();
        self.event(
            EventKind::RestoreBegun,
            None,
            format!("{operator} restores backup {backup}, at {version}"),
        );
        for mut node in self.session.nodes(&id).await?.into_iter().filter(Node::is_admitted) {
            self.end_term(&mut node).await?;
        }
        // They were about the cluster as it was.
        self.session.delete_tasks(&id).await?;
        self.session.set_earlier_blueprint(&id, None).await?;
        let mut blueprint: Blueprint = self.cluster.blueprint().clone();
        if blueprint.version != version {
            (blueprint.spec.version, blueprint.version) = (VersionChoice::Release(version.clone()), version);
            self.session.redefine_cluster(&mut self.cluster, blueprint).await?;
        }
        self.plan(Change::Restore(backup)).await
    }
}
