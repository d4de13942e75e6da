//! What the ledger knows of a session whose turns run on another machine.

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{AgentId, FileRef, Session, Ticket, Token, is_default};

/// One run of a worker process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkerId(Uuid);

impl WorkerId {
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }
}

/// One handing of a turn to a worker. It cannot be guessed, and is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LeaseId(Uuid);

impl LeaseId {
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }
}

impl fmt::Display for LeaseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a worker shows to act on a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub lease: LeaseId,
    pub ticket: Ticket,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Away {
    /// The workspace in which it last took a step.
    pub site: Option<String>,
    /// The latest one.
    pub lease: Option<Lease>,
    /// What its tools have made, oldest first, for a worker at another site to start from.
    #[serde(skip_serializing_if = "is_default")]
    pub files: Vec<FileRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub id: LeaseId,
    pub worker: WorkerId,
    pub ticket: u64,
    /// The ledger writes with it on the worker's behalf.
    pub token: Token,
    /// The number of the last commands that were applied under it.
    pub applied: u64,
}

impl Session {
    /// The lease that has the right to write its turn.
    pub fn live_lease(&self) -> Option<&Lease> {
        let (lease, turn) = (self.away.as_ref()?.lease.as_ref()?, self.turn.as_ref()?);
        (lease.token.holds(turn) && turn.ticket == Some(lease.ticket)).then_some(lease)
    }

    /// The live lease, if this is the agent's session and the hold shows it.
    pub fn lease_of(&self, agent: &AgentId, hold: &Hold) -> Option<&Lease> {
        self.live_lease().filter(|it| self.agent == *agent && it.id == hold.lease && it.ticket == hold.ticket.number)
    }

    /// Whether the hold's turn goes on, perhaps waiting for a person, and nobody has been given it since.
    pub fn was_left_with(&self, hold: &Hold) -> bool {
        let lease = self.away.as_ref().and_then(|away| away.lease.as_ref()).filter(|lease| lease.id == hold.lease);
        lease
            .zip(self.turn.as_ref())
            .is_some_and(|(lease, turn)| (turn.id, turn.attempt) == (lease.token.turn, lease.token.attempt))
    }
}
