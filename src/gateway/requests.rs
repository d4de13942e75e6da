//! Requests: one message from outside, and all the work below it.

use axum::{
    extract::{Path, Query, State},
    http::StatusCode,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    ApiError, Gateway, Json, OPERATOR, Result, agents,
    extract::{self, JsonBody},
    files::FileView,
    outages::WaitingOnView,
    rooms::ChatView,
    route::{Routes, routes},
    tasks::{self, TaskView},
    usage::{AgentSpend, SpendView},
};
use crate::{
    domain::*,
    ledger::{self, Receipt},
    store::{
        Store,
        tables::{MESSAGES, OPEN_REQUESTS, REQUESTS},
    },
};

pub(super) const ROUTES: Routes = routes![list_requests, ask, show_request, cancel_request];

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestView {
    pub id: RequestId,
    /// The start of what was asked.
    pub title: String,
    pub sender: String,
    pub chat: ChatView,
    /// Who answers it.
    pub agent_id: AgentId,
    pub session_key: SessionKey,
    pub rehearsal: bool,
    /// Null while it is open.
    pub ending: Option<Ending>,
    /// What its own agent waits for. Each task has its own.
    pub waiting_on: Option<WaitingOnView>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    /// Of all its work.
    pub usage: SpendView,
    pub usage_by_agent: Vec<AgentSpend>,
    /// The artifacts that go out with its answer.
    pub files: Vec<FileView>,
}

impl From<Request> for RequestView {
    fn from(request: Request) -> Self {
        Self {
            usage: request.total().into(),
            id: request.id,
            title: request.title,
            sender: request.origin.sender.name,
            chat: request.origin.address.into(),
            agent_id: request.agent,
            session_key: request.session,
            rehearsal: request.origin.rehearsal,
            ending: request.outcome.as_ref().map(|outcome| outcome.ending),
            waiting_on: request.waiting_on.map(Into::into),
            created_at: request.created,
            ended_at: request.outcome.map(|outcome| outcome.at),
            usage_by_agent: AgentSpend::all(request.spend),
            files: FileView::all(request.files),
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RequestTree {
    #[serde(flatten)]
    pub request: RequestView,
    /// The message that answered it, or that says what went wrong.
    pub answer: Option<String>,
    /// Oldest first. `parentId` makes them a tree.
    pub tasks: Vec<TaskView>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    /// A question that repeats an id in its conversation is handled once, and gets the same answer.
    pub id: Option<String>,
    pub text: String,
    pub agent_id: Option<AgentId>,
    /// Questions that name the same conversation share a history. Without it, the question stands alone.
    pub conversation: Option<String>,
    /// Uploads.
    #[serde(default)]
    pub files: Vec<FileView>,
    /// Have the stand-in answer, not a model.
    #[serde(default)]
    pub rehearsal: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FinalAnswer {
    /// Null if the runtime answered by itself, as it does a command.
    pub request_id: Option<RequestId>,
    pub ending: Ending,
    /// The answer, or what went wrong.
    pub text: String,
    pub files: Vec<FileView>,
    /// Of all its work.
    pub usage: SpendView,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct RequestPage {
    limit: Option<usize>,
    /// The last id of the page before.
    before: Option<RequestId>,
    /// Only requests of this room that have not ended.
    room: Option<String>,
}

/// Lists requests, newest first.
#[utoipa::path(get, path = "/api/v1/requests", params(RequestPage), responses((status = 200, body = [RequestView])))]
async fn list_requests(
    State(gateway): State<Gateway>,
    Query(page): Query<RequestPage>,
) -> Result<Json<Vec<RequestView>>> {
    let (before, limit) = (
        page.before.unwrap_or(RequestId(u64::MAX)),
        extract::page_size(page.limit, 100),
    );
    let requests = gateway.read_history(|store| match &page.room {
        Some(room) => {
            let open = OPEN_REQUESTS
                .scan(&Address::room(room))
                .before(&before)
                .reverse()
                .limit(limit)
                .read(store)?;
            open.iter().map(|id| Ok(REQUESTS.need(store, id)?)).collect()
        }
        None => Ok(REQUESTS.scan(&()).before(&before).reverse().limit(limit).read(store)?),
    });
    let requests: Vec<Request> = requests.await?;
    Ok(Json(requests.into_iter().map(Into::into).collect()))
}

/// Shows a request with its tasks.
#[utoipa::path(get, path = "/api/v1/requests/{id}", params(("id" = RequestId, Path)),
    responses((status = 200, body = RequestTree)))]
async fn show_request(State(gateway): State<Gateway>, Path(id): Path<RequestId>) -> Result<Json<RequestTree>> {
    gateway.read_history(|store| tree(store, id)).await.map(Json)
}

/// Stops a request and every task below it. Its chat is told.
#[utoipa::path(post, path = "/api/v1/requests/{id}/cancel", params(("id" = RequestId, Path)),
    responses((status = 200, body = RequestTree), (status = 409, description = "It has already ended.")))]
async fn cancel_request(State(gateway): State<Gateway>, Path(id): Path<RequestId>) -> Result<Json<RequestTree>> {
    gateway
        .steer(move |txn| ledger::requests::cancel_request(txn, id, OPERATOR))
        .await?;
    gateway.read(|store| tree(store, id)).await.map(Json)
}

/// Asks the team, and waits for the final answer.
#[utoipa::path(post, path = "/api/v1/requests", request_body = Question,
    responses((status = 200, body = FinalAnswer)))]
