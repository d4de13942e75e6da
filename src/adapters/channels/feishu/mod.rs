//! Feishu and Lark, over the long connection that needs no public address.

mod api;
pub mod content;
pub mod frame;
pub mod platform;
mod socket;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::{Method, multipart::Form};
use serde_json::{Value, json};

use self::api::{Api, segment};
use self::platform::{Bot, Options, RenderMode};
use super::{
    AccountHost, Channel, Content, Failure, Markup, Outgoing, Pace, Rules, Setup, Style, Unit,
    names::Names,
    wire::{self, Answer, Fields, TRANSFER_TIMEOUT, Wire},
};
use crate::domain::{Address, Batch, Identity, PeerKind, Received, RemoteFile, Sender};

static RULES: Rules = Rules {
    // A request may have 30 KB for a post and 150 KB for text, and Feishu counts a post after it has expanded the markup.
    styles: &[
        Style {
            markup: Markup::Feishu,
            limit: 20_000,
            unit: Unit::NestedJsonBytes,
        },
        Style {
            markup: Markup::Plain,
            limit: 100_000,
            unit: Unit::NestedJsonBytes,
        },
    ],
    resend_window: Some(Duration::from_secs(3600)),
    edits: true,
    typing_every: None,
    direct_pace: Pace::new(5, 1),
    group_pace: Pace::new(5, 1),
    account_pace: Pace::new(50, 1),
    max_upload: 30 << 20,
    max_download: 100 << 20,
};

static RAW_RULES: Rules = Rules {
    styles: RULES.styles.split_at(1).1,
    ..RULES
};

const DOMAINS: &[&str] = &["feishu.cn", "larksuite.com", "larkoffice.com"];
const LARGEST_IMAGE: usize = 10 << 20;

pub struct Feishu {
    account: String,
    api: Api,
    options: Options,
    host: Arc<dyn AccountHost>,
    names: Names,
}

impl Feishu {
    pub fn new(bot: &Bot, setup: Setup<'_>) -> Self {
        let Setup {
            account,
            connection,
            host,
            ..
        } = setup;
        let base = connection.base_url.as_deref().unwrap_or("https://open.feishu.cn");
        let api = Api::new(
            Wire::new(base, DOMAINS, connection.proxy.as_ref()),
            &bot.app_id,
            &bot.app_secret,
        );
        Self {
            account: account.into(),
            api,
            options: bot.options,
            host,
            names: Names::default(),
        }
    }

    async fn name(&self, person: &str) -> Option<String> {
        if self.options.no_names {
            return None;
        }
        if let Some(known) = self.names.known(person) {
            return known;
        }
        let path = format!("/contact/v3/users/{}?user_id_type=open_id", segment(person));
        let found = match self.api.call(Method::GET, &path, Ok).await {
            Err(Failure::Fatal(_)) => {
                self.host
                    .advise("agents see ids instead of names: grant the scope contact:user.base:readonly");
                Value::Null
            }
            Err(Failure::Refused(_)) => Value::Null,
            found => found.ok()?,
        };
        self.names.remember(
            person,
            found["data"]["user"].first_text(&["name", "nickname", "en_name"]),
        )
    }

    /// A group's name. It takes a scope that the app can do without.
    async fn title(&self, group: &str) -> Option<String> {
        if let Some(known) = self.names.known(group) {
            return known;
        }
        let found = match self
            .api
            .call(Method::GET, &format!("/im/v1/chats/{}", segment(group)), Ok)
            .await
        {
            Err(Failure::Fatal(_) | Failure::Refused(_)) => Value::Null,
            found => found.ok()?,
        };
        self.names.remember(group, found["data"].first_text(&["name"]))
    }

    /// A message's author, text and files. For forwarded messages, the text is all of theirs.
    async fn fetch(&self, id: &str) -> Option<(String, String, Vec<RemoteFile>)> {
        let body = match self
            .api
            .call(Method::GET, &format!("/im/v1/messages/{}", segment(id)), Ok)
            .await
        {
            Ok(body) => body,
            Err(Failure::Fatal(_)) => {
                self.host
                    .advise("agents cannot see quoted or forwarded messages: grant the scope im:message.group_msg");
                return None;
            }
            Err(_) => return None,
        };
        let (first, forwarded) = body["data"].list("items").split_first()?;
        let (mut text, files) = content::fetched(first);
        for item in forwarded {
            text.push_str(&format!("\n{}: {}", self.author(item).await, content::fetched(item).0));
        }
        Some((self.author(first).await, text, files))
    }

