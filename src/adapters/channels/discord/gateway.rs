//! One connection to Discord's gateway: identify or resume, heartbeats, and what its end means for the session.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until, timeout},
};

use super::{Discord, rest::refused_token, session::Session};
use crate::{
    adapters::channels::{
        Failure,
        wire::{Fields, Frame, Socket},
    },
    clock,
    domain::{Batch, Identity},
};

const DISPATCH: u64 = 0;
const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;
const HEARTBEAT_ACK: u64 = 11;

/// GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES and MESSAGE_CONTENT.
const INTENTS: u64 = 1 | 1 << 9 | 1 << 12 | 1 << 15;
const HELLO_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_FAILED_RESUMES: u32 = 3;
const MAX_QUEUED_EVENTS: usize = 1024;

/// Discord resets the token of a bot that identifies 1,000 times in a day. After a burst we allow 720.
const IDENTIFY_EVERY_SECONDS: i64 = 120;
const IDENTIFY_BURST: i64 = 30;
/// The time until which the identifies made so far have used up that allowance.
const IDENTIFIED_UNTIL: &str = "identified-until";
/// Left for the bot's other programs, which draw on the same 1,000.
const IDENTIFY_RESERVE: u64 = 20;

/// How a connection ended.
enum End {
    Resumable(Result<(), Failure>),
    SessionLost(Failure),
}

pub async fn run(discord: &Discord, me: &Identity, session: &mut Option<Session>) -> Result<(), Failure> {
    session.take_if(|session| session.failed_resumes >= MAX_FAILED_RESUMES);
    let token = discord.rest.token.expose();
    let (url, greeting) = match session {
        Some(session) => {
            session.failed_resumes += 1;
            let resume = json!({"token": token, "session_id": session.id, "seq": session.seq});
            (session.url.clone(), json!({"op": RESUME, "d": resume}))
        }
        None => {
            let properties = json!({"os": std::env::consts::OS, "browser": "clawcrew", "device": "clawcrew"});
            let identify = json!({"token": token, "intents": INTENTS, "properties": properties});
            (discover(discord).await?, json!({"op": IDENTIFY, "d": identify}))
        }
    };
    let mut address = discord.rest.wire.trusted(&url)?;
    address.set_query(Some("v=10&encoding=json"));
    let mut socket = discord.rest.wire.socket(address.as_str()).await?;
    let interval = hello(&mut socket).await?;
    if session.is_none() {
        spend_identify(discord).await?;
    }
    socket.send_json(&greeting).await?;

    // Events are handled apart from the socket, so that look-ups and catching up delay no heartbeat.
    let (queue, mut events) = mpsc::channel::<Value>(MAX_QUEUED_EVENTS);
    let handled = AtomicU64::new(session.as_ref().map_or(0, |session| session.seq));
    let handle = async {
        while let Some(event) = events.recv().await {
            if event["t"] == "READY" {
                *session = Some(Session::begin(discord, &event["d"], &url));
            }
            if let Some(session) = session {
                session.handle(discord, me, &event).await?;
                handled.store(session.seq, Ordering::Relaxed);
            }
        }
        Ok::<(), Failure>(())
    };
    let connection = Connection {
        discord,
        socket,
        interval,
        handled: &handled,
    };
    let read = async {
        Ok(connection
            .read(queue)
            .await
            .unwrap_or_else(|failure| End::Resumable(Err(failure))))
    };
    match tokio::try_join!(read, handle)?.0 {
        End::Resumable(outcome) => outcome,
        End::SessionLost(failure) => {
            *session = None;
            Err(failure)
        }
    }
}

/// The gateway's address, if Discord's own count leaves room for another session.
async fn discover(discord: &Discord) -> Result<String, Failure> {
    let gateway = discord.rest.get("/gateway/bot").await?;
    let limit = &gateway["session_start_limit"];
    if limit["remaining"]
        .as_u64()
        .is_some_and(|remaining| remaining <= IDENTIFY_RESERVE)
    {
        let why = "the bot has nearly used its 1,000 logins of the day, and Discord would reset its token";
        return Err(Failure::retry_after(
            limit["reset_after"].as_f64().map(|ms| ms / 1000.0),
            why,
        ));
    }
    Ok(gateway.text("url").into())
}

