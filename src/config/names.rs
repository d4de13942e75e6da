//! The many ways in which configs spell one channel, person or agent.

use super::Platform;
use crate::domain::{AgentId, PeerKind, WEB, text};

const MAX_ID_CHARS: usize = 64;

/// Text as it is compared: in lower case, with accents composed and full-width letters made plain.
pub fn fold(text: &str) -> String {
    icu_normalizer::ComposingNormalizerBorrowed::new_nfkc()
        .normalize(text)
        .to_lowercase()
}

/// Our name for a channel.
pub fn channel_name(written: &str) -> String {
    let name = written.trim().to_lowercase();
    match Platform::with_alias(&name) {
        Some(platform) => platform.name.into(),
        None if name == "webchat" => WEB.into(),
        None => name,
    }
}

pub fn peer_kind(written: &str) -> Option<PeerKind> {
    match written.to_lowercase().as_str() {
        "direct" | "dm" | "user" | "private" => Some(PeerKind::Direct),
        "group" => Some(PeerKind::Group),
        "channel" => Some(PeerKind::Channel),
        _ => None,
    }
}

/// The id of a person or a chat in lower case, without wrappings such as `user:`, `telegram:`, `@` or `<@…>`.
pub fn bare_id(written: &str) -> String {
    const KINDS: [&str; 9] = [
        "user", "dm", "chat", "group", "channel", "room", "guild", "role", "open_id",
    ];
    let lowered = fold(written.trim());
    let mut id = lowered.as_str();
    while let Some((prefix, rest)) = id.split_once(':')
        && (KINDS.contains(&prefix) || Platform::named(&channel_name(prefix)).is_some())
    {
        id = rest;
    }
    let mention = ["<@!", "<@&", "<@", "<#"]
        .iter()
        .find_map(|start| id.strip_prefix(start)?.strip_suffix('>'));
    mention.unwrap_or(id.trim_start_matches('@')).into()
}

/// An agent's id as it is used in paths and session keys, with `-` for spaces and signs; or why there can be none.
pub fn spell_agent_id(written: &str) -> Result<AgentId, String> {
    let dashed = written.replace(|c: char| !c.is_alphanumeric() && !"_.".contains(c), "-");
    let id = dashed.trim_matches('-');
    let is_safe = !written.contains(['/', '\\', ':']) && !id.starts_with('.') && id.len() <= 3 * MAX_ID_CHARS;
    if is_safe && (1..=MAX_ID_CHARS).contains(&id.chars().count()) {
        return Ok(id.into());
    }
    Err(format!(
        "\"{}\" cannot be an agent's id. Write up to {MAX_ID_CHARS} letters, digits, - and _",
        text::clip(written, MAX_ID_CHARS)
    ))
}
