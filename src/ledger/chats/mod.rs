//! Chats on platforms: what arrives from them, life in groups, pairing and the outbox.

pub mod arrivals;
pub(super) mod groups;
pub mod outbox;
pub mod pairing;
pub(super) mod quiet;
pub(super) mod rooms;

pub use arrivals::Fetched;
pub(super) use groups::other_speakers;
pub use pairing::pending_pairings;

use crate::domain::{Address, Inbound, Received};

/// A platform's message as routing reads it.
fn inbound(message: &Received) -> Inbound {
    Inbound {
        place: message.place.clone(),
        id: Some(message.id.clone()),
        written: message.written,
        mentioned: message.mentioned,
        reply_to: message.quote.as_ref().map(|quote| quote.id.clone()),
        ..Inbound::new(message.address.clone(), message.sender.clone(), &message.text)
    }
}

fn account_key(chat: &Address) -> (String, String) {
    (chat.channel.clone(), chat.account.clone())
}
