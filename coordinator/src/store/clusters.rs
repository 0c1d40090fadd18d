//! Clusters: a definition that only operators change, and a state that the planner changes.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use muster_common::ids::{ClusterId, ClusterName, PoolName};
use muster_common::spec::{Blueprint, Spec};
use muster_common::timestamp::Timestamp;
use serde::{Deserialize, Serialize};

use super::sql::query;
use super::{Session, Sql, json};
use crate::pki::ClusterSecrets;
use crate::planner::ControlPlane;

/// Sealed as a whole, since a spec can hold secrets anywhere.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub blueprint: Blueprint,
    pub secrets: ClusterSecrets,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterState {
    pub id: ClusterId,
    pub created_at: Timestamp,
    /// Rises with every change.
    pub revision: u64,
    /// The revision that wrote the definition.
    pub definition_revision: u64,
    pub control: ControlPlane,
    /// Pools of controllers that have been full: their shared token no longer admits by itself.
    pub filled_pools: BTreeSet<PoolName>,
    /// Present since the coordinator was restored, or found to be behind this cluster.
    #[serde(default)]
    pub recovery: Option<super::recovery::Recovery>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Cluster {
    pub state: ClusterState,
    pub definition: Arc<Definition>,
}

impl Cluster {
    pub fn id(&self) -> &ClusterId {
        &self.state.id
    }

    pub fn name(&self) -> &ClusterName {
        &self.spec().name
    }

    pub fn blueprint(&self) -> &Blueprint {
        &self.definition.blueprint
    }

    pub fn spec(&self) -> &Spec {
        &self.blueprint().spec
    }
}

pub(super) const KIND: &str = "cluster";
pub(super) const EARLIER: &str = "earlier spec of cluster";

fn place(id: &ClusterId) -> String {
    format!("{KIND} {id}")
}

impl Session<'_> {
    /// `None` if the name is taken.
    pub async fn create_cluster(
        &mut self,
        definition: Definition,
        now: Timestamp,
    ) -> Result<Option<Cluster>> {
        if !self.reserve_name(&definition.blueprint.spec.name).await? {
            return Ok(None);
        }
        let state = ClusterState {
            id: ClusterId::random(),
            created_at: now,
            revision: 1,
            definition_revision: 1,
            control: ControlPlane::default(),
            filled_pools: BTreeSet::new(),
            recovery: None,
        };
        let insert = query("INSERT INTO clusters VALUES ($1, $2, 1, $3, $4, '') ON CONFLICT DO NOTHING")
            .bind(state.id.as_str())
            .bind(definition.blueprint.spec.name.as_str())
            .bind(json(&state)?)
            .bind(self.store.key.seal(&place(&state.id), &definition)?);
        Ok((self.execute(insert).await? == 1).then(|| Cluster { state, definition: Arc::new(definition) }))
    }

    pub async fn cluster(&mut self, id: &ClusterId) -> Result<Option<Cluster>> {
        Ok(self.load(query("SELECT document FROM clusters WHERE id = $1").bind(id.as_str())).await?.pop())
    }

    pub async fn cluster_named(&mut self, name: &str) -> Result<Option<Cluster>> {
        Ok(self.load(query("SELECT document FROM clusters WHERE name = $1").bind(name)).await?.pop())
    }

    pub async fn clusters(&mut self) -> Result<Vec<Cluster>> {
        self.load(query("SELECT document FROM clusters ORDER BY name")).await
    }

    pub async fn cluster_ids(&mut self) -> Result<Vec<ClusterId>> {
        self.parsed(query("SELECT id FROM clusters")).await
    }

    /// Reads the cluster and keeps other writers from it, its nodes and its tokens until commit.
    pub async fn lock_cluster(&mut self, id: &ClusterId) -> Result<Option<Cluster>> {
        // SQLite has only one writer.
        if self.link.is_postgres() {
            self.execute(query("UPDATE clusters SET revision = revision WHERE id = $1").bind(id.as_str()))
                .await?;
        }
        self.cluster(id).await
    }

    /// Stores the state under the next revision, unless the revision has moved since it was read.
    pub async fn save_cluster(&mut self, cluster: &mut Cluster) -> Result<()> {
        let read_at = i64::try_from(cluster.state.revision)?;
        cluster.state.revision += 1;
        let swap = query(
            "UPDATE clusters SET revision = revision + 1, document = $1 WHERE id = $2 AND revision = $3",
        )
        .bind(json(&cluster.state)?)
        .bind(cluster.id().as_str())
        .bind(read_at);
        ensure!(
            self.execute(swap).await? == 1,
            "cluster {} changed while it was being planned",
            cluster.name()
        );
        Ok(())
    }

    pub async fn redefine_cluster(&mut self, cluster: &mut Cluster, blueprint: Blueprint) -> Result<()> {
        cluster.definition = Arc::new(Definition { blueprint, secrets: cluster.definition.secrets.clone() });
        cluster.state.definition_revision = cluster.state.revision + 1;
        self.save_cluster(cluster).await?;
        self.touch(cluster.id(), None);
        let sealed = self.store.key.seal(&place(cluster.id()), &*cluster.definition)?;
        let update = query("UPDATE clusters SET sealed_definition = $1 WHERE id = $2");
        self.execute(update.bind(sealed).bind(cluster.id().as_str())).await.map(drop)
    }

    /// What `rollout undo` goes back to.
    pub async fn earlier_blueprint(&mut self, id: &ClusterId) -> Result<Option<Blueprint>> {
        let select = query("SELECT id, sealed_earlier FROM clusters WHERE id = $1 AND sealed_earlier <> ''");
        Ok(self.unsealed(EARLIER, select.bind(id.as_str())).await?.pop())
    }

    pub async fn set_earlier_blueprint(
        &mut self,
        id: &ClusterId,
        blueprint: Option<&Blueprint>,
    ) -> Result<()> {
        let sealed = blueprint.map(|blueprint| self.sealed(EARLIER, id.as_str(), blueprint)).transpose()?;
        let update = query("UPDATE clusters SET sealed_earlier = $1 WHERE id = $2");
        self.execute(update.bind(sealed.unwrap_or_default()).bind(id.as_str())).await.map(drop)
    }

    /// Its nodes, tokens and tasks go with it.
    pub async fn delete_cluster(&mut self, id: &ClusterId) -> Result<()> {
        self.store.definitions.lock().expect("no holder panics").remove(id);
        self.set_spec_text(id, None).await?;
        self.forget_readiness(id).await?;
        self.touch(id, None);
        self.execute(query("DELETE FROM clusters WHERE id = $1").bind(id.as_str())).await.map(drop)
    }

    async fn load(&mut self, select: Sql) -> Result<Vec<Cluster>> {
        let mut clusters = Vec::new();
        for state in self.documents::<ClusterState>(select).await? {
            let cached = self.store.definitions.lock().expect("no holder panics").get(&state.id).cloned();
            match cached.filter(|(revision, _)| *revision == state.definition_revision) {
                Some((_, definition)) => clusters.push(Cluster { state, definition }),
                None => clusters.extend(self.load_whole(&state.id).await?),
            }
        }
        Ok(clusters)
    }

    /// In one query, so that state and definition are of the same moment.
    async fn load_whole(&mut self, id: &ClusterId) -> Result<Option<Cluster>> {
        let select =
            query("SELECT document, sealed_definition FROM clusters WHERE id = $1").bind(id.as_str());
        let Some(row) = self.rows(select).await?.pop() else { return Ok(None) };
        let state: ClusterState = serde_json::from_str(row.text(0)?)?;
        let definition: Arc<Definition> = Arc::new(self.store.key.open(&place(id), row.text(1)?)?);
        // What a transaction reads may yet be undone, and its revision used again.
        if self.link.is_reading() {
            let entry = (state.definition_revision, definition.clone());
            self.store.definitions.lock().expect("no holder panics").insert(id.clone(), entry);
        }
        Ok(Some(Cluster { state, definition }))
    }
}
