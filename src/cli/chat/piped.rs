//! The chat without a terminal: each line of stdin is said once the one before has its answer.

use tokio::io::{AsyncBufReadExt, BufReader, stdin};

use super::room::{QUIT, Room};
use crate::{
    cli::{Failure, Result, events::Events, output},
    domain::{Ending, MessageKind},
    gateway::{
        events::EventView,
        rooms::{Accepted, MessageView},
    },
};

pub async fn run(room: &Room, json: bool) -> Result {
    let mut events = room.events(None).await?;
    let mut lines = BufReader::new(stdin()).lines();
    let mut failed = false;
    loop {
        let line = tokio::select! {
            line = lines.next_line() => line.map_err(|error| Failure::invalid(format!("cannot read stdin: {error}")))?,
            event = events.next() => {
                print(room, event, json).await?;
                continue;
            }
        };
        match line
            .as_deref()
            .map(|line| line.trim_start_matches('\u{feff}').trim())
            .filter(|line| !QUIT.contains(line))
        {
            None => return if failed { Err(Failure::Quiet(1)) } else { Ok(()) },
            Some("") => {}
            Some(text) => failed |= follow(room, &mut events, &room.say(text).await?, json).await? == Ending::Failed,
        }
    }
}

/// Prints what happens until the message has its answer.
async fn follow(room: &Room, events: &mut Events, said: &Accepted, json: bool) -> Result<Ending> {
    // The runtime's own answer is stored right after the message.
    let last = said
        .seq
        .map(|seq| seq + u64::from(said.answer.is_some()))
        .filter(|_| said.request_id.is_none());
    loop {
        match print(room, events.next().await, json).await? {
            EventView::Request { request } if Some(request.id) == said.request_id => {
                return Ok(request.ending.unwrap_or(Ending::Stopped));
            }
            EventView::Message { message, .. } if Some(message.seq) == last => return Ok(Ending::Answered),
            _ => {}
        }
    }
}

async fn print(room: &Room, event: Option<EventView>, json: bool) -> Result<EventView> {
    let event = event.ok_or_else(|| Failure::failed("the service has stopped. Open work goes on at its next start"))?;
    match &event {
        EventView::Message { message, .. } if json => output::json_line(message)?,
        EventView::Message {
            message:
                MessageView {
                    kind: MessageKind::User,
                    sender,
                    ..
                },
            ..
        } if *sender == room.sender => {}
        EventView::Message { message, .. } => {
            output::say(format_args!("{}: {}", message.sender, message.text))?;
            room.files(message)
                .await?
                .iter()
                .try_for_each(|file| output::say(format_args!("file: {file}")))?;
        }
        _ => {}
    }
    Ok(event)
}