async fn ask(State(gateway): State<Gateway>, JsonBody(question): JsonBody<Question>) -> Result<Json<FinalAnswer>> {
    let find = |id: AgentId| agents::find(&gateway.config(), id.as_str()).map(|agent| agent.id.clone());
    let inbound = Inbound {
        agent: question.agent_id.map(find).transpose()?,
        files: gateway.attachments(&question.files)?,
        rehearsal: question.rehearsal,
        ..from_caller(question.conversation.as_deref(), question.id, question.text)?
    };
    let receipt = gateway.receive(inbound).await?;
    gateway.final_answer(receipt).await.map(Json)
}

/// The message of a caller that waits for its answer.
pub(super) fn from_caller(conversation: Option<&str>, id: Option<String>, text: String) -> Result<Inbound> {
    let address = match (conversation, &id) {
        (Some(name), _) => Address::api(extract::name("a conversation's name", name)?),
        (None, Some(id)) => Address::one_off_for(id),
        (None, None) => Address::one_off(),
    };
    Ok(Inbound {
        id,
        ..Inbound::new(address, Sender::named("operator"), text)
    })
}

fn tree(store: &Store, id: RequestId) -> Result<RequestTree> {
    let request = REQUESTS
        .get(store, &id)?
        .ok_or_else(|| ApiError::not_found(format!("there is no request {id}")))?;
    let answer = last_word(store, &request)?.map(|message| message.text);
    Ok(RequestTree {
        request: request.into(),
        answer,
        tasks: tasks::of_request(store, id)?,
    })
}

fn last_word(store: &Store, request: &Request) -> Result<Option<ChatMessage>> {
    let Some(seq) = request.outcome.as_ref().and_then(|outcome| outcome.message) else {
        return Ok(None);
    };
    Ok(MESSAGES.get(store, &(request.origin.address.clone(), seq))?)
}

impl Gateway {
    /// Waits until all the work that a message started has ended.
    pub(super) async fn final_answer(&self, receipt: Receipt) -> Result<FinalAnswer> {
        let Some(id) = receipt.request else {
            let (text, usage) = (receipt.answer.unwrap_or_default(), Spend::default().into());
            return Ok(FinalAnswer {
                request_id: None,
                ending: Ending::Answered,
                text,
                files: Vec::new(),
                usage,
            });
        };
        let request = tokio::select! {
            biased;
            request = self.runtime.outcome(id) => request.map_err(|error| ApiError::from(error).spent())?,
            () = self.stopped.cancelled() => {
                let message = format!("the service has stopped. Request {id} is stored, and goes on at its next start");
                return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, message).spent());
            }
        };
        let ending = request
            .outcome
            .as_ref()
            .map_or(Ending::Stopped, |outcome| outcome.ending);
        // It was synced together with the outcome.
        let (text, files) = match last_word(self.store(), &request)? {
            Some(message) => (message.text, FileView::all(message.files)),
            None if ending == Ending::Stopped => (format!("request {id} was stopped"), Vec::new()),
            None => Default::default(),
        };
        Ok(FinalAnswer {
            request_id: Some(id),
            ending,
            text,
            files,
            usage: request.total().into(),
        })
    }
}
