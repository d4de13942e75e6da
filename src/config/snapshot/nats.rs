//! How the service and its workers reach each other.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{config::Secret, domain::AgentId};

#[derive(Clone, Debug, PartialEq)]
pub struct Nats {
    /// The servers of one cluster. They hold no secret.
    pub urls: Vec<String>,
    pub credentials: Option<NatsCredentials>,
    /// Set if the connection must be encrypted.
    pub tls: Option<NatsTls>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NatsCredentials {
    /// The text of a `.creds` file.
    File(Secret),
    Password(String, Secret),
    Token(Secret),
}

#[derive(Clone, Debug, PartialEq)]
pub struct NatsTls {
    /// Whom to trust, in place of the system's authorities.
    pub ca: Option<PathBuf>,
    /// A client certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// Whom an agent may give work to, as its tools list them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Peers {
    /// Each with what it is for.
    pub spawnable: Vec<(AgentId, Option<String>)>,
    pub sendable: Vec<AgentId>,
}
