//! Chats on a platform: pairing, bots, and what could not be received or delivered.

use super::Notice;

notices! {
    pub enum ChatNotice {
        // Pairing
        PairingCode { id: String, code: String, channel: String },
        Paired,
        UnknownCode { code: String },
        NotPaired { id: String, channel: String },

        // Bots
        BotsWait { turns: u32 },

        // Delivery
        PossibleRepeat,
        MessageNotSent { why: Notice },
        FileNotSent { name: String, why: Notice },
        TooLarge { limit: String },
        EmptyFile,
        Unreadable { error: String },

        // Accounts
        NotRunning { channel: String, account: String },
    }
}

impl ChatNotice {
    pub fn too_large(max: u64) -> Self {
        let limit = if max.is_multiple_of(1 << 20) {
            format!("{} MB", max >> 20)
        } else {
            format!("{} KB", max >> 10)
        };
        ChatNotice::TooLarge { limit }
    }
}
