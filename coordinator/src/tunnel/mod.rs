//! Joining kubectl's connection to one from a controller's agent.
//!
//! kubectl takes the coordinator for an HTTPS proxy, and speaks TLS to the API server through it.

mod call;
mod exchange;
mod line;
mod pass;
pub mod proxy;
pub mod relay;

pub use exchange::Exchange;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
pub use line::Release;
use muster_common::ids::ClusterName;
pub use pass::Pass;

/// kubectl has one TLS configuration for the proxy and the API server. So the coordinator answers to
/// a name that every API server has, whatever its addresses.
pub const SERVER_NAME: &str = "kubernetes.default.svc";

type Stream = TokioIo<Upgraded>;

/// What a kubeconfig calls the cluster's API. Nobody resolves it.
pub fn host_of(cluster: &ClusterName) -> String {
    format!("{cluster}.tunnel.muster.internal")
}
