//! A worker's calls to the service, repeated until they are answered.

use std::time::Duration;

use async_nats::{Request, RequestErrorKind};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::{
    domain::{FileRef, LeaseToken},
    remote::{
        LinkError,
        link::Link,
        protocol::{Answer, Call, Denial, Transfer},
    },
};

/// How long an answer may take. A call that is lost with a connection is noticed sooner, by the heartbeat.
const PATIENCE: Duration = Duration::from_secs(10);
/// The slowest link that a file is waited for on, in bytes a second.
const SLOWEST: u64 = 100_000;
/// Failures in a row, while the service answers heartbeats, after which a call is given up.
const MAX_FAILURES: u32 = 8;

pub(super) struct ServiceClient {
    pub link: Link,
    /// Whether the last heartbeat was answered.
    pub online: watch::Sender<bool>,
}

impl ServiceClient {
    pub async fn once<T: DeserializeOwned>(&self, call: &Call, patience: Duration) -> Result<Answer<T>, LinkError> {
        let (headers, payload) = self.link.pack(call).await?;
        let request = Request::new().headers(headers).payload(payload).timeout(Some(patience));
        let answer = self
            .link
            .client
            .send_request(self.link.names.calls(), request)
            .await
            .map_err(|error| {
                LinkError::Silent(match error.kind() {
                    // To a caller from another account, NATS may not say that nobody listens.
                    RequestErrorKind::NoResponders | RequestErrorKind::TimedOut => {
                        "it is not running or cannot be reached, or its config does not mark this agent remote".into()
                    }
                    _ => error.to_string(),
                })
            })?;
        self.link.unpack(&answer).await
    }

    pub async fn call<T: DeserializeOwned>(&self, call: &Call) -> Answer<T> {
        self.persist(0, |patience| self.once(call, patience)).await
    }

    /// The content of a file of the service's. See [`Call::Fetch`].
    pub async fn fetch(&self, hold: &LeaseToken, entry: Option<u64>, file: &FileRef) -> Answer<Vec<u8>> {
        let call = &Call::Fetch {
            hold: hold.clone(),
            entry,
            file: file.clone(),
        };
        let fetched = self.persist(file.bytes, |patience| async move {
            Ok(match self.once::<Transfer>(call, patience).await? {
                // The hash that counts is the one in the journal.
                Ok(transfer) => Ok(self
                    .link
                    .transfers
                    .receive(&Transfer {
                        sha256: file.sha256.clone(),
                        ..transfer
                    })
                    .await?),
                Err(denial) => Err(denial),
            })
        });
        fetched.await
    }

    /// Makes an exchange that moves about `bytes`, from its start again whenever it breaks off.
    pub async fn persist<T, F: Future<Output = Result<Answer<T>, LinkError>>>(
        &self,
        bytes: u64,
        exchange: impl Fn(Duration) -> F,
    ) -> Answer<T> {
        let (mut online, mut failures) = (self.online.subscribe(), 0);
        let mut patience = PATIENCE + Duration::from_secs(bytes / SLOWEST);
        loop {
            _ = online.wait_for(|online| *online).await;
            let outcome = tokio::select! {
                outcome = exchange(patience) => outcome,
                _ = online.changed() => {
                    failures = 0;
                    continue;
                }
            };
            let why = match outcome {
                Ok(Err(Denial::Again(why))) => Some(why),
                Ok(answer) => return answer,
                Err(error @ (LinkError::TooLarge(_) | LinkError::Garbled(_))) => return Err(error.into()),
                Err(LinkError::Silent(_)) => None,
                Err(error) => Some(error.to_string()),
            };
            failures += u32::from(why.is_some());
            match why {
                Some(why) if failures >= MAX_FAILURES => return Err(Denial::Failed(why)),
                // A long message may need longer.
                None => patience += PATIENCE,
                Some(why) => tracing::debug!("a call is made again: {why}"),
            }
            tokio::time::sleep(Duration::from_millis(250) * (failures + 1)).await;
        }
    }
}
