//! WeChat, through Tencent's iLink bot API. It has direct chats only.

mod api;
mod login;
mod media;
mod message;
pub mod platform;

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
pub use login::{Login, LoginError, Step};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::timeout;

use self::platform::Bot;
use self::{api::Api, login::Saved, media::Cdn, message::Recent};
use super::{
    AccountHost, Channel, Content, Failure, Markup, Outgoing, Pace, Rules, Setup, Style, Unit,
    wire::{Fields, POLL_SPACING},
};
use crate::{
    config::{Connection, Secret},
    domain::{Address, Batch, Identity, RemoteFile},
};

static RULES: Rules = Rules {
    styles: &[Style {
        markup: Markup::Plain,
        limit: 4000,
        unit: Unit::Utf16,
    }],
    resend_window: None,
    edits: false,
    typing_every: Some(Duration::from_secs(5)),
    direct_pace: Pace::new(5, 1),
    group_pace: Pace::new(5, 1),
    account_pace: Pace::new(20, 1),
    max_upload: 100 << 20,
    max_download: 100 << 20,
};

/// How long a poll is held until the server names another time.
const HOLD: Duration = Duration::from_secs(35);
const HOLD_MARGIN: Duration = Duration::from_secs(10);
/// A poll that is not refused within this time is being held.
const REFUSAL_TIME: Duration = Duration::from_millis(500);
/// Tencent's client leaves a stale session alone for this long.
const STALE_PAUSE: Duration = Duration::from_secs(3600);
const FROM_BOT: u64 = 2;
const FINISHED: u64 = 2;

pub struct Weixin {
    account: String,
    connection: Connection,
    token: Option<Secret>,
    login_file: PathBuf,
    cdn: Cdn,
    host: Arc<dyn AccountHost>,
    recent: Mutex<Recent>,
    /// The typing ticket of each person who is being shown typing.
    tickets: Mutex<HashMap<String, Value>>,
}

impl Weixin {
    pub fn new(bot: &Bot, setup: Setup<'_>) -> Self {
        let Setup {
            account,
            connection,
            host,
            home,
        } = setup;
        Self {
            account: account.into(),
            connection: connection.clone(),
            token: bot.token.clone(),
            login_file: Saved::path(home, account),
            cdn: Cdn::new(bot.cdn_base_url.as_deref(), connection),
            host,
            recent: Mutex::default(),
            tickets: Mutex::default(),
        }
    }

    /// The API, and the bot's id. The login is read each time, so that a new one applies at once.
    async fn session(&self) -> Result<(Api, String), Failure> {
        if let Some(token) = &self.token {
            return Ok((
                Api::new(&self.connection).with_token(token.clone()),
                self.account.clone(),
            ));
        }
        let saved = Saved::read(&self.login_file)
            .await
            .map_err(|why| self.needs_login(&why))?;
        let api = Api::new(&self.connection).moved_to(&self.connection, &saved.base_url)?;
        Ok((api.with_token(Secret::new(saved.token)), saved.bot))
    }

    fn needs_login(&self, why: &str) -> Failure {
        Failure::Fatal(format!(
            "{why}; run `clawcrew channels login --channel weixin --account {}`",
            self.account
        ))
    }

    fn context(&self, person: &str) -> Option<String> {
        self.host.value(&context_key(person))
    }

    /// Polls until a poll fails.
    async fn poll(&self, api: &Api, bot: &str) -> Result<(), Failure> {
        // A cursor means nothing to the bot of another login.
        let cursor_key = format!("cursor:{bot}");
        let mut reachable = api.call("msg/notifystart", json!({})).await.is_ok();
        let mut hold = HOLD;
        loop {
            let spacing = tokio::time::sleep(POLL_SPACING);
            let cursor = self.host.value(&cursor_key).unwrap_or_default();
            let poll = timeout(
                hold + HOLD_MARGIN,
                api.hold("getupdates", json!({"get_updates_buf": cursor})),
            );
            let mut poll = std::pin::pin!(poll);
            // A poll that is never answered is normal, so only several in a row mean a dead connection.
            let patience = (hold + HOLD_MARGIN) * 3;
            let answer = match timeout(REFUSAL_TIME, &mut poll).await {
                Ok(answer) => answer,
                Err(_) => {
                    if std::mem::take(&mut reachable) {
                        self.host.heartbeat(patience);
                    }
                    poll.await
                }
            };
            let Ok(answer) = answer else { continue };
            let answer = answer?;
            let mut batch = self.gather(answer.list("msgs"));
            if let Some(next) = answer.id("get_updates_buf").filter(|next| *next != cursor) {
                batch = batch.set(&cursor_key, next);
            }
            if !batch.messages.is_empty() || !batch.values.is_empty() || !batch.active_chats.is_empty() {
                self.host.commit(batch).await?;
            }
            self.host.heartbeat(patience);
            if let Some(ms) = answer["longpolling_timeout_ms"].as_u64().filter(|ms| *ms > 0) {
                hold = Duration::from_millis(ms).min(api::MAX_HOLD);
            }
            if answer.list("msgs").is_empty() {
                spacing.await;
            }
        }
    }

