//! Slack's Web API and Socket Mode. Group `n` is the channel `#room-n` of one team.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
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
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_tungstenite::tungstenite::Message;

use super::{Abilities, BOTS, Call, Chat, Fault, File, Platform, Said, Socket, Who, World, cut};

pub const TEAM: &str = "T0CREW";
const ACK_DEADLINE: Duration = Duration::from_secs(3);
/// The seconds of the `ts` of a thread's first message, unless a test said it.
const LONG_AGO: &str = "1700000000";

struct Envelope {
    message: u64,
    event: Value,
    /// When it was last sent, and how often.
    sent: Option<Instant>,
    attempts: u64,
}

#[derive(Default)]
struct Bot {
    unacked: BTreeMap<u64, Envelope>,
    heard: Vec<Said>,
    /// Socket addresses that were given out and not used yet.
    tickets: BTreeSet<u64>,
    /// The ticket of the newest socket.
    newest: u64,
    refresh: bool,
}

pub struct Slack {
    world: Arc<World>,
    bots: [Mutex<Bot>; BOTS],
    news: Notify,
    counter: AtomicU64,
    /// The seconds of every `ts`. They are in the future, so that every message counts as possibly missed.
    epoch: i64,
    uploads: Mutex<HashMap<String, (File, usize)>>,
    /// What is said while a bot has no socket is only in the history.
    pub drops_when_offline: AtomicBool,
    /// This many more look-ups of a conversation fail.
    pub failing_look_ups: AtomicU64,
}

impl Platform for Slack {
    const CHANNEL: &str = "slack";
    const CAN: Abilities = Abilities { keys: false };

    fn new(world: Arc<World>) -> Self {
        let (bots, news, uploads, drops_when_offline, failing_look_ups) = Default::default();
        let epoch = jiff::Timestamp::now().as_second() + 3600;
        Self {
            world,
            bots,
            news,
            counter: AtomicU64::new(1),
            epoch,
            uploads,
            drops_when_offline,
            failing_look_ups,
        }
    }

    fn account(&self, bot: usize) -> Value {
        json!({"botToken": token("xoxb", bot), "appToken": token("xapp", bot), "baseUrl": format!("{}/api/", self.world.url)})
    }

    fn person(number: u64) -> String {
        user_id(Who::Person(number))
    }

    fn group_match(number: u64) -> Value {
        json!({"peer": {"kind": "channel", "id": channel_id(Chat::Group(number))}})
    }

    fn deliver(&self, bot: usize, said: &Said) {
        self.bots[bot].lock().heard.push(said.clone());
        if self.drops_when_offline.load(Relaxed) && self.world.log().open[bot] == 0 {
            return;
        }
        let mut event = self.message(said);
        event["channel"] = channel_id(said.chat).into();
        let is_direct = matches!(said.chat, Chat::Direct(_));
        if !is_direct && said.mentions.contains(&Who::Bot(bot)) {
            let mut twin = event.clone();
            twin["type"] = "app_mention".into();
            self.push(bot, said.id, twin);
        }
        event["channel_type"] = if is_direct { "im" } else { "channel" }.into();
        self.push(bot, said.id, event);
    }

    async fn http(self: Arc<Self>, call: Call) -> Response {
        let caller =
            |kind| (0..BOTS).find(|&bot| call.header("authorization") == format!("Bearer {}", token(kind, bot)));
        match (
            call.path.trim_start_matches('/').split_once('/').unwrap(),
            caller("xoxb"),
            caller("xapp"),
        ) {
            (("upload", id), ..) => {
                let is_form = call.header("content-type").starts_with("multipart/");
                let bytes = if is_form {
                    call.form().await.into_values().next().unwrap().1
                } else {
                    call.body.clone()
                };
                self.uploads.lock().get_mut(id).unwrap().0.bytes = bytes.into();
                "OK".into_response()
            }
            (("files", id), Some(_), _) => self.world.download(id.parse().unwrap()).into_response(),
            (("api", "apps.connections.open"), _, Some(bot)) => {
                let ticket = self.counter.fetch_add(1, Relaxed);
                self.bots[bot].lock().tickets.insert(ticket);
                ok(json!({"url": format!("{}/link/{bot}/{ticket}?app_id=A{bot}", self.world.socket_url)}))
            }
            (("api", "apps.connections.open"), Some(_), _) | (_, _, Some(_)) => refuse("not_allowed_token_type"),
            (("api", method), Some(bot), _) => {
                assert_eq!(call.method, "POST");
                self.api(
                    bot,
                    method,
                    &url::form_urlencoded::parse(&call.body).into_owned().collect(),
                )
                .await
            }
            _ => refuse("invalid_auth"),
        }
    }

