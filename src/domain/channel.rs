//! What a chat platform hands in, before anything was decided about it or fetched for it.

use serde::{Deserialize, Serialize};

use super::{Address, AgentId, Place, Sender, Timestamp, is_default};

/// A bot account as its platform knows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// What mentions of the bot carry, and what its messages have as their sender's id.
    pub id: String,
    /// What people type after `@`.
    pub name: String,
}

/// A message as a platform delivered it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Received {
    pub address: Address,
    #[serde(default, skip_serializing_if = "is_default")]
    pub place: Place,
    /// Unique within the chat, the same on every redelivery, and good for replying to.
    pub id: String,
    pub sender: Sender,
    /// The text, less the mention of the receiving bot. Other mentions read `@name`.
    pub text: String,
    /// Whether it mentions or answers the receiving bot, matched by the bot's id.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mentioned: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub quote: Option<Quote>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<RemoteFile>,
    /// By its platform's clock.
    #[serde(default, skip_serializing_if = "is_default")]
    pub written: Option<Timestamp>,
    /// Its group's name, where that takes a look-up. Bindings never see it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group_title: Option<String>,
}

impl Received {
    pub fn new(address: Address, id: impl Into<String>, sender: Sender, text: impl Into<String>) -> Self {
        Self {
            address,
            place: Place::default(),
            id: id.into(),
            sender,
            text: text.into(),
            mentioned: false,
            quote: None,
            files: Vec::new(),
            written: None,
            group_title: None,
        }
    }
}

/// The message that another replies to. A platform may give only its id at first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Quote {
    pub id: String,
    /// Its author's name.
    pub sender: String,
    pub text: String,
    pub files: Vec<RemoteFile>,
}

/// A file that is still on the platform. It is fetched only for a message that reaches an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteFile {
    /// The sender's name for it. Without an extension, an image gets one from its content.
    pub name: String,
    /// Whatever the adapter needs to fetch it, also after a restart.
    pub handle: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bytes: Option<u64>,
}

/// An account's value whose name is one of these and a peer's id is dropped once that chat has long been quiet.
pub const PEER_VALUES: [&str; 2] = ["context:", "direct:"];

/// What one frame or poll of an account brought. It is stored whole or not at all.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub messages: Vec<Received>,
    /// The account's own small values, such as a cursor. None removes one.
    pub values: Vec<(String, Option<String>)>,
    /// Chats where a person sent something with nothing in it to read, which still frees what is held for them.
    pub active_chats: Vec<Address>,
}

impl Batch {
    pub fn of(messages: Vec<Received>) -> Self {
        Self {
            messages,
            ..Self::default()
        }
    }

    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.values.push((key.into(), Some(value.into())));
        self
    }

    pub fn unset(mut self, key: impl Into<String>) -> Self {
        self.values.push((key.into(), None));
        self
    }
}

/// A message from a platform and what was decided about it: one line of the file that `routing debug` reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoutingRecord {
    pub at: Timestamp,
    pub address: Address,
    pub place: Place,
    pub sender: Sender,
    /// The start of its text.
    pub preview: String,
    pub mentioned: bool,
    /// The chat's agent, whether or not the message reached it.
    pub agent: AgentId,
    /// Whether it became a request or a command.
    pub admitted: bool,
    /// The decision, in words.
    pub why: String,
}

/// An admitted message that was acknowledged and waits for its files and names to be fetched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arrival {
    pub number: u64,
    pub message: Received,
    /// What was said in the group since its agent was last addressed, the oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub context: Vec<Received>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rehearsal: bool,
}

/// A group message that addressed nobody, kept as context for the next that does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ContextMessage {
    /// Counts on from the one before it in its chat.
    pub number: u64,
    pub at: Timestamp,
    pub message: Received,
}

/// What is known about a group across all of our bots in it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    /// Without roles, which are one person's.
    pub place: Place,
    /// Its name, where the platform gives that apart from its messages.
    #[serde(skip_serializing_if = "is_default")]
    pub title: Option<String>,
    /// The latest messages of our bots, by account and the platform's id.
    pub posted: Vec<(String, String)>,
    /// Turns that bots have asked for since a person last spoke, and when the latest was granted.
    pub bot_turns: u32,
    pub last_bot_turn: Timestamp,
    /// When `/stop` was last sent. Replies that were waiting then address nobody.
    pub stopped: Timestamp,
}

/// A stranger who wrote to a bot, and waits for an operator to approve the code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pairing {
    pub chat: Address,
    pub sender: Sender,
    pub code: String,
    pub asked: Timestamp,
    /// What the stranger wrote in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub language: Option<super::Language>,
}
