//! What a session is for.

use serde::{Deserialize, Serialize};

use super::{Address, Session, SessionKey, Task};

/// It is fixed when the session is opened. Callers may choose a key, so the key's text says nothing about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionKind {
    /// An agent keeps it for a chat.
    Chat,
    /// A caller chose its key, and can come back to it from any chat.
    Named,
    /// An agent keeps it for a chat's hub turns.
    Hub,
    /// It was opened for a task.
    Task,
    /// It was opened for the review of a task's result.
    Review,
}

impl SessionKind {
    /// For a session that was stored before kinds were, or of which a repair found only the key.
    pub fn recover(key: &SessionKey, chat: &Address, has_owner: bool) -> Self {
        let is_the_chats = || key.as_str().ends_with(&chat.peer) || key.as_str().ends_with(&chat.tag());
        if has_owner {
            Self::Task
        } else if is_old_hub_key(key) {
            Self::Hub
        } else if chat.is_one_off() && !is_the_chats() {
            Self::Named
        } else {
            Self::Chat
        }
    }
}

/// `agent:<id>:[rehearsal:]hub:<the chat's tag>`.
fn is_old_hub_key(key: &SessionKey) -> bool {
    let parts = Vec::from_iter(key.as_str().split(':').skip(2));
    matches!(parts[..], ["hub", tag] | ["rehearsal", "hub", tag] if u64::from_str_radix(tag, 16).is_ok())
}

impl Session {
    pub fn kind(&self) -> SessionKind {
        self.stored_kind
            .unwrap_or_else(|| SessionKind::recover(&self.key, &self.chat, self.owner.is_some()))
    }

    /// Nobody can come back to it.
    pub fn is_one_off(&self) -> bool {
        self.chat.is_one_off() && self.kind() != SessionKind::Named
    }
}

impl Task {
    /// Whether it is done in a session of kind [`SessionKind::Hub`].
    pub fn is_hub_turn(&self) -> bool {
        self.session_kind
            .map_or_else(|| is_old_hub_key(&self.session), |kind| kind == SessionKind::Hub)
    }
}
