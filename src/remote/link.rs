//! One connection to NATS on behalf of one agent, and the envelope of the messages on it.

use std::{error::Error, io, time::Duration};

use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event, HeaderMap, Message, ServerAddr};
use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    protocol::{Names, TRANSFER_HEADER, VERSION, VERSION_HEADER},
    transfers::Transfers,
};
use crate::{
    config::{Nats, NatsCredentials},
    domain::text,
};

/// Of the server's limit on a message, what is left for headers.
const HEADROOM: usize = 256;
/// Three unanswered pings end a connection, which is then made anew within a lease.
const PING: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("NATS at {at} cannot be reached: {why}")]
    Unreachable { at: String, why: String },
    /// Trying again cannot help.
    #[error("NATS at {at} cannot be used: {why}. Check {key}")]
    Rejected { at: String, why: String, key: &'static str },
    #[error("the service does not answer: {0}")]
    Silent(String),
    #[error("the other end is clawcrew {0} and this one is {VERSION}. Install the same version on both machines")]
    Version(String),
    #[error("a message cannot be read: {0}")]
    Garbled(#[from] serde_json::Error),
    #[error("the object store {bucket} failed: {why}. NATS needs JetStream, free space, and permissions for it")]
    Objects { bucket: String, why: String },
    #[error("a file did not arrive as it was sent: its hash or size differs")]
    Damaged,
    #[error("{0} bytes are more than can be sent at once")]
    TooLarge(u64),
}

pub(super) struct Link {
    pub client: Client,
    pub names: Names,
    pub transfers: Transfers,
}

impl Link {
    /// Once this has succeeded, the client connects again by itself. `inbox` starts the subjects of answers.
    pub async fn open(nats: &Nats, names: Names, name: &str, inbox: &str) -> Result<Self, LinkError> {
        let at = nats.urls.join(", ");
        let rejected = |why: String, key| LinkError::Rejected {
            at: at.clone(),
            why,
            key,
        };
        let mut options = ConnectOptions::new()
            .name(name)
            .custom_inbox_prefix(inbox)
            .require_tls(nats.tls.is_some())
            .ignore_discovered_servers()
            .ping_interval(PING)
            .reconnect_delay_callback(|attempts| Duration::from_millis(100 * attempts.saturating_sub(1).min(10) as u64))
            .event_callback(|event| async move {
                match event {
                    Event::Disconnected => tracing::warn!("the connection to NATS is lost, and is being made again"),
                    Event::ServerError(error) => tracing::warn!("NATS complains: {error}"),
                    _ => {}
                }
            });
        if let Some(tls) = &nats.tls {
            options = tls
                .ca
                .iter()
                .cloned()
                .fold(options, ConnectOptions::add_root_certificates);
            if let Some((cert, key)) = tls.identity.clone() {
                options = options.add_client_certificate(cert, key);
            }
        }
        options = match &nats.credentials {
            None => options,
            Some(NatsCredentials::Token(token)) => options.token(token.expose().into()),
            Some(NatsCredentials::Password(user, word)) => {
                options.user_and_password(user.clone(), word.expose().into())
            }
            // The client's parser needs the last line's end, which secrets lose when they are read.
            Some(NatsCredentials::File(text)) => options
                .credentials(&format!("{}\n", text.expose()))
                .map_err(|_| rejected("the file is no .creds file".into(), "nats.credentials"))?,
        };
        let servers = nats
            .urls
            .iter()
            .map(|url| url.parse())
            .collect::<Result<Vec<ServerAddr>, _>>();
        let servers = servers.map_err(|error| rejected(error.to_string(), "nats.url"))?;
        let client = options.connect(servers).await.map_err(|error| match error.kind() {
            ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                rejected(error.to_string(), "nats.credentials")
            }
            ConnectErrorKind::Tls => rejected(error.to_string(), "nats.tls"),
            // That is how a certificate that is not trusted comes.
            _ if error.source().and_then(|it| it.downcast_ref()).map(io::Error::kind)
                == Some(io::ErrorKind::InvalidData) =>
            {
                rejected(error.to_string(), "nats.tls")
            }
            _ => LinkError::Unreachable {
                at: at.clone(),
                why: error.to_string(),
            },
        })?;
        Ok(Self {
            transfers: Transfers::new(client.clone(), names.bucket()),
            client,
            names,
        })
    }

    /// What is too large for a message goes through the object store.
    pub async fn pack(&self, body: &impl Serialize) -> Result<(HeaderMap, Bytes), LinkError> {
        let (mut headers, mut payload) = (Self::headers(), serde_json::to_vec(body)?);
        if payload.len() + HEADROOM > self.client.max_payload() {
            headers.insert(TRANSFER_HEADER, "1");
            payload = serde_json::to_vec(&self.transfers.send(&payload).await?)?;
        }
        Ok((headers, payload.into()))
    }

    pub async fn unpack<T: DeserializeOwned>(&self, message: &Message) -> Result<T, LinkError> {
        let header = |name| message.headers.as_ref()?.get(name).map(|value| value.as_str());
        match header(VERSION_HEADER).unwrap_or("of an unknown version") {
            VERSION => {}
            other => return Err(LinkError::Version(text::one_line(other, 40))),
        }
        if header(TRANSFER_HEADER).is_none() {
            return Ok(serde_json::from_slice(&message.payload)?);
        }
        let (transfer, _room) = (serde_json::from_slice(&message.payload)?, self.transfers.room().await);
        Ok(serde_json::from_slice(&self.transfers.receive(&transfer).await?)?)
    }

    pub fn headers() -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert(VERSION_HEADER, VERSION);
        headers
    }
}
