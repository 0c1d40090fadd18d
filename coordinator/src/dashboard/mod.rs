//! The pages for people.
//!
//! They are rendered here and only read. Their script keeps them current, and makes every change through the
//! REST API, so that one guard decides who may do what.

mod access;
mod add_nodes;
mod assets;
mod attention;
mod cluster;
mod editor;
mod events;
mod fleet;
mod frame;
mod login;
mod node;
mod node_list;
mod parts;
mod waterfall;

use std::sync::Arc;

use axum::http::{HeaderValue, header};
use axum::response::Response;
use axum::routing::get;
use axum::{Router, middleware};
pub use editor::FIRST_SPEC;

use crate::fleet::Coordinator;

type Shared = Arc<Coordinator>;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn routes() -> Router<Shared> {
    Router::new()
        .route("/", get(fleet::page))
        .route("/login", get(login::page))
        .route("/new", get(editor::new_cluster))
        .route("/events", get(events::page))
        .route("/access", get(access::page))
        .route("/clusters/{cluster}", get(cluster::page))
        .route("/clusters/{cluster}/add", get(add_nodes::page))
        .route("/clusters/{cluster}/spec", get(editor::page))
        .route("/clusters/{cluster}/nodes/{node}", get(node::page))
        .route("/assets/{name}", get(assets::file))
        .layer(middleware::map_response(confine))
}

async fn confine(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
