//! Talos clusters, each sealed as a whole.

use anyhow::Result;
use muster_common::ids::{ClusterId, ClusterName};

use super::Session;
use super::settings::AUTHORITY;
use super::sql::query;
use crate::talos::TalosCluster;

pub(super) const KIND: &str = "talos cluster";

impl Session<'_> {
    /// Whether no cluster of any kind has the name. It stays so until commit.
    pub(super) async fn reserve_name(&mut self, name: &ClusterName) -> Result<bool> {
        // No constraint spans two tables, so those who create take turns at a row that is always there.
        self.execute(query("UPDATE settings SET value = value WHERE name = $1").bind(AUTHORITY)).await?;
        let select = query(
            "SELECT id FROM clusters WHERE name = $1 UNION SELECT id FROM talos_clusters WHERE name = $1",
        );
        Ok(self.text(select.bind(name.as_str())).await?.is_none())
    }

    /// False if the name is taken.
    pub async fn create_talos_cluster(&mut self, cluster: &TalosCluster) -> Result<bool> {
        let (id, free) = (cluster.id.as_str(), self.reserve_name(cluster.name()).await?);
        if free {
            let insert = query("INSERT INTO talos_clusters VALUES ($1, $2, $3)").bind(id);
            self.execute(insert.bind(cluster.name().as_str()).bind(self.sealed(KIND, id, cluster)?)).await?;
        }
        Ok(free)
    }

    pub async fn talos_cluster(&mut self, name: &str) -> Result<Option<TalosCluster>> {
        let select = query("SELECT id, sealed_document FROM talos_clusters WHERE name = $1").bind(name);
        Ok(self.unsealed(KIND, select).await?.pop())
    }

    pub async fn talos_clusters(&mut self) -> Result<Vec<TalosCluster>> {
        self.unsealed(KIND, query("SELECT id, sealed_document FROM talos_clusters ORDER BY name")).await
    }

    /// Reads the cluster and keeps other writers from it until commit.
    pub async fn lock_talos_cluster(&mut self, id: &ClusterId) -> Result<Option<TalosCluster>> {
        self.execute(query("UPDATE talos_clusters SET name = name WHERE id = $1").bind(id.as_str())).await?;
        let select = query("SELECT id, sealed_document FROM talos_clusters WHERE id = $1").bind(id.as_str());
        Ok(self.unsealed(KIND, select).await?.pop())
    }

    pub async fn save_talos_cluster(&mut self, cluster: &TalosCluster) -> Result<()> {
        let (id, update) =
            (cluster.id.as_str(), query("UPDATE talos_clusters SET sealed_document = $1 WHERE id = $2"));
        self.execute(update.bind(self.sealed(KIND, id, cluster)?).bind(id)).await.map(drop)
    }

    pub async fn delete_talos_cluster(&mut self, id: &ClusterId) -> Result<()> {
        self.set_spec_text(id, None).await?;
        self.forget_readiness(id).await?;
        self.execute(query("DELETE FROM talos_clusters WHERE id = $1").bind(id.as_str())).await.map(drop)
    }
}
