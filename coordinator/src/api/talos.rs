//! Where Talos machines fetch their configs.

use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use serde::Deserialize;

use super::{Peer, Shared};
use crate::error::Result;
use crate::talos::{CONFIG_ROUTE, Hardware, Withheld};

pub(super) fn machine_routes() -> Router<Shared> {
    // A HEAD must not use up a machine's one answer.
    let only_get = get(config).head(async || StatusCode::METHOD_NOT_ALLOWED);
    Router::new().route(&format!("{CONFIG_ROUTE}/{{cluster}}"), only_get)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Claims {
    token: String,
    uuid: String,
    mac: String,
}

async fn config(
    State(coordinator): State<Shared>,
    Extension(peer): Extension<Peer>,
    Path(cluster): Path<String>,
    Query(claims): Query<Claims>,
) -> Result<Response> {
    let hardware = Hardware::from_claims(&claims.uuid, &claims.mac);
    let answer = match (cluster.parse::<muster_common::ids::ClusterName>(), claims.token.parse()) {
        (Ok(cluster), Ok(token)) => {
            coordinator.serve_talos_config(cluster.as_str(), &token, hardware, peer.address).await?
        }
        _ => Err(Withheld::UnknownToken),
    };
    let headers = |kind| [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-store")];
    let withheld = match answer {
        Ok(config) => return Ok((headers("application/yaml"), config.expose().to_owned()).into_response()),
        Err(withheld) => withheld,
    };
    let is_refused = matches!(withheld, Withheld::UnknownToken | Withheld::Revoked);
    let status = match withheld {
        _ if is_refused && coordinator.limits.refused_enrollments.take(peer.address.into()).is_none() => {
            StatusCode::TOO_MANY_REQUESTS
        }
        Withheld::UnknownToken | Withheld::Revoked => StatusCode::FORBIDDEN,
        Withheld::Nameless => StatusCode::BAD_REQUEST,
        Withheld::AlreadyServed | Withheld::NoSeat | Withheld::Unapproved => StatusCode::CONFLICT,
        Withheld::Held | Withheld::NoEndpoint => StatusCode::SERVICE_UNAVAILABLE,
    };
    // A bare JSON string: a Refusal's own fields would fill the 32 bytes that Talos shows.
    let hint = (status == StatusCode::TOO_MANY_REQUESTS).then_some([(header::RETRY_AFTER, "60")]);
    Ok((status, hint, headers("application/json"), serde_json::json!(withheld.as_str()).to_string())
        .into_response())
}
