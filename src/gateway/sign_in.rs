//! Links that sign a browser in. A link holds a code that works once and not for long, so one that stays behind in a
//! browser's history is worthless. The code follows the `#`, which browsers send to no server or proxy.

use std::collections::VecDeque;

use axum::{extract::State, http::StatusCode};
use jiff::SignedDuration;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use utoipa::ToSchema;

use super::{
    ApiError, Gateway, Json, Result,
    extract::JsonBody,
    presence::Presence,
    route::{Routes, routes},
};
use crate::domain::Timestamp;

const MINUTES: i64 = 15;
/// Unused codes that are kept. A further one ends the oldest.
const MAX_CODES: usize = 64;

pub(super) const ROUTES: Routes = routes![make_link];
pub(super) const PUBLIC: Routes = routes![sign_in];

/// The codes that were given out, each with the time at which it ends.
#[derive(Default)]
pub(super) struct Codes(Mutex<VecDeque<(String, Timestamp)>>);

impl Codes {
    fn take(&self, given: &str) -> bool {
        let mut codes = self.0.lock();
        let found = codes
            .iter()
            .position(|(code, _)| code.as_bytes().ct_eq(given.as_bytes()).into());
        found
            .and_then(|at| codes.remove(at))
            .is_some_and(|(_, ends)| Timestamp::now() < ends)
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SignInLink {
    pub url: String,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

impl SignInLink {
    pub const PATH: &str = "/api/v1/sign-in/links";

    /// For people to read. Whoever has the code can get the token, so only a terminal is shown it: any other output
    /// may be a log.
    pub fn describe(&self, on_terminal: bool) -> String {
        let url = &self.url;
        if on_terminal {
            format!("Console: {url} (signs in once, within {MINUTES} minutes; `clawcrew console` makes another)")
        } else {
            let page = url.split('#').next().unwrap_or_default();
            format!("Console: {page} (`clawcrew console` prints a link that signs you in)")
        }
    }
}

impl Gateway {
    pub fn sign_in_link(&self, presence: &Presence) -> SignInLink {
        let code = uuid::Uuid::new_v4().simple().to_string();
        let expires_at = Timestamp::now() + SignedDuration::from_mins(MINUTES);
        let link = SignInLink {
            url: format!("{}/#code={code}", presence.url()),
            expires_at,
        };
        let mut codes = self.codes.0.lock();
        if codes.len() == MAX_CODES {
            codes.pop_front();
        }
        codes.push_back((code, expires_at));
        link
    }
}

/// Makes a link that signs one browser in to the console.
#[utoipa::path(post, path = "/api/v1/sign-in/links",
    responses((status = 200, body = SignInLink), (status = 409, description = "No service is running.")))]
async fn make_link(State(gateway): State<Gateway>) -> Result<Json<SignInLink>> {
    let stopped = || {
        ApiError::new(
            StatusCode::CONFLICT,
            "the service is not running: start it with `clawcrew serve`",
        )
    };
    Ok(Json(gateway.sign_in_link(
        &Presence::find(&gateway.config().home).ok_or_else(stopped)?,
    )))
}

#[derive(Deserialize, ToSchema)]
struct SignIn {
    /// What follows `#code=` in a link.
    code: String,
}

#[derive(Serialize, ToSchema)]
struct SignedIn {
    token: String,
}

/// Trades the code of a link for the token.
#[utoipa::path(post, path = "/api/v1/sign-in", security(()), request_body = SignIn,
    responses((status = 200, body = SignedIn), (status = 401, description = "The code is wrong, used or too old.")))]
async fn sign_in(
    State(gateway): State<Gateway>,
    JsonBody(SignIn { code }): JsonBody<SignIn, { 1 << 20 }>,
) -> Result<Json<SignedIn>> {
    if !gateway.codes.take(&code) {
        let message = "this link is used or too old: `clawcrew console` prints a new one";
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, message));
    }
    let token = gateway.token(&gateway.config()).map_err(ApiError::internal)?;
    Ok(Json(SignedIn {
        token: token.expose().into(),
    }))
}
