//! Uploads of the files that are too large to be sent inside a spec.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use muster_common::digest::Sha256;

use super::{Shared, StoredArtifact};
use crate::error::{Error, Result};

/// Ask whether the cache holds a file
#[utoipa::path(get, path = "/api/v1/files/{sha256}", responses((status = NO_CONTENT)))]
pub(super) async fn has_file(
    State(coordinator): State<Shared>,
    Path(sha256): Path<Sha256>,
) -> Result<StatusCode> {
    let found = coordinator.equipment.artifacts.has(sha256);
    found.then_some(StatusCode::NO_CONTENT).ok_or_else(|| Error::not_found("the cache has no such file"))
}

/// Add a file to the cache, for a spec's `images` or in place of a URL with this digest
#[utoipa::path(
    put,
    path = "/api/v1/files/{sha256}",
    request_body(content = Vec<u8>, content_type = "application/octet-stream"),
    responses((status = OK, body = StoredArtifact)),
)]
pub(super) async fn add_file(
    State(coordinator): State<Shared>,
    Path(sha256): Path<Sha256>,
    file: Body,
) -> Result<Json<StoredArtifact>> {
    let incoming = coordinator.equipment.artifacts.receive(file.into_data_stream()).await;
    let incoming = incoming.map_err(|error| Error::unavailable(format!("{error:#}")))?;
    let artifact = coordinator.add_file(sha256, incoming).await?;
    Ok(Json(StoredArtifact { sha256, size: artifact.size }))
}
