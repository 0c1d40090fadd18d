//! Backups of clusters, and restores.

use utoipa_axum::router::OpenApiRouter;

use super::Shared;

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
}

pub(super) fn agent_routes() -> axum::Router<Shared> {
    axum::Router::new()
}
