//! Why the config keeps a message out. Its sender is not told, but a schedule's chat is.

use crate::domain::*;

notices! {
    pub enum NotAdmitted {
        UnknownChannel { channel: String },
        UnknownAccount { channel: String, account: String },
        BoundToNobody { binding: usize, agent: AgentId },
        GroupOff { why: String },
        Command,
        DirectOff,
        SenderUnlisted,
        Bot,
        GroupsOff,
        GroupUnlisted,
        GuildUnlisted,
        ChannelUnlisted,
        NoSpeaker,
    }
}