    async fn socket(self: Arc<Self>, uri: Uri, mut socket: Socket) {
        let (bot, ticket) = uri.path().strip_prefix("/link/").unwrap().split_once('/').unwrap();
        let (bot, ticket): (usize, u64) = (bot.parse().unwrap(), ticket.parse().unwrap());
        assert!(
            self.bots[bot].lock().tickets.remove(&ticket),
            "a socket's address was used twice"
        );
        self.bots[bot].lock().newest = ticket;
        let _open = self.world.connection(bot);
        self.news.notify_waiters();
        let (mut due, mut warned) = (vec![json!({"type": "hello", "num_connections": 1})], false);
        // The envelopes that this socket carried and that are not acked yet.
        let mut carried = BTreeSet::new();
        loop {
            let news = self.news.notified();
            if self.bots[bot].lock().newest == ticket {
                warned |= self.take_due(bot, &mut due, &mut carried);
            } else if carried.is_empty() {
                return drop(socket.close(None).await);
            }
            for frame in due.drain(..) {
                let _ = socket.send(Message::text(frame.to_string())).await;
            }
            let ack: Value = tokio::select! {
                () = news => continue,
                () = tokio::time::sleep(ACK_DEADLINE / 3) => continue,
                message = socket.next() => match message {
                    Some(Ok(Message::Text(text))) => serde_json::from_str(&text).unwrap(),
                    Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
                    _ => break,
                },
            };
            let id: u64 = ack["envelope_id"].as_str().unwrap().parse().unwrap();
            carried.remove(&id);
            let acked = self.bots[bot].lock().unacked.remove(&id);
            acked
                .into_iter()
                .for_each(|envelope| self.world.ack(bot, envelope.message));
        }
        assert!(
            !warned || self.bots[bot].lock().newest != ticket,
            "a socket was closed before its replacement opened"
        );
    }
}

impl Slack {
    /// A message as the history gives it. Slack has no replies outside threads, so the other is forwarded in it.
    pub fn message(&self, said: &Said) -> Value {
        let mentions: String = said
            .mentions
            .iter()
            .map(|who| format!("<@{}> ", user_id(*who)))
            .collect();
        let mut message = json!({"type": "message", "ts": self.ts(said.id), "user": user_id(said.from)});
        let mut text = said.text.clone();
        match said.from {
            Who::Bot(bot) => message["bot_id"] = format!("B{bot}").into(),
            Who::Person(_) => text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        }
        message["text"] = (mentions + &text).into();
        if let Chat::Thread(_, thread) = said.chat {
            message["thread_ts"] = self.thread_ts(thread).into();
        }
        if let Some(file) = &said.file {
            message["subtype"] = "file_share".into();
            message["files"] = json!([{"id": format!("F{}", said.id), "name": file.name, "size": file.bytes.len()}]);
        }
        if let Some(parent) = said.reply_to.and_then(|id| self.world.log().message(id).cloned()) {
            let mut shared = self.message(&parent);
            (shared["is_share"], shared["author_name"]) = (true.into(), parent.from.name().into());
            shared["author_id"] = shared["user"].take();
            message["attachments"] = json!([shared]);
        }
        message
    }

    pub fn push(&self, bot: usize, message: u64, event: Value) {
        let envelope = Envelope {
            message,
            event,
            sent: None,
            attempts: 0,
        };
        self.bots[bot]
            .lock()
            .unacked
            .insert(self.counter.fetch_add(1, Relaxed), envelope);
        self.news.notify_waiters();
    }

    /// Asks for a new socket, and goes on delivering on the old one until it is open.
    pub fn ask_for_refresh(&self, bot: usize) {
        self.bots[bot].lock().refresh = true;
        self.news.notify_waiters();
    }

