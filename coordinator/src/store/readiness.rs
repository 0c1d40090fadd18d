//! Which clusters have been announced as ready, so that no restart and no other coordinator does so again.

use anyhow::Result;
use muster_common::ids::ClusterId;

use super::Session;
use super::sql::query;

fn row(cluster: &ClusterId) -> String {
    format!("ready {cluster}")
}

impl Session<'_> {
    /// The revision of the spec that it is ready with, since a change may be carried out between two looks.
    pub async fn readiness(&mut self, cluster: &ClusterId) -> Result<Option<u64>> {
        self.setting_as(&row(cluster)).await
    }

    /// Says whether that is news.
    pub async fn set_readiness(&mut self, cluster: &ClusterId, revision: u64) -> Result<bool> {
        let upsert = query(
            "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value \
             WHERE settings.value <> excluded.value",
        );
        Ok(self.execute(upsert.bind(row(cluster)).bind(revision.to_string())).await? == 1)
    }

    pub async fn forget_readiness(&mut self, cluster: &ClusterId) -> Result<()> {
        self.delete_setting(&row(cluster)).await
    }
}
