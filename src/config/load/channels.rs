//! Each channel's accounts, and what they connect with.

use std::sync::Arc;

use super::access;
use crate::{
    config::{
        AccessRules, Account, Connection, Credentials, DISCORD, DmPolicy, FEISHU, FeishuOptions, GroupPolicy,
        PLATFORMS, RenderMode, SLACK, Secret, TELEGRAM, channel_name, source::Field,
    },
    domain::DEFAULT_ACCOUNT,
};

const HISTORY_LIMIT: usize = 20;
const MAX_HISTORY: usize = 1000;
const MAX_MEDIA_BYTES: u64 = 30 << 20;
const CREDENTIAL_KEYS: [&str; 6] = ["appId", "appSecret", "token", "botToken", "appToken", "tokenFile"];

/// One account's settings, over those of its channel.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub channel: &'a str,
    pub own: Field<'a>,
    pub shared: Field<'a>,
    /// It is the account that credentials in the channel's own block, or in the environment, belong to.
    takes_shared_credentials: bool,
}

impl<'a> Settings<'a> {
    pub fn at(self, path: &'static str) -> Field<'a> {
        self.own.at(path).or(self.shared.at(path))
    }

    fn credential(self, key: &'static str) -> Field<'a> {
        let shared = self.shared.get(key);
        self.own.get(key).or(if self.takes_shared_credentials {
            shared
        } else {
            shared.absent()
        })
    }

    fn secret(self, key: &'static str, variable: &str) -> Result<Secret, String> {
        self.secret_or(key, variable, self.credential(key).secret())
    }

    fn secret_or(self, key: &str, variable: &str, found: Option<Result<Secret, String>>) -> Result<Secret, String> {
        match found {
            Some(secret) => secret.map_err(|problem| format!("{key} {problem}")),
            None if self.takes_shared_credentials => {
                let secret = self.own.context.secret_from(&[variable]);
                secret.ok_or_else(|| format!("{key} is missing. Add it, or set {variable}"))
            }
            None => Err(format!("{key} is missing. Add it")),
        }
    }

    fn url(self, key: &'static str) -> Result<Option<String>, String> {
        self.at(key)
            .url()
            .transpose()
            .map_err(|problem| format!("{key} {problem}"))
    }
}

pub fn accounts(root: Field<'_>, defaults: Field<'_>) -> Vec<Arc<Account>> {
    let mut accounts = Vec::<Account>::new();
    for (written, block) in root.get("channels").entries().filter(|(name, _)| *name != "defaults") {
        let channel = channel_name(written);
        if !PLATFORMS.contains(&channel.as_str()) {
            block.unsupported(format!(
                "is not supported, and stays off. The channels are {}",
                PLATFORMS.join(", ")
            ));
        } else if accounts.iter().any(|account| account.channel == channel) {
            block.warn(format!(
                "is ignored, because an earlier block is for {channel} too. Merge the two"
            ));
        } else {
            accounts.extend(of_channel(&channel, block, defaults, plugin_is_off(root, written)));
        }
    }
    accounts.into_iter().map(Arc::new).collect()
}

/// In OpenClaw each channel is a plugin.
fn plugin_is_off(root: Field<'_>, channel: &str) -> bool {
    let plugins = root.get("plugins").optional_object();
    let (all, denied) = (plugins.get("enabled"), plugins.get("deny"));
    let is_denied = denied
        .texts()
        .iter()
        .any(|name| channel_name(name) == channel_name(channel));
    let cause = if all.is_off() {
        Some(all)
    } else {
        is_denied.then_some(denied)
    };
    cause.inspect(|cause| cause.warn(format!("keeps channels.{channel} off, as in OpenClaw")));
    let own = plugins
        .get("entries")
        .optional_object()
        .entry(channel)
        .optional_object();
    own.get("enabled").is_off() || cause.is_some()
}

fn of_channel(channel: &str, shared: Field<'_>, defaults: Field<'_>, plugin_off: bool) -> Vec<Account> {
    let has_credentials = |field: Field<'_>| CREDENTIAL_KEYS.map(|key| field.entry(key).is_set()).contains(&true);
    let mut listed = listed_accounts(shared.get("accounts"));
    let inherits = |id: &str, field, count| id == DEFAULT_ACCOUNT || count == 1 && !has_credentials(field);
    let count = listed.len();
    if (count == 0 || has_credentials(shared)) && !listed.iter().any(|(id, field)| inherits(id, *field, count)) {
        listed.insert(0, (DEFAULT_ACCOUNT.into(), shared.absent()));
    }
    let mut accounts = Vec::<Account>::new();
    for (id, own) in &listed {
        let settings = Settings {
            channel,
            own: *own,
            shared,
            takes_shared_credentials: inherits(id, *own, count),
        };
        let mut account = account(id, settings, defaults, plugin_off);
        let twin = accounts.iter().find(|earlier| same_bot(earlier, &account));
        if let Some(twin) = twin {
            let problem = format!(
                "it has the credentials of the account {}. Give each account its own bot",
                twin.id
            );
            own.warn(format!("is off: {problem}"));
            account.connection = Err(problem);
        }
        accounts.push(account);
    }
    // An account called `default` without credentials only holds settings that OpenClaw moved there.
    let is_real = |id: &str, own| has_credentials(own) || id == DEFAULT_ACCOUNT && has_credentials(shared);
    let usual = listed
        .iter()
        .min_by_key(|(id, own)| (!is_real(id, *own), id != DEFAULT_ACCOUNT, id));
    let field = shared.get("defaultAccount");
    let named = field.text().map(|id| id.to_lowercase());
    let chosen = listed.iter().find(|(id, _)| Some(id) == named.as_ref());
    if named.is_some() && chosen.is_none() {
        field.warn("names no account of this channel, and is ignored. Write one of the keys of accounts");
    }
    for account in &mut accounts {
        account.is_default = chosen.or(usual).is_some_and(|(id, _)| *id == account.id);
    }
    accounts
}

fn listed_accounts(accounts: Field<'_>) -> Vec<(String, Field<'_>)> {
    let named: Vec<(String, Field<'_>)> = if accounts.is_list() {
        let id = |field: Field<'_>| field.get("id").or(field.get("accountId")).or(field.get("name")).text();
        accounts
            .records()
            .map(|(_, field)| (id(field).unwrap_or(DEFAULT_ACCOUNT.into()), field))
            .collect()
    } else {
        accounts.entries().map(|(id, field)| (id.into(), field)).collect()
    };
    let mut listed = indexmap::IndexMap::new();
    for (id, field) in named {
        if listed.insert(id.trim().to_lowercase(), field).is_some() {
            field.error("has the id of another account. Rename one");
        }
    }
    listed.into_iter().collect()
}

fn same_bot(one: &Account, other: &Account) -> bool {
    let (Ok(one), Ok(other)) = (&one.connection, &other.connection) else {
        return false;
    };
    // Such accounts get their tokens by logging in.
    let has_token = !matches!(one.credentials, Credentials::Weixin { token: None, .. });
    has_token && one.credentials == other.credentials && one.base_url == other.base_url
}

fn account(id: &str, settings: Settings<'_>, defaults: Field<'_>, plugin_off: bool) -> Account {
    let Settings {
        own, shared, channel, ..
    } = settings;
    [own, shared]
        .iter()
        .for_each(|field| field.accept(&["name", "botName", "applicationId"]));
    let (mut connection, mut rules) = (connection(settings), access::rules(settings));
    if [own, shared].map(|field| field.get("enabled").is_off()).contains(&true) || plugin_off {
        connection = Err(format!(
            "it is switched off {}",
            if plugin_off {
                "in plugins"
            } else {
                "with enabled: false"
            }
        ));
        rules = AccessRules {
            dm_policy: DmPolicy::Disabled,
            group_policy: GroupPolicy::Disabled,
            ..rules
        };
    } else if let Err(problem) = &connection {
        own.or(shared).warn(format!("is off: {problem}"));
    }
    let history = settings
        .at("historyLimit")
        .or(own.context.root().at("messages.groupChat.historyLimit"));
    Account {
        channel: channel.into(),
        id: id.into(),
        is_default: false,
        connection,
        rules,
        history_limit: history.count(0).unwrap_or(HISTORY_LIMIT).min(MAX_HISTORY),
        max_media_bytes: settings
            .at("mediaMaxMb")
            .or(defaults.get("mediaMaxMb"))
            .megabytes()
            .unwrap_or(MAX_MEDIA_BYTES),
    }
}

fn connection(settings: Settings<'_>) -> Result<Connection, String> {
    let (credentials, base_url) = match settings.channel {
        FEISHU => {
            let base_url = match settings.at("domain").text().as_deref() {
                None | Some("feishu") => settings.url("baseUrl"),
                Some("lark") => Ok(Some("https://open.larksuite.com".into())),
                Some(_) => settings.url("domain"),
            };
            (feishu(settings), base_url)
        }
        DISCORD => {
            let found = settings
                .credential("token")
                .or(settings.credential("botToken"))
                .secret();
            let token = settings.secret_or("token", "DISCORD_BOT_TOKEN", found);
            let bare = |token: Secret| Secret::new(token.expose().trim_start_matches("Bot "));
            let token = token
                .map(bare)
                .inspect(|token| settings.own.context.hide(token.expose()));
            (
                token.map(|token| Credentials::Discord { token }),
                settings.url("baseUrl"),
            )
        }
        TELEGRAM => {
            let written = settings
                .credential("botToken")
                .or(settings.credential("token"))
                .secret();
            let found = settings.credential("tokenFile").secret_in_file().or(written);
            let token = settings.secret_or("botToken", "TELEGRAM_BOT_TOKEN", found);
            let (root, base) = (settings.url("apiRoot"), settings.url("baseUrl"));
            (
                token.map(|bot_token| Credentials::Telegram { bot_token }),
                root.and_then(|root| Ok(root.or(base?))),
            )
        }
        SLACK => {
            only_mode(settings.at("mode"), "socket");
            let (bot, app) = (
                settings.secret("botToken", "SLACK_BOT_TOKEN"),
                settings.secret("appToken", "SLACK_APP_TOKEN"),
            );
            (
                bot.and_then(|bot_token| {
                    Ok(Credentials::Slack {
                        bot_token,
                        app_token: app?,
                    })
                }),
                settings.url("baseUrl"),
            )
        }
        _ => {
            let token = settings
                .credential("token")
                .secret()
                .transpose()
                .map_err(|problem| format!("token {problem}"));
            let cdn = settings.url("cdnBaseUrl");
            (
                token.and_then(|token| {
                    Ok(Credentials::Weixin {
                        token,
                        cdn_base_url: cdn?,
                    })
                }),
                settings.url("baseUrl"),
            )
        }
    };
    let proxy = settings
        .at("proxy")
        .secret()
        .transpose()
        .map_err(|problem| format!("proxy {problem}"));
    let feishu = if settings.channel == FEISHU {
        feishu_options(settings)
    } else {
        FeishuOptions::default()
    };
    let modes = [("off", false), ("first", true), ("all", true), ("batched", true)];
    let starts_threads = settings.channel == SLACK && settings.at("replyToMode").choice(&modes).unwrap_or(false);
    Ok(Connection {
        credentials: credentials?,
        base_url: base_url?,
        proxy: proxy?,
        feishu,
        starts_threads,
    })
}

fn feishu_options(settings: Settings<'_>) -> FeishuOptions {
    let modes = [
        ("auto", RenderMode::Auto),
        ("raw", RenderMode::Raw),
        ("card", RenderMode::Card),
    ];
    FeishuOptions {
        render_mode: settings.at("renderMode").choice(&modes).unwrap_or_default(),
        no_typing: settings.at("typingIndicator").is_false(),
        no_names: settings.at("resolveSenderNames").is_false(),
    }
}

fn feishu(settings: Settings<'_>) -> Result<Credentials, String> {
    only_mode(settings.at("connectionMode"), "websocket");
    let (id, secret) = (
        settings.secret("appId", "FEISHU_APP_ID"),
        settings.secret("appSecret", "FEISHU_APP_SECRET"),
    );
    let app_id = id?.expose().to_owned();
    // It may come by reference like a secret, but it is public, and errors are clearer with it.
    settings.own.context.secrets.borrow_mut().remove(&app_id);
    Ok(Credentials::Feishu {
        app_id,
        app_secret: secret?,
    })
}

fn only_mode(field: Field<'_>, ours: &str) {
    if field.text().is_some_and(|mode| mode != ours) {
        field.warn(format!(
            "is not supported, so \"{ours}\" is used. Switch the app to that mode in its console"
        ));
    }
}
