//! The coordinator's own backup, and what follows its restore.

use std::io::{self, BufWriter, Write};

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Extension, Json};
use muster_common::wire::{RETURN_ROUTE, Refusal, Return};
use serde::Deserialize;
use tokio::sync::mpsc;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Shared;
use super::agents::LARGEST_BODY;
use super::callers::{Claimant, Operator};
use crate::error::Result;
use crate::fleet::recovery::{AcceptRequest, Acceptance};

const CHUNK: usize = 256 << 10;

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(back_up_coordinator)).routes(routes!(accept_recovery))
}

pub(super) fn agent_routes() -> axum::Router<Shared> {
    axum::Router::new().route(RETURN_ROUTE, post(take_back)).layer(DefaultBodyLimit::max(LARGEST_BODY))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(rename_all = "camelCase")]
struct Extent {
    /// Also the distro's binaries, and the files that specs name by URL.
    with_cache: Option<bool>,
}

/// Back up the coordinator
///
/// The archive holds the master key in clear. `muster coordinator backup` encrypts it as it arrives.
#[utoipa::path(post, path = "/api/v1/coordinator/backup", params(Extent), responses(
    (status = OK, content_type = "application/x-tar"),
))]
async fn back_up_coordinator(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Query(extent): Query<Extent>,
) -> Result<impl IntoResponse> {
    let (contents, folder) = coordinator.back_up(extent.with_cache.unwrap_or_default(), &by.0).await?;
    let (sender, mut receiver) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        if let Err(error) = contents.pack(&folder, BufWriter::with_capacity(CHUNK, Chunks(sender.clone()))) {
            tracing::error!("cannot send a backup: {error:#}");
            let _ = sender.blocking_send(Err(io::Error::other(error)));
        }
    });
    let body = Body::from_stream(futures_util::stream::poll_fn(move |context| receiver.poll_recv(context)));
    Ok(([(header::CONTENT_TYPE, "application/x-tar"), (header::CACHE_CONTROL, "no-store")], body))
}

struct Chunks(mpsc::Sender<io::Result<Vec<u8>>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(bytes.to_vec())).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// End the hold on a cluster that is ahead of a restored coordinator
#[utoipa::path(post, path = "/api/v1/clusters/{cluster}/accept", responses(
    (status = OK, body = Acceptance),
    (status = CONFLICT, body = Refusal, description = "It is not held, or the spec does not fit its nodes"),
))]
async fn accept_recovery(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(cluster): Path<String>,
    Json(request): Json<AcceptRequest>,
) -> Result<Json<Acceptance>> {
    match coordinator.talos_cluster(&cluster).await? {
        Some(talos) => coordinator.accept_talos(&talos, &request, &by.0).await.map(Json),
        None => coordinator.accept(&cluster, &request, &by.0).await.map(Json),
    }
}

async fn take_back(
    State(coordinator): State<Shared>,
    Claimant(claim): Claimant,
    Json(request): Json<Return>,
) -> Result<StatusCode> {
    coordinator.take_back(&claim, request).await.map(|()| StatusCode::NO_CONTENT)
}
