//! A small HTTPS client, for the coordinator and for Kubernetes.

mod dial;
mod dns;
mod https;
mod outgoing;
mod partial;
mod proxy;
mod web;

pub use dial::dial;
pub use https::{Connection, Request, Response, parse_certificates, parse_key, trusting};
pub use partial::Partial;
pub use proxy::reach;
pub use web::fetch;
