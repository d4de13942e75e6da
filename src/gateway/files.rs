//! Uploads and artifacts.

use std::{
    fs::File,
    io::{Cursor, Read},
    time::SystemTime,
};

use axum::{
    body::{Body, Bytes},
    extract::{Path, Query, Request, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use tokio_util::io::ReaderStream;
use utoipa::{IntoParams, ToSchema};

use super::{
    ApiError, Gateway, Json, Result, extract,
    route::{Routes, routes},
};
use crate::{domain::FileRef, store::incoming::Incoming, workspace::Blobs};

/// Files in one message, at most.
pub(super) const MAX_FILES: usize = 100;

pub(super) const ROUTES: Routes = routes![upload_file, download_file];

/// A file, pinned by its hash. `GET /api/v1/files/{sha256}` gives its content.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FileView {
    pub name: String,
    pub sha256: String,
    #[serde(default)]
    pub bytes: u64,
}

impl FileView {
    pub fn all(files: impl IntoIterator<Item = FileRef>) -> Vec<Self> {
        files.into_iter().map(Self::from).collect()
    }
}

impl From<FileRef> for FileView {
    fn from(file: FileRef) -> Self {
        Self {
            name: file.download_name().into(),
            sha256: file.sha256,
            bytes: file.bytes,
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Named {
    /// The file's name.
    name: Option<String>,
}

/// Stores a file, to be named in a message's `files`.
#[utoipa::path(post, path = "/api/v1/files", params(Named), request_body(content_type = "application/octet-stream"),
    responses((status = 201, body = FileView)))]
async fn upload_file(
    State(gateway): State<Gateway>,
    Query(Named { name }): Query<Named>,
    request: Request,
) -> Result<(StatusCode, Json<FileView>)> {
    let name = file_name(name.as_deref().unwrap_or("upload"))?;
    let Incoming { content, bytes } = extract::body(&gateway, request, Blobs::MAX_BYTES).await?;
    Ok((
        StatusCode::CREATED,
        Json(gateway.pin_from(name, content, bytes).await?.into()),
    ))
}

/// Gives a file, always as an attachment.
#[utoipa::path(get, path = "/api/v1/files/{sha256}", params(("sha256" = String, Path), Named),
    responses((status = 200, content_type = "application/octet-stream")))]
async fn download_file(
    State(gateway): State<Gateway>,
    Path(sha256): Path<String>,
    Query(Named { name }): Query<Named>,
) -> Result<Response> {
    let file = gateway.pinned(name.as_deref().unwrap_or(&sha256), &sha256)?;
    let (blobs, wanted) = (gateway.runtime.blobs().clone(), file.clone());
    let content = tokio::task::spawn_blocking(move || blobs.open(&wanted))
        .await
        .map_err(ApiError::internal)??;
    let content = tokio::fs::File::from_std(content);
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    let encode = |byte| {
        if plain(byte) {
            char::from(byte).into()
        } else {
            format!("%{byte:02X}")
        }
    };
    let encoded: String = file.name.bytes().map(encode).collect();
    // A model wrote it, so a browser must never run it with this site's rights.
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (
            header::CONTENT_DISPOSITION,
            format!("attachment; filename*=UTF-8''{encoded}"),
        ),
        (header::CONTENT_SECURITY_POLICY, "sandbox".into()),
        (header::CONTENT_LENGTH, file.bytes.to_string()),
    ];
    Ok((
        headers,
        Body::from_stream(ReaderStream::with_capacity(content, 1 << 16)),
    )
        .into_response())
}

/// The last part of a path.
fn file_name(path: &str) -> Result<String> {
    let name = path
        .rsplit(['/', '\\'])
        .next()
        .filter(|name| !matches!(*name, "." | ".."));
    extract::name("a file's name", name.unwrap_or_default()).map(Into::into)
}

impl Gateway {
    pub(super) async fn pin(&self, name: String, content: Bytes) -> Result<FileRef> {
        let bytes = content.len() as u64;
        self.pin_from(name, Cursor::new(content), bytes).await
    }

    async fn pin_from(&self, name: String, content: impl Read + Send + 'static, bytes: u64) -> Result<FileRef> {
        if self.store().free_bytes()? < self.config().limits.min_free_bytes + bytes {
            let message = "the disk is nearly full, so the file is refused: free some space or lower store.minFreeMb";
            return Err(ApiError::new(StatusCode::INSUFFICIENT_STORAGE, message));
        }
        let blobs = self.runtime.blobs().clone();
        Ok(
            tokio::task::spawn_blocking(move || blobs.copy_in(&name, content, bytes))
                .await
                .map_err(ApiError::internal)??,
        )
    }

    /// The files that a caller names, if they were uploaded.
    pub(super) fn attachments(&self, files: &[FileView]) -> Result<Vec<FileRef>> {
        if files.len() > MAX_FILES {
            return Err(ApiError::invalid(format!("a message takes at most {MAX_FILES} files")));
        }
        let attach = |file: &FileView| {
            let file = self.pinned(&file.name, &file.sha256).map_err(ApiError::invalid)?;
            // Retention may have just seen that no row needs it, but leaves a file that is new.
            _ = File::open(self.runtime.blobs().path(&file)).and_then(|file| file.set_modified(SystemTime::now()));
            Ok(file)
        };
        files.iter().map(attach).collect()
    }

    fn pinned(&self, name: &str, sha256: &str) -> Result<FileRef> {
        let file = FileRef {
            name: file_name(name)?,
            sha256: sha256.into(),
            bytes: 0,
        };
        let found = self
            .runtime
            .blobs()
            .path(&file)
            .metadata()
            .ok()
            .filter(|found| found.is_file());
        let missing = || {
            ApiError::not_found(format!(
                "no file has the hash given for {}: upload it first. Files of old work are not kept",
                file.name
            ))
        };
        Ok(FileRef {
            bytes: found.ok_or_else(missing)?.len(),
            ..file
        })
    }
}
