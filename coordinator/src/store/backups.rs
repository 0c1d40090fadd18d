//! The backups that are under way. Those that are stored are known to the vault alone.

use anyhow::Result;
use muster_common::ids::ClusterId;
use muster_common::wire::{BackupTask, Work};
use sqlx::query;

use super::{Session, StoredTask};

impl StoredTask {
    pub fn as_backup(&self) -> Option<&BackupTask> {
        match &self.task.work {
            Work::Backup(task) => Some(task),
            _ => None,
        }
    }
}

impl Session<'_> {
    /// All of them, however many other tasks there are.
    pub async fn backup_tasks(&mut self, cluster: &ClusterId) -> Result<Vec<StoredTask>> {
        let select = query("SELECT document FROM tasks WHERE cluster_id = $1 AND document LIKE $2");
        let found: Vec<StoredTask> =
            self.documents(select.bind(cluster.as_str()).bind(r#"%"do":"backup"%"#)).await?;
        Ok(found.into_iter().filter(|stored| stored.as_backup().is_some()).collect())
    }
}
