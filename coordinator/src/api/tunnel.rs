//! Both ends of a tunnel.

use axum::Router;
use utoipa_axum::router::OpenApiRouter;

use super::Shared;

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
}

pub(super) fn agent_routes() -> Router<Shared> {
    Router::new()
}
