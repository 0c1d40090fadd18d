//! Handing out an administrator's credentials.

mod carriers;

use std::time::Duration;

use muster_common::digest::Sha256;
use muster_common::endpoint::Endpoint;
use muster_common::secret::Secret;
use muster_common::timestamp::Timestamp;

use super::Coordinator;
use crate::error::{Error, Result};
use crate::store::{Cluster, Event, EventKind};
use crate::tunnel::Pass;

impl Coordinator {
    pub async fn kubeconfig(&self, name: &str, lifetime: Duration, operator: &str) -> Result<Secret> {
        let cluster = self.cluster_named(name).await?;
        let kubeconfig =
            cluster.definition.secrets.kubeconfig(cluster.name(), &server(&cluster)?, lifetime)?;
        self.note_issue(&cluster, "a kubeconfig", lifetime, operator).await?;
        Ok(kubeconfig)
    }

    /// Where the cluster's API is, and the CA that it is known by.
    pub async fn api_server(&self, name: &str) -> Result<(Endpoint, String)> {
        let cluster = self.cluster_named(name).await?;
        Ok((server(&cluster)?, cluster.definition.secrets.server_ca()?))
    }

    /// A certificate and its key. A name may be used again, so `server_ca` says which cluster is meant.
    pub async fn credential(
        &self,
        name: &str,
        server_ca: Sha256,
        lifetime: Duration,
        tunnel: bool,
        operator: &str,
    ) -> Result<(String, Secret)> {
        let cluster = self.cluster_named(name).await?;
        let secrets = &cluster.definition.secrets;
        if Sha256::of(secrets.server_ca()?) != server_ca {
            let flags = if tunnel { "--exec --tunnel" } else { "--exec" };
            return Err(Error::conflict(format!(
                "this kubeconfig is for an earlier cluster named {name}; get another with `muster kubeconfig {name} {flags}`"
            )));
        }
        let (credential, what) = if tunnel {
            let mark = |key: &[u8], expires| {
                Pass { cluster: cluster.id().clone(), expires }.mark(&self.authority, key)
            };
            (secrets.marked_administrator(lifetime, mark)?, "a credential for kubectl and the tunnel")
        } else {
            (secrets.administrator(lifetime)?, "a credential for kubectl")
        };
        self.note_issue(&cluster, what, lifetime, operator).await?;
        Ok(credential)
    }

    async fn note_issue(
        &self,
        cluster: &Cluster,
        what: &str,
        lifetime: Duration,
        operator: &str,
    ) -> Result<()> {
        let message = format!("{operator} got {what} that lasts until {}", Timestamp::now() + lifetime);
        self.record(Event::new(EventKind::KubeconfigIssued, message).in_cluster(cluster.name())).await
    }
}

fn server(cluster: &Cluster) -> Result<Endpoint> {
    let name = cluster.name();
    let peer = cluster.state.control.best_known_peer();
    let controller = peer.map(|peer| Endpoint::from(peer.external_address.unwrap_or(peer.address)));
    let server = cluster.spec().endpoint.clone().or(controller).ok_or_else(|| {
        Error::unavailable(format!(
            "{name} has no `endpoint`, and no controller has reported its address yet; try after `muster wait {name}`"
        ))
    })?;
    Ok(server.or_port(cluster.blueprint().api_port()))
}
