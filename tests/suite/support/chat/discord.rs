//! Discord's REST API and gateway. Group `n` is the channel `#room-n` of one guild.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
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
use tokio_tungstenite::tungstenite::{Message, protocol::CloseFrame};

use super::{Abilities, BOTS, Call, Chat, Fault, File, Platform, Said, Socket, Who, World, cut};

/// Each kind of id has a range of its own. All are too large for a float.
const RANGE: u64 = 1_000_000_000;
const FIRST: u64 = 1_100_000_000_000_000_000;
const CHANNELS: u64 = FIRST + RANGE;
const DIRECTS: u64 = FIRST + 2 * RANGE;
const PEOPLE: u64 = FIRST + 3 * RANGE;
const ROBOTS: u64 = FIRST + 4 * RANGE;
const ROLES: u64 = FIRST + 5 * RANGE;
const MESSAGES: u64 = FIRST + 6 * RANGE;
pub const GUILD: &str = "1100000000000000001";
/// Person 2 has it.
pub const STAFF_ROLE: &str = "1100000000000000002";
/// The role that Discord made for the first bot.
pub const BOT_ROLE: u64 = ROLES;

/// How the gateway misbehaves, and what it saw.
#[derive(Default)]
pub struct Gateway {
    pub closes_resumes: bool,
    pub closes_identifies_with: Option<u16>,
    /// Heartbeats are asked for often, and never acked.
    pub deaf: bool,
    /// Each post uses up its channel's bucket for a second.
    pub tight_buckets: bool,
    pub logins_used: u64,
    pub resumes: Vec<Instant>,
    pub identifies: usize,
}

#[derive(Default)]
struct Bot {
    /// The number of its session; 0 before the first.
    session: usize,
    /// The session's events, each with the messages that are confirmed once it is.
    events: Vec<(&'static str, Value, Vec<u64>)>,
    heard: Vec<Said>,
}

pub struct Discord {
    world: Arc<World>,
    bots: [Mutex<Bot>; BOTS],
    news: Notify,
    pub gateway: Mutex<Gateway>,
    /// Until when a channel takes no post.
    throttled: Mutex<HashMap<Chat, Instant>>,
}

impl Platform for Discord {
    const CHANNEL: &str = "discord";
    const CAN: Abilities = Abilities { keys: true };

    fn new(world: Arc<World>) -> Self {
        let (bots, news, gateway, throttled) = Default::default();
        Self {
            world,
            bots,
            news,
            gateway,
            throttled,
        }
    }

    fn account(&self, bot: usize) -> Value {
        json!({"token": token(bot), "baseUrl": format!("{}/api", self.world.url)})
    }

    fn person(number: u64) -> String {
        user_id(Who::Person(number))
    }

    fn group_match(number: u64) -> Value {
        json!({"peer": {"kind": "channel", "id": channel_id(Chat::Group(number))}})
    }

    fn deliver(&self, bot: usize, said: &Said) {
        let event = self.event(said);
        let mut bot = self.bots[bot].lock();
        bot.heard.push(said.clone());
        bot.events.push(("MESSAGE_CREATE", event, vec![said.id]));
        self.news.notify_waiters();
    }

