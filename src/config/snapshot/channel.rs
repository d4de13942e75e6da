//! Bot accounts on chat platforms, and who gets in through them.

use std::collections::HashMap;

use crate::config::Secret;

pub const FEISHU: &str = "feishu";
pub const DISCORD: &str = "discord";
pub const TELEGRAM: &str = "telegram";
pub const SLACK: &str = "slack";
/// `openclaw-weixin` and `wechat` in a config are read as this.
pub const WEIXIN: &str = "weixin";
pub const PLATFORMS: [&str; 5] = [FEISHU, DISCORD, TELEGRAM, SLACK, WEIXIN];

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

#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    pub credentials: Credentials,
    /// Without a slash at its end. None means the platform's own. It is Feishu's `domain` (`lark` is spelt out),
    /// Telegram's `apiRoot`, and `baseUrl` for the others.
    pub base_url: Option<String>,
    /// `proxy`, as a URL.
    pub proxy: Option<Secret>,
    pub feishu: FeishuOptions,
    /// Slack's `replyToMode`: a mention in a channel is answered in a thread under it.
    pub starts_threads: bool,
}

/// For other channels, the defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FeishuOptions {
    pub render_mode: RenderMode,
    /// `typingIndicator: false`.
    pub no_typing: bool,
    /// `resolveSenderNames: false`.
    pub no_names: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RenderMode {
    #[default]
    Auto,
    Raw,
    Card,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Credentials {
    Feishu {
        app_id: String,
        app_secret: Secret,
    },
    Discord {
        token: Secret,
    },
    Telegram {
        bot_token: Secret,
    },
    Slack {
        bot_token: Secret,
        app_token: Secret,
    },
    /// Without a `token`, the one that `channels login` saved.
    Weixin {
        token: Option<Secret>,
        cdn_base_url: Option<String>,
    },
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
