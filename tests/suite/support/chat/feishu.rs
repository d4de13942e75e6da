//! Feishu's open API and long connection.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use axum::{
    Json,
    http::{StatusCode, Uri},
    response::{IntoResponse, Response},
};
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use prost::Message as _;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_tungstenite::tungstenite::Message;

use super::{Abilities, BOTS, Call, Chat, Fault, File, Platform, Said, Socket, Who, World, cut};

const SERVICE: i32 = 77;
const ACK_DEADLINE: Duration = Duration::from_secs(3);
const FRAGMENT_BYTES: usize = 700;
const MOST_TABLES: usize = 5;

/// Written apart from the adapter's, with every field optional to notice one that is left out.
#[derive(Clone, prost::Message)]
struct Frame {
    #[prost(uint64, optional, tag = "1")]
    seq: Option<u64>,
    #[prost(uint64, optional, tag = "2")]
    log: Option<u64>,
    #[prost(int32, optional, tag = "3")]
    service: Option<i32>,
    #[prost(int32, optional, tag = "4")]
    method: Option<i32>,
    #[prost(btree_map = "string, string", tag = "5")]
    headers: BTreeMap<String, String>,
    #[prost(bytes = "vec", tag = "8")]
    payload: Vec<u8>,
}

struct Unacked {
    message: u64,
    event: Value,
    sent: Option<Instant>,
}

pub struct Feishu {
    world: Arc<World>,
    /// For each bot, by the number of the event.
    unacked: [Mutex<BTreeMap<u64, Unacked>>; BOTS],
    news: [Notify; BOTS],
    events: AtomicU64,
    uploads: Mutex<HashMap<String, File>>,
    /// What the API says of these messages, by id, in place of what the world holds.
    pub items: Mutex<HashMap<String, Value>>,
    /// Raising it makes every token stale.
    pub token_generation: AtomicU64,
    /// Sockets stay open but pings go unanswered.
    pub deaf: AtomicBool,
    /// The app lacks the scopes to edit and to upload.
    pub few_scopes: AtomicBool,
}

impl Platform for Feishu {
    const CHANNEL: &str = "feishu";
    const CAN: Abilities = Abilities { keys: true };

    fn new(world: Arc<World>) -> Self {
        Self {
            world,
            unacked: Default::default(),
            news: Default::default(),
            events: AtomicU64::new(1),
            uploads: Mutex::default(),
            items: Mutex::default(),
            token_generation: AtomicU64::new(0),
            deaf: AtomicBool::new(false),
            few_scopes: AtomicBool::new(false),
        }
    }

    fn account(&self, bot: usize) -> Value {
        json!({"appId": format!("cli_{bot:016x}"), "appSecret": format!("feishu-secret-{bot}"), "domain": self.world.url})
    }

    fn person(number: u64) -> String {
        format!("ou_person{number}")
    }

    fn group_match(number: u64) -> Value {
        json!({"peer": {"kind": "group", "id": format!("oc_{number}")}})
    }

    fn deliver(&self, bot: usize, said: &Said) {
        self.push(bot, said.id, Self::event(bot, said));
    }

    async fn http(self: Arc<Self>, call: Call) -> Response {
        let body = call.json();
        let app = |id, secret| {
            let known = |&bot: &usize| {
                [&body[id], &body[secret]]
                    == ["appId", "appSecret"]
                        .map(|key| self.account(bot)[key].take())
                        .each_ref()
            };
            (0..BOTS).find(known)
        };
        let token = |bot| format!("t-{bot}-{}", self.token_generation.load(Relaxed));
        match call.path.as_str() {
            "/callback/ws/endpoint" => Json(match app("AppID", "AppSecret") {
                Some(bot) => json!({"code": 0, "data": {
                    "URL": format!("{}/ws/{bot}?device_id=1&service_id={SERVICE}", self.world.socket_url),
                    "ClientConfig": {"PingInterval": 1, "ReconnectCount": -1, "ReconnectInterval": 120, "ReconnectNonce": 30},
                }}),
                None => json!({"code": 514, "msg": "auth failed", "data": {"URL": ""}}),
            })
            .into_response(),
            "/open-apis/auth/v3/tenant_access_token/internal" => Json(match app("app_id", "app_secret") {
                Some(bot) => json!({"code": 0, "tenant_access_token": token(bot), "expire": 7200}),
                None => json!({"code": 10014, "msg": "app secret invalid"}),
            })
            .into_response(),
            _ => match (0..BOTS).find(|&bot| call.header("authorization") == format!("Bearer {}", token(bot))) {
                Some(bot) => self.api(bot, &call).await,
                None => refuse(99_991_663, "Invalid access token"),
            },
        }
    }

