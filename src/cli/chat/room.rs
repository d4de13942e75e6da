//! One room, through the API.

use serde_json::json;

use crate::{
    cli::{
        Result, artifacts,
        client::{Client, segment, with_query},
        events::Events,
    },
    config::Home,
    gateway::{
        events::EventFilter,
        rooms::{Accepted, MessageView, NewMessage},
        status::StatusView,
        tasks::{TaskFilter, TaskView},
    },
};

/// What people type to leave. It is never sent to the room.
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
            .post(
                &self.log(),
                &NewMessage {
                    sender,
                    text,
                    rehearsal: self.rehearse,
                    ..NewMessage::default()
                },
            )
            .await
    }

    pub async fn latest(&self, limit: usize) -> Result<Vec<MessageView>> {
        self.api.get(&with_query(&self.log(), &json!({"limit": limit}))?).await
    }

    pub async fn open_tasks(&self) -> Result<Vec<TaskView>> {
        let filter = TaskFilter {
            room: Some(self.name.clone()),
            ..TaskFilter::default()
        };
        self.api.get(&with_query("/api/v1/tasks", &filter)?).await
    }

    /// Where a message's files are.
    pub async fn files(&self, message: &MessageView) -> Result<Vec<String>> {
        artifacts::locate(&self.api, &self.home, &message.files).await
    }

    /// The room's events after the one given, or from now on.
    pub async fn events(&self, after: Option<u64>) -> Result<Events> {
        Events::open(
            &self.api,
            EventFilter {
                after,
                room: Some(self.name.clone()),
            },
        )
        .await
    }

    fn log(&self) -> String {
        format!("/api/v1/rooms/{}/messages", segment(&self.name))
    }
}
