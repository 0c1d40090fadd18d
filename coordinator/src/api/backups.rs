//! Backups of clusters, and restores.

use std::io;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json};
use futures_util::{StreamExt, TryStreamExt};
use muster_common::ids::BackupId;
use muster_common::wire::{Refusal, SNAPSHOTS_ROUTE};
use serde::Deserialize;
use tokio_util::io::{ReaderStream, StreamReader};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Shared;
use super::callers::{Member, Operator};
use crate::backups::Description;
use crate::error::Result;
use crate::fleet::backups::{BackupList, BackupProgress, RestorePlan, RestoreRequest};

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(list_backups))
        .routes(routes!(create_backup))
        .routes(routes!(backup_progress))
        .routes(routes!(verify_backup))
        .routes(routes!(delete_backup))
        .routes(routes!(restore_cluster))
}

pub(super) fn agent_routes() -> axum::Router<Shared> {
    axum::Router::new()
        .route(&format!("{SNAPSHOTS_ROUTE}/{{backup}}"), get(send_snapshot).put(receive_snapshot))
}

#[derive(Deserialize, IntoParams)]
struct OfCluster {
    /// It may have been deleted.
    cluster: Option<String>,
}

/// List the backups in the store
#[utoipa::path(get, path = "/api/v1/backups", params(OfCluster), responses((status = OK, body = BackupList)))]
async fn list_backups(
    State(coordinator): State<Shared>,
    Query(of): Query<OfCluster>,
) -> Result<Json<BackupList>> {
    coordinator.list_backups(of.cluster.as_deref()).await.map(Json)
}

/// Ask for a backup
#[utoipa::path(post, path = "/api/v1/clusters/{cluster}/backups", responses(
    (status = ACCEPTED, body = BackupProgress),
    (status = CONFLICT, body = Refusal, description = "No controller could take it"),
))]
async fn create_backup(
    State(coordinator): State<Shared>,
    Path(cluster): Path<String>,
) -> Result<(StatusCode, Json<BackupProgress>)> {
    let id = coordinator.request_backup(&cluster).await?;
    Ok((StatusCode::ACCEPTED, Json(BackupProgress::Underway { id })))
}

/// See how far a backup has got
#[utoipa::path(
    get,
    path = "/api/v1/clusters/{cluster}/backups/{backup}",
    responses((status = OK, body = BackupProgress)),
)]
async fn backup_progress(
    State(coordinator): State<Shared>,
    Path((cluster, backup)): Path<(String, BackupId)>,
) -> Result<Json<BackupProgress>> {
    coordinator.backup_progress(&cluster, &backup).await.map(Json)
}

/// Decrypt and hash a whole backup
#[utoipa::path(post, path = "/api/v1/backups/{backup}/verify", responses(
    (status = OK, body = Description),
    (status = CONFLICT, body = Refusal, description = "Something of it is missing or damaged"),
))]
async fn verify_backup(
    State(coordinator): State<Shared>,
    Path(backup): Path<String>,
) -> Result<Json<Description>> {
    coordinator.verify_backup(&backup).await.map(Json)
}

/// Delete a backup
#[utoipa::path(delete, path = "/api/v1/backups/{backup}", responses(
    (status = NO_CONTENT),
    (status = CONFLICT, body = Refusal, description = "It is being restored"),
))]
async fn delete_backup(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(backup): Path<String>,
) -> Result<StatusCode> {
    coordinator.delete_backup(&backup, &by.0).await.map(|()| StatusCode::NO_CONTENT)
}

/// Rebuild a cluster from a backup
#[utoipa::path(post, path = "/api/v1/clusters/{cluster}/restore", responses(
    (status = OK, body = RestorePlan),
    (status = CONFLICT, body = Refusal, description = "Something is missing, and nothing was changed"),
))]
async fn restore_cluster(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(cluster): Path<String>,
    Json(request): Json<RestoreRequest>,
) -> Result<Json<RestorePlan>> {
    coordinator.restore_cluster(&cluster, &request, &by.0).await.map(Json)
}

async fn receive_snapshot(
    State(coordinator): State<Shared>,
    Member(node): Member,
    Path(backup): Path<BackupId>,
    snapshot: Body,
) -> Result<StatusCode> {
    let chunks =
        snapshot.into_data_stream().map_err(|why| io::Error::other(format!("the upload broke off: {why}")));
    let snapshot = Box::new(StreamReader::new(chunks.fuse()));
    coordinator.receive_snapshot(&node, &backup, snapshot).await.map(|()| StatusCode::NO_CONTENT)
}

async fn send_snapshot(
    State(coordinator): State<Shared>,
    Member(node): Member,
    Path(backup): Path<BackupId>,
) -> Result<Response> {
    let (snapshot, size) = coordinator.send_snapshot(&node, &backup).await?;
    let body = Body::from_stream(ReaderStream::with_capacity(snapshot, 64 << 10));
    Ok(([(header::CONTENT_LENGTH, size)], body).into_response())
}