    async fn socket(self: Arc<Self>, uri: Uri, mut socket: Socket) {
        let bot: usize = uri.path().strip_prefix("/ws/").unwrap().parse().unwrap();
        let _open = self.world.connection(bot);
        self.unacked[bot]
            .lock()
            .values_mut()
            .for_each(|event| event.sent = None);
        loop {
            for frame in self.due(bot) {
                let _ = socket.send(Message::binary(frame.encode_to_vec())).await;
            }
            let bytes = tokio::select! {
                () = self.news[bot].notified() => continue,
                () = tokio::time::sleep(ACK_DEADLINE) => continue,
                message = socket.next() => match message {
                    Some(Ok(Message::Binary(bytes))) => bytes,
                    Some(Ok(Message::Text(text))) => panic!("a text frame: {text}"),
                    _ => return,
                },
            };
            let mut frame = Frame::decode(bytes).unwrap();
            assert!(
                frame.seq.is_some() && frame.log.is_some() && frame.service == Some(SERVICE),
                "{frame:?}"
            );
            if frame.method.expect("a frame without a method") == 0 {
                assert_eq!(
                    frame.headers.insert("type".into(), "pong".into()).as_deref(),
                    Some("ping")
                );
                if !self.deaf.load(Relaxed) {
                    let _ = socket.send(Message::binary(frame.encode_to_vec())).await;
                }
                continue;
            }
            assert!(
                frame.headers.contains_key("biz_rt") && frame.headers["seq"] == "0",
                "not the last frame: {frame:?}"
            );
            if serde_json::from_slice::<Value>(&frame.payload).unwrap()["code"] == 200 {
                let acked = self.unacked[bot]
                    .lock()
                    .remove(&frame.headers["message_id"].parse().unwrap());
                acked.into_iter().for_each(|event| self.world.ack(bot, event.message));
            }
        }
    }
}

impl Feishu {
    /// The event that tells a bot of a message. Tests may alter it and [`Self::push`] it.
    pub fn event(bot: usize, said: &Said) -> Value {
        let (chat_id, chat_type) = match said.chat {
            Chat::Direct(person) => (format!("oc_direct{person}"), "p2p"),
            Chat::Group(group) | Chat::Thread(group, _) => (format!("oc_{group}"), "group"),
        };
        let mention = |(at, &who): (usize, &Who)| json!({"key": format!("@_user_{}", at + 1), "id": {"open_id": open_id(who, bot)}, "name": who.name()});
        let (kind, content) = content(said);
        let mut message = json!({
            "message_id": format!("om_{}", said.id), "chat_id": chat_id, "chat_type": chat_type, "message_type": kind,
            "content": content, "mentions": said.mentions.iter().enumerate().map(mention).collect::<Value>(),
        });
        if let Some(parent) = said.reply_to {
            (message["root_id"], message["parent_id"]) = (format!("om_{parent}").into(), format!("om_{parent}").into());
        }
        if let Chat::Thread(group, thread) = said.chat {
            message["thread_id"] = format!("omt_{group}_{thread}").into();
            message["root_id"] = format!("om_root_{group}_{thread}").into();
            message["parent_id"] = message["root_id"].clone();
        }
        let sender_type = if matches!(said.from, Who::Bot(_)) {
            "bot"
        } else {
            "user"
        };
        let sender = json!({"sender_id": {"open_id": open_id(said.from, bot)}, "sender_type": sender_type});
        json!({"schema": "2.0", "header": {"event_type": "im.message.receive_v1"}, "event": {"sender": sender, "message": message}})
    }

    pub fn push(&self, bot: usize, message: u64, mut event: Value) {
        let number = self.events.fetch_add(1, Relaxed);
        event["header"]["event_id"] = format!("event{number}").into();
        self.unacked[bot].lock().insert(
            number,
            Unacked {
                message,
                event,
                sent: None,
            },
        );
        self.news[bot].notify_waiters();
        self.news[bot].notify_one();
    }

