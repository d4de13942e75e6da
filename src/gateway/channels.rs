//! Chat accounts, and the strangers who ask to be let in.

use axum::extract::{Path, State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Gateway, Json, Result,
    extract::JsonBody,
    route::{Routes, routes},
};
use crate::{
    config::channel_name,
    domain::{Pairing, Timestamp},
    ledger::{self, pending_pairings},
    runtime::ChannelStatus,
    store::tables::PAIRED,
};

pub(super) const ROUTES: Routes = routes![
    show_channels,
    restart_account,
    list_pairings,
    approve_pairing,
    revoke_pairing
];

/// Shows each account's health, and the messages that wait, were refused or are uncertain.
#[utoipa::path(get, path = "/api/v1/channels", responses((status = 200, body = ChannelStatus)))]
async fn show_channels(State(gateway): State<Gateway>) -> Result<Json<ChannelStatus>> {
    Ok(Json(gateway.runtime.channel_status()?))
}

/// Drops an account's connection and makes a new one.
#[utoipa::path(post, path = "/api/v1/channels/{channel}/{account}/restart",
    params(("channel" = String, Path), ("account" = String, Path)),
    responses((status = 200, body = ChannelStatus), (status = 404, description = "No such account is running.")))]
async fn restart_account(
    State(gateway): State<Gateway>,
    Path((channel, account)): Path<(String, String)>,
) -> Result<Json<ChannelStatus>> {
    gateway
        .runtime
        .restart_account(&channel_name(&channel), &account.to_lowercase())?;
    show_channels(State(gateway)).await
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PairingView {
    pub channel: String,
    pub account_id: String,
    pub sender_id: String,
    pub sender_name: String,
    /// Null once it is approved.
    pub code: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub asked_at: Timestamp,
}

impl PairingView {
    fn new(pairing: Pairing, waits: bool) -> Self {
        Self {
            channel: pairing.chat.channel,
            account_id: pairing.chat.account,
            sender_id: pairing.chat.peer,
            sender_name: pairing.sender.name,
            code: waits.then_some(pairing.code),
            asked_at: pairing.asked,
        }
    }
}

/// Lists the people who wait with a code, then those who were approved.
#[utoipa::path(get, path = "/api/v1/pairing", responses((status = 200, body = [PairingView])))]
async fn list_pairings(State(gateway): State<Gateway>) -> Result<Json<Vec<PairingView>>> {
    let all = gateway.read(|store| {
        let waiting = pending_pairings(store, Timestamp::now())?
            .into_iter()
            .map(|it| PairingView::new(it, true));
        Ok(waiting
            .chain(
                PAIRED
                    .scan(&())
                    .read(store)?
                    .into_iter()
                    .map(|it| PairingView::new(it, false)),
            )
            .collect())
    });
    all.await.map(Json)
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ApprovePairing {
    pub channel: Option<String>,
    pub code: String,
}

/// Admits the direct chat of the person who was given the code.
#[utoipa::path(post, path = "/api/v1/pairing/approve", request_body = ApprovePairing,
    responses((status = 200, body = PairingView), (status = 404, description = "The code is wrong, used or too old.")))]
async fn approve_pairing(
    State(gateway): State<Gateway>,
    JsonBody(body): JsonBody<ApprovePairing>,
) -> Result<Json<PairingView>> {
    let channel = body.channel.as_deref().map(channel_name);
    let pairing = gateway
        .steer(move |txn| ledger::chats::pairing::approve_pairing(txn, channel.as_deref(), &body.code))
        .await?;
    Ok(Json(PairingView::new(pairing, false)))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevokePairing {
    pub channel: String,
    pub sender_id: String,
}

/// Takes back a person's approval, on every account of the channel.
#[utoipa::path(post, path = "/api/v1/pairing/revoke", request_body = RevokePairing,
    responses((status = 200, body = [PairingView]), (status = 404, description = "That person is not paired.")))]
async fn revoke_pairing(
    State(gateway): State<Gateway>,
    JsonBody(body): JsonBody<RevokePairing>,
) -> Result<Json<Vec<PairingView>>> {
    let revoked = gateway
        .steer(move |txn| ledger::chats::pairing::revoke_pairing(txn, &channel_name(&body.channel), &body.sender_id))
        .await?;
    Ok(Json(
        revoked
            .into_iter()
            .map(|pairing| PairingView::new(pairing, false))
            .collect(),
    ))
}
