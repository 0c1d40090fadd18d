//! Who may operate the coordinator: roles, API tokens, the dashboard's sessions and OIDC sign-in.

pub mod cookie;
pub mod forgery;
pub mod oidc;

mod role;
mod sessions;
mod tokens;

pub use role::Role;
pub use sessions::{Proof, Visitor};
pub use tokens::{ApiToken, ApiTokenName, ApiTokenRequest, NewApiToken};

/// The operator whose token is in the data folder.
pub const ADMIN: &str = "admin";
/// The operator of `--admin-token-sha256`.
pub const REMOTE_ADMIN: &str = "remote-admin";
