//! Where Talos machines fetch their configs.

use axum::Router;

use super::Shared;

pub(super) fn machine_routes() -> Router<Shared> {
    Router::new()
}
