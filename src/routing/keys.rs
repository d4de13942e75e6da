//! Session keys, spelt as OpenClaw spells them.

use crate::{
    config::{Config, DmScope, Feature},
    domain::{Address, AgentId, PeerKind, SessionKey},
};

/// The session in which `agent` talks to the people at `address`.
pub fn session_key(config: &Config, agent: &AgentId, address: &Address) -> SessionKey {
    let Address {
        channel, account, kind, ..
    } = address;
    // Callers choose the ids of built-in chats, so those stay as they are.
    let keeps_case = address.is_built_in() || Feature::CaseSensitiveIds.is_on(channel);
    let spell = |id: &str| if keeps_case { id.to_owned() } else { id.to_lowercase() };
    let peer = spell(&address.peer);
    let rules = &config.sessions;
    let mut rest = match kind {
        PeerKind::Direct if address.is_built_in() => format!("{channel}:{account}:direct:{peer}"),
        PeerKind::Direct => {
            let linked = |channel: &str| rules.identities.get(&format!("{channel}:{}", peer.to_lowercase()));
            let person = linked(channel).or_else(|| linked("*")).unwrap_or(&peer);
            match rules.dm_scope {
                DmScope::Main => rules.main_key.clone(),
                DmScope::PerPeer => format!("direct:{person}"),
                DmScope::PerChannelPeer => format!("{channel}:direct:{person}"),
                DmScope::PerAccountChannelPeer => format!("{channel}:{}:direct:{person}", account.to_lowercase()),
            }
        }
        PeerKind::Group | PeerKind::Channel => format!("{channel}:{kind}:{peer}"),
    };
    if let Some(thread) = &address.thread {
        let is_topic = *kind != PeerKind::Direct && Feature::Topics.is_on(channel);
        rest.extend([if is_topic { ":topic:" } else { ":thread:" }, &spell(thread)]);
    }
    SessionKey::new(agent, rest)
}
