//! Telegram's Bot API, by long polling.

pub mod message;
pub mod platform;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::{Method, RequestBuilder, StatusCode, multipart::Form};
use serde_json::{Value, json};

use self::platform::Bot;
use super::{
    AccountHost, Channel, Content, Failure, Markup, Outgoing, Pace, Rules, Setup, Style, Unit, read_file,
    wire::{Answer, Fields, POLL_SPACING, TRANSFER_TIMEOUT, Wire, file_part},
};
use crate::{
    config::Secret,
    domain::{Address, Batch, Identity, RemoteFile},
};

static RULES: Rules = Rules {
    styles: &[
        Style {
            markup: Markup::TelegramHtml,
            limit: 4096,
            unit: Unit::Utf16,
        },
        Style {
            markup: Markup::Plain,
            limit: 4096,
            unit: Unit::Utf16,
        },
    ],
    resend_window: None,
    edits: true,
    typing_every: Some(Duration::from_secs(4)),
    direct_pace: Pace::new(10, 10),
    group_pace: Pace::new(20, 60),
    account_pace: Pace::new(30, 1),
    max_upload: 50 << 20,
    max_download: 20 << 20,
};

const POLL_SECONDS: u64 = 25;
const POLL_TIMEOUT: Duration = Duration::from_secs(POLL_SECONDS + 15);
const MAX_PHOTO_BYTES: usize = 10 << 20;
/// A forum's first topic. Telegram refuses messages that name it.
const GENERAL: &str = "1";

pub struct Telegram {
    wire: Wire,
    account: String,
    token: Secret,
    host: Arc<dyn AccountHost>,
    /// Whether the last poll was ended by another program's.
    contested: AtomicBool,
}

impl Telegram {
    pub fn new(bot: &Bot, setup: Setup<'_>) -> Self {
        let Setup {
            account,
            connection,
            host,
            ..
        } = setup;
        let base = connection.base_url.as_deref().unwrap_or("https://api.telegram.org");
        let wire = Wire::new(base, &[], connection.proxy.as_ref());
        Self {
            wire,
            account: account.into(),
            token: bot.token.clone(),
            host,
            contested: AtomicBool::new(false),
        }
    }

    fn request(&self, method: &str) -> Result<RequestBuilder, Failure> {
        self.wire
            .request(Method::POST, &format!("/bot{}/{method}", self.token.expose()))
    }

    async fn call(&self, method: &str, body: &Value) -> Result<Value, Failure> {
        self.result(Answer::to(self.request(method)?.json(body)).await?)
    }

    fn result(&self, mut answer: Answer) -> Result<Value, Failure> {
        if answer.body["ok"] == true {
            return Ok(answer.body["result"].take());
        }
        let why = self.token.redact(answer.body.text("description"));
        let says = |words: &[&str]| words.iter().any(|words| why.contains(words));
        Err(
            match (
                answer.status.as_u16(),
                answer.body["parameters"]["retry_after"].as_f64(),
            ) {
                (_, Some(seconds)) => Failure::retry_after(Some(seconds), why),
                (401 | 404, _) => Failure::Fatal(format!(
                    "Telegram refused the token ({why}); check botToken and apiRoot"
                )),
                (400, _) if says(&["can't parse entities", "too long", "TOO_LONG"]) => Failure::Format(why),
                (400, _) if says(&["to edit not found", "can't be edited", "replied not found"]) => {
                    Failure::TargetGone(why)
                }
                _ => answer.failure(&why),
            },
        )
    }

    async fn poll(&self, offset: Option<i64>, seconds: u64) -> Result<Value, Failure> {
        let mut body = json!({"timeout": seconds, "allowed_updates": ["message"]});
        if let Some(offset) = offset {
            body["offset"] = offset.into();
        }
        let answer = Answer::to(self.request("getUpdates")?.json(&body).timeout(POLL_TIMEOUT)).await?;
        if answer.status != StatusCode::CONFLICT {
            return self.result(answer);
        }
        if answer.body.text("description").contains("webhook is active") {
            self.call("deleteWebhook", &json!({"drop_pending_updates": false}))
                .await?;
            self.host
                .advise("the bot had a webhook, which was removed so that it can be polled");
            return Err(Failure::Unavailable("the bot had a webhook".into()));
        }
        self.contested.store(true, Ordering::Relaxed);
        Err(Failure::Unavailable(
            "conflict (409): another program polls with this bot's token; stop it".into(),
        ))
    }

    /// A group that became a supergroup has a new id, and replies to what was asked before follow it there.
    fn chat_id(&self, chat: &Address) -> String {
        self.host
            .value(&moved_key(&chat.peer))
            .unwrap_or_else(|| chat.peer.clone())
    }

    fn note_move(&self, batch: Batch, old: &str, new: &str) -> Batch {
        self.host.advise(&format!(
            "group {old} became supergroup {new}; use the new id in the config"
        ));
        batch.set(moved_key(old), new)
    }

    fn destination(&self, chat: &Address) -> Value {
        let mut fields = json!({"chat_id": number(&self.chat_id(chat))});
        if let Some(topic) = chat.thread.as_deref().filter(|topic| *topic != GENERAL) {
            fields["message_thread_id"] = number(topic);
        }
        fields
    }

