//! Sessions and their transcripts.

use axum::extract::{Path, Query, State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    ApiError, Gateway, Json, Result, extract,
    files::FileView,
    rooms::{ChatView, LogPage},
    route::{Routes, routes},
};
use crate::{
    domain::*,
    store::{
        Store,
        tables::{JOURNAL, SESSIONS},
    },
};

pub(super) const ROUTES: Routes = routes![list_sessions, show_session, show_transcript];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SessionState {
    Idle,
    /// It has a turn to run.
    Working,
    /// For its tasks or for an operator.
    Waiting,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionView {
    pub key: SessionKey,
    pub agent_id: AgentId,
    pub state: SessionState,
    /// The chat that it was opened for.
    pub chat: ChatView,
    /// The session whose task opened it. Null for one that people talk to.
    pub owner_key: Option<SessionKey>,
    pub rehearsal: bool,
    /// The `seq` of its transcript's last entry.
    pub entries: u64,
    /// Messages that wait for their turn.
    pub queued: u32,
    /// Tasks whose results it has yet to be given.
    pub awaits: Vec<TaskId>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
}

impl From<Session> for SessionView {
    fn from(session: Session) -> Self {
        let state = match &session.turn {
            Some(turn) if turn.ticket.is_some() => SessionState::Working,
            None if session.pending.is_empty() => SessionState::Idle,
            _ => SessionState::Waiting,
        };
        Self {
            key: session.key,
            agent_id: session.agent,
            state,
            chat: session.chat.into(),
            owner_key: session.owner,
            rehearsal: session.rehearsal,
            entries: session.entries,
            queued: session.queued,
            awaits: session.pending.iter().map(|pending| pending.task).collect(),
            created_at: session.created,
            updated_at: session.updated,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    /// What a person, a requester or the runtime said to the agent.
    Input,
    Reply,
    /// What a tool gave back.
    Result,
    /// What models see in place of older entries, or of a picture.
    Summary,
    /// `/new`.
    Reset,
}

/// One step of a transcript. A model's reasoning is never shown.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EntryView {
    pub seq: u64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub request_id: Option<RequestId>,
    pub kind: EntryKind,
    pub text: String,
    /// Of an input, or a result's pictures.
    pub files: Vec<FileView>,
    /// Of a reply.
    pub model: Option<String>,
    /// Of a reply.
    pub calls: Vec<CallView>,
    /// Of a result.
    pub tool: Option<String>,
    /// Of a result.
    pub call_id: Option<String>,
    pub is_error: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CallView {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
}

impl From<Entry> for EntryView {
    fn from(entry: Entry) -> Self {
        let plain = |kind, text| Self {
            seq: entry.seq,
            at: entry.at,
            request_id: entry.request,
            kind,
            text,
            files: Vec::new(),
            model: None,
            calls: Vec::new(),
            tool: None,
            call_id: None,
            is_error: false,
        };
        match entry.body {
            Body::Input(Input { text, files, .. }) => Self {
                files: FileView::all(files.into_iter().map(|it| it.file)),
                ..plain(EntryKind::Input, text)
            },
            Body::Reply(reply) => {
                let calls = reply
                    .calls
                    .into_iter()
                    .map(|ToolCall { id, name, arguments }| CallView { id, name, arguments });
                Self {
                    model: Some(reply.model),
                    calls: calls.collect(),
                    ..plain(EntryKind::Reply, reply.text)
                }
            }
            Body::Result(ToolResult {
                call_id,
                name,
                text,
                is_error,
                pictures,
            }) => {
                let files = FileView::all(pictures);
                Self {
                    tool: Some(name),
                    call_id: Some(call_id),
                    is_error,
                    files,
                    ..plain(EntryKind::Result, text)
                }
            }
            Body::Summary(text) => plain(EntryKind::Summary, text),
            Body::Picture(note) => Self {
                model: Some(note.model),
                is_error: note.failed,
                ..plain(EntryKind::Summary, note.text)
            },
            Body::Reset => plain(EntryKind::Reset, String::new()),
        }
    }
}

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SessionFilter {
    /// Only this agent's sessions.
    pub agent: Option<AgentId>,
    /// The last key of the page before.
    pub after: Option<SessionKey>,
    pub limit: Option<usize>,
}

/// Lists sessions by key.
#[utoipa::path(get, path = "/api/v1/sessions", params(SessionFilter), responses((status = 200, body = [SessionView])))]
async fn list_sessions(
    State(gateway): State<Gateway>,
    Query(filter): Query<SessionFilter>,
) -> Result<Json<Vec<SessionView>>> {
    let mut scan = SESSIONS.scan(&()).limit(extract::page_size(filter.limit, 100));
    if let Some(agent) = &filter.agent {
        // Every key that starts `agent:<id>:` lies between these two.
        scan = scan
            .from(&format!("agent:{agent}:\0"))
            .before(&format!("agent:{agent};"));
    }
    if let Some(key) = filter
        .after
        .filter(|key| filter.agent.is_none_or(|agent| agent == key.agent()))
    {
        scan = scan.after(&key);
    }
    Ok(Json(
        gateway
            .read(|store| Ok(scan.read(store)?))
            .await?
            .into_iter()
            .map(Into::into)
            .collect(),
    ))
}

fn find(store: &Store, key: &SessionKey) -> Result<Session> {
    let missing = || ApiError::not_found(format!("there is no session \"{}\"", text::clip(key.as_str(), 200)));
    SESSIONS.get(store, key)?.ok_or_else(missing)
}

/// Shows a session.
#[utoipa::path(get, path = "/api/v1/sessions/{key}", params(("key" = SessionKey, Path)),
    responses((status = 200, body = SessionView)))]
async fn show_session(State(gateway): State<Gateway>, Path(key): Path<SessionKey>) -> Result<Json<SessionView>> {
    Ok(Json(gateway.read_history(|store| find(store, &key)).await?.into()))
}

/// Gives a session's transcript, oldest first. It holds what compaction and `/new` keep from models, too.
#[utoipa::path(get, path = "/api/v1/sessions/{key}/transcript", params(("key" = SessionKey, Path), LogPage),
    responses((status = 200, body = [EntryView])))]
async fn show_transcript(
    State(gateway): State<Gateway>,
    Path(key): Path<SessionKey>,
    Query(page): Query<LogPage>,
) -> Result<Json<Vec<EntryView>>> {
    let session = gateway.read_history(|store| find(store, &key)).await?;
    let entries = page
        .read(&gateway, JOURNAL.scan(&session.number), session.entries)
        .await?;
    Ok(Json(entries.into_iter().map(Into::into).collect()))
}