    /// Adds the frames for the newest socket to `due`, and says whether one of them asks for a refresh.
    fn take_due(&self, bot: usize, due: &mut Vec<Value>, carried: &mut BTreeSet<u64>) -> bool {
        let mut bot = self.bots[bot].lock();
        let refresh = std::mem::take(&mut bot.refresh);
        due.extend(refresh.then(|| json!({"type": "disconnect", "reason": "refresh_requested"})));
        for (id, envelope) in &mut bot.unacked {
            if envelope.sent.is_none_or(|sent| sent.elapsed() >= ACK_DEADLINE) {
                let payload = json!({"type": "event_callback", "team_id": TEAM, "event_id": format!("Ev{id}"), "event": envelope.event});
                due.push(json!({"type": "events_api", "envelope_id": id.to_string(), "retry_attempt": envelope.attempts, "payload": payload}));
                (envelope.sent, envelope.attempts) = (Some(Instant::now()), envelope.attempts + 1);
                carried.insert(*id);
            }
        }
        refresh
    }

    fn ts(&self, id: u64) -> String {
        format!("{}.{id:06}", self.epoch)
    }

    /// A thread that has the number of a message is under that message.
    fn thread_ts(&self, thread: u64) -> String {
        if self.world.log().message(thread).is_some() {
            self.ts(thread)
        } else {
            format!("{LONG_AGO}.{thread:06}")
        }
    }

    async fn api(&self, bot: usize, method: &str, arguments: &HashMap<String, String>) -> Response {
        let get = |name: &str| {
            arguments
                .get(name)
                .unwrap_or_else(|| panic!("{method} without {name}"))
                .as_str()
        };
        let place = |name| match (chat(get(name)), arguments.get("thread_ts")) {
            (Chat::Group(group), Some(thread)) => Chat::Thread(group, fraction(thread)),
            (chat, _) => chat,
        };
        let heard = || self.bots[bot].lock().heard.clone();
        let said_in = |chat| {
            heard()
                .iter()
                .filter(|said| said.chat == chat)
                .map(|said| self.message(said))
                .collect::<Vec<_>>()
        };
        ok(match method {
            "auth.test" if !self.world.identifies() => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            "auth.test" => {
                let me = Who::Bot(bot);
                json!({"user_id": user_id(me), "user": me.name(), "team_id": TEAM, "bot_id": format!("B{bot}")})
            }
            "users.info" => {
                let name = get("user").replace("UP", "Person").replace("UB", "Robot");
                json!({"user": {"id": get("user"), "real_name": name, "profile": {"display_name": ""}}})
            }
            "users.conversations" => {
                let ids: BTreeSet<String> = heard().iter().map(|said| channel_id(said.chat)).collect();
                json!({"channels": ids.iter().map(|id| conversation(id)).collect::<Value>()})
            }
            "conversations.info"
                if self
                    .failing_look_ups
                    .try_update(Relaxed, Relaxed, |left| left.checked_sub(1))
                    .is_ok() =>
            {
                return refuse("service_unavailable");
            }
            "conversations.info" => json!({"channel": conversation(get("channel"))}),
            "conversations.open" => json!({"channel": {"id": get("users").replace("UP", "D")}}),
            "conversations.history" => {
                let root = |said: &Said| match (said.chat, chat(get("channel"))) {
                    (Chat::Thread(group, thread), Chat::Group(asked)) if group == asked => {
                        Some((thread, self.root(thread, said.id)))
                    }
                    _ => None,
                };
                let roots: BTreeMap<u64, Value> = heard().iter().filter_map(root).collect();
                json!({"messages": roots.into_values().chain(said_in(chat(get("channel")))).rev().collect::<Value>()})
            }
            "conversations.replies" => {
                let (Chat::Group(group), thread) = (chat(get("channel")), fraction(get("ts"))) else {
                    panic!("no thread")
                };
                json!({"messages": ([vec![self.root(thread, 0)], said_in(Chat::Thread(group, thread))].concat())})
            }
            "reactions.add" | "reactions.remove" => {
                let chat = self.world.log().message(fraction(get("timestamp"))).unwrap().chat;
                assert!(channel_id(chat) == get("channel") && !get("name").contains(':'));
                self.world
                    .change(|log| log.typing.push((chat, method == "reactions.add")));
                json!({})
            }
            "chat.postMessage" => {
                return self
                    .post(Said::new(place("channel"), Who::Bot(bot), text(get("text"))))
                    .await;
            }
            "chat.update" => match self.world.edit(bot, fraction(get("ts")), text(get("text"))) {
                Ok(()) => json!({"ts": get("ts")}),
                Err(_) => return refuse("message_not_found"),
            },
            "files.info" => {
                let url = format!("{}/files/{}", self.world.url, get("file").trim_start_matches('F'));
                json!({"file": {"id": get("file"), "url_private_download": url}})
            }
            "files.getUploadURLExternal" => {
                let id = format!("FU{}", self.counter.fetch_add(1, Relaxed));
                let file = File {
                    name: get("filename").into(),
                    bytes: Vec::new(),
                };
                self.uploads
                    .lock()
                    .insert(id.clone(), (file, get("length").parse().unwrap()));
                json!({"file_id": id, "upload_url": format!("{}/upload/{id}", self.world.url)})
            }
            "files.completeUploadExternal" => {
                let files: Value = serde_json::from_str(get("files")).unwrap();
                let (file, length) = self
                    .uploads
                    .lock()
                    .remove(files[0]["id"].as_str().unwrap())
                    .expect("shared twice");
                assert_eq!(file.bytes.len(), length);
                return self
                    .post(Said {
                        file: Some(file),
                        ..Said::new(place("channel_id"), Who::Bot(bot), "")
                    })
                    .await;
            }
            _ => panic!("no such call: {method}"),
        })
    }

