//! A backup of the whole home.

use std::io::{self, Write};

use axum::{
    body::{Body, Bytes},
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use tokio::sync::mpsc;

use super::{
    Gateway, Result,
    route::{Routes, routes},
};
use crate::{backup, store::Rows};

pub(super) const ROUTES: Routes = routes![export];

/// Hands what is written to the response, as fast as its reader takes it.
struct Pipe(mpsc::Sender<io::Result<Bytes>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Gives everything that the home keeps, less its secrets, as a tar file for `clawcrew import`.
#[utoipa::path(get, path = "/api/v1/export", responses((status = 200, content_type = "application/x-tar")))]
async fn export(State(gateway): State<Gateway>) -> Result<Response> {
    let config = gateway.config();
    let rows = gateway.steer(|txn| Ok(backup::Rows::take(txn.source().0, &txn.config)?)).await?;
    let (chunks, mut body) = mpsc::channel(16);
    tokio::task::spawn_blocking(move || {
        if let Err(error) = backup::export(rows, &config, Pipe(chunks.clone())) {
            tracing::error!("the export failed: {error}");
            // This breaks the response off, so that nobody takes it for a whole one.
            _ = chunks.blocking_send(Err(io::Error::other(error)));
        }
    });
    let headers = [(header::CONTENT_TYPE, "application/x-tar"), (header::CONTENT_DISPOSITION, "attachment")];
    Ok((headers, Body::from_stream(futures_util::stream::poll_fn(move |cx| body.poll_recv(cx)))).into_response())
}
