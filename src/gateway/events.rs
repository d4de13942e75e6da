//! Server-sent events. Numbered ones come from the store, so a reader that fell behind or lost its connection misses
//! none. Deltas are live only.

use axum::{
    extract::{Query, State},
    http::HeaderMap,
    response::sse::{self, KeepAlive, Sse},
};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::Receiver;
use utoipa::{IntoParams, ToSchema};

use super::{
    ApiError, Gateway, Result,
    approvals::ApprovalView,
    requests::RequestView,
    rooms::{ChatView, MessageView},
    route::{Routes, routes},
    sessions::SessionView,
    tasks::TaskView,
};
use crate::{
    domain::*,
    store::{
        Store,
        tables::{COUNTERS, EVENTS, MESSAGES, QUESTIONS, REQUESTS, SESSIONS, TASKS},
    },
};

/// Events read from the store at a time.
const PAGE: usize = 128;

pub(super) const ROUTES: Routes = routes![follow_events];

/// An event's data. Each shows its subject as it is when the event is sent.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum EventView {
    /// The first event of a stream.
    Ready {
        /// The events that were asked for are no longer kept: read the lists anew.
        gap: bool,
    },
    Message {
        chat: ChatView,
        message: MessageView,
    },
    Task {
        task: Box<TaskView>,
    },
    /// A request has ended.
    Request {
        request: Box<RequestView>,
    },
    /// A turn has ended, or the session was reset.
    Session {
        session: SessionView,
    },
    Approval {
        approval: ApprovalView,
    },
    Delta {
        delta: DeltaView,
    },
}

/// Part of a reply that is still being written. The `message` that follows replaces it.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeltaView {
    pub chat: ChatView,
    pub agent_id: AgentId,
    pub request_id: RequestId,
    /// Null withdraws what was streamed so far: the call failed, or its text was not an answer.
    pub text: Option<String>,
}

impl EventView {
    /// The event's view and its chat, unless retention has taken its subject.
    fn of(store: &Store, event: Event) -> Result<Option<(Address, Self)>> {
        Ok(match event {
            Event::Message(chat, seq) => MESSAGES.get(store, &(chat.clone(), seq))?.map(|message| {
                (
                    chat.clone(),
                    Self::Message {
                        chat: chat.into(),
                        message: message.into(),
                    },
                )
            }),
            Event::Task(id) => {
                let Some(task) = TASKS.get(store, &id)? else {
                    return Ok(None);
                };
                REQUESTS.get(store, &task.request)?.map(|it| {
                    (
                        it.origin.address,
                        Self::Task {
                            task: Box::new(task.into()),
                        },
                    )
                })
            }
            Event::Request(id) => REQUESTS.get(store, &id)?.map(|request| {
                (
                    request.origin.address.clone(),
                    Self::Request {
                        request: Box::new(request.into()),
                    },
                )
            }),
            Event::Session(key) => SESSIONS
                .get(store, &key)?
                .map(|it| (it.chat.clone(), Self::Session { session: it.into() })),
            Event::Question(id) => QUESTIONS
                .get(store, &id)?
                .map(|it| (it.chat.clone(), Self::Approval { approval: it.into() })),
        })
    }

    fn frame(&self, id: Option<u64>) -> Result<sse::Event> {
        let name = match self {
            Self::Ready { .. } => "ready",
            Self::Message { .. } => "message",
            Self::Task { .. } => "task",
            Self::Request { .. } => "request",
            Self::Session { .. } => "session",
            Self::Approval { .. } => "approval",
            Self::Delta { .. } => "delta",
        };
        let frame = id
            .into_iter()
            .fold(sse::Event::default(), |frame, id| frame.id(id.to_string()));
        Ok(frame
            .event(name)
            .data(serde_json::to_string(self).map_err(ApiError::internal)?))
    }
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EventFilter {
    /// Start after this event; 0 for all that are kept. The header `Last-Event-ID` wins. Without either, start now.
    pub after: Option<u64>,
    /// Only this room's events.
    pub room: Option<String>,
}

/// Streams what happens. An event's name is its data's `type`.
#[utoipa::path(get, path = "/api/v1/events", params(EventFilter),
    responses((status = 200, body = EventView, content_type = "text/event-stream")))]
