//! Each channel's accounts, and what they connect with.

use std::{collections::HashMap, sync::Arc};

use super::access;
use crate::{
    config::{
        AccessRules, Account, Connection, DmPolicy, GroupPolicy, GroupRules, Platform, Secret, channel_name,
        source::Field,
    },
    domain::DEFAULT_ACCOUNT,
};

const HISTORY_LIMIT: usize = 20;
const MAX_HISTORY: usize = 1000;
const MAX_MEDIA_BYTES: u64 = 30 << 20;

/// One account's settings, over those of its channel.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub platform: &'static Platform,
    pub own: Field<'a>,
    pub shared: Field<'a>,
    /// It is the account that credentials in the channel's own block, or in the environment, belong to.
    takes_shared_credentials: bool,
}

impl<'a> Settings<'a> {
    pub fn at(self, path: &'static str) -> Field<'a> {
        self.own.at(path).or(self.shared.at(path))
    }

    /// Unlike other settings, it is not inherited by an account that has a bot of its own.
    pub fn credential(self, key: &'static str) -> Field<'a> {
        let shared = self.shared.get(key);
        self.own.get(key).or(if self.takes_shared_credentials {
            shared
        } else {
            shared.absent()
        })
    }

    /// A credential that must be there, or else in the environment.
    pub fn secret(self, key: &'static str, variable: &str) -> Result<Secret, String> {
        self.secret_or(key, variable, self.credential(key).secret())
    }

    pub fn secret_or(self, key: &str, variable: &str, found: Option<Result<Secret, String>>) -> Result<Secret, String> {
        match found {
            Some(secret) => secret.map_err(|problem| format!("{key} {problem}")),
            None if self.takes_shared_credentials => {
                let secret = self.own.context.secret_from(&[variable]);
                secret.ok_or_else(|| format!("{key} is missing. Add it, or set {variable}"))
            }
            None => Err(format!("{key} is missing. Add it")),
        }
    }

    /// It may come by reference like a secret, but errors are clearer with it.
    pub fn public_id(self, key: &'static str, variable: &str) -> Result<String, String> {
        let id = self.secret(key, variable)?.expose().to_owned();
        self.own.context.secrets.borrow_mut().remove(&id);
        Ok(id)
    }

    /// Makes a secret of a part of one.
    pub fn hide(self, part: &str) -> Secret {
        self.own.context.hide(part);
        Secret::new(part)
    }

    pub fn people(self, key: &'static str) -> Vec<String> {
        access::people(self.at(key), self.platform.name)
    }

    pub fn groups(self, key: &'static str) -> HashMap<String, GroupRules> {
        access::groups(self.at(key), self.platform.name)
    }

    /// Warns unless the key names the one way in which we connect.
    pub fn only_mode(self, key: &'static str, ours: &str) {
        let field = self.at(key);
        if field.text().is_some_and(|mode| mode != ours) {
            field.warn(format!(
                "is not supported, so \"{ours}\" is used. Switch the app to that mode in its console"
            ));
        }
    }

    pub fn url(self, key: &'static str) -> Result<Option<String>, String> {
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
        let Some(platform) = Platform::named(&channel) else {
            let names: Vec<_> = Platform::all().iter().map(|platform| platform.name).collect();
            block.unsupported(format!(
                "is not supported, and stays off. The channels are {}",
                names.join(", ")
            ));
            continue;
        };
        if accounts.iter().any(|account| account.channel == channel) {
            block.warn(format!(
                "is ignored, because an earlier block is for {channel} too. Merge the two"
            ));
        } else {
            accounts.extend(of_channel(platform, block, defaults, plugin_is_off(root, written)));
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

fn of_channel(platform: &'static Platform, shared: Field<'_>, defaults: Field<'_>, plugin_off: bool) -> Vec<Account> {
    let has_credentials = |field: Field<'_>| platform.credential_keys.iter().any(|key| field.entry(key).is_set());
    let mut listed = listed_accounts(shared.get("accounts"));
    let inherits = |id: &str, field, count| id == DEFAULT_ACCOUNT || count == 1 && !has_credentials(field);
    let count = listed.len();
    if (count == 0 || has_credentials(shared)) && !listed.iter().any(|(id, field)| inherits(id, *field, count)) {
        listed.insert(0, (DEFAULT_ACCOUNT.into(), shared.absent()));
    }
    let mut accounts = Vec::<Account>::new();
    for (id, own) in &listed {
        let settings = Settings {
            platform,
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
    let credentials = one.bot.credentials();
    !credentials.is_empty() && credentials == other.bot.credentials() && one.base_url == other.base_url
}

fn account(id: &str, settings: Settings<'_>, defaults: Field<'_>, plugin_off: bool) -> Account {
    let Settings {
        own, shared, platform, ..
    } = settings;
    [own, shared]
        .iter()
        .for_each(|field| field.accept(&["name", "botName", "applicationId"]));
    let mut connection = connection(settings);
    let mut rules = access::rules(settings);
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
        channel: platform.name.into(),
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
    let proxy = settings.at("proxy").secret().transpose();
    let mut connection = (settings.platform.connection)(settings)?;
    connection.proxy = proxy.map_err(|problem| format!("proxy {problem}"))?;
    Ok(connection)
}