    async fn author(&self, item: &Value) -> String {
        match &item["sender"] {
            sender if sender["sender_type"] == "user" => self
                .name(sender.text("id"))
                .await
                .unwrap_or_else(|| sender.text("id").into()),
            _ => "a bot".into(),
        }
    }

    /// For what an answer can do without: a missing scope refuses it, instead of holding up the chat's later messages.
    async fn dispensable<T>(&self, outcome: Result<T, Failure>) -> Result<T, Failure> {
        match outcome {
            // With good credentials, only a scope can be wrong.
            Err(Failure::Fatal(why)) if self.api.token(None).await.is_ok() => {
                self.host.advise(&why);
                Err(Failure::Refused(why))
            }
            done => done,
        }
    }

    /// The type and content of a message that shows the file.
    async fn upload(&self, name: &str, mime: &str, bytes: &Bytes) -> Result<(&'static str, Value), Failure> {
        let put = async |kind: &'static str, fields: &[(&'static str, &str)]| {
            let form = || {
                let form = fields
                    .iter()
                    .fold(Form::new(), |form, &(key, value)| form.text(key, value.to_owned()));
                Ok::<_, Failure>(form.part(kind, wire::file_part(name, mime, bytes)?))
            };
            let path = format!("/im/v1/{kind}s");
            let body = self.api.call(Method::POST, &path, |request| {
                Ok(request.timeout(TRANSFER_TIMEOUT).multipart(form()?))
            });
            let key = format!("{kind}_key");
            Ok((
                kind,
                json!({&key: body.await.map_err(Failure::harmless)?["data"][&key]}),
            ))
        };
        if matches!(mime, "image/png" | "image/jpeg" | "image/gif" | "image/webp") && bytes.len() <= LARGEST_IMAGE {
            // A picture that is refused, say for its resolution, can still go as a file.
            match put("image", &[("image_type", "message")]).await {
                Err(Failure::Refused(_)) => {}
                done => return done,
            }
        }
        put("file", &[("file_type", "stream"), ("file_name", name)]).await
    }

    fn text_content(&self, text: &str, markup: Markup) -> (&'static str, Value) {
        match (markup, self.options.render_mode) {
            // Even plain text has a tag that mentions people, which a zero-width space disarms.
            (Markup::Plain, _) => ("text", json!({"text": text.replace("<at", "<\u{200b}at")})),
            (_, RenderMode::Card) => {
                let body = json!({"elements": [{"tag": "markdown", "content": text}]});
                (
                    "interactive",
                    json!({"schema": "2.0", "config": {"update_multi": true, "width_mode": "fill"}, "body": body}),
                )
            }
            _ => ("post", json!({"zh_cn": {"content": [[{"tag": "md", "text": text}]]}})),
        }
    }

    async fn post(&self, path: &str, body: &Value) -> Result<String, Failure> {
        let answer = self
            .api
            .call(Method::POST, path, |request| Ok(request.json(body)))
            .await?;
        Ok(answer["data"].text("message_id").into())
    }
}