async fn follow_events(
    State(gateway): State<Gateway>,
    Query(filter): Query<EventFilter>,
    headers: HeaderMap,
) -> Result<Sse<impl Stream<Item = Result<sse::Event>>>> {
    let resumed = headers.get("last-event-id").map(|id| {
        let id = id.to_str().ok().and_then(|id| id.parse().ok());
        id.ok_or_else(|| ApiError::invalid("Last-Event-ID must be the number of an event"))
    });
    let after = resumed.transpose()?.or(filter.after);
    let (news, deltas) = (gateway.runtime.events(), gateway.runtime.deltas());
    let (cursor, gap) = gateway.read(|store| start(store, after)).await?;
    let closing = gateway.closing.clone().cancelled_owned();
    let room = filter.room.as_deref().map(Address::room);
    let feed = Feed {
        gateway,
        room,
        cursor,
        behind: true,
        news,
        deltas,
    };
    let frames = stream::try_unfold(feed, async |mut feed| {
        let frames = feed.next().await?;
        Ok::<_, ApiError>(Some((stream::iter(frames).map(Ok), feed)))
    });
    let ready = stream::iter([EventView::Ready { gap }.frame(Some(cursor))]);
    Ok(Sse::new(ready.chain(frames.try_flatten()).take_until(closing)).keep_alive(KeepAlive::default()))
}

/// The event to start after, and whether any that were asked for are gone.
fn start(store: &Store, after: Option<u64>) -> Result<(u64, bool)> {
    let last = COUNTERS.get(store, &())?.unwrap_or_default().event;
    let forgotten = EVENTS.scan(&()).first(store)?.map_or(last, |(id, _)| id - 1);
    let wanted = after.unwrap_or(last);
    let cursor = wanted.max(forgotten).min(last);
    Ok((cursor, cursor != wanted))
}

struct Feed {
    gateway: Gateway,
    room: Option<Address>,
    /// The last event that was looked at.
    cursor: u64,
    /// The store may hold events after the cursor.
    behind: bool,
    news: Receiver<(u64, Event)>,
    deltas: Receiver<Delta>,
}

impl Feed {
    async fn next(&mut self) -> Result<Vec<sse::Event>> {
        while !self.behind {
            tokio::select! {
                biased;
                // A reader that lags loses deltas, which the whole message then makes good.
                delta = self.deltas.recv() => if let Some(frame) = delta.ok().and_then(|delta| self.delta(delta)) {
                    return Ok(vec![frame?]);
                },
                news = self.news.recv() => self.behind = news.map_or(true, |(id, _)| id > self.cursor),
            }
        }
        let page = EVENTS.scan(&()).after(&self.cursor).limit(PAGE);
        let gateway = self.gateway.clone();
        let stored = gateway.read(|store| {
            let events = page.read(store)?;
            self.behind = events.len() == PAGE;
            // A reply's deltas were sent before it was stored, and must not trail after it.
            let mut frames = self.waiting_deltas()?;
            for (id, event) in events {
                self.cursor = id;
                if matches!(&event, Event::Message(chat, _) if !self.wants(chat)) {
                    continue;
                }
                if let Some((_, view)) = EventView::of(store, event)?.filter(|(chat, _)| self.wants(chat)) {
                    frames.push(view.frame(Some(id))?);
                }
            }
            Ok(frames)
        });
        stored.await
    }

    fn waiting_deltas(&mut self) -> Result<Vec<sse::Event>> {
        let waiting: Vec<Delta> = (0..self.deltas.len())
            .filter_map(|_| self.deltas.try_recv().ok())
            .collect();
        waiting.into_iter().filter_map(|delta| self.delta(delta)).collect()
    }

    fn delta(
        &self,
        Delta {
            chat,
            agent,
            request,
            text,
        }: Delta,
    ) -> Option<Result<sse::Event>> {
        self.wants(&chat).then(|| {
            let delta = DeltaView {
                chat: chat.into(),
                agent_id: agent,
                request_id: request,
                text,
            };
            EventView::Delta { delta }.frame(None)
        })
    }

    fn wants(&self, chat: &Address) -> bool {
        self.room.as_ref().is_none_or(|room| room == chat)
    }
}
