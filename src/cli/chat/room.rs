//! One room, through the API.

use axum::http::Method;
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use serde_json::json;
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use crate::{
    cli::{
        Result, artifacts,
        client::{Client, segment, with_query},
    },
    config::Home,
    gateway::{
        events::{EventFilter, EventView},
        rooms::{Accepted, MessageView, NewMessage},
        status::StatusView,
        tasks::{TaskFilter, TaskView},
    },
};

/// What people type to leave. The room never hears it.
pub const QUIT: [&str; 2] = ["/quit", "/exit"];

pub struct Room {
    pub api: Client,
    pub home: Home,
    pub name: String,
    pub sender: String,
    pub rehearse: bool,
}

impl Room {
    pub async fn status(&self) -> Result<StatusView> {
        self.api.get("/api/v1/status").await
    }

    pub async fn say(&self, text: &str) -> Result<Accepted> {
        let (sender, text) = (self.sender.clone(), text.into());
        self.api
            .post(&self.log(), &NewMessage { sender, text, rehearsal: self.rehearse, ..NewMessage::default() })
            .await
    }

    pub async fn latest(&self, limit: usize) -> Result<Vec<MessageView>> {
        self.api.get(&with_query(&self.log(), &json!({"limit": limit}))?).await
    }

    pub async fn open_tasks(&self) -> Result<Vec<TaskView>> {
        let filter = TaskFilter { room: Some(self.name.clone()), ..TaskFilter::default() };
        self.api.get(&with_query("/api/v1/tasks", &filter)?).await
    }

    /// Where a message's files are.
    pub async fn files(&self, message: &MessageView) -> Result<Vec<String>> {
        artifacts::locate(&self.api, &self.home, &message.files).await
    }

    /// The room's events after the one given, or from now on.
    pub async fn events(&self, after: Option<u64>) -> Result<Events> {
        let path = with_query("/api/v1/events", &EventFilter { after, room: Some(self.name.clone()) })?;
        let bytes = self.api.call(Method::GET, &path, Vec::new()).await?.into_data_stream();
        let lines = FramedRead::new(StreamReader::new(bytes.map_err(std::io::Error::other)), LinesCodec::new());
        let lines = lines.scan((), |(), line| std::future::ready(line.ok())).boxed();
        Ok(Events { lines, coming: after, last: after })
    }

    fn log(&self) -> String {
        format!("/api/v1/rooms/{}/messages", segment(&self.name))
    }
}

pub struct Events {
    lines: BoxStream<'static, String>,
    /// The id of the event that is being read.
    coming: Option<u64>,
    /// Where to resume.
    pub last: Option<u64>,
}

impl Events {
    /// None when the service has gone. It may be cancelled.
    pub async fn next(&mut self) -> Option<EventView> {
        loop {
            match self.lines.next().await?.split_once(": ") {
                Some(("id", id)) => self.coming = id.parse().ok(),
                Some(("data", data)) => {
                    self.last = self.coming;
                    // A newer service may know more kinds of event.
                    if let Ok(event) = serde_json::from_str(data) {
                        return Some(event);
                    }
                }
                _ => {}
            }
        }
    }
}
