//! Talos clusters. No agent runs there, so the planner has no part: the coordinator hands out machine configs,
//! and watches from outside.

mod apply;
mod asking;
mod cluster;
mod diff;
mod edit;
mod hardware;
mod machines;
mod probe;
mod serve;
mod status;
mod user_data;
mod verdict;
mod watch;

pub use cluster::TalosCluster;
pub use hardware::Hardware;
pub use serve::Withheld;
pub use status::{Bootstrap, TalosNodeStatus};
pub use verdict::Evidence;
pub use watch::Lookout;

use crate::error::{Error, Result};
use crate::fleet::Coordinator;

/// Followed by the cluster's name.
pub const CONFIG_ROUTE: &str = "/talos/v1/config";

impl Coordinator {
    pub async fn talos_cluster(&self, name: &str) -> Result<Option<TalosCluster>> {
        Ok(self.store().read().await?.talos_cluster(name).await?)
    }

    pub async fn talos_clusters(&self) -> Result<Vec<TalosCluster>> {
        Ok(self.store().read().await?.talos_clusters().await?)
    }
}

/// The answer to every request that needs an agent.
pub fn needs_an_agent(name: &str) -> Error {
    Error::conflict(format!(
        "{name} is a Talos cluster, and this needs muster's agent, which Talos cannot run. Instead:\n  \
         for a kubeconfig: `talosctl kubeconfig`\n  \
         for backups: `talosctl etcd snapshot`\n  \
         for a rollout: `talosctl upgrade`, `talosctl upgrade-k8s` or `talosctl apply-config`\n  \
         for a token or an image: `muster user-data {name}/POOL --format talos` prints the kernel arguments"
    ))
}
