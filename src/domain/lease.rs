//! What the ledger knows of a session whose turns run on another machine.

use std::{collections::HashSet, fmt};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{AgentId, FileRef, Session, Ticket, Token, is_default, text};

/// Files of one session that are kept for another worker, and names of those that are not.
const MAX_KEPT: usize = 200;
const MAX_LEFT: usize = 20;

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
pub struct LeaseToken {
    pub lease: LeaseId,
    pub ticket: Ticket,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    /// The workspace in which it last took a step.
    pub site: Option<String>,
    /// The latest one.
    pub lease: Option<Lease>,
    /// What its tools have made, oldest first, for a worker at another site to start from.
    #[serde(skip_serializing_if = "is_default")]
    pub files: Vec<FileRef>,
    /// The latest of the files that cannot follow it: each one's name, and the site that has it.
    #[serde(skip_serializing_if = "is_default")]
    pub left: Vec<(String, String)>,
}

impl Placement {
    /// Notes what was written at `site`. A file that is `left` there outdates any copy of it that was kept.
    pub fn note_files(&mut self, site: &str, made: &[FileRef], left: &[String]) {
        let copied: HashSet<&String> = made.iter().map(|file| &file.name).collect();
        let written: HashSet<&String> = left.iter().chain(copied.iter().copied()).collect();
        self.left.retain(|(name, _)| !written.contains(name));
        self.files.retain(|kept| !written.contains(&kept.name));
        for file in made {
            self.files.retain(|kept| kept.name != file.name);
            self.files.push(file.clone());
        }
        let oldest = self
            .files
            .drain(..self.files.len().saturating_sub(MAX_KEPT))
            .map(|file| file.name);
        let names = oldest.chain(left.iter().filter(|name| !copied.contains(name)).cloned());
        self.left
            .extend(names.map(|name| (text::head(&name, 500).into(), site.into())));
        self.left.drain(..self.left.len().saturating_sub(MAX_LEFT));
    }

    /// What the session must be told while it works at `site`.
    pub fn warning_at(&self, site: &str) -> Option<String> {
        let names: Vec<&str> = self
            .left
            .iter()
            .filter(|(_, at)| at != site)
            .map(|(name, _)| name.as_str())
            .collect();
        let more = if self.left.len() == MAX_LEFT {
            " and perhaps others"
        } else {
            ""
        };
        (!names.is_empty()).then(|| {
            format!(
                "This session has moved to another machine, and files that were too large or too many did not come \
                 along: {}{more}. Any copy of them here is out of date.",
                names.join(", ")
            )
        })
    }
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
        let (lease, turn) = (self.placement.as_ref()?.lease.as_ref()?, self.turn.as_ref()?);
        (lease.token.holds(turn) && turn.ticket == Some(lease.ticket)).then_some(lease)
    }

    /// The live lease, if this is the agent's session and the hold shows it.
    pub fn lease_of(&self, agent: &AgentId, hold: &LeaseToken) -> Option<&Lease> {
        self.live_lease()
            .filter(|it| self.agent == *agent && it.id == hold.lease && it.ticket == hold.ticket.number)
    }

    /// Whether the hold's turn goes on, perhaps waiting for a person, and nobody has been given it since.
    pub fn was_left_with(&self, hold: &LeaseToken) -> bool {
        let lease = self
            .placement
            .as_ref()
            .and_then(|placement| placement.lease.as_ref())
            .filter(|lease| lease.id == hold.lease);
        lease
            .zip(self.turn.as_ref())
            .is_some_and(|(lease, turn)| (turn.id, turn.attempt) == (lease.token.turn, lease.token.attempt))
    }
}
