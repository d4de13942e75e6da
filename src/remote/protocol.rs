//! What workers and the service say to each other: JSON, in NATS requests that workers make.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    config::{NameList, NameRule, Peers},
    domain::*,
    ledger::{Claim, Numbered, Unread},
    search::Lookup,
};

/// Both ends must have the same, because they exchange the ledger's own records. Patch releases leave those alone.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));
/// Every message has it. A call of another version gets an answer with nothing else, in every release.
pub const VERSION_HEADER: &str = "Clawcrew-Version";
/// The payload is a [`Transfer`] that holds the real one.
pub const TRANSFER_HEADER: &str = "Clawcrew-Parcel";
/// How long the service keeps a poll that it has no news for, and so the longest time between heartbeats.
pub const POLL: Duration = Duration::from_secs(2);

/// An agent's names in NATS. Its workers need no others, so the server's permissions can keep them to these.
#[derive(Clone)]
pub struct Names(String);

impl Names {
    pub fn of(agent: &AgentId) -> Self {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let spell = |byte: u8| {
            if plain(byte) {
                char::from(byte).into()
            } else {
                format!("{byte:02X}")
            }
        };
        Self(agent.as_str().bytes().map(spell).collect())
    }

    pub fn calls(&self) -> String {
        format!("clawcrew.{}.calls", self.0)
    }

    /// Starts the subjects on which its workers get answers.
    pub fn inbox(&self) -> String {
        format!("clawcrew.{}.inbox", self.0)
    }

    pub fn bucket(&self) -> String {
        format!("clawcrew-{}", self.0)
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    /// The heartbeat. It renews the leases that it lists, and gives up the others. Gives [`Orders`].
    Poll { worker: Profile, holds: Vec<LeaseToken> },
    /// Takes up an offer. Gives a [`Handover`].
    Claim(LeaseToken),
    /// Gives the [`Update`] since the entry `read`, or none if the turn has ended or waits.
    Apply {
        hold: LeaseToken,
        commands: Numbered,
        read: u64,
        opening: u64,
    },
    /// Asks for a file of one of the session's entries, or else for one that its tools made or found. Gives a [`Transfer`].
    Fetch {
        hold: LeaseToken,
        entry: Option<u64>,
        file: FileRef,
    },
    /// Hands in a file, so that commands under this lease may name it.
    Store {
        hold: LeaseToken,
        #[serde(rename = "parcel")]
        transfer: Transfer,
    },
    /// Tells of the commands on this machine. Gives the jobs that are over.
    Commands(HostReport),
    /// Looks into the past of the turn's chat. Gives a [`crate::search::Recalled`], whose files may then be fetched.
    Recall { hold: LeaseToken, lookup: Lookup },
    /// Says which lines for the agent's notes were written. Gives the next ones.
    Memos { site: String, written: Vec<u64> },
}

pub type Answer<T> = Result<T, Denial>;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Denial {
    /// The lease is worth nothing.
    Over,
    /// The commands name a file that was not handed in.
    LacksFiles,
    /// The same call may work later.
    Again(String),
    Failed(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    pub id: WorkerId,
    pub name: String,
    pub version: String,
    /// The same for workers that see the same workspace.
    pub site: String,
    /// Turns that it runs at once.
    pub slots: usize,
    /// It takes no more turns.
    pub stopping: bool,
    /// Counts the configs that it has applied.
    #[serde(default)]
    pub reloads: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Orders {
    pub offered: Vec<LeaseToken>,
    /// Their turns were cancelled, or went to another worker.
    pub revoked: Vec<LeaseId>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Handover {
    pub claim: Claim,
    pub update: Update,
    pub terms: Terms,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Update {
    pub news: Unread,
    pub tail: Option<String>,
}

/// What the service's config says of the agent. The rules apply on top of the worker's own.
#[derive(Debug, Serialize, Deserialize)]
pub struct Terms {
    pub peers: Peers,
    pub tools: Vec<NameRule>,
    pub skills: Vec<NameRule>,
    /// `tools.guests.allow`. It replaces the worker's own, since guests are the service's to admit.
    pub guests: NameList,
}

/// Bytes that wait in the agent's object store, for one reader.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transfer {
    pub object: uuid::Uuid,
    pub sha256: String,
    pub bytes: u64,
}
