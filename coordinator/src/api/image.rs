//! What an image is baked from.

use utoipa_axum::router::OpenApiRouter;

use super::Shared;

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
}