    async fn http(self: Arc<Self>, call: Call) -> Response {
        if let Some(id) = call.path.strip_prefix("/attachments/") {
            assert_eq!(call.header("authorization"), "", "the token went to the CDN");
            return self.world.download(id.parse().unwrap()).into_response();
        }
        assert!(
            call.header("user-agent").starts_with("DiscordBot ("),
            "{}",
            call.header("user-agent")
        );
        let Some(bot) = (0..BOTS).find(|&bot| call.header("authorization") == format!("Bot {}", token(bot))) else {
            return refuse(401, 0, "401: Unauthorized");
        };
        let path: Vec<&str> = call.path.strip_prefix("/api/v10/").unwrap().split('/').collect();
        Json(match (call.method.as_str(), path.as_slice()) {
            ("GET", ["users", "@me"]) if !self.world.identifies() => return refuse(500, 0, "Internal Server Error"),
            ("GET", ["users", "@me"]) => user(Who::Bot(bot)),
            ("GET", ["gateway", "bot"]) => {
                let limit = json!({"remaining": 1000 - self.gateway.lock().logins_used, "reset_after": 3_600_000});
                json!({"url": self.world.socket_url, "session_start_limit": limit})
            }
            ("POST", ["users", "@me", "channels"]) => {
                json!({"id": channel_id(Chat::Direct(number(call.json()["recipient_id"].as_str().unwrap(), PEOPLE)))})
            }
            ("GET", ["guilds", GUILD, "members", id]) => member(id),
            ("GET", ["channels", id]) => channel(chat(id), &[]),
            ("GET", ["channels", id, "messages"]) => {
                let before = call.query.get("before").map_or(u64::MAX, |id| number(id, MESSAGES));
                let heard = self.bots[bot].lock().heard.clone();
                let newest_first = heard
                    .iter()
                    .rev()
                    .filter(|said| said.chat == chat(id) && said.id < before);
                newest_first
                    .take(call.query["limit"].parse().unwrap())
                    .map(|said| self.message(said))
                    .collect()
            }
            ("POST", ["channels", id, "typing"]) => {
                self.world.change(|log| log.typing.push((chat(id), true)));
                return StatusCode::NO_CONTENT.into_response();
            }
            ("POST", ["channels", id, "messages"]) => return self.post(bot, chat(id), &call).await,
            ("PATCH", ["channels", _, "messages", id]) => {
                if self
                    .world
                    .edit(bot, number(id, MESSAGES), content(&call.json()))
                    .is_err()
                {
                    return refuse(404, 10008, "Unknown Message");
                }
                json!({"id": id})
            }
            (method, _) => panic!("no such call: {method} {}", call.path),
        })
        .into_response()
    }

    async fn socket(self: Arc<Self>, uri: Uri, mut socket: Socket) {
        assert_eq!(uri.query(), Some("v=10&encoding=json"));
        let deaf = self.gateway.lock().deaf;
        send(
            &mut socket,
            json!({"op": 10, "d": {"heartbeat_interval": if deaf { 100 } else { 41_250 }}}),
        )
        .await;
        let Some(greeting) = receive(&mut socket).await else {
            return;
        };
        let (bot, mut sent) = match self.greet(&uri, &greeting) {
            Ok(accepted) => accepted,
            Err(code) => {
                return drop(
                    socket
                        .close(Some(CloseFrame {
                            code: code.into(),
                            reason: "".into(),
                        }))
                        .await,
                );
            }
        };
        // It counts as open once the bot has taken in READY and its guild.
        let mut open = None;
        let (session, mut confirmed) = (self.bots[bot].lock().session, 0);
        while self.bots[bot].lock().session == session {
            let news = self.news.notified();
            let due = self.bots[bot].lock().events[sent..].to_vec();
            for (name, data, _) in due {
                sent += 1;
                send(&mut socket, json!({"op": 0, "s": sent, "t": name, "d": data})).await;
            }
            tokio::select! {
                () = news => {}
                // Only a heartbeat tells how far a bot has got.
                () = tokio::time::sleep(Duration::from_millis(20)), if confirmed < sent => {
                    send(&mut socket, json!({"op": 1})).await;
                }
                beat = receive(&mut socket) => {
                    let Some(beat) = beat else { return };
                    assert_eq!(beat["op"], 1);
                    let reached = beat["d"].as_u64().unwrap_or(0) as usize;
                    let events = self.bots[bot].lock().events.get(confirmed..reached).unwrap_or_default().to_vec();
                    events.into_iter().flat_map(|event| event.2).for_each(|id| self.world.ack(bot, id));
                    confirmed = reached;
                    open = open.or_else(|| (confirmed >= 2).then(|| self.world.connection(bot)));
                    if !deaf {
                        send(&mut socket, json!({"op": 11})).await;
                    }
                }
            }
        }
    }
}

impl Discord {
    /// The bot and how many of its session's events it has, or a close code.
    fn greet(&self, uri: &Uri, greeting: &Value) -> Result<(usize, usize), u16> {
        let data = &greeting["d"];
        let number = (0..BOTS).find(|&bot| data["token"] == token(bot)).ok_or(4004_u16)?;
        let (mut gateway, mut bot) = (self.gateway.lock(), self.bots[number].lock());
        if greeting["op"] == 6 {
            assert_eq!(uri.path(), "/resume", "a resume at the wrong address");
            gateway.resumes.push(Instant::now());
            if gateway.closes_resumes || data["session_id"] != format!("session{}", bot.session) {
                return Err(if gateway.closes_resumes { 4000 } else { 4009 });
            }
            bot.events.push(("RESUMED", json!({}), Vec::new()));
            return Ok((number, data["seq"].as_u64().unwrap() as usize));
        }
        assert!(
            greeting["op"] == 2 && data["intents"] == 37377 && data["properties"]["os"].is_string(),
            "{greeting}"
        );
        gateway.identifies += 1;
        if let Some(code) = gateway.closes_identifies_with {
            return Err(code);
        }
        // A test need not wait for the first session. Any later one replays nothing.
        let waiting = std::mem::take(&mut bot.events);
        let (waiting, past) = if bot.session == 0 {
            (waiting, Vec::new())
        } else {
            (Vec::new(), bot.heard.clone())
        };
        bot.session += 1;
        let ready = json!({
            "session_id": format!("session{}", bot.session), "user": user(Who::Bot(number)),
            "resume_gateway_url": format!("{}/resume", self.world.socket_url),
            "guilds": [{"id": GUILD, "unavailable": true}],
        });
        let ids = past.iter().map(|said| said.id).collect();
        bot.events = vec![("READY", ready, Vec::new()), ("GUILD_CREATE", guild(&past), ids)];
        bot.events.extend(waiting);
        Ok((number, 0))
    }

