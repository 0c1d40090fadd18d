//! Carrying connections to a cluster's API through a controller's agent.
//!
//! An idle tunnel has no connection. When an operator connects, the coordinator summons the agent by
//! ending its wait for an assignment, and the agent asks for connections until none has come for a while.

/// On a request: this agent can be summoned. On an answer: it is.
pub const TUNNEL_HEADER: &str = "muster-tunnel";

/// `GET`, with `Upgrade:` [`TUNNEL_PROTOCOL`], for a controller: 101 as soon as an operator's connection
/// waits, or 204 after [`super::LONG_POLL`].
pub const TUNNEL_ROUTE: &str = "/agent/v1/tunnel";

/// The agent sends one line. If that is empty, the bytes of a connection to its own API server follow,
/// both ways. Else it says why not.
pub const TUNNEL_PROTOCOL: &str = "muster-tunnel/1";

/// The most connections that one cluster's tunnel holds, waiting ones included.
pub const TUNNEL_CONNECTIONS: usize = 256;
