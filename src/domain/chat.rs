//! Where people talk, and what is said there.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{AgentId, Language, RequestId, SessionKey, TaskId, Timestamp, is_default};

/// The built-in channel whose groups are rooms.
pub const WEB: &str = "web";
/// The built-in channel of callers that wait for an answer: the OpenAI endpoint and `send`.
pub const API: &str = "api";
/// The account of a channel that names none.
pub const DEFAULT_ACCOUNT: &str = "default";
const ONE_OFF: &str = "once-";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PeerKind {
    Direct,
    Group,
    Channel,
}

impl fmt::Display for PeerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Direct => "direct",
            Self::Group => "group",
            Self::Channel => "channel",
        })
    }
}

/// One chat as one bot account sees it. Replies go to exactly this place.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    pub channel: String,
    pub account: String,
    pub kind: PeerKind,
    /// The group's id, or in a direct chat the person's.
    pub peer: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub thread: Option<String>,
}

impl Address {
    pub fn new(channel: &str, account: &str, kind: PeerKind, peer: &str) -> Self {
        Self {
            channel: channel.into(),
            account: account.into(),
            kind,
            peer: peer.into(),
            thread: None,
        }
    }

    pub fn room(name: &str) -> Self {
        Self::new(WEB, DEFAULT_ACCOUNT, PeerKind::Group, name)
    }

    /// A caller of the API, known by the conversation that it names.
    pub fn api(conversation: &str) -> Self {
        Self::new(API, DEFAULT_ACCOUNT, PeerKind::Direct, conversation)
    }

    /// A caller of the API that names no conversation, and so cannot come back to this one.
    pub fn one_off() -> Self {
        Self::api(&format!("{ONE_OFF}{}", uuid::Uuid::new_v4()))
    }

    /// As [`Address::one_off`], but the same for each repeat of a message's id, since ids count within a chat.
    pub fn one_off_for(id: &str) -> Self {
        let halves = uuid::Uuid::from_u64_pair(super::text::digest([id]), super::text::digest([id, id]));
        Self::api(&format!("{ONE_OFF}{halves}"))
    }

    pub fn is_one_off(&self) -> bool {
        self.channel == API
            && self
                .peer
                .strip_prefix(ONE_OFF)
                .is_some_and(|id| uuid::Uuid::try_parse(id).is_ok())
    }

    /// The chat as a whole, which its threads share.
    pub fn without_thread(&self) -> Self {
        Self {
            thread: None,
            ..self.clone()
        }
    }

    /// Whether it is `chat`, or a thread of it.
    pub fn is_within(&self, chat: &Self) -> bool {
        self == chat || self.without_thread() == *chat
    }

    /// Stands for it at the end of the key of a session that is kept for this chat alone.
    pub fn tag(&self) -> String {
        format!("{:x}", super::text::digest([self.to_string().as_str()]))
    }

    /// Built-in chats are read from the store, so nothing has to be sent to them.
    pub fn is_built_in(&self) -> bool {
        self.channel == WEB || self.channel == API
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}:{}", self.channel, self.account, self.kind, self.peer)?;
        self.thread.iter().try_for_each(|thread| write!(f, ":thread:{thread}"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sender {
    pub id: String,
    /// What others call this person; the id where the platform gives no name.
    pub name: String,
    /// Other ids that an allowlist may use for the same person, such as a Telegram username.
    #[serde(default, skip_serializing_if = "is_default")]
    pub aliases: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_bot: bool,
}

impl Sender {
    pub fn named(name: &str) -> Self {
        Self {
            id: name.into(),
            name: name.into(),
            ..Self::default()
        }
    }
}

/// What a platform says about a chat besides its address. Bindings match on it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    /// The chat's name, without `#`.
    pub name: Option<String>,
    /// The channel that holds this one, where a thread is a chat of its own.
    pub parent_peer: Option<String>,
    pub guild: Option<String>,
    /// The sender's roles in the guild.
    pub roles: Vec<String>,
    pub team: Option<String>,
}

/// A file pinned by hash in the blob store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRef {
    /// The relative path or file name that its author gave it.
    pub name: String,
    pub sha256: String,
    pub bytes: u64,
}

/// The subtype of a picture that models take, such as `png`, going by its first bytes.
pub fn picture_format(content: &[u8]) -> Option<&'static str> {
    match content {
        [0x89, b'P', b'N', b'G', ..] => Some("png"),
        [0xff, 0xd8, 0xff, ..] => Some("jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("webp"),
        _ => None,
    }
}

/// A message on its way in, from any channel.
#[derive(Clone, Debug)]
pub struct Inbound {
    pub address: Address,
    pub place: Place,
    /// The platform's id for the message. A repeated one is handled once.
    pub id: Option<String>,
    pub sender: Sender,
    /// The text, less the mention of the receiving bot.
    pub text: String,
    /// By its platform's clock.
    pub written: Option<Timestamp>,
    /// Whether it mentions or answers the receiving bot, matched by the bot's id.
    pub mentioned: bool,
    /// The message that it replies to.
    pub quoted: Option<String>,
    /// That message's id on its platform, or its `seq` in a room.
    pub reply_to: Option<String>,
    /// What was said in the group since its agent was last addressed, a line for each message.
    pub context: Vec<String>,
    pub files: Vec<FileRef>,
    /// The agent that an API caller chose.
    pub agent: Option<AgentId>,
    /// The session that an API caller chose.
    pub session: Option<SessionKey>,
    /// What an API caller says came before. It seeds a new session only.
    pub history: Vec<super::Body>,
    pub rehearsal: bool,
}

impl Inbound {
    pub fn new(address: Address, sender: Sender, text: impl Into<String>) -> Self {
        Self {
            address,
            place: Place::default(),
            id: None,
            sender,
            text: text.into(),
            written: None,
            mentioned: false,
            quoted: None,
            reply_to: None,
            context: Vec::new(),
            files: Vec::new(),
            agent: None,
            session: None,
            history: Vec::new(),
            rehearsal: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MessageKind {
    User,
    /// A model wrote it.
    Reply,
    /// The runtime wrote it.
    Notice,
}

/// One line of a chat's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChatMessage {
    pub seq: u64,
    pub at: Timestamp,
    pub kind: MessageKind,
    pub sender: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<FileRef>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: Option<RequestId>,
    /// The task that a notice is about.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task: Option<TaskId>,
    /// A notice of how work is going. The next one outdates it, so a platform may edit it in place or skip it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: bool,
}

/// What the ledger remembers about a chat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chat {
    pub address: Address,
    /// The `seq` of its last message.
    pub messages: u64,
    pub updated: Timestamp,
    /// The agent that `/agent` chose.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Option<AgentId>,
    /// What its people write in, once that is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub language: Option<Language>,
    /// The sessions that its people talk to, which `/new` resets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sessions: Vec<SessionKey>,
}
