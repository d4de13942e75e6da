//! What the rest of clawcrew knows of a chat platform. Each adapter describes its own, so no other code names one.

use std::{any::Any, fmt::Debug};

use super::{AccessRules, Connection, Settings};

pub struct Platform {
    /// Its key under `channels`, and the `channel` of its addresses.
    pub name: &'static str,
    /// What people call it.
    pub title: &'static str,
    /// Other spellings that configs use.
    pub aliases: &'static [&'static str],
    /// Keys that belong to one bot, and so are not shared between accounts.
    pub credential_keys: &'static [&'static str],
    /// Reads what an account connects with, or says why it cannot connect.
    pub connection: fn(Settings<'_>) -> Result<Connection, String>,
    /// Adds the platform's own keys to the rules that all platforms share.
    pub access: fn(Settings<'_>, &mut AccessRules),
    pub features: &'static [Feature],
}

/// A way in which some platforms differ from the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// Channels belong to guilds, whose members have roles. A channel's name is unique only in its guild.
    Guilds,
    /// Chats belong to workspaces, which a binding names by `teamId`.
    Teams,
    /// A config may name a channel as `#name`.
    NamedChannels,
    /// A sender's aliases are names that people choose for themselves.
    Usernames,
    /// Two ids may differ by letter case alone.
    CaseSensitiveIds,
    /// A group's threads are called topics in session keys.
    Topics,
    /// Each bot's message ids start again from 1.
    MessageIdsPerBot,
    /// The `*` entry of `groups` only holds defaults, and admits no group.
    WildcardAdmitsNoGroup,
    /// `groups` is an allowlist even where `groupPolicy` is open.
    GroupsAlwaysRestrict,
}

inventory::collect!(&'static Platform);

impl Platform {
    /// In the order of their names.
    pub fn all() -> Vec<&'static Self> {
        let mut all: Vec<_> = inventory::iter::<&Self>().copied().collect();
        all.sort_by_key(|platform| platform.name);
        all
    }

    /// None for the built-in channels, and for those that are not supported.
    pub fn named(channel: &str) -> Option<&'static Self> {
        inventory::iter::<&Self>().copied().find(|it| it.name == channel)
    }

    pub(super) fn with_alias(alias: &str) -> Option<&'static Self> {
        inventory::iter::<&Self>()
            .copied()
            .find(|it| it.aliases.contains(&alias))
    }
}

impl Feature {
    pub fn is_on(self, channel: &str) -> bool {
        Platform::named(channel).is_some_and(|platform| platform.features.contains(&self))
    }

    /// The platforms that have it, for a message: "Discord and Slack".
    pub fn platforms(self) -> String {
        let having = Platform::all().into_iter().filter(|it| it.features.contains(&self));
        having.map(|it| it.title).collect::<Vec<_>>().join(" and ")
    }
}

/// An account's credentials and options, in a type of its adapter's own.
pub trait BotSettings: Any + Debug + Send + Sync + Compare {
    /// What tells this bot from others. Empty if it gets that by logging in.
    fn credentials(&self) -> Vec<&str>;
}

/// Equality for settings whose type is not known.
pub trait Compare {
    fn equals(&self, other: &dyn BotSettings) -> bool;
}

impl<T: BotSettings + PartialEq> Compare for T {
    fn equals(&self, other: &dyn BotSettings) -> bool {
        (other as &dyn Any).downcast_ref() == Some(self)
    }
}
