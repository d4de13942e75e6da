//! How Discord is configured, and how it differs from other platforms.

use std::sync::Arc;

use super::Discord;
use crate::{
    adapters::channels::{Channel, Open, Setup, register},
    config::{BotSettings, Connection, Feature, Platform, Secret, Settings},
};

pub static PLATFORM: Platform = Platform {
    name: "discord",
    title: "Discord",
    aliases: &[],
    credential_keys: &["token", "botToken"],
    connection,
    access: |settings, rules| rules.guilds = settings.groups("guilds"),
    features: &[Feature::Guilds, Feature::NamedChannels, Feature::Usernames],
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
        Arc::new(Discord::new(self, setup))
    }
}

fn connection(settings: Settings<'_>) -> Result<Connection, String> {
    let base_url = settings.url("baseUrl");
    let found = settings
        .credential("token")
        .or(settings.credential("botToken"))
        .secret();
    let written = settings.secret_or("token", "DISCORD_BOT_TOKEN", found)?;
    let token = settings.hide(written.expose().trim_start_matches("Bot "));
    Ok(Connection::new(Bot { token }, base_url?))
}