    /// The frames of events that are new or overdue. A long event's fragments go last first.
    fn due(&self, bot: usize) -> Vec<Frame> {
        let mut frames = Vec::new();
        for (number, unacked) in &mut *self.unacked[bot].lock() {
            if unacked.sent.is_some_and(|sent| sent.elapsed() < ACK_DEADLINE) {
                continue;
            }
            unacked.sent = Some(Instant::now());
            let json = unacked.event.to_string().into_bytes();
            for (seq, payload) in json.chunks(FRAGMENT_BYTES).enumerate().rev() {
                let sum = json.len().div_ceil(FRAGMENT_BYTES);
                let headers = [
                    ("type", "event".into()),
                    ("message_id", number.to_string()),
                    ("sum", sum.to_string()),
                    ("seq", seq.to_string()),
                ];
                let headers = headers.map(|(key, value)| (key.to_owned(), value)).into();
                let (seq, log, service) = (Some(*number), Some(0), Some(SERVICE));
                frames.push(Frame {
                    seq,
                    log,
                    service,
                    method: Some(1),
                    headers,
                    payload: payload.into(),
                });
            }
        }
        frames
    }

    async fn api(&self, bot: usize, call: &Call) -> Response {
        let path = call.path.strip_prefix("/open-apis/").unwrap();
        let said = |id: &str| self.world.log().message(number(id, "om_")?).cloned();
        match (call.method.as_str(), path.split('/').collect::<Vec<_>>().as_slice()) {
            ("GET", ["bot", "v3", "info"]) if !self.world.identifies() => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            ("GET", ["bot", "v3", "info"]) => {
                let me = json!({"open_id": open_id(Who::Bot(bot), bot), "app_name": Who::Bot(bot).name()});
                Json(json!({"code": 0, "bot": me})).into_response()
            }
            ("PUT", _) | ("POST", ["im", "v1", "files"]) if self.few_scopes.load(Relaxed) => {
                refuse(99_991_672, "Access denied. One of the following scopes is required")
            }
            ("GET", ["im", "v1", "chats", id]) => data(json!({"name": id.replace("oc_", "Group ")})),
            ("GET", ["contact", "v3", "users", id]) => {
                data(json!({"user": {"name": Who::Person(number(id, "ou_person").unwrap()).name()}}))
            }
            ("POST", ["im", "v1", "messages"]) => {
                let body = call.json();
                let to = body["receive_id"].as_str().unwrap();
                let chat = match call.query["receive_id_type"].as_str() {
                    "open_id" => Chat::Direct(number(to, "ou_person").unwrap()),
                    _ => Chat::Group(number(to, "oc_").unwrap()),
                };
                self.post(call, Said::new(chat, Who::Bot(bot), "")).await
            }
            ("POST", ["im", "v1", "messages", id, "reply"]) => {
                let root = id.strip_prefix("om_root_").and_then(|root| root.split_once('_'));
                let chat = root.map(|(group, thread)| Chat::Thread(group.parse().unwrap(), thread.parse().unwrap()));
                let chat = chat.unwrap_or_else(|| said(id).unwrap().chat);
                assert_eq!(call.json()["reply_in_thread"] == true, matches!(chat, Chat::Thread(..)), "in {chat:?}");
                self.post(call, Said { reply_to: number(id, "om_"), ..Said::new(chat, Who::Bot(bot), "") }).await
            }
            ("GET", ["im", "v1", "messages", id]) if self.items.lock().contains_key(*id) => {
                data(json!({"items": self.items.lock()[*id]}))
            }
            ("GET", ["im", "v1", "messages", id]) => said(id).map_or_else(
                || refuse(230_011, "The message was withdrawn."),
                |said| {
                    let (kind, content) = content(&said);
                    let sender_type = if matches!(said.from, Who::Bot(_)) { "app" } else { "user" };
                    let sender = json!({"id": open_id(said.from, bot), "sender_type": sender_type});
                    data(json!({"items": [{"message_id": id, "msg_type": kind, "sender": sender, "body": {"content": content}}]}))
                },
            ),
            ("PATCH", ["im", "v1", "messages", id]) => {
                let card = json!({"msg_type": "interactive", "content": call.json()["content"]});
                self.world.edit(bot, number(id, "om_").unwrap(), &text(&card).unwrap()).unwrap();
                data(json!({}))
            }
            ("PUT", ["im", "v1", "messages", id]) if said(id).unwrap().was.len() >= 20 => refuse(230_072, "edited too often"),
            ("PUT", ["im", "v1", "messages", id]) => {
                let edited = self.world.edit(bot, number(id, "om_").unwrap(), &text(&call.json()).unwrap());
                edited.map_or_else(|_| refuse(230_110, "The message has been deleted."), |()| data(json!({})))
            }
            ("GET", ["im", "v1", "messages", id, "resources", key]) => {
                assert_eq!(*key, format!("{}_{}", call.query["type"], said(id).unwrap().id));
                self.world.download(number(id, "om_").unwrap()).into_response()
            }
            ("POST", ["im", "v1", "messages", id, "reactions"]) | ("DELETE", ["im", "v1", "messages", id, "reactions", "r1"]) => {
                let (chat, on) = (said(id).unwrap().chat, call.method == "POST");
                assert!(!on || call.json()["reaction_type"]["emoji_type"] == "Typing");
                self.world.change(|log| log.typing.push((chat, on)));
                data(json!({"reaction_id": "r1"}))
            }
            ("POST", ["im", "v1", kind @ ("images" | "files")]) => {
                let (form, kind) = (call.form().await, kind.trim_end_matches('s'));
                assert!(form.contains_key(&format!("{kind}_type")) && !form[kind].1.is_empty());
                let named = form.get("file_name").map(|(_, name)| String::from_utf8(name.to_vec()).unwrap());
                let file = File { name: named.unwrap_or_else(|| form["image"].0.clone().unwrap()), bytes: form[kind].1.to_vec() };
                let key = format!("{kind}_up{}", self.events.fetch_add(1, Relaxed));
                self.uploads.lock().insert(key.clone(), file);
                data(json!({format!("{kind}_key"): key}))
            }
            (method, _) => panic!("no such call: {method} {path}"),
        }
    }

