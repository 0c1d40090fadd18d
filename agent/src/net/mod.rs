//! A small HTTPS client, for the coordinator and for Kubernetes.

mod dial;
mod https;

pub use https::{Connection, Request, Response, parse_certificates, parse_key, trusting};
