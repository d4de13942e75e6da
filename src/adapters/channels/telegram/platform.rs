//! How Telegram is configured, and how it differs from other platforms.

use std::sync::Arc;

use super::Telegram;
use crate::{
    adapters::channels::{Channel, Open, Setup, register},
    config::{AccessRules, BotSettings, Connection, Feature, GroupPolicy, Platform, Secret, Settings},
};

pub static PLATFORM: Platform = Platform {
    name: "telegram",
    title: "Telegram",
    aliases: &["tg"],
    credential_keys: &["botToken", "token", "tokenFile"],
    connection,
    access,
    features: &[
        Feature::Usernames,
        Feature::Topics,
        Feature::MessageIdsPerBot,
        Feature::GroupsAlwaysRestrict,
    ],
};
register!(PLATFORM, Bot);

#[derive(Debug, PartialEq)]
pub struct Bot {
    pub token: Secret,
}

impl BotSettings for Bot {
    fn credentials(&self) -> Vec<&str> {
        vec![self.token.expose()]
    }
}

impl Open for Bot {
    fn open(&self, setup: Setup<'_>) -> Arc<dyn Channel> {
        Arc::new(Telegram::new(self, setup))
    }
}

fn connection(settings: Settings<'_>) -> Result<Connection, String> {
    let api_root = settings.url("apiRoot");
    let base_url = settings.url("baseUrl");
    let written = settings
        .credential("botToken")
        .or(settings.credential("token"))
        .secret();
    let found = settings.credential("tokenFile").secret_in_file().or(written);
    let token = settings.secret_or("botToken", "TELEGRAM_BOT_TOKEN", found)?;
    Ok(Connection::new(Bot { token }, api_root?.or(base_url?)))
}

/// As in OpenClaw, those who may write directly are also the ones who may speak in groups, unless others are listed.
fn access(_: Settings<'_>, rules: &mut AccessRules) {
    if rules.group_senders.is_empty() && rules.group_policy == GroupPolicy::Allowlist {
        rules.group_senders = rules.allow_from.clone();
    }
}
