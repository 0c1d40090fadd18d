//! Carrying connections to a cluster's API through a controller's agent.

pub const TUNNEL_ROUTE: &str = "/agent/v1/tunnel";
