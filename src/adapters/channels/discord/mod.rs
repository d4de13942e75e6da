//! Discord: the gateway for what arrives, REST for what is sent.

mod catch_up;
mod directory;
mod gateway;
pub mod message;
pub mod platform;
mod rest;
mod session;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::{Method, multipart::Form};
use serde_json::{Value, json};

use self::platform::Bot;
use self::{catch_up::Directs, rest::Rest, session::Session};
use super::{
    AccountHost, Channel, Content, Failure, Markup, Outgoing, Pace, Rules, Setup, Style, Unit, read_file,
    wire::{Fields, TRANSFER_TIMEOUT, file_part},
};
use crate::domain::{Address, Identity, PeerKind, RemoteFile};

static RULES: Rules = Rules {
    // Discord does not say in which unit it counts characters, and this one is never too generous.
    styles: &[Style {
        markup: Markup::Discord,
        limit: 2000,
        unit: Unit::Utf16,
    }],
    // Discord promises only "the past few minutes".
    resend_window: Some(Duration::from_secs(120)),
    edits: true,
    typing_every: Some(Duration::from_secs(8)),
    direct_pace: Pace::new(5, 1),
    group_pace: Pace::new(5, 1),
    account_pace: Pace::new(40, 1),
    max_upload: 10 << 20,
    max_download: 500 << 20,
};

/// A preview would make Discord fetch whatever address a model was led to write.
const SUPPRESS_EMBEDS: u64 = 1 << 2;

pub struct Discord {
    account: String,
    rest: Rest,
    host: Arc<dyn AccountHost>,
    /// Outlives a connection, so that the next one can resume it.
    session: tokio::sync::Mutex<Option<Session>>,
}

impl Discord {
    pub fn new(bot: &Bot, setup: Setup<'_>) -> Self {
        let Setup {
            account,
            connection,
            host,
            ..
        } = setup;
        Self {
            account: account.into(),
            rest: Rest::new(connection, &bot.token),
            host,
            session: None.into(),
        }
    }

    /// The path of the channel that a chat's messages go to.
    async fn channel(&self, chat: &Address) -> Result<String, Failure> {
        let id = if chat.kind != PeerKind::Direct {
            chat.thread.as_ref().unwrap_or(&chat.peer).clone()
        } else if let Some(id) = Directs::load(&*self.host).channel_of(&chat.peer) {
            id
        } else {
            let body = json!({"recipient_id": chat.peer});
            let opened = self
                .rest
                .call(Method::POST, "/users/@me/channels", |request| request.json(&body))
                .await;
            opened.map_err(Failure::harmless)?.id("id").unwrap_or_default()
        };
        if id.parse::<u64>().is_err() {
            return Err(Failure::Refused(format!("\"{id}\" is not a Discord channel's id")));
        }
        Ok(format!("/channels/{id}"))
    }
}

#[async_trait]
impl Channel for Discord {
    fn rules(&self) -> &'static Rules {
        &RULES
    }

    async fn identify(&self) -> Result<Identity, Failure> {
        let me = self.rest.get("/users/@me").await?;
        let id = me
            .id("id")
            .ok_or_else(|| Failure::Unavailable("Discord named no bot".into()))?;
        Ok(Identity {
            id,
            name: me.text("username").into(),
        })
    }

    async fn listen(&self, me: &Identity) -> Result<(), Failure> {
        gateway::run(self, me, &mut *self.session.lock().await).await
    }

    async fn download(&self, file: &RemoteFile, max: u64) -> Result<Bytes, Failure> {
        // The address is signed, so it needs no token.
        read_file(self.rest.wire.fetch(&file.handle, None).await?, max).await
    }

    async fn send(&self, message: &Outgoing<'_>) -> Result<String, Failure> {
        let path = format!("{}/messages", self.channel(message.chat).await?);
        let mut body = quiet(json!({"nonce": message.key, "enforce_nonce": true}));
        if let Some(id) = message.reply_to {
            body["message_reference"] = json!({"message_id": id, "fail_if_not_exists": false});
        }
        let posted = match &message.content {
            Content::Text { text, .. } => {
                body["content"] = (*text).into();
                self.rest
                    .call(Method::POST, &path, |request| request.json(&body))
                    .await?
            }
            Content::File { name, mime, bytes } => {
                body["attachments"] = json!([{"id": 0, "filename": name}]);
                let form = Form::new().text("payload_json", body.to_string());
                let form = form.part("files[0]", file_part(name, mime, bytes)?);
                self.rest
                    .call(Method::POST, &path, |request| {
                        request.multipart(form).timeout(TRANSFER_TIMEOUT)
                    })
                    .await?
            }
        };
        Ok(posted.id("id").unwrap_or_default())
    }

    async fn edit(&self, chat: &Address, id: &str, text: &str, _markup: Markup) -> Result<(), Failure> {
        let path = format!("{}/messages/{id}", self.channel(chat).await?);
        self.rest
            .call(Method::PATCH, &path, |request| {
                request.json(&quiet(json!({"content": text})))
            })
            .await
            .map(drop)
    }

    async fn typing(&self, chat: &Address, _asked: &str, on: bool) -> Result<(), Failure> {
        if on {
            let path = format!("{}/typing", self.channel(chat).await?);
            self.rest
                .call(Method::POST, &path, |request| request.header("content-length", "0"))
                .await?;
        }
        Ok(())
    }
}

/// Left to itself, Discord pings every user and role that a text names, `@everyone` included.
fn quiet(mut body: Value) -> Value {
    body["allowed_mentions"] = json!({"parse": []});
    body["flags"] = SUPPRESS_EMBEDS.into();
    body
}