    async fn post(&self, call: &Call, mut said: Said) -> Response {
        let body = call.json();
        let kind = body["msg_type"].as_str().unwrap();
        assert!(
            call.body.len() <= if kind == "text" { 150_000 } else { 30_000 },
            "{} bytes",
            call.body.len()
        );
        assert!((1..=50).contains(&body["uuid"].as_str().unwrap().len()));
        match text(&body) {
            Some(text) if kind != "text" && text.matches("\n| ---").count() > MOST_TABLES => {
                return refuse(
                    230_099,
                    "Failed to create card content, ext=ErrCode: 11310; table number over limit",
                );
            }
            Some(text) => said.text = text,
            None => {
                let content: Value = serde_json::from_str(body["content"].as_str().unwrap()).unwrap();
                said.file = Some(self.uploads.lock()[content[format!("{kind}_key")].as_str().unwrap()].clone());
            }
        }
        match self.world.post(said, body["uuid"].as_str()).await {
            Ok(id) => data(json!({"message_id": format!("om_{id}")})),
            Err(Fault::Throttled) => {
                let body = Json(json!({"code": 99_991_400, "msg": "request trigger frequency limit"}));
                (StatusCode::TOO_MANY_REQUESTS, [("x-ogw-ratelimit-reset", "1")], body).into_response()
            }
            Err(Fault::Down) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            Err(Fault::Forbidden) => refuse(230_002, "Bot/User can NOT be out of the chat."),
            Err(Fault::TargetGone) => refuse(230_011, "The message was withdrawn."),
            Err(Fault::Cut | Fault::Stall) => cut(),
        }
    }
}

/// Each app has its own ids for the others, so a bot cannot be known by the id that it has for itself.
fn open_id(who: Who, seen_by: usize) -> String {
    match who {
        Who::Person(number) => Feishu::person(number),
        Who::Bot(bot) => format!("ou_bot{bot}_for{seen_by}"),
    }
}

fn number(id: &str, prefix: &str) -> Option<u64> {
    id.strip_prefix(prefix)?.parse().ok()
}

/// A file message has no text and no mentions.
fn content(said: &Said) -> (&'static str, String) {
    let mentions: String = (1..=said.mentions.len()).map(|at| format!("@_user_{at} ")).collect();
    let (kind, content) = match &said.file {
        Some(file) if file.name.ends_with(".png") => ("image", json!({"image_key": format!("image_{}", said.id)})),
        Some(file) => (
            "file",
            json!({"file_key": format!("file_{}", said.id), "file_name": file.name}),
        ),
        None => ("text", json!({"text": mentions + &said.text})),
    };
    (kind, content.to_string())
}

/// The text that a bot sends, unless it sends a file.
fn text(body: &Value) -> Option<String> {
    let content: Value = serde_json::from_str(body["content"].as_str().unwrap()).unwrap();
    let text = match body["msg_type"].as_str().unwrap() {
        "text" => &content["text"],
        "post" => &content["zh_cn"]["content"][0][0]["text"],
        "interactive" if content["schema"] == "2.0" => &content["body"]["elements"][0]["content"],
        _ => return None,
    };
    Some(
        text.as_str()
            .filter(|text| !text.trim().is_empty())
            .expect("an empty message")
            .into(),
    )
}

fn data(data: Value) -> Response {
    Json(json!({"code": 0, "msg": "success", "data": data})).into_response()
}

fn refuse(code: u64, msg: &str) -> Response {
    (StatusCode::BAD_REQUEST, Json(json!({"code": code, "msg": msg}))).into_response()
}
