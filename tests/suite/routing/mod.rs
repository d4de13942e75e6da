//! A message reaches the right agent and session, or is kept out, and the explanation agrees.

mod admission;
mod bindings;
mod text;

use clawcrew::domain::{Address, Inbound, PeerKind, Sender};

/// A message from `ann` that mentions the bot. `spec` is `<channel> <kind> <peer>`, then any `key=value`.
fn message(spec: &str) -> Inbound {
    let words: Vec<_> = spec.split(' ').collect();
    let kind: PeerKind = serde_json::from_value(words[1].into()).unwrap();
    let sender = Sender::named(if kind == PeerKind::Direct { words[2] } else { "ann" });
    let mut inbound = Inbound::new(Address::new(words[0], "default", kind, words[2]), sender, "hello");
    inbound.mentioned = true;
    for (key, value) in words[3..].iter().map(|word| word.split_once('=').unwrap()) {
        let text = value.to_owned();
        match key {
            "account" => inbound.address.account = text,
            "thread" => inbound.address.thread = Some(text),
            "name" => inbound.place.name = Some(text),
            "parent" => inbound.place.parent_peer = Some(text),
            "guild" => inbound.place.guild = Some(text),
            "team" => inbound.place.team = Some(text),
            "role" => inbound.place.roles.push(text),
            "from" => inbound.sender = Sender::named(value),
            "alias" => inbound.sender.aliases.push(text),
            "bot" => inbound.sender.is_bot = true,
            "unmentioned" => (inbound.mentioned, inbound.text) = (false, text),
            "text" => inbound.text = text,
            _ => panic!("{key}"),
        }
    }
    inbound
}
