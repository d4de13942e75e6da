//! Where messages went or would go, and why.

use std::{cmp::Reverse, collections::HashSet};

use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    ApiError, Gateway, Json, Result,
    extract::JsonBody,
    rooms::ChatView,
    route::{Routes, routes},
};
use crate::{
    config::Config,
    domain::*,
    routing::{self, Explanation, Trial},
    store::{
        Store,
        tables::{MESSAGES, REQUESTS},
    },
};

const RECENT: usize = 30;
/// How far back in a room its messages are looked for. Most of a room is replies and notices.
const LOOK_BACK: usize = RECENT * 10;
/// Of the bindings that do not match a recent message at all, this many are listed.
const MISSES: usize = 30;

pub(super) const ROUTES: Routes = routes![try_route, recent_routes];

/// Explains where a message would go, and sends none.
#[utoipa::path(post, path = "/api/v1/routing/try", request_body = Trial, responses((status = 200, body = Explanation)))]
async fn try_route(State(gateway): State<Gateway>, JsonBody(trial): JsonBody<Trial>) -> Json<Explanation> {
    let config = gateway.config();
    Json(routing::explain(&config, &trial.inbound(&config)))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct RoutedMessage {
    #[schema(value_type = String, format = DateTime)]
    at: Timestamp,
    chat: ChatView,
    chat_name: Option<String>,
    sender: String,
    preview: String,
    /// The agent, and the decision in words, when it came.
    agent_id: AgentId,
    admitted: bool,
    why: String,
    /// How the config in use now decides it.
    explanation: Explanation,
}

impl RoutedMessage {
    fn new(config: &Config, heard: RoutingRecord) -> Self {
        let RoutingRecord {
            at,
            address,
            place,
            sender,
            preview,
            mentioned,
            agent,
            admitted,
            why,
        } = heard;
        let inbound = Inbound {
            place,
            mentioned,
            ..Inbound::new(address, sender, preview)
        };
        let (mut explanation, mut misses) = (routing::explain(config, &inbound), 0);
        explanation.bindings.retain(|binding| {
            misses += usize::from(binding.tier.is_none());
            binding.tier.is_some() || misses <= MISSES
        });
        let Inbound {
            address,
            place,
            sender,
            text: preview,
            ..
        } = inbound;
        let (chat, chat_name) = (address.into(), place.name);
        Self {
            at,
            chat,
            chat_name,
            sender: sender.name,
            preview,
            agent_id: agent,
            admitted,
            why,
            explanation,
        }
    }
}

/// Lists the latest messages from chat platforms, refused ones too, and from rooms. Newest first.
#[utoipa::path(get, path = "/api/v1/routing/recent", responses((status = 200, body = [RoutedMessage])))]
async fn recent_routes(State(gateway): State<Gateway>) -> Result<Json<Vec<RoutedMessage>>> {
    let config = gateway.config();
    let mut heard = config.home.routing_records().map_err(ApiError::internal)?;
    heard.extend(gateway.read(said_in_rooms).await?);
    heard.sort_by_key(|record| Reverse(record.at));
    Ok(Json(
        heard
            .into_iter()
            .take(RECENT)
            .map(|heard| RoutedMessage::new(&config, heard))
            .collect(),
    ))
}

/// The messages of rooms that opened the latest requests.
fn said_in_rooms(store: &Store) -> Result<Vec<RoutingRecord>> {
    let requests = REQUESTS.scan(&()).reverse().limit(RECENT).read(store)?;
    let rooms: HashSet<_> = requests
        .iter()
        .map(|it| &it.origin.address)
        .filter(|it| it.channel == WEB)
        .collect();
    let mut heard = Vec::new();
    for room in rooms {
        let messages = MESSAGES.scan(room).reverse().limit(LOOK_BACK).read(store)?;
        heard.extend(
            messages
                .into_iter()
                .filter(|it| it.kind == MessageKind::User)
                .filter_map(|message| {
                    let request = requests.iter().find(|request| Some(request.id) == message.request)?;
                    Some(RoutingRecord {
                        at: message.at,
                        address: room.clone(),
                        place: Place::default(),
                        sender: request.origin.sender.clone(),
                        preview: text::one_line(&message.text, 200),
                        mentioned: true,
                        agent: request.agent.clone(),
                        admitted: true,
                        why: "rooms admit every operator".into(),
                    })
                }),
        );
    }
    Ok(heard)
}
