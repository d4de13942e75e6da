//! How Slack is configured, and how it differs from other platforms.

use std::sync::Arc;

use super::Slack;
use crate::{
    adapters::channels::{Channel, Open, Setup, register},
    config::{AccessRules, BotSettings, Connection, Feature, Platform, Secret, Settings},
};

pub static PLATFORM: Platform = Platform {
    name: "slack",
    title: "Slack",
    aliases: &[],
    credential_keys: &["botToken", "appToken"],
    connection,
    access,
    features: &[Feature::Teams, Feature::NamedChannels],
};
register!(PLATFORM, Bot);

#[derive(Debug, PartialEq)]
pub struct Bot {
    pub bot_token: Secret,
    pub app_token: Secret,
    /// `replyToMode`: a mention in a channel is answered in a thread under it.
    pub starts_threads: bool,
}

impl BotSettings for Bot {
    fn credentials(&self) -> Vec<&str> {
        vec![self.bot_token.expose(), self.app_token.expose()]
    }
}

impl Open for Bot {
    fn open(&self, setup: Setup<'_>) -> Arc<dyn Channel> {
        Arc::new(Slack::new(self, setup))
    }
}

fn connection(settings: Settings<'_>) -> Result<Connection, String> {
    settings.only_mode("mode", "socket");
    let base_url = settings.url("baseUrl");
    let modes = [("off", false), ("first", true), ("all", true), ("batched", true)];
    let starts_threads = settings.at("replyToMode").choice(&modes).unwrap_or(false);
    let bot_token = settings.secret("botToken", "SLACK_BOT_TOKEN");
    let app_token = settings.secret("appToken", "SLACK_APP_TOKEN");
    let bot = Bot {
        bot_token: bot_token?,
        app_token: app_token?,
        starts_threads,
    };
    Ok(Connection::new(bot, base_url?))
}

fn access(settings: Settings<'_>, rules: &mut AccessRules) {
    if settings.at("channels").is_set() {
        rules.groups = settings.groups("channels");
    }
}
