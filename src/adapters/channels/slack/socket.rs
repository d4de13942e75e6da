//! Socket Mode: envelopes in, acks out, and a new socket whenever Slack asks for one.

use std::{collections::HashSet, time::Duration};

use futures_util::{
    FutureExt,
    future::{join_all, select_all},
};
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::{Slack, catch_up, message};
use crate::{
    adapters::channels::{
        Failure,
        wire::{Fields, Frame, Socket},
    },
    domain::{Batch, Identity},
};

const PING_EVERY: Duration = Duration::from_secs(10);
const SILENCE: Duration = Duration::from_secs(35);
/// Slack wants its ack within three seconds.
const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(2);
/// Slack delivers an envelope again at once, after a minute and after five more.
const LAST_RETRY: u64 = 3;
const MAX_BATCH: usize = 256;

pub async fn run(slack: &Slack, me: &Identity) -> Result<(), Failure> {
    let socket = open(slack).await?;
    let gap = catch_up::open_gap(slack).await?;
    slack.host.heartbeat(SILENCE);
    let catch_up = async {
        catch_up::close_gap(slack, me, gap).await?;
        std::future::pending().await
    };
    tokio::select! {
        outcome = receive(slack, me, socket) => outcome,
        outcome = catch_up => outcome,
    }
}

/// A socket on which Slack has said hello.
async fn open(slack: &Slack) -> Result<Socket, Failure> {
    let mut socket = slack.api.wire.socket(&slack.api.socket_url().await?).await?;
    loop {
        match timeout(SILENCE, socket.next())
            .await
            .unwrap_or(Ok(Frame::Closed(None)))?
        {
            Frame::Json(frame) if frame["type"] == "hello" => return Ok(socket),
            Frame::Json(frame) if frame["type"] == "disconnect" => return Err(disconnected(&frame)),
            Frame::Closed(_) => return Err(Failure::Unavailable("Slack's socket did not say hello".into())),
            _ => {}
        }
    }
}

async fn receive(slack: &Slack, me: &Identity, socket: Socket) -> Result<(), Failure> {
    // The current socket, then the one that it replaced, which delivers until Slack closes it.
    let mut sockets = vec![socket];
    let mut pings = interval(PING_EVERY);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let next = select_all(sockets.iter_mut().map(|socket| socket.next().boxed())).map(|(frame, at, _)| (frame, at));
        let arrived = tokio::select! {
            arrived = next => Some(arrived),
            _ = pings.tick() => None,
        };
        let Some((frame, at)) = arrived else {
            sockets[0].ping().await?;
            continue;
        };
        match (take_envelopes(slack, me, &mut sockets[at], frame).await, at) {
            (Ok(None), _) => {}
            (Ok(Some(Frame::Pulse)), 0) => slack.host.heartbeat(SILENCE),
            (Ok(Some(Frame::Json(frame))), 0) if frame["type"] == "disconnect" => {
                if !matches!(frame.text("reason"), "warning" | "refresh_requested") {
                    return Err(disconnected(&frame));
                }
                sockets.truncate(1);
                sockets.insert(0, open(slack).await?);
            }
            (Ok(Some(Frame::Closed(_))), 0) => return Err(Failure::Unavailable("Slack closed the socket".into())),
            (Err(failure), 0) => return Err(failure),
            (Ok(Some(Frame::Closed(_))) | Err(_), _) => sockets.truncate(1),
            (Ok(Some(_)), _) => {}
        }
    }
}

/// Stores and acks the envelopes that have arrived, beginning with `first`, and returns the frame that ended them.
async fn take_envelopes(
    slack: &Slack,
    me: &Identity,
    socket: &mut Socket,
    first: Result<Frame, Failure>,
) -> Result<Option<Frame>, Failure> {
    let (mut envelopes, mut next) = (Vec::new(), Some(first));
    let other = loop {
        match next {
            Some(Ok(Frame::Json(envelope))) if envelope["envelope_id"].is_string() => envelopes.push(envelope),
            other => break other,
        }
        next = if envelopes.len() < MAX_BATCH {
            socket.next().now_or_never()
        } else {
            None
        };
    };
    for id in store(slack, me, &envelopes).await? {
        socket.send_json(&json!({"envelope_id": id})).await?;
    }
    other.transpose()
}

/// Returns the ids of the envelopes to ack.
async fn store<'a>(slack: &Slack, me: &Identity, envelopes: &'a [Value]) -> Result<Vec<&'a str>, Failure> {
    let events = envelopes.iter().map(|envelope| &envelope["payload"]["event"]);
    events.clone().for_each(|event| slack.directory.learn(event));
    let channels: HashSet<&str> = events.filter_map(message::named_channel).collect();
    let look_ups = channels.into_iter().map(|channel| async move {
        let found = timeout(LOOK_UP_TIMEOUT, slack.directory.look_up(slack, channel)).await;
        (found != Ok(true)).then_some(channel)
    });
    let unknown: HashSet<&str> = join_all(look_ups).await.into_iter().flatten().collect();

    let (mut batch, mut acks) = (Batch::default(), Vec::new());
    for envelope in envelopes {
        let (payload, event) = (&envelope["payload"], &envelope["payload"]["event"]);
        // Without its channel's name a message could reach the wrong agent, so it is left for Slack to repeat.
        let can_wait = envelope["retry_attempt"].as_u64().unwrap_or(0) < LAST_RETRY;
        if can_wait && unknown.contains(event.text("channel")) {
            continue;
        }
        if message::is_speech(event) {
            slack.gather(&mut batch, event, payload.id("team_id"), me);
        }
        acks.push(envelope.text("envelope_id"));
    }
    if !batch.messages.is_empty() {
        slack.host.commit(catch_up::mark(batch)).await?;
    }
    Ok(acks)
}

fn disconnected(frame: &Value) -> Failure {
    Failure::Unavailable(match frame.text("reason") {
        "link_disabled" => "Socket Mode was turned off; turn it on in the app's settings".into(),
        "too_many_websockets" => "the app has too many sockets open; stop the other programs that use it".into(),
        reason => format!("Slack ended the connection: {reason}"),
    })
}
