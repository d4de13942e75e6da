//! Telegram's Bot API. Every group is a forum.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Abilities, BOTS, Call, Chat, Fault, File, Platform, Said, Who, World, cut, feed::Feed};

const PEOPLE: i64 = 7_000_000;
const ROBOTS: i64 = 9_000_000;
const GROUPS: i64 = -1_001_000_000_000;
const TAGS: [&str; 10] = ["b", "strong", "i", "em", "u", "s", "a", "code", "pre", "blockquote"];

pub struct Telegram {
    world: Arc<World>,
    pub feeds: [Feed; BOTS],
    /// This many more polls are ended as if by a rival's.
    pub conflicts: AtomicUsize,
    pub has_webhook: AtomicBool,
    pub refuses_html: AtomicBool,
    pub refuses_photos: AtomicBool,
    /// Groups that became other groups.
    pub moved: Mutex<HashMap<u64, u64>>,
}

impl Platform for Telegram {
    const CHANNEL: &str = "telegram";
    const CAN: Abilities = Abilities { keys: false };

    fn new(world: Arc<World>) -> Self {
        let [has_webhook, refuses_html, refuses_photos] = Default::default();
        let (feeds, conflicts, moved) = Default::default();
        Self {
            world,
            feeds,
            conflicts,
            has_webhook,
            refuses_html,
            refuses_photos,
            moved,
        }
    }

    fn account(&self, bot: usize) -> Value {
        json!({"botToken": token(bot), "apiRoot": self.world.url})
    }

    fn person(number: u64) -> String {
        user(Who::Person(number))["id"].to_string()
    }

    fn group_match(number: u64) -> Value {
        json!({"peer": {"kind": "group", "id": group_id(number).to_string()}})
    }

    fn deliver(&self, bot: usize, said: &Said) {
        self.feeds[bot].push(said.id, self.message(said));
    }

    async fn http(self: Arc<Self>, call: Call) -> Response {
        let (caller, method) = call
            .path
            .trim_start_matches("/file")
            .trim_start_matches("/bot")
            .split_once('/')
            .unwrap();
        let Some(bot) = (0..BOTS).find(|&bot| caller == token(bot)) else {
            return refuse(401, &format!("Unauthorized: {caller}"));
        };
        let mut body = call.json();
        match method {
            "getMe" if !self.world.identifies() => refuse(500, "Internal Server Error"),
            "getMe" => result(user(Who::Bot(bot))),
            "getUpdates" => self.updates(bot, &body).await,
            "deleteWebhook" => {
                assert_ne!(body["drop_pending_updates"], true, "waiting messages were thrown away");
                result(self.has_webhook.swap(false, Relaxed).into())
            }
            "getFile" => result(json!({"file_path": format!("files/{}", body["file_id"].as_str().unwrap())})),
            "sendChatAction" => {
                assert_eq!(body["action"], "typing");
                self.world.change(|log| log.typing.push((chat(&body), true)));
                result(true.into())
            }
            "sendMessage" => match self.check_text(&body) {
                Ok(text) => self.post(&body, Said::new(chat(&body), Who::Bot(bot), text)).await,
                Err(why) => refuse(400, why),
            },
            "editMessageText" => {
                let (id, text) = (body["message_id"].as_u64().unwrap(), self.check_text(&body).unwrap());
                if self.world.log().message(id).unwrap().text == text {
                    return refuse(400, "Bad Request: message is not modified");
                }
                let edited = self.world.edit(bot, id, text);
                edited.map_or_else(
                    |_| refuse(400, "Bad Request: message to edit not found"),
                    |()| result(true.into()),
                )
            }
            "sendPhoto" if self.refuses_photos.load(Relaxed) => refuse(400, "Bad Request: PHOTO_INVALID_DIMENSIONS"),
            "sendPhoto" | "sendDocument" => {
                let mut form = call.form().await;
                let (name, bytes) = form.remove(&method.trim_start_matches("send").to_lowercase()).unwrap();
                form.into_iter()
                    .for_each(|(key, (_, value))| body[key] = serde_json::from_slice(&value).unwrap());
                let file = Some(File {
                    name: name.unwrap(),
                    bytes: bytes.into(),
                });
                self.post(
                    &body,
                    Said {
                        file,
                        ..Said::new(chat(&body), Who::Bot(bot), "")
                    },
                )
                .await
            }
            _ => {
                let id = method
                    .strip_prefix("files/full")
                    .unwrap_or_else(|| panic!("no such call: {method}"));
                self.world.download(id.parse().unwrap()).into_response()
            }
        }
    }
}

