//! A request: one message from outside. It fixes the reply address, the rights and the budget of all work below it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    API, Address, AgentId, FileRef, Input, Job, Notice, RequestId, Sender, SessionKey, Spend, StatusMessage, Timestamp,
    WaitingOn, is_default,
};

/// What the chat that a request came from lets its tasks reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// The agent's workspace and memory.
    Team,
    /// As `Team`, but MEMORY.md stays out of the prompt of the group's own session.
    TeamGroup,
    /// A folder of the chat's own.
    Guest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub operator: bool,
    pub reach: Reach,
}

impl Access {
    pub const OPERATOR: Self = Self {
        operator: true,
        reach: Reach::Team,
    };

    /// An operator is no guest, even in a guest chat.
    pub fn is_guest(self) -> bool {
        self.reach == Reach::Guest && !self.operator
    }
}

/// The part of a request that never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub address: Address,
    /// The platform's id of the message that asked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message_id: Option<String>,
    pub sender: Sender,
    pub access: Access,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rehearsal: bool,
    /// It came by a call to the API that returned at once, with an id to ask about later.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unattended: bool,
}

impl Origin {
    /// Its caller keeps a connection open until the answer, and so would rather get a failure than wait for hours.
    pub fn holds_connection(&self) -> bool {
        self.address.channel == API && !self.unattended
    }

    /// Whether its sender may answer what an agent asks for `request`: an operator, or a person in that chat. A guest
    /// speaks only to guests' work.
    pub fn may_answer(&self, request: &Self) -> bool {
        let is_there = self.address.is_within(&request.address) && !self.sender.is_bot;
        let has_rights = !self.access.is_guest() || request.access.is_guest();
        (self.access.operator || is_there && has_rights) && (request.rehearsal || !self.rehearsal)
    }

    /// Whether its sender may redirect the work of `request`, whose rights their words would then run with.
    pub fn may_steer(&self, request: &Self) -> bool {
        self.may_answer(request) && (self.access.operator || !request.access.operator)
    }

    /// A holder of the token, with no message to reply to.
    pub fn operator(address: Address, rehearsal: bool) -> Self {
        let sender = Sender::named("operator");
        Self {
            address,
            message_id: None,
            sender,
            access: Access::OPERATOR,
            rehearsal,
            unattended: false,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    pub origin: Origin,
    /// The start of what was asked, for lists.
    pub title: String,
    /// The agent that was asked, and its session.
    pub agent: AgentId,
    pub session: SessionKey,
    /// The entry of that session that asked, or 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub opening: u64,
    /// Set when somebody other than the chat's bound agent was asked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fallback: Option<Fallback>,
    /// A session that learns the outcome on its next turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notify: Option<SessionKey>,
    /// How many agents passed the word on before this request was made. A person's message has none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hops: u32,
    /// The person's request that began such an exchange, and whose budget this one draws on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub began_with: Option<RequestId>,
    /// What the requests that began with this one have spent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent_onward: BTreeMap<AgentId, Spend>,
    /// Later messages of its sender that its agent read while at work on it. They end with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub joined: Vec<RequestId>,
    /// It came by `/steer`, and so joins its sender's running request whatever `messages.queue` says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steers: bool,
    /// The sender's roles in the chat's guild.
    #[serde(default, skip_serializing_if = "is_default")]
    pub roles: Vec<String>,
    pub created: Timestamp,
    /// The uptime at which the chat is next told how it is going.
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress_at: Option<u64>,
    /// What the turn that answers it waits for. Its tasks say so themselves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting_on: Option<WaitingOn>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spend: BTreeMap<AgentId, Spend>,
    /// For each agent, why its latest tasks failed in a row.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: BTreeMap<AgentId, Vec<Notice>>,
    /// Artifacts that go out with the answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<FileRef>,
    /// Files that went out before the answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sent: Vec<FileRef>,
    /// How often its agents have used the `message` tool.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remarks: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: StatusMessage,
    #[serde(default, skip_serializing_if = "is_default")]
    pub outcome: Option<Outcome>,
}

/// The bound agent's session, and what it is told if the request turns out to be out of scope.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fallback {
    pub session: SessionKey,
    pub input: Input,
}

impl Request {
    pub fn new(id: RequestId, origin: Origin, title: String, session: SessionKey, created: Timestamp) -> Self {
        Self {
            id,
            origin,
            title,
            agent: session.agent(),
            session,
            opening: 0,
            fallback: None,
            notify: None,
            hops: 0,
            began_with: None,
            spent_onward: BTreeMap::new(),
            joined: Vec::new(),
            steers: false,
            roles: Vec::new(),
            created,
            progress_at: None,
            waiting_on: None,
            spend: BTreeMap::new(),
            failures: BTreeMap::new(),
            files: Vec::new(),
            sent: Vec::new(),
            remarks: 0,
            status: StatusMessage::default(),
            outcome: None,
        }
    }

    /// The job of answering the chat.
    pub fn job(&self) -> Job {
        Job {
            request: self.id,
            task: None,
        }
    }

    pub fn total(&self) -> Spend {
        let mut total = Spend::default();
        self.spend.values().for_each(|spend| total += *spend);
        total
    }
}

/// How a request ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub ending: Ending,
    /// The `seq` of the chat message that answers or says what went wrong. None if the agent chose silence.
    pub message: Option<u64>,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Answered,
    Failed,
    Stopped,
}
