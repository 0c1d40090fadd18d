//! The backups that are under way. Those that are stored are known to the vault alone.

use anyhow::Result;
use muster_common::ids::ClusterId;
use muster_common::wire::{BackupTask, Work};

use super::sql::query;
use super::{Session, StoredTask};

impl StoredTask {
    pub fn as_backup(&self) -> Option<&BackupTask> {
        match &self.task.work {
            Work::Backup(task) => Some(task),
            _ => None,
        }
    }
}

/// As in the index `backup_tasks`.
const IS_BACKUP: &str = r#"document LIKE '%"do":"backup"%'"#;

impl Session<'_> {
    pub async fn clusters_being_backed_up(&mut self) -> Result<Vec<ClusterId>> {
        self.parsed(query(format!("SELECT DISTINCT cluster_id FROM tasks WHERE {IS_BACKUP}"))).await
    }

    /// All of them, however many other tasks there are.
    pub async fn backup_tasks(&mut self, cluster: &ClusterId) -> Result<Vec<StoredTask>> {
        let select = query(format!("SELECT document FROM tasks WHERE cluster_id = $1 AND {IS_BACKUP}"));
        let found: Vec<StoredTask> = self.documents(select.bind(cluster.as_str())).await?;
        Ok(found.into_iter().filter(|stored| stored.as_backup().is_some()).collect())
    }
}