impl Telegram {
    /// The `Message` object. Tests may alter it and push it to a feed.
    pub fn message(&self, said: &Said) -> Value {
        let mut message = bare_message(said);
        if let Chat::Thread(_, topic) = said.chat {
            (message["message_thread_id"], message["is_topic_message"]) = (topic.into(), true.into());
            // The first bot opened every topic, which makes none of their messages an answer to it.
            let opening = json!({"message_id": topic, "from": user(Who::Bot(0)), "forum_topic_created": {"name": "T"}});
            message["reply_to_message"] = opening;
        }
        if let Some(parent) = said.reply_to {
            message["reply_to_message"] = bare_message(self.world.log().message(parent).unwrap());
            if let Chat::Group(_) = said.chat {
                message["message_thread_id"] = parent.into();
            }
        }
        message
    }

    async fn updates(&self, bot: usize, body: &Value) -> Response {
        assert_eq!(
            body["allowed_updates"],
            json!(["message"]),
            "an earlier program's choice would stay in force"
        );
        let hold = Duration::from_secs(body["timeout"].as_u64().unwrap());
        if self.has_webhook.load(Relaxed) {
            return refuse(
                409,
                "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook",
            );
        }
        if !hold.is_zero()
            && self
                .conflicts
                .try_update(Relaxed, Relaxed, |left| left.checked_sub(1))
                .is_ok()
        {
            return refuse(409, "Conflict: terminated by other getUpdates request");
        }
        let updates = self.feeds[bot]
            .poll(&self.world, bot, body["offset"].as_u64().unwrap_or(0), hold)
            .await;
        let update = |(id, message)| json!({"update_id": id, "message": message});
        updates.map_or_else(cut, |updates| result(updates.into_iter().map(update).collect()))
    }

    fn check_text<'a>(&self, body: &'a Value) -> Result<&'a str, &'static str> {
        let text = body["text"].as_str().unwrap();
        let shown = match body["parse_mode"].as_str() {
            None => text.into(),
            Some("HTML") if self.refuses_html.load(Relaxed) => return Err("Bad Request: can't parse entities"),
            Some("HTML") => without_markup(text),
            Some(other) => panic!("parse_mode {other}"),
        };
        assert!(
            (1..=4096).contains(&shown.trim().encode_utf16().count()),
            "empty or too long: {shown}"
        );
        Ok(text)
    }

    async fn post(&self, body: &Value, mut said: Said) -> Response {
        if body["message_thread_id"] == 1 {
            return refuse(400, "Bad Request: message thread not found");
        }
        if let Chat::Group(group) = said.chat
            && let Some(&new) = self.moved.lock().get(&group)
        {
            return refuse_with(
                400,
                "Bad Request: group chat was upgraded",
                json!({"migrate_to_chat_id": group_id(new)}),
            );
        }
        let lenient = body["reply_parameters"]["allow_sending_without_reply"] == true;
        let parent = body["reply_parameters"]["message_id"].as_u64();
        said.reply_to = parent.filter(|id| !(lenient && self.world.log().deleted.contains(id)));
        match self.world.post(said, None).await {
            Ok(id) => result(json!({"message_id": id})),
            Err(Fault::Throttled) => refuse_with(429, "Too Many Requests: retry after 1", json!({"retry_after": 1})),
            Err(Fault::Down) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            Err(Fault::Forbidden) => refuse(403, "Forbidden: bot was kicked from the supergroup chat"),
            Err(Fault::TargetGone) => refuse(400, "Bad Request: message to be replied not found"),
            Err(Fault::Cut | Fault::Stall) => cut(),
        }
    }
}

