//! A backup of the whole home.

use std::{
    io::{self, Write},
    time::Duration,
};

use axum::{
    body::{Body, Bytes},
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use tokio::sync::mpsc;

use super::{
    ApiError, Gateway, Result,
    route::{Routes, routes},
};
use crate::backup::Export;

pub(super) const ROUTES: Routes = routes![export];

/// For a reader that takes nothing. Backups and retention wait meanwhile.
const PATIENCE: Duration = Duration::from_secs(300);

/// Hands what is written to the response, as fast as its reader takes it.
struct Pipe(mpsc::Sender<io::Result<Bytes>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.0.send_timeout(Ok(Bytes::copy_from_slice(bytes)), PATIENCE);
        tokio::runtime::Handle::current()
            .block_on(sent)
            .map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Gives the store, its files, the archive and the workspaces as a tar file for `clawcrew import`.
#[utoipa::path(get, path = "/api/v1/export", responses((status = 200, content_type = "application/x-tar")))]
async fn export(State(gateway): State<Gateway>) -> Result<Response> {
    let (config, store, paused) = (
        gateway.config(),
        gateway.store().clone(),
        gateway.runtime.pause_upkeep().await,
    );
    let prepared = tokio::task::spawn_blocking(move || Export::prepare(&store, &config).map(|it| (it, config)));
    let (export, config) = prepared
        .await
        .map_err(ApiError::internal)?
        .map_err(ApiError::internal)?;
    let (chunks, mut body) = mpsc::channel(16);
    tokio::task::spawn_blocking(move || {
        let written = export.write(&config, Pipe(chunks.clone()));
        drop(paused);
        if let Err(error) = written {
            tracing::error!("the export failed: {error}");
            // This breaks the response off, so that nobody takes it for a whole one.
            _ = chunks.blocking_send(Err(io::Error::other(error)));
        }
    });
    let headers = [
        (header::CONTENT_TYPE, "application/x-tar"),
        (header::CONTENT_DISPOSITION, "attachment"),
    ];
    Ok((
        headers,
        Body::from_stream(futures_util::stream::poll_fn(move |cx| body.poll_recv(cx))),
    )
        .into_response())
}
