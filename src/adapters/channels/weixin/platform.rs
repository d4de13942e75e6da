//! How WeChat is configured, and how it differs from other platforms.

use std::sync::Arc;

use super::Weixin;
use crate::{
    adapters::channels::{Channel, Open, Setup, register},
    config::{BotSettings, Connection, Feature, Platform, Secret, Settings},
};

pub static PLATFORM: Platform = Platform {
    name: "weixin",
    title: "WeChat",
    aliases: &["openclaw-weixin", "wechat"],
    credential_keys: &["token"],
    connection,
    access: |_, _| {},
    features: &[Feature::CaseSensitiveIds],
};
register!(PLATFORM, Bot);

#[derive(Debug, PartialEq)]
pub struct Bot {
    /// None means the one that `channels login` saved.
    pub token: Option<Secret>,
    pub cdn_base_url: Option<String>,
}

impl BotSettings for Bot {
    fn credentials(&self) -> Vec<&str> {
        self.token.iter().map(Secret::expose).collect()
    }
}

impl Open for Bot {
    fn open(&self, setup: Setup<'_>) -> Arc<dyn Channel> {
        Arc::new(Weixin::new(self, setup))
    }
}

fn connection(settings: Settings<'_>) -> Result<Connection, String> {
    let base_url = settings.url("baseUrl");
    let cdn_base_url = settings.url("cdnBaseUrl");
    let token = settings.credential("token").secret().transpose();
    let bot = Bot {
        token: token.map_err(|problem| format!("token {problem}"))?,
        cdn_base_url: cdn_base_url?,
    };
    Ok(Connection::new(bot, base_url?))
}
