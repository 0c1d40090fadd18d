//! Handing out an administrator's credentials.

use std::time::Duration;

use muster_common::endpoint::Endpoint;
use muster_common::secret::Secret;
use muster_common::timestamp::Timestamp;

use super::Coordinator;
use crate::error::{Error, Result};
use crate::store::{Event, EventKind};

impl Coordinator {
    pub async fn kubeconfig(&self, name: &str, lifetime: Duration, operator: &str) -> Result<Secret> {
        let cluster = self.cluster_named(name).await?;
        let peer = cluster.state.control.best_known_peer();
        let controller = peer.map(|peer| Endpoint::from(peer.external_address.unwrap_or(peer.address)));
        let server = cluster.spec().endpoint.clone().or(controller).ok_or_else(|| {
            Error::unavailable(format!(
                "{name} has no `endpoint`, and no controller has reported its address yet; try after `muster wait {name}`"
            ))
        })?;
        let server = server.or_port(cluster.blueprint().api_port());
        let kubeconfig = cluster.definition.secrets.kubeconfig(cluster.name(), &server, lifetime)?;
        let message = format!("{operator} got a kubeconfig that lasts until {}", Timestamp::now() + lifetime);
        self.record(Event::new(EventKind::KubeconfigIssued, message).in_cluster(cluster.name())).await?;
        Ok(kubeconfig)
    }
}
