//! An agent's bucket in JetStream's object store. It holds bytes only while they are on their way.

use std::{fmt::Display, time::Duration};

use async_nats::{
    Client,
    jetstream::{
        self,
        object_store::{self, ObjectMetadata},
    },
};
use base64::{Engine, engine::general_purpose::URL_SAFE};
use sha2::{Digest, Sha256};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{LinkError, protocol::Transfer};
use crate::workspace::Blobs;

/// After this, NATS drops a transfer that nobody came for.
const UNCLAIMED: Duration = Duration::from_secs(3600);
const CHUNK: usize = 256 << 10;
/// Transfers that others can make a process hold in memory at once.
const AT_ONCE: usize = 8;

pub(super) struct Transfers {
    client: Client,
    jetstream: jetstream::Context,
    bucket: String,
    room: Semaphore,
}

impl Transfers {
    pub fn new(client: Client, bucket: String) -> Self {
        Self {
            jetstream: jetstream::new(client.clone()),
            client,
            bucket,
            room: Semaphore::new(AT_ONCE),
        }
    }

    /// Waits until there is room for one more transfer, which lasts until this is dropped.
    pub async fn room(&self) -> SemaphorePermit<'_> {
        self.room.acquire().await.expect("it is never closed")
    }

    /// Makes the bucket unless it is there, so an operator may make it with settings of their own.
    pub async fn provide(&self) -> Result<(), LinkError> {
        if self.jetstream.get_object_store(&self.bucket).await.is_ok() {
            return Ok(());
        }
        let config = object_store::Config {
            bucket: self.bucket.clone(),
            max_age: UNCLAIMED,
            ..Default::default()
        };
        self.jetstream
            .create_object_store(config)
            .await
            .map(drop)
            .map_err(|error| self.failed(error))
    }

    pub async fn send(&self, mut content: &[u8]) -> Result<Transfer, LinkError> {
        let bytes = within_limit(content.len() as u64)?;
        let transfer = Transfer {
            object: uuid::Uuid::new_v4(),
            sha256: format!("{:x}", Sha256::digest(content)),
            bytes,
        };
        let chunk_size = Some(CHUNK.min(self.client.max_payload() / 2));
        let metadata = ObjectMetadata {
            name: transfer.object.to_string(),
            chunk_size,
            ..Default::default()
        };
        let store = self
            .jetstream
            .get_object_store(&self.bucket)
            .await
            .map_err(|error| self.failed(error))?;
        store
            .put(metadata, &mut content)
            .await
            .map_err(|error| self.failed(error))?;
        Ok(transfer)
    }

    /// Reads a transfer, checks it, and removes it.
    ///
    /// The chunks are asked for one by one. The client's own `get` would follow a link that the sender had put in the
    /// object's place, and needs the right to make consumers, which can deliver to any subject.
    pub async fn receive(&self, transfer: &Transfer) -> Result<Vec<u8>, LinkError> {
        let (bucket, name, size) = (
            &self.bucket,
            transfer.object.to_string(),
            within_limit(transfer.bytes)? as usize,
        );
        let store = self
            .jetstream
            .get_object_store(bucket)
            .await
            .map_err(|error| self.failed(error))?;
        let stream = self
            .jetstream
            .get_stream(format!("OBJ_{bucket}"))
            .await
            .map_err(|error| self.failed(error))?;
        let info = store.info(&name).await.map_err(|error| self.failed(error))?;
        let chunks = format!("$O.{bucket}.C.{}", info.nuid);
        let (mut content, mut next) = (Vec::new(), 1);
        while content.len() < size {
            let chunk = stream.direct_get_next_for_subject(&chunks, Some(next)).await;
            let chunk = chunk.map_err(|error| self.failed(error))?;
            content.extend_from_slice(&chunk.payload);
            next = chunk.sequence + 1;
        }
        for subject in [chunks, format!("$O.{bucket}.M.{}", URL_SAFE.encode(&name))] {
            // What stays behind is dropped by its age.
            _ = stream.purge().filter(subject).await;
        }
        let intact = content.len() == size && format!("{:x}", Sha256::digest(&content)) == transfer.sha256;
        if intact { Ok(content) } else { Err(LinkError::Damaged) }
    }

    fn failed(&self, why: impl Display) -> LinkError {
        LinkError::Objects {
            bucket: self.bucket.clone(),
            why: why.to_string(),
        }
    }
}

fn within_limit(bytes: u64) -> Result<u64, LinkError> {
    if bytes > Blobs::MAX_BYTES {
        Err(LinkError::TooLarge(bytes))
    } else {
        Ok(bytes)
    }
}