    /// Sends the message, as a photo if `photo` and it is a file.
    async fn post(&self, message: &Outgoing<'_>, photo: bool) -> Result<String, Failure> {
        let mut fields = self.destination(message.chat);
        // Message ids start anew in a supergroup.
        if let Some(id) = message
            .reply_to
            .filter(|_| self.chat_id(message.chat) == message.chat.peer)
        {
            fields["reply_parameters"] = json!({"message_id": number(id), "allow_sending_without_reply": true});
        }
        let request = match &message.content {
            Content::Text { text, markup } => self.request("sendMessage")?.json(&with_text(fields, text, *markup)),
            Content::File { name, mime, bytes } => {
                let (method, field) = if photo {
                    ("sendPhoto", "photo")
                } else {
                    ("sendDocument", "document")
                };
                let form = fields
                    .as_object()
                    .into_iter()
                    .flatten()
                    .fold(Form::new(), |form, (key, value)| {
                        form.text(
                            key.clone(),
                            value.as_str().map_or_else(|| value.to_string(), str::to_owned),
                        )
                    });
                self.request(method)?
                    .multipart(form.part(field, file_part(name, mime, bytes)?))
                    .timeout(TRANSFER_TIMEOUT)
            }
        };
        let answer = Answer::to(request).await?;
        if let Some(new) = answer.body["parameters"].id("migrate_to_chat_id") {
            self.host
                .commit(self.note_move(Batch::default(), &message.chat.peer, &new))
                .await?;
            return Err(Failure::Unavailable(format!("the group became supergroup {new}")));
        }
        Ok(self.result(answer)?.id("message_id").unwrap_or_default())
    }
}

#[async_trait]
impl Channel for Telegram {
    fn rules(&self) -> &'static Rules {
        &RULES
    }

    async fn identify(&self) -> Result<Identity, Failure> {
        let me = self.call("getMe", &json!({})).await?;
        if me["can_read_all_group_messages"] == false {
            self.host.advise(
                "privacy mode is on, so in groups the bot may miss @mentions; make it an admin, or turn the mode off \
                 with BotFather's /setprivacy and add it to the group again",
            );
        }
        let id = me
            .id("id")
            .ok_or_else(|| Failure::Unavailable("getMe named no bot".into()))?;
        Ok(Identity {
            id,
            name: me.text("username").into(),
        })
    }

    async fn listen(&self, me: &Identity) -> Result<(), Failure> {
        // A first poll that returns at once proves the connection, but says nothing about a rival, which ends only
        // the polls that wait.
        let mut seconds = if self.contested.swap(false, Ordering::Relaxed) {
            POLL_SECONDS
        } else {
            0
        };
        // An offset is sent once, to confirm what was just stored. After a quiet week ids start again anywhere, and
        // an old offset would confirm lower ones unseen. What a restart leaves unconfirmed comes again as a repeat.
        let mut offset = None;
        loop {
            let spacing = tokio::time::sleep(POLL_SPACING);
            let updates = self.poll(offset, seconds).await?;
            let updates = updates.as_array().map_or(&[][..], Vec::as_slice);
            let mut batch = Batch::default();
            for message in updates.iter().map(|update| &update["message"]) {
                if let Some((old, new)) = message["chat"].id("id").zip(message.id("migrate_to_chat_id")) {
                    batch = self.note_move(batch, &old, &new);
                }
                batch.messages.extend(message::read(message, me, &self.account));
            }
            if !updates.is_empty() {
                self.host.commit(batch).await?;
            }
            self.host.heartbeat(POLL_TIMEOUT + Duration::from_secs(5));
            offset = updates
                .iter()
                .filter_map(|update| update["update_id"].as_i64()?.checked_add(1))
                .max();
            if updates.is_empty() && seconds > 0 {
                spacing.await;
            }
            seconds = POLL_SECONDS;
        }
    }

    async fn download(&self, file: &RemoteFile, max: u64) -> Result<Bytes, Failure> {
        let found = self
            .call("getFile", &json!({"file_id": file.handle}))
            .await
            .map_err(Failure::harmless)?;
        let path = format!("/file/bot{}/{}", self.token.expose(), found.text("file_path"));
        read_file(
            self.wire
                .request(Method::GET, &path)?
                .timeout(TRANSFER_TIMEOUT)
                .send()
                .await?,
            max,
        )
        .await
    }

    async fn send(&self, message: &Outgoing<'_>) -> Result<String, Failure> {
        let photo = matches!(
            &message.content,
            Content::File { mime: "image/jpeg" | "image/png", bytes, .. } if bytes.len() <= MAX_PHOTO_BYTES
        );
        match self.post(message, photo).await {
            // Photos have limits of shape that documents do not.
            Err(Failure::Refused(_)) if photo => self.post(message, false).await,
            outcome => outcome,
        }
    }

    async fn edit(&self, chat: &Address, id: &str, text: &str, markup: Markup) -> Result<(), Failure> {
        let fields = json!({"chat_id": number(&chat.peer), "message_id": number(id)});
        match self.call("editMessageText", &with_text(fields, text, markup)).await {
            Err(Failure::Refused(why)) if why.contains("not modified") => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    async fn typing(&self, chat: &Address, _asked: &str, on: bool) -> Result<(), Failure> {
        if on {
            let mut fields = self.destination(chat);
            fields["action"] = "typing".into();
            self.call("sendChatAction", &fields).await?;
        }
        Ok(())
    }
}

fn moved_key(chat: &str) -> String {
    format!("moved:{chat}")
}

/// Telegram's ids are numbers, but a public chat can also be named as `@name`.
fn number(id: &str) -> Value {
    id.parse::<i64>().map_or_else(|_| id.into(), Value::from)
}

fn with_text(mut fields: Value, text: &str, markup: Markup) -> Value {
    fields["text"] = text.into();
    // A preview would make Telegram fetch whatever address a model was led to write.
    fields["link_preview_options"] = json!({"is_disabled": true});
    if markup == Markup::TelegramHtml {
        fields["parse_mode"] = "HTML".into();
    }
    fields
}