#[async_trait]
impl Channel for Feishu {
    fn rules(&self) -> &'static Rules {
        if self.options.render_mode == RenderMode::Raw {
            &RAW_RULES
        } else {
            &RULES
        }
    }

    async fn identify(&self) -> Result<Identity, Failure> {
        let body = self.api.call(Method::GET, "/bot/v3/info", Ok).await?;
        let unknown =
            || Failure::Unavailable("the app has no bot; add the bot capability and publish a version".into());
        Ok(Identity {
            id: body["bot"].id("open_id").ok_or_else(unknown)?,
            name: body["bot"].text("app_name").into(),
        })
    }

    async fn listen(&self, me: &Identity) -> Result<(), Failure> {
        self.receive(me).await
    }

    async fn complete(&self, message: &mut Received) {
        let Sender { id, name, is_bot, .. } = &mut message.sender;
        if !*is_bot && let Some(found) = self.name(id).await {
            *name = found;
        }
        if message.address.kind == PeerKind::Group && !self.options.no_names {
            message.group_title = self.title(&message.address.peer).await;
        }
        if message.text == content::FORWARDED
            && let Some((_, text, _)) = self.fetch(&message.id).await
        {
            message.text = text;
        }
        if let Some(quote) = &mut message.quote
            && let Some(found) = self.fetch(&quote.id).await
        {
            (quote.sender, quote.text, quote.files) = found;
        }
    }

    async fn download(&self, file: &RemoteFile, max: u64) -> Result<Bytes, Failure> {
        let [kind, message, key] = file
            .handle
            .splitn(3, ' ')
            .map(segment)
            .collect::<Vec<_>>()
            .try_into()
            .unwrap_or_default();
        let path = format!("/im/v1/messages/{message}/resources/{key}?type={kind}");
        let mut stale = None;
        loop {
            let token = self.api.token(stale.as_ref()).await?;
            let response = self
                .api
                .request(Method::GET, &path, &token)?
                .timeout(TRANSFER_TIMEOUT)
                .send()
                .await?;
            if response.status().is_success() {
                return wire::read_file(response, max).await;
            }
            let answer = Answer::read(response).await?;
            if stale.replace(token).is_some() || !api::token_is_stale(&answer) {
                return Err(api::failure(&answer));
            }
        }
    }

    async fn send(&self, message: &Outgoing<'_>) -> Result<String, Failure> {
        let Outgoing {
            chat, reply_to, key, ..
        } = message;
        let (kind, content) = match &message.content {
            Content::Text { text, markup } => self.text_content(text, *markup),
            Content::File { name, mime, bytes } => self.dispensable(self.upload(name, mime, bytes).await).await?,
        };
        let mut body = json!({"msg_type": kind, "content": content.to_string(), "uuid": key});
        if let Some(target) = reply_to.or(chat.thread.as_deref()) {
            let mut reply = body.clone();
            reply["reply_in_thread"] = chat.thread.is_some().into();
            match self
                .post(&format!("/im/v1/messages/{}/reply", segment(target)), &reply)
                .await
            {
                // The topic itself is gone, so its group is the nearest place.
                Err(Failure::TargetGone(_)) if reply_to.is_none() => {}
                done => return done,
            }
        }
        body["receive_id"] = chat.peer.as_str().into();
        let id_type = if chat.kind == PeerKind::Direct {
            "open_id"
        } else {
            "chat_id"
        };
        self.post(&format!("/im/v1/messages?receive_id_type={id_type}"), &body)
            .await
    }

    async fn edit(&self, _: &Address, id: &str, text: &str, markup: Markup) -> Result<(), Failure> {
        let (method, body) = match self.text_content(text, markup) {
            ("interactive", card) => (Method::PATCH, json!({"content": card.to_string()})),
            (kind, content) => (Method::PUT, json!({"msg_type": kind, "content": content.to_string()})),
        };
        let path = format!("/im/v1/messages/{}", segment(id));
        let edited = self.api.call(method, &path, |request| Ok(request.json(&body))).await;
        self.dispensable(edited.map(drop)).await
    }

    /// Bots cannot type here, so a reaction stands in. Its id is stored, to take it back after a restart too.
    async fn typing(&self, _: &Address, asked: &str, on: bool) -> Result<(), Failure> {
        let (key, path) = (
            format!("reaction:{asked}"),
            format!("/im/v1/messages/{}/reactions", segment(asked)),
        );
        match (on, self.host.value(&key)) {
            (true, None) if !self.options.no_typing => {
                let body = json!({"reaction_type": {"emoji_type": "Typing"}});
                let added = self
                    .api
                    .call(Method::POST, &path, |request| Ok(request.json(&body)))
                    .await?;
                self.host
                    .commit(Batch::default().set(key, added["data"].text("reaction_id")))
                    .await
            }
            (false, Some(reaction)) => {
                let removed = self
                    .api
                    .call(Method::DELETE, &format!("{path}/{}", segment(&reaction)), Ok)
                    .await;
                self.host.commit(Batch::default().unset(key)).await?;
                removed.map(drop)
            }
            _ => Ok(()),
        }
    }
}
