//! Bot accounts on chat platforms, and who gets in through them.

use std::{any::Any, collections::HashMap, sync::Arc};

use crate::config::{BotSettings, Secret};

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub channel: String,
    /// In lower case.
    pub id: String,
    /// Bindings without an `accountId` mean this account.
    pub is_default: bool,
    /// What to connect with, or why it is off. A connection outlives a reload that leaves this the same.
    pub connection: Result<Connection, String>,
    /// For `routing`.
    pub rules: AccessRules,
    /// How many unaddressed group messages are kept as context.
    pub history_limit: usize,
    pub max_media_bytes: u64,
}

#[derive(Clone, Debug)]
pub struct Connection {
    pub bot: Arc<dyn BotSettings>,
    /// Without a slash at its end. None means the platform's own.
    pub base_url: Option<String>,
    /// `proxy`, as a URL.
    pub proxy: Option<Secret>,
}

impl Connection {
    pub fn new(bot: impl BotSettings, base_url: Option<String>) -> Self {
        Self {
            bot: Arc::new(bot),
            base_url,
            proxy: None,
        }
    }

    /// None if it is another platform's.
    pub fn bot<B: BotSettings>(&self) -> Option<&B> {
        (&*self.bot as &dyn Any).downcast_ref()
    }
}

impl PartialEq for Connection {
    fn eq(&self, other: &Self) -> bool {
        self.bot.equals(&*other.bot) && self.base_url == other.base_url && self.proxy == other.proxy
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AccessRules {
    pub dm_policy: DmPolicy,
    /// Ids in lower case, without prefixes such as `user:`. `*` is anyone.
    pub allow_from: Vec<String>,
    pub group_policy: GroupPolicy,
    /// Who may speak in any admitted group. Empty means anyone.
    pub group_senders: Vec<String>,
    pub require_mention: Option<bool>,
    pub allow_bots: AllowBots,
    /// `groups`, or Slack's `channels`: by id or name in lower case, or `*`.
    pub groups: HashMap<String, GroupRules>,
    /// Discord's `guilds`, in the same way.
    pub guilds: HashMap<String, GroupRules>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DmPolicy {
    #[default]
    Pairing,
    Allowlist,
    Open,
    Disabled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GroupPolicy {
    #[default]
    Allowlist,
    Open,
    Disabled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AllowBots {
    #[default]
    No,
    /// Only when they mention this bot.
    Mentions,
    Yes,
}

/// The settings of one group, guild, channel or topic. What is None comes from the level above.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupRules {
    /// Its key is written as Slack and Discord write ids, so a channel that takes it as a name is another channel.
    pub by_id: bool,
    /// Why it is shut, if it is.
    pub off: Option<String>,
    pub require_mention: Option<bool>,
    pub allow_bots: Option<AllowBots>,
    /// `allowFrom` or `users`.
    pub senders: Option<Vec<String>>,
    pub roles: Option<Vec<String>>,
    /// A guild's `channels`, or a Telegram group's `topics`.
    pub children: HashMap<String, GroupRules>,
}

/// An entry of `commands.ownerAllowFrom`.
#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    /// None means on any channel.
    pub channel: Option<String>,
    pub id: String,
}