    fn gather(&self, messages: &[Value]) -> Batch {
        let mut batch = Batch::default();
        for raw in messages {
            let Some(chat) = message::chat(raw, &self.account) else {
                continue;
            };
            if let Some(context) = raw.id("context_token") {
                batch = batch.set(context_key(&chat.peer), context);
            }
            match message::read(raw, &self.account, &self.cdn, &mut self.recent.lock()) {
                Some(received) => batch.messages.push(received),
                None => batch.active_chats.push(chat),
            }
        }
        batch
    }
}

#[async_trait]
impl Channel for Weixin {
    fn rules(&self) -> &'static Rules {
        &RULES
    }

    async fn identify(&self) -> Result<Identity, Failure> {
        let (_, id) = self.session().await?;
        Ok(Identity {
            id,
            name: self.account.clone(),
        })
    }

    async fn listen(&self, _me: &Identity) -> Result<(), Failure> {
        let (api, bot) = self.session().await?;
        self.poll(&api, &bot).await.map_err(|failure| match failure {
            Failure::Fatal(why) => Failure::RetryAfter {
                wait: STALE_PAUSE,
                why: self.needs_login(&why).to_string(),
            },
            Failure::Held(_) => Failure::Unavailable("WeChat refused a poll (ret -2)".into()),
            other => other,
        })
    }

    async fn download(&self, file: &RemoteFile, max: u64) -> Result<Bytes, Failure> {
        self.cdn.download(&file.handle, max).await
    }

    async fn send(&self, message: &Outgoing<'_>) -> Result<String, Failure> {
        let (api, _) = self.session().await?;
        let person = &message.chat.peer;
        let (item, text) = match &message.content {
            Content::Text { text, .. } => (json!({"type": message::TEXT, "text_item": {"text": text}}), text),
            Content::File { name, mime, bytes } => (
                self.cdn
                    .upload(&api, person, name, mime, bytes)
                    .await
                    .map_err(Failure::harmless)?,
                name,
            ),
        };
        let context = self.context(person);
        let mut msg = json!({
            "from_user_id": "", "to_user_id": person, "client_id": message.key,
            "message_type": FROM_BOT, "message_state": FINISHED, "item_list": [item],
        });
        if let Some(context) = &context {
            msg["context_token"] = context.as_str().into();
        }
        let id = match api.call("sendmessage", json!({"msg": msg})).await {
            // The person wrote meanwhile, so the message that would release this one has come and gone.
            Err(Failure::Held(why)) if self.context(person) != context => return Err(Failure::Unavailable(why)),
            sent => sent?.id("message_id").unwrap_or_default(),
        };
        self.recent.lock().remember(person, &id, text, &[]);
        Ok(id)
    }

    async fn typing(&self, chat: &Address, _asked: &str, on: bool) -> Result<(), Failure> {
        let (api, _) = self.session().await?;
        let known = self.tickets.lock().remove(&chat.peer);
        let ticket = match known {
            Some(ticket) => ticket,
            None => {
                let config = json!({"ilink_user_id": chat.peer, "context_token": self.context(&chat.peer)});
                api.call("getconfig", config).await?["typing_ticket"].take()
            }
        };
        let status = if on { 1 } else { 2 };
        api.call(
            "sendtyping",
            json!({"ilink_user_id": chat.peer, "typing_ticket": ticket, "status": status}),
        )
        .await?;
        self.tickets.lock().extend(on.then(|| (chat.peer.clone(), ticket)));
        Ok(())
    }
}

fn context_key(person: &str) -> String {
    format!("context:{person}")
}
