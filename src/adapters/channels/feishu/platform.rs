//! How Feishu is configured, and how it differs from other platforms.

use std::sync::Arc;

use super::Feishu;
use crate::{
    adapters::channels::{Channel, Open, Setup, register},
    config::{AccessRules, BotSettings, Connection, Feature, GroupPolicy, Platform, Secret, Settings},
};

pub static PLATFORM: Platform = Platform {
    name: "feishu",
    title: "Feishu",
    aliases: &["lark"],
    credential_keys: &["appId", "appSecret"],
    connection,
    access,
    features: &[Feature::Topics, Feature::WildcardAdmitsNoGroup],
};
register!(PLATFORM, Bot);

#[derive(Debug, PartialEq)]
pub struct Bot {
    pub app_id: String,
    pub app_secret: Secret,
    pub options: Options,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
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

impl BotSettings for Bot {
    fn credentials(&self) -> Vec<&str> {
        vec![&self.app_id, self.app_secret.expose()]
    }
}

impl Open for Bot {
    fn open(&self, setup: Setup<'_>) -> Arc<dyn Channel> {
        Arc::new(Feishu::new(self, setup))
    }
}

fn connection(settings: Settings<'_>) -> Result<Connection, String> {
    settings.only_mode("connectionMode", "websocket");
    let base_url = match settings.at("domain").text().as_deref() {
        None | Some("feishu") => settings.url("baseUrl"),
        Some("lark") => Ok(Some("https://open.larksuite.com".into())),
        Some(_) => settings.url("domain"),
    };
    let options = options(settings);
    let app_id = settings.public_id("appId", "FEISHU_APP_ID");
    let app_secret = settings.secret("appSecret", "FEISHU_APP_SECRET");
    let bot = Bot {
        app_id: app_id?,
        app_secret: app_secret?,
        options,
    };
    Ok(Connection::new(bot, base_url?))
}

fn options(settings: Settings<'_>) -> Options {
    let modes = [
        ("auto", RenderMode::Auto),
        ("raw", RenderMode::Raw),
        ("card", RenderMode::Card),
    ];
    Options {
        render_mode: settings.at("renderMode").choice(&modes).unwrap_or_default(),
        no_typing: settings.at("typingIndicator").is_false(),
        no_names: settings.at("resolveSenderNames").is_false(),
    }
}

/// Here `groupAllowFrom` lists groups, where that of other channels lists people. Configs have both in it.
fn access(settings: Settings<'_>, rules: &mut AccessRules) {
    let mut senders = settings.people("groupSenderAllowFrom");
    for id in std::mem::take(&mut rules.group_senders) {
        match id.as_str() {
            "*" if rules.group_policy == GroupPolicy::Allowlist => rules.group_policy = GroupPolicy::Open,
            "*" => {}
            person if person.starts_with("ou_") => senders.push(id),
            _ => _ = rules.groups.entry(id).or_default(),
        }
    }
    rules.group_senders = senders;
}