    /// A message as REST gives it.
    fn message(&self, said: &Said) -> Value {
        let mentions: String = said
            .mentions
            .iter()
            .map(|who| format!("<@{}> ", user_id(*who)))
            .collect();
        let url = format!("{}/attachments/{}?ex=1", self.world.url, said.id);
        let attachment = |file: &File| json!({"filename": file.name, "size": file.bytes.len(), "url": url});
        let parent = said.reply_to.and_then(|id| self.world.log().message(id).cloned());
        json!({
            "id": (MESSAGES + said.id).to_string(), "channel_id": channel_id(said.chat), "author": user(said.from),
            "type": if parent.is_some() { 19 } else { 0 }, "timestamp": jiff::Timestamp::now(),
            "content": mentions + &said.text, "mentions": said.mentions.iter().copied().map(user).collect::<Value>(),
            "attachments": said.file.iter().map(attachment).collect::<Value>(),
            "referenced_message": parent.map(|parent| self.message(&parent)),
        })
    }

    fn event(&self, said: &Said) -> Value {
        let mut event = self.message(said);
        if !matches!(said.chat, Chat::Direct(_)) {
            (event["guild_id"], event["member"]) = (GUILD.into(), member(&user_id(said.from)));
        }
        event
    }

    async fn post(&self, bot: usize, chat: Chat, call: &Call) -> Response {
        let (mut body, mut said) = (call.json(), Said::new(chat, Who::Bot(bot), ""));
        if body.is_null() {
            let form = call.form().await;
            body = serde_json::from_slice(&form["payload_json"].1).unwrap();
            let (name, bytes) = form["files[0]"].clone();
            assert_eq!(body["attachments"], json!([{"id": 0, "filename": name}]));
            said.file = Some(File {
                name: name.unwrap(),
                bytes: bytes.into(),
            });
        } else {
            said.text = content(&body).into();
        }
        assert!(
            self.throttled
                .lock()
                .get(&chat)
                .is_none_or(|until| *until <= Instant::now()),
            "a rate limit was ignored"
        );
        let lenient = body["message_reference"]["fail_if_not_exists"] == false;
        let parent = body["message_reference"]["message_id"]
            .as_str()
            .map(|id| number(id, MESSAGES));
        said.reply_to = parent.filter(|id| !(lenient && self.world.log().deleted.contains(id)));
        assert!(body["nonce"].as_str().unwrap().len() <= 25);
        match self
            .world
            .post(said, body["nonce"].as_str().filter(|_| body["enforce_nonce"] == true))
            .await
        {
            Ok(id) if self.gateway.lock().tight_buckets => {
                self.throttled
                    .lock()
                    .insert(chat, Instant::now() + Duration::from_secs(1));
                let used_up = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset-after", "1.000")];
                (used_up, Json(json!({"id": (MESSAGES + id).to_string()}))).into_response()
            }
            Ok(id) => Json(json!({"id": (MESSAGES + id).to_string()})).into_response(),
            Err(Fault::Throttled) => {
                self.throttled
                    .lock()
                    .insert(chat, Instant::now() + Duration::from_secs(1));
                let body = json!({"message": "You are being rate limited.", "retry_after": 1.0, "global": false});
                (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")], Json(body)).into_response()
            }
            Err(Fault::Down) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            Err(Fault::Forbidden) => refuse(403, 50013, "Missing Permissions"),
            Err(Fault::TargetGone) => refuse(400, 160_002, "Cannot reply without permission to read message history"),
            Err(Fault::Cut | Fault::Stall) => cut(),
        }
    }
}

async fn send(socket: &mut Socket, payload: Value) {
    let _ = socket.send(Message::text(payload.to_string())).await;
}

async fn receive(socket: &mut Socket) -> Option<Value> {
    match socket.next().await?.ok()? {
        Message::Text(text) if text.len() <= 4096 => Some(serde_json::from_str(&text).unwrap()),
        other => panic!("this would end the session: {other:?}"),
    }
}

fn token(bot: usize) -> String {
    format!("discord-secret-{bot}")
}

fn number(id: &str, range: u64) -> u64 {
    id.parse::<u64>()
        .unwrap()
        .checked_sub(range)
        .filter(|number| *number < RANGE)
        .expect("an id of another kind")
}

fn user_id(who: Who) -> String {
    match who {
        Who::Person(number) => PEOPLE + number,
        Who::Bot(number) => ROBOTS + number as u64,
    }
    .to_string()
}

fn user(who: Who) -> Value {
    json!({"id": user_id(who), "username": who.name(), "global_name": null, "bot": matches!(who, Who::Bot(_))})
}

fn member(user: &str) -> Value {
    json!({"roles": Vec::from_iter((user == Discord::person(2)).then_some(STAFF_ROLE))})
}

fn channel_id(chat: Chat) -> String {
    match chat {
        Chat::Direct(person) => DIRECTS + person,
        Chat::Group(group) => CHANNELS + group * 1000,
        Chat::Thread(group, thread) => CHANNELS + group * 1000 + thread,
    }
    .to_string()
}

fn chat(id: &str) -> Chat {
    if id.parse::<u64>().unwrap() >= DIRECTS {
        return Chat::Direct(number(id, DIRECTS));
    }
    match (number(id, CHANNELS) / 1000, number(id, CHANNELS) % 1000) {
        (group, 0) => Chat::Group(group),
        (group, thread) => Chat::Thread(group, thread),
    }
}

/// A thread is titled like the channel of its own number.
fn channel(chat: Chat, past: &[Said]) -> Value {
    let (kind, number, parent) = match chat {
        Chat::Thread(group, thread) => (11, thread, channel_id(Chat::Group(group))),
        Chat::Group(group) | Chat::Direct(group) => (0, group, FIRST.to_string()),
    };
    let last = past
        .iter()
        .filter(|said| said.chat == chat)
        .map(|said| (MESSAGES + said.id).to_string())
        .max();
    json!({"id": channel_id(chat), "type": kind, "name": format!("room-{number}"), "parent_id": parent, "last_message_id": last})
}

fn guild(past: &[Said]) -> Value {
    let chats = past
        .iter()
        .map(|said| said.chat)
        .filter(|chat| !matches!(chat, Chat::Direct(_)));
    let ids: BTreeSet<String> = chats.chain((1..10).map(Chat::Group)).map(channel_id).collect();
    let (threads, channels): (Vec<_>, Vec<_>) = ids
        .iter()
        .map(|id| channel(chat(id), past))
        .partition(|channel| channel["type"] == 11);
    let roles = json!([
        {"id": STAFF_ROLE, "name": "staff"},
        {"id": BOT_ROLE.to_string(), "name": Who::Bot(0).name(), "tags": {"bot_id": user_id(Who::Bot(0))}},
    ]);
    json!({"id": GUILD, "name": "Crew", "channels": channels, "threads": threads, "roles": roles})
}

fn content(body: &Value) -> &str {
    assert_eq!(body["allowed_mentions"]["parse"], json!([]), "this could ping everyone");
    let content = body["content"].as_str().unwrap();
    assert!(
        !content.trim().is_empty() && content.encode_utf16().count() <= 2000,
        "empty or too long: {content}"
    );
    content
}

fn refuse(status: u16, code: u64, message: &str) -> Response {
    (
        StatusCode::from_u16(status).unwrap(),
        Json(json!({"code": code, "message": message})),
    )
        .into_response()
}
