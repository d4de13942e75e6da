//! Where operators can be reached.

use super::{Admission, route};
use crate::config::Feature;
use crate::{
    config::Config,
    domain::{Address, Inbound, PeerKind, Sender},
};

/// The direct chats, of accounts that are on, in which the config makes the other side an operator.
pub fn operators_chats(config: &Config) -> Vec<Address> {
    let mut chats = Vec::new();
    for account in config.accounts.iter().filter(|account| account.connection.is_ok()) {
        let channel = &account.channel;
        let owners = config
            .owners
            .iter()
            .flatten()
            .filter(|it| it.channel.as_ref().is_none_or(|only| only == channel));
        for id in owners.map(|owner| &owner.id).chain(&account.rules.allow_from) {
            // A bot cannot write to a username.
            if Feature::Usernames.is_on(channel) && !id.chars().all(|c| c.is_ascii_digit()) {
                continue;
            }
            let chat = Address::new(channel, &account.id, PeerKind::Direct, id);
            let route = route(config, &Inbound::new(chat.clone(), Sender::named(id), ""));
            if route.access.operator && route.admission == Admission::Admitted {
                chats.push(chat);
            }
        }
    }
    chats
}
