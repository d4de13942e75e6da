//! What guest chats may use, and how much.

use super::{Budget, NameList};

#[derive(Clone, Debug, PartialEq)]
pub struct Guests {
    /// `tools.guests.allow`. Ask `policy::may_grant`.
    pub allow: NameList,
    /// For each guest chat.
    pub daily: Budget,
    pub messages_per_minute: u32,
}
