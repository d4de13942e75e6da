//! Freeing disk space on request.

use std::time::Duration;

use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    ApiError, Gateway, Json, Result,
    extract::JsonBody,
    route::{Routes, routes},
};
use crate::runtime::Freed;

pub(super) const ROUTES: Routes = routes![prune];

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct PruneRequest {
    /// Only say what would be freed.
    pub dry_run: bool,
    /// How long ago work must have ended, in place of `store.retentionDays`.
    pub days: Option<f64>,
}

/// Archives finished work, and frees its files and the store's spare room.
#[utoipa::path(post, path = "/api/v1/prune", request_body = PruneRequest, responses((status = 200, body = Freed)))]
async fn prune(State(gateway): State<Gateway>, JsonBody(asked): JsonBody<PruneRequest>) -> Result<Json<Freed>> {
    let age = asked
        .days
        .map(|days| Duration::try_from_secs_f64(days * 24.0 * 3600.0))
        .transpose();
    let age = age.map_err(|_| ApiError::invalid("days must be a number, 0 or more"))?;
    // A caller that hangs up must not let a sweep start while this one's files are still being freed.
    let pruned = tokio::spawn(async move { gateway.runtime.prune(age, asked.dry_run).await });
    pruned
        .await
        .map_err(ApiError::internal)?
        .map(Json)
        .map_err(ApiError::internal)
}
