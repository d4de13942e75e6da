//! Slack: Socket Mode for what arrives, the Web API for what is sent.

mod api;
mod catch_up;
mod directory;
pub mod message;
pub mod platform;
mod socket;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::{Value, json};

use self::platform::Bot;
use self::{api::Api, directory::Directory};
use super::{
    AccountHost, Channel, Content, Failure, Markup, Outgoing, Pace, Rules, Setup, Style, Unit, read_file,
    wire::{Answer, Fields},
};
use crate::domain::{Address, Batch, Identity, PeerKind, Received, RemoteFile};

static RULES: Rules = Rules {
    styles: &[Style {
        markup: Markup::Slack,
        limit: 4000,
        unit: Unit::Utf16,
    }],
    resend_window: None,
    edits: true,
    typing_every: None,
    // One a second, with the short bursts that Slack allows.
    direct_pace: Pace::new(10, 10),
    group_pace: Pace::new(10, 10),
    account_pace: Pace::new(300, 60),
    max_upload: 1 << 30,
    max_download: 1 << 30,
};

/// Bots cannot show typing, so this reaction does.
const WORKING: &str = "eyes";

pub struct Slack {
    account: String,
    api: Api,
    host: Arc<dyn AccountHost>,
    directory: Directory,
    starts_threads: bool,
    /// The answer of `auth.test`.
    installation: Mutex<Value>,
}

impl Slack {
    pub fn new(bot: &Bot, setup: Setup<'_>) -> Self {
        let Setup {
            account,
            connection,
            host,
            ..
        } = setup;
        let api = Api::new(connection, &bot.bot_token, &bot.app_token);
        Self {
            account: account.into(),
            api,
            host,
            directory: Directory::default(),
            starts_threads: bot.starts_threads,
            installation: Mutex::default(),
        }
    }

    /// Adds a message event to a batch, if it is for agents. Its conversation was looked up before.
    fn gather(&self, batch: &mut Batch, event: &Value, team: Option<String>, me: &Identity) {
        let installation = self.installation.lock();
        if event.id("bot_id").is_some_and(|bot| installation["bot_id"] == bot) {
            return;
        }
        let channel = event.text("channel");
        let Some(mut received) = message::read(event, me, &self.account, &self.directory.conversation(channel)) else {
            return;
        };
        received.place.team = team.or_else(|| installation.id("team_id"));
        if self.starts_threads && received.mentioned && received.address.kind != PeerKind::Direct {
            received.address.thread.get_or_insert_with(|| received.id.clone());
        }
        let key = direct_key(&received.address.peer);
        if received.address.kind == PeerKind::Direct && self.host.value(&key).is_none_or(|known| known != channel) {
            batch.values.push((key, Some(channel.into())));
        }
        batch.messages.push(received);
    }

    /// The conversation that a chat's messages go to.
    async fn conversation(&self, chat: &Address) -> Result<String, Failure> {
        if chat.kind != PeerKind::Direct {
            // Ids from a config are in lower case.
            return Ok(chat.peer.to_ascii_uppercase());
        }
        if let Some(known) = self.host.value(&direct_key(&chat.peer)) {
            return Ok(known);
        }
        let opened = self
            .api
            .read("conversations.open", &[("users", &chat.peer.to_ascii_uppercase())])
            .await?;
        Ok(opened["channel"].text("id").into())
    }

    /// Returns the file's id. Nobody sees the file until it is shared.
    async fn upload(&self, name: &str, bytes: &Bytes) -> Result<String, Failure> {
        let length = bytes.len().to_string();
        let slot = self
            .api
            .call("files.getUploadURLExternal", &[("filename", name), ("length", &length)])
            .await?;
        let request = self.api.wire.follow(Method::POST, slot.text("upload_url"))?;
        let answer = Answer::to(
            request
                .header("content-type", "application/octet-stream")
                .body(bytes.clone()),
        )
        .await?;
        if answer.status.is_success() {
            Ok(slot.text("file_id").into())
        } else {
            Err(answer.failure("the upload failed"))
        }
    }
}

#[async_trait]
impl Channel for Slack {
    fn rules(&self) -> &'static Rules {
        &RULES
    }

    async fn identify(&self) -> Result<Identity, Failure> {
        let me = self.api.read("auth.test", &[]).await?;
        let id = me
            .id("user_id")
            .ok_or_else(|| Failure::Unavailable("auth.test named no bot".into()))?;
        let name = me.text("user").into();
        *self.installation.lock() = me;
        Ok(Identity { id, name })
    }

    async fn listen(&self, me: &Identity) -> Result<(), Failure> {
        socket::run(self, me).await
    }

    async fn complete(&self, message: &mut Received) {
        if let Some(quote) = message.quote.as_mut().filter(|quote| quote.text.is_empty())
            && let Ok(channel) = self.conversation(&message.address).await
            && let arguments = [("channel", &*channel), ("ts", &quote.id), ("limit", "1")]
            && let Ok(thread) = self.api.read("conversations.replies", &arguments).await
        {
            *quote = message::quote(&thread["messages"][0]);
        }
        self.directory.name_people(&self.api, message).await;
    }

    async fn download(&self, file: &RemoteFile, max: u64) -> Result<Bytes, Failure> {
        let found = self.api.read("files.info", &[("file", &file.handle)]).await?;
        let url = found["file"]
            .first_text(&["url_private_download", "url_private"])
            .unwrap_or_default();
        read_file(self.api.wire.fetch(url, Some(&self.api.bot_token)).await?, max).await
    }

    async fn send(&self, message: &Outgoing<'_>) -> Result<String, Failure> {
        let channel = self.conversation(message.chat).await?;
        let mut arguments = Vec::from_iter(message.chat.thread.as_deref().map(|thread| ("thread_ts", thread)));
        match &message.content {
            Content::Text { text, .. } => {
                arguments.extend([("channel", &*channel), ("text", text)]);
                // A preview would make Slack fetch whatever address a model was led to write.
                arguments.extend([("unfurl_links", "false"), ("unfurl_media", "false")]);
                Ok(self.api.call("chat.postMessage", &arguments).await?.text("ts").into())
            }
            Content::File { name, bytes, .. } => {
                let id = self.upload(name, bytes).await.map_err(Failure::harmless)?;
                let files = json!([{"id": id, "title": name}]).to_string();
                arguments.extend([("channel_id", &*channel), ("files", &files)]);
                self.api
                    .call("files.completeUploadExternal", &arguments)
                    .await
                    .map(|_| String::new())
            }
        }
    }

    async fn edit(&self, chat: &Address, id: &str, text: &str, _markup: Markup) -> Result<(), Failure> {
        let channel = self.conversation(chat).await?;
        let arguments = [("channel", &*channel), ("ts", id), ("text", text), ("parse", "none")];
        self.api.call("chat.update", &arguments).await.map(drop)
    }

    async fn typing(&self, chat: &Address, asked: &str, on: bool) -> Result<(), Failure> {
        let channel = self.conversation(chat).await?;
        let method = if on { "reactions.add" } else { "reactions.remove" };
        self.api
            .call(
                method,
                &[("channel", &channel), ("timestamp", asked), ("name", WORKING)],
            )
            .await
            .map(drop)
    }
}

fn direct_key(person: &str) -> String {
    format!("direct:{person}")
}
