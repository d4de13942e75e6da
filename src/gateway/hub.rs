//! The hub's files.

use axum::extract::{Path, State};
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    ApiError, Gateway, Json, Result,
    route::{Routes, routes},
};
use crate::hub::{Board, FileInfo, HubError};

pub(super) const ROUTES: Routes = routes![list_boards, show_hub_file];

#[derive(Serialize, ToSchema)]
struct BoardView {
    /// `shared`, or the folder of one chat.
    id: String,
    /// Oldest first.
    files: Vec<FileInfo>,
}

#[derive(Serialize, ToSchema)]
struct HubFile {
    /// With its front matter.
    text: String,
    /// Its earlier contents, as paths within the board's folder.
    versions: Vec<String>,
}

async fn on_disk<T: Send + 'static>(read: impl FnOnce() -> Result<T, HubError> + Send + 'static) -> Result<Json<T>> {
    tokio::task::spawn_blocking(read)
        .await
        .map_err(ApiError::internal)?
        .map(Json)
        .map_err(|error| match error {
            HubError::Missing(_) => ApiError::not_found(error),
            HubError::Io(_) => ApiError::internal(error),
            HubError::Refused(_) => ApiError::invalid(error),
        })
}

/// Lists the boards and their files.
#[utoipa::path(get, path = "/api/v1/hub", responses((status = 200, body = [BoardView])))]
async fn list_boards(State(gateway): State<Gateway>) -> Result<Json<Vec<BoardView>>> {
    let home = gateway.config().home.clone();
    on_disk(move || {
        Board::all(&home)
            .into_iter()
            .map(|board| {
                Ok(BoardView {
                    files: board.list()?,
                    id: board.id,
                })
            })
            .collect()
    })
    .await
}

/// Shows a file of a board.
#[utoipa::path(get, path = "/api/v1/hub/{board}/{name}", params(("board" = String, Path), ("name" = String, Path)),
    responses((status = 200, body = HubFile)))]
async fn show_hub_file(
    State(gateway): State<Gateway>,
    Path((board, name)): Path<(String, String)>,
) -> Result<Json<HubFile>> {
    let home = gateway.config().home.clone();
    on_disk(move || {
        let board = Board::named(&home, &board)?;
        Ok(HubFile {
            text: board.read(&name)?,
            versions: board.versions(&name)?,
        })
    })
    .await
}