fn token(bot: usize) -> String {
    format!("{}:telegram-secret-{bot}", ROBOTS + bot as i64)
}

fn group_id(number: u64) -> i64 {
    GROUPS - number as i64
}

fn user(who: Who) -> Value {
    let id = match who {
        Who::Person(number) => PEOPLE + number as i64,
        Who::Bot(number) => ROBOTS + number as i64,
    };
    json!({"id": id, "is_bot": matches!(who, Who::Bot(_)), "first_name": who.name(), "username": who.name()})
}

fn chat(body: &Value) -> Chat {
    match (body["chat_id"].as_i64().unwrap(), body["message_thread_id"].as_u64()) {
        (id @ 0.., _) => Chat::Direct((id - PEOPLE) as u64),
        (id, None) => Chat::Group((GROUPS - id) as u64),
        (id, Some(topic)) => Chat::Thread((GROUPS - id) as u64, topic),
    }
}

fn bare_message(said: &Said) -> Value {
    let chat = match said.chat {
        Chat::Direct(person) => json!({"id": PEOPLE + person as i64, "type": "private"}),
        Chat::Group(group) | Chat::Thread(group, _) => {
            json!({"id": group_id(group), "type": "supergroup", "title": format!("Group {group}"), "is_forum": true})
        }
    };
    let mut message = json!({"message_id": said.id, "date": 1_800_000_000, "chat": chat, "from": user(said.from)});
    let (mut text, mut entities) = (String::new(), Vec::new());
    for who in &said.mentions {
        entities.push(json!({"type": "mention", "offset": text.len(), "length": who.name().len() + 1}));
        text += &format!("@{} ", who.name());
    }
    let keys = if said.file.is_some() {
        ["caption", "caption_entities"]
    } else {
        ["text", "entities"]
    };
    (message[keys[0]], message[keys[1]]) = ((text + &said.text).into(), entities.into());
    let full = format!("full{}", said.id);
    match &said.file {
        Some(file) if file.name.ends_with(".png") => {
            message["photo"] = json!([{"file_id": "thumbnail", "width": 90}, {"file_id": full, "width": 800}]);
        }
        Some(file) => {
            message["document"] = json!({"file_id": full, "file_name": file.name, "file_size": file.bytes.len()})
        }
        None => {}
    }
    message
}

/// The text that people see. Telegram knows few tags and entities, and wants every tag closed in order.
pub fn without_markup(html: &str) -> String {
    let mut pieces = html.split('<');
    let (mut shown, mut open) = (pieces.next().unwrap().to_owned(), Vec::new());
    for piece in pieces {
        let (tag, text) = piece.split_once('>').unwrap_or_else(|| panic!("a bare < in {html}"));
        match tag.strip_prefix('/') {
            Some(name) => assert_eq!(open.pop(), Some(name), "in {html}"),
            None => open.push(
                TAGS.into_iter()
                    .find(|name| tag.split(' ').next() == Some(name))
                    .expect("an unknown tag"),
            ),
        }
        shown += text;
    }
    assert!(
        open.is_empty() && !shown.contains('>'),
        "an open tag or a bare > in {html}"
    );
    let known = |rest: &str| {
        ["lt;", "gt;", "amp;", "quot;", "#"]
            .iter()
            .any(|entity| rest.starts_with(entity))
    };
    assert!(shown.split('&').skip(1).all(known), "a bare & in {html}");
    shown
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&quot;", "\"")
        .replace("&amp;", "&")
}

fn result(result: Value) -> Response {
    Json(json!({"ok": true, "result": result})).into_response()
}

fn refuse(status: u16, description: &str) -> Response {
    refuse_with(status, description, json!({}))
}

fn refuse_with(status: u16, description: &str, parameters: Value) -> Response {
    let body = json!({"ok": false, "error_code": status, "description": description, "parameters": parameters});
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}
