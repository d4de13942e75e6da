//! A body on its way in. It waits on the disk, so a sender that is slow or has stalled holds no memory.

use std::{
    fmt::Display,
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
    pin::pin,
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use tempfile::SpooledTempFile;
use tokio::time::{Instant, timeout_at};

use crate::config::Config;

/// How long a sender may be silent.
const PATIENCE: Duration = Duration::from_secs(30);
/// Bytes that earn a sender a second more, so that one that only drips does not last for ever.
const SLOWEST: u32 = 1 << 10;
/// A body of up to this size never touches the disk.
const IN_MEMORY: usize = 256 << 10;

tokio::task_local! {
    /// For code that is given no home, such as a channel's adapter.
    pub static PLACE: Place;
}

/// Where bodies wait.
#[derive(Clone)]
pub struct Place {
    pub folder: PathBuf,
    /// Bytes that its disk must keep free.
    pub reserve: u64,
}

impl Place {
    pub fn of(config: &Config) -> Self {
        Self {
            folder: config.home.store(),
            reserve: config.limits.min_free_bytes,
        }
    }
}

/// Each reads on from "the body".
#[derive(Debug, thiserror::Error)]
pub enum IncomingError<E: Display> {
    #[error("is over the limit")]
    TooLarge,
    #[error("stalled: nothing came for {} seconds, or less than 1 KB a second", PATIENCE.as_secs())]
    Stalled,
    #[error("was cut short: {0}")]
    Cut(E),
    #[error("is refused, as the disk is nearly full: free some space or lower store.minFreeMb")]
    DiskFull,
    #[error("could not be stored: {0}")]
    Disk(io::Error),
}

/// All of a body. Its file has no name, so nothing is left of it after a crash.
pub struct Incoming {
    pub content: SpooledTempFile,
    pub bytes: u64,
}

impl Incoming {
    /// Takes up to `limit` bytes.
    pub async fn receive<E: Display>(
        chunks: impl Stream<Item = Result<Bytes, E>>,
        limit: u64,
        place: &Place,
    ) -> Result<Self, IncomingError<E>> {
        let mut body = Self {
            content: SpooledTempFile::new_in(IN_MEMORY, &place.folder),
            bytes: 0,
        };
        let (mut chunks, mut deadline) = (pin!(chunks), Instant::now() + PATIENCE);
        while let Some(chunk) = timeout_at(deadline, chunks.next())
            .await
            .map_err(|_| IncomingError::Stalled)?
        {
            let chunk = chunk.map_err(IncomingError::Cut)?;
            body.bytes += chunk.len() as u64;
            if body.bytes > limit {
                return Err(IncomingError::TooLarge);
            }
            let earned = Duration::from_secs(chunk.len() as u64) / SLOWEST;
            deadline = (deadline + earned).min(Instant::now() + PATIENCE);
            body = if body.bytes <= IN_MEMORY as u64 {
                body.with(&chunk)
            } else if free_bytes(&place.folder).map_err(IncomingError::Disk)? < place.reserve + chunk.len() as u64 {
                return Err(IncomingError::DiskFull);
            } else {
                tokio::task::spawn_blocking(move || body.with(&chunk))
                    .await
                    .unwrap_or_else(|error| Err(error.into()))
            }
            .map_err(IncomingError::Disk)?;
        }
        body.content.rewind().map_err(IncomingError::Disk)?;
        Ok(body)
    }

    fn with(mut self, chunk: &[u8]) -> io::Result<Self> {
        self.content.write_all(chunk).map(|()| self)
    }

    /// For a body that has to be parsed or decrypted.
    pub async fn into_memory(mut self) -> io::Result<Vec<u8>> {
        let is_on_disk = self.content.is_rolled();
        let mut read = move || {
            let mut bytes = Vec::with_capacity(self.bytes as usize);
            self.content.read_to_end(&mut bytes).map(|_| bytes)
        };
        if is_on_disk {
            tokio::task::spawn_blocking(read).await?
        } else {
            read()
        }
    }
}

/// On the disk of a folder.
fn free_bytes(folder: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(folder)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}