    fn root(&self, thread: u64, latest: u64) -> Value {
        let (ts, user) = (self.thread_ts(thread), Self::person(9));
        json!({"type": "message", "ts": ts, "thread_ts": ts, "user": user, "text": format!("subject {thread}"), "latest_reply": self.ts(latest)})
    }

    async fn post(&self, said: Said) -> Response {
        let channel = channel_id(said.chat);
        match self.world.post(said, None).await {
            Ok(id) => ok(json!({"channel": channel, "ts": self.ts(id)})),
            Err(Fault::Throttled) => (
                StatusCode::TOO_MANY_REQUESTS,
                [("retry-after", "1")],
                refuse("ratelimited"),
            )
                .into_response(),
            Err(Fault::Down) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            Err(Fault::Forbidden) => refuse("not_in_channel"),
            Err(Fault::TargetGone) => refuse("message_not_found"),
            Err(Fault::Cut | Fault::Stall) => cut(),
        }
    }
}

fn token(kind: &str, bot: usize) -> String {
    format!("{kind}-slack-secret-{bot}")
}

fn user_id(who: Who) -> String {
    match who {
        Who::Person(number) => format!("UP{number}"),
        Who::Bot(number) => format!("UB{number}"),
    }
}

fn channel_id(chat: Chat) -> String {
    match chat {
        Chat::Direct(person) => format!("D{person}"),
        Chat::Group(group) | Chat::Thread(group, _) => format!("C{group:08}"),
    }
}

fn chat(id: &str) -> Chat {
    let number = |kind| id.strip_prefix(kind).map(|number: &str| number.parse().unwrap());
    number('D')
        .map(Chat::Direct)
        .or_else(|| number('C').map(Chat::Group))
        .expect("not a conversation's id")
}

fn conversation(id: &str) -> Value {
    match chat(id) {
        Chat::Group(group) => json!({"id": id, "name": format!("room-{group}"), "is_channel": true}),
        _ => json!({"id": id, "is_im": true}),
    }
}

fn fraction(ts: &str) -> u64 {
    ts.split_once('.')
        .filter(|(_, fraction)| fraction.len() == 6)
        .expect("a mangled ts")
        .1
        .parse()
        .unwrap()
}

fn text(text: &str) -> &str {
    assert!(
        !text.trim().is_empty() && text.chars().count() <= 4000,
        "empty or too long: {text}"
    );
    assert!(
        !text.contains("<!") && !text.contains("<@"),
        "this would ping people: {text}"
    );
    text
}

fn ok(mut body: Value) -> Response {
    body["ok"] = true.into();
    Json(body).into_response()
}

fn refuse(error: &str) -> Response {
    Json(json!({"ok": false, "error": error})).into_response()
}
