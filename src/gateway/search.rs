//! Search over the tasks, requests and messages of every chat.

use std::sync::Arc;

use axum::{
    extract::{Query, State},
    http::StatusCode,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    ApiError, Gateway, Json, Result,
    files::FileView,
    rooms::ChatView,
    route::{Routes, routes},
};
use crate::{
    domain::*,
    search::{self, Item, SearchError, Subject},
};

pub(super) const ROUTES: Routes = routes![search_history];

const USUAL_HITS: usize = 20;
const MAX_HITS: usize = 1000;
const EXCERPT_CHARS: usize = 300;

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SearchFilter {
    /// The words, all of which a hit holds.
    pub q: String,
    pub limit: Option<usize>,
    /// The `cursor` of the last hit of the page before.
    pub before: Option<u64>,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HitKind {
    Task,
    /// The message that asked for something.
    Request,
    Message,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct HitView {
    pub kind: HitKind,
    /// The task's id, or else the request's. Null for a chat command and its answer.
    pub id: Option<String>,
    pub request_id: Option<RequestId>,
    pub chat: ChatView,
    /// A message's place in its chat.
    pub seq: Option<u64>,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// Who wrote the message, or asked for the task.
    pub sender: String,
    /// Who was asked.
    pub agent_id: Option<AgentId>,
    /// A task's.
    pub state: Option<TaskState>,
    /// The part around the words, on one line.
    pub text: String,
    pub files: Vec<FileView>,
    /// For `before`.
    pub cursor: String,
}

impl HitView {
    fn of(item: Item, query: &search::Query) -> Self {
        let request = item.request.map(|id| id.to_string());
        let (kind, id, seq, state) = match item.subject {
            Subject::Task { id, state, .. } => (HitKind::Task, Some(id.to_string()), None, Some(state)),
            Subject::Message {
                seq,
                kind: MessageKind::User,
            } if request.is_some() => (HitKind::Request, request, Some(seq), None),
            Subject::Message { seq, .. } => (HitKind::Message, request, Some(seq), None),
        };
        Self {
            text: query.excerpt(&item.words(), EXCERPT_CHARS),
            cursor: item.order().to_string(),
            request_id: item.request,
            chat: item.chat.into(),
            at: item.at,
            sender: item.from,
            agent_id: item.to,
            files: FileView::all(item.files),
            kind,
            id,
            seq,
            state,
        }
    }
}

/// Finds the tasks, requests and messages that hold all the words, archived ones too, newest first.
#[utoipa::path(get, path = "/api/v1/search", params(SearchFilter), responses((status = 200, body = [HitView])))]
async fn search_history(
    State(gateway): State<Gateway>,
    Query(filter): Query<SearchFilter>,
) -> Result<Json<Vec<HitView>>> {
    let query = Arc::new(search::Query::new(&filter.q));
    if query.terms().is_empty() {
        return Err(ApiError::invalid(
            "there is nothing to search for: give a word or a number",
        ));
    }
    let limit = filter.limit.unwrap_or(USUAL_HITS).min(MAX_HITS);
    let items = gateway
        .runtime
        .search()
        .all(query.clone(), filter.before, limit)
        .await
        .map_err(|error| match error {
            SearchError::NoRoom => ApiError::new(StatusCode::INSUFFICIENT_STORAGE, error),
            SearchError::Stopping => ApiError::new(StatusCode::SERVICE_UNAVAILABLE, error),
            _ => ApiError::internal(error),
        })?;
    let views = move || items.into_iter().map(|item| HitView::of(item, &query)).collect();
    let hits = tokio::task::spawn_blocking(views).await.map_err(ApiError::internal)?;
    gateway.read(|_| Ok(Json(hits))).await
}
