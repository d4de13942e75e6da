//! Rooms: the groups of the built-in channel.

use axum::{
    extract::{Path, Query, State},
    http::StatusCode,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use utoipa::{IntoParams, ToSchema};

use super::{
    ApiError, Gateway, Json, Result,
    extract::{self, JsonBody},
    files::FileView,
    route::{Routes, routes},
};
use crate::{
    domain::*,
    ledger::Receipt,
    routing::{self, Admission},
    store::{
        Scan,
        tables::{CHATS, MESSAGES},
    },
};

pub(super) const ROUTES: Routes = routes![list_rooms, list_messages, post_message];

/// Where something was said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ChatView {
    /// `web` for a room, `api` for a caller that waits for its answer.
    pub channel: String,
    pub account: String,
    pub kind: PeerKind,
    /// The room's name, or the platform's id of the chat.
    pub peer: String,
    pub thread: Option<String>,
}

impl From<Address> for ChatView {
    fn from(
        Address {
            channel,
            account,
            kind,
            peer,
            thread,
        }: Address,
    ) -> Self {
        Self {
            channel,
            account,
            kind,
            peer,
            thread,
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RoomView {
    pub name: String,
    /// The `seq` of its last message.
    pub messages: u64,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
    /// The agent that `/agent` chose.
    pub agent_id: Option<AgentId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct MessageView {
    pub seq: u64,
    pub kind: MessageKind,
    pub sender: String,
    pub text: String,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub files: Vec<FileView>,
    pub request_id: Option<RequestId>,
    /// The task that a notice is about.
    pub task_id: Option<TaskId>,
    /// A notice of how work is going, which the next one outdates.
    pub progress: bool,
}

impl From<ChatMessage> for MessageView {
    fn from(message: ChatMessage) -> Self {
        Self {
            seq: message.seq,
            kind: message.kind,
            sender: message.sender,
            text: message.text,
            at: message.at,
            files: FileView::all(message.files),
            request_id: message.request,
            task_id: message.task,
            progress: message.progress,
        }
    }
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct NewMessage {
    /// A message that repeats an id in its room is handled once.
    pub id: Option<String>,
    pub sender: String,
    pub text: String,
    /// The `seq` of the message that it replies to. A reply to a question answers it, and one to a task's progress
    /// notice steers that task.
    #[serde(rename = "replyTo", default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<u64>,
    /// Uploads.
    #[serde(default)]
    pub files: Vec<FileView>,
    /// Have the stand-in answer, not a model.
    #[serde(default)]
    pub rehearsal: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
    pub seq: Option<u64>,
    /// The work that it started. A command such as `/tasks` starts none.
    pub request_id: Option<RequestId>,
    /// What the runtime answered in place of starting work. It is in the room too.
    pub answer: Option<String>,
    /// Its id had been handled before.
    pub repeat: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct RoomPage {
    /// The last name of the page before.
    after: Option<String>,
    limit: Option<usize>,
}

/// Lists rooms by name.
#[utoipa::path(get, path = "/api/v1/rooms", params(RoomPage), responses((status = 200, body = [RoomView])))]
async fn list_rooms(State(gateway): State<Gateway>, Query(page): Query<RoomPage>) -> Result<Json<Vec<RoomView>>> {
    let Address {
        channel, account, kind, ..
    } = Address::room("");
    let mut scan = CHATS
        .scan(&(channel, account, kind.to_string()))
        .limit(extract::page_size(page.limit, 1000));
    if let Some(name) = &page.after {
        scan = scan.after(name);
    }
    let view = |chat: Chat| RoomView {
        name: chat.address.peer,
        messages: chat.messages,
        updated_at: chat.updated,
        agent_id: chat.agent,
    };
    gateway
        .read(|store| Ok(Json(scan.read(store)?.into_iter().map(view).collect())))
        .await
}

/// A page of a log, oldest first.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct LogPage {
    /// Start after this `seq`. Without it, the page is the latest.
    pub after: Option<u64>,
    /// End before this `seq`.
    pub before: Option<u64>,
    pub limit: Option<usize>,
}

impl LogPage {
    /// Reads a log whose rows are numbered from 1 to `last`. The archive is opened only if the store lacks some.
    pub(super) async fn read<V>(&self, gateway: &Gateway, scan: Scan<V>, last: u64) -> Result<Vec<V>>
    where
        V: DeserializeOwned + Clone + Send + 'static,
    {
        let size = extract::page_size(self.limit, 1000) as u64;
        let last = last.min(self.before.unwrap_or(u64::MAX).saturating_sub(1));
        let after = self.after.unwrap_or(last.saturating_sub(size)).min(last);
        let count = size.min(last - after);
        let scan = scan.after(&after).before(&(after + count + 1));
        let rows = gateway.read(|store| Ok(scan.clone().read(store)?)).await?;
        if rows.len() as u64 == count {
            Ok(rows)
        } else {
            gateway.read_history(|store| Ok(scan.read(store)?)).await
        }
    }
}

/// Lists a room's messages, oldest first.
#[utoipa::path(get, path = "/api/v1/rooms/{room}/messages", params(("room" = String, Path), LogPage),
    responses((status = 200, body = [MessageView])))]
async fn list_messages(
    State(gateway): State<Gateway>,
    Path(room): Path<String>,
    Query(page): Query<LogPage>,
) -> Result<Json<Vec<MessageView>>> {
    let room = Address::room(&room);
    let last = CHATS.get(gateway.store(), &room)?.map_or(0, |chat| chat.messages);
    let messages = page.read(&gateway, MESSAGES.scan(&room), last).await?;
    Ok(Json(messages.into_iter().map(Into::into).collect()))
}

/// Says something in a room, which is made on first use. The answer comes once the message is on disk.
#[utoipa::path(post, path = "/api/v1/rooms/{room}/messages", params(("room" = String, Path)),
    request_body = NewMessage, responses((status = 202, body = Accepted)))]
async fn post_message(
    State(gateway): State<Gateway>,
    Path(room): Path<String>,
    JsonBody(message): JsonBody<NewMessage>,
) -> Result<(StatusCode, Json<Accepted>)> {
    let address = Address::room(extract::name("a room's name", &room)?);
    let sender = Sender::named(extract::name("sender", &message.sender)?);
    let replied_to = message
        .reply_to
        .map(|seq| MESSAGES.get(gateway.store(), &(address.clone(), seq)));
    let quoted = replied_to
        .transpose()?
        .flatten()
        .map(|it| format!("{}: {}", it.sender, it.text));
    let inbound = Inbound {
        quoted,
        id: message.id,
        reply_to: message.reply_to.map(|seq| seq.to_string()),
        files: gateway.attachments(&message.files)?,
        rehearsal: message.rehearsal,
        ..Inbound::new(address, sender, message.text)
    };
    let receipt = gateway.receive(inbound).await?;
    let accepted = Accepted {
        seq: receipt.seq,
        request_id: receipt.request,
        answer: receipt.answer,
        repeat: receipt.repeat,
    };
    Ok((StatusCode::ACCEPTED, Json(accepted)))
}

impl Gateway {
    /// Takes in a caller's message.
    pub(super) async fn receive(&self, inbound: Inbound) -> Result<Receipt> {
        inbound
            .id
            .iter()
            .try_for_each(|id| extract::name("a message's id", id).map(drop))?;
        if inbound.text.trim().is_empty() && inbound.files.is_empty() {
            return Err(ApiError::invalid("the message is empty: give it text or a file"));
        }
        // A platform's refused message is dropped in silence, but a caller can be told.
        if let Admission::Refused(why) = routing::route(&self.config(), &inbound).admission {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                format!("the message is not admitted: {why}"),
            ));
        }
        Ok(self.runtime.receive(inbound).await?)
    }
}