/// The count is stored, because a process that keeps crashing would start each time with no backoff.
async fn spend_identify(discord: &Discord) -> Result<(), Failure> {
    let now = clock::now().as_second();
    let until = discord
        .host
        .value(IDENTIFIED_UNTIL)
        .and_then(|until| until.parse::<i64>().ok());
    // No count of logins leads this far ahead, so the clock has been set back since.
    let is_possible = |until: &i64| *until <= now + (IDENTIFY_BURST + 2) * IDENTIFY_EVERY_SECONDS;
    let until = until.filter(is_possible).unwrap_or(now).max(now);
    let wait = until - now - IDENTIFY_BURST * IDENTIFY_EVERY_SECONDS;
    if wait > 0 {
        return Err(Failure::retry_after(
            Some(wait as f64),
            "too many recent logins to Discord; pausing to keep the token",
        ));
    }
    discord
        .host
        .commit(Batch::default().set(IDENTIFIED_UNTIL, (until + IDENTIFY_EVERY_SECONDS).to_string()))
        .await
}

/// The time between heartbeats.
async fn hello(socket: &mut Socket) -> Result<Duration, Failure> {
    let interval = match timeout(HELLO_TIMEOUT, socket.next()).await {
        Ok(Ok(Frame::Json(hello))) => hello["d"]["heartbeat_interval"].as_u64(),
        _ => None,
    };
    let interval = interval.ok_or_else(|| Failure::Unavailable("Discord's gateway did not say hello".into()))?;
    Ok(Duration::from_millis(interval.clamp(10, 600_000)))
}

struct Connection<'a> {
    discord: &'a Discord,
    socket: Socket,
    interval: Duration,
    /// The number of the last event that is stored. Discord replays what came after it.
    handled: &'a AtomicU64,
}

impl Connection<'_> {
    async fn read(mut self, queue: mpsc::Sender<Value>) -> Result<End, Failure> {
        let mut next_beat = Instant::now() + self.interval.mul_f64(fastrand::f64());
        let (mut ready, mut acked) = (false, true);
        loop {
            let frame = tokio::select! {
                // An ack that has arrived is read before its absence is judged.
                biased;
                frame = self.socket.next() => frame?,
                () = sleep_until(next_beat) => {
                    if !std::mem::take(&mut acked) {
                        return Err(Failure::Unavailable("Discord stopped answering heartbeats".into()));
                    }
                    self.beat().await?;
                    next_beat = Instant::now() + self.interval;
                    continue;
                }
            };
            let payload = match frame {
                Frame::Json(payload) => payload,
                Frame::Closed(code) => return Ok(closed(code)),
                Frame::Binary(_) | Frame::Pulse => continue,
            };
            let proof = matches!(payload.text("t"), "READY" | "RESUMED");
            ready |= proof;
            if proof || (ready && payload["op"] == HEARTBEAT_ACK) {
                self.discord.host.heartbeat(self.interval * 2 + HELLO_TIMEOUT);
            }
            match payload["op"].as_u64() {
                // The queue closes only when this future is being dropped too.
                Some(DISPATCH) => drop(queue.send(payload).await),
                Some(HEARTBEAT) => self.beat().await?,
                Some(HEARTBEAT_ACK) => acked = true,
                Some(INVALID_SESSION) if payload["d"] != true => {
                    return Ok(End::SessionLost(Failure::Unavailable(
                        "Discord ended the session".into(),
                    )));
                }
                Some(RECONNECT | INVALID_SESSION) => return Ok(End::Resumable(Ok(()))),
                _ => {}
            }
        }
    }

    async fn beat(&mut self) -> Result<(), Failure> {
        let seq = Some(self.handled.load(Ordering::Relaxed)).filter(|seq| *seq > 0);
        self.socket.send_json(&json!({"op": HEARTBEAT, "d": seq})).await
    }
}

fn closed(code: Option<u16>) -> End {
    let why = format!("Discord closed the connection with code {}", code.unwrap_or(1006));
    End::SessionLost(match code {
        Some(4004) => refused_token(),
        Some(4014) => Failure::Fatal(format!(
            "{why}; turn on Message Content Intent on the developer portal's Bot page"
        )),
        Some(4011) => Failure::Fatal(format!("{why}: the bot is in too many servers for one connection")),
        Some(4010 | 4012 | 4013) => Failure::Fatal(format!("{why}: it no longer accepts this version of clawcrew")),
        Some(4007 | 4009) => Failure::Unavailable(why),
        _ => return End::Resumable(Err(Failure::Unavailable(why))),
    })
}
