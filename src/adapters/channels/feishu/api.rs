//! Calls to Feishu's open API: the tenant token, and what its error codes mean.

use std::time::{Duration, Instant};

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{
    adapters::channels::{
        Failure,
        wire::{Answer, Fields, Wire},
    },
    config::Secret,
};

const RENEW_EARLY: Duration = Duration::from_secs(180);
const STALE_TOKEN: [i64; 2] = [99_991_661, 99_991_663];

pub struct Api {
    pub wire: Wire,
    pub app_id: String,
    pub app_secret: Secret,
    /// With the time at which to renew it.
    token: Mutex<Option<(Secret, Instant)>>,
}

impl Api {
    pub fn new(wire: Wire, app_id: &str, app_secret: &Secret) -> Self {
        Self {
            wire,
            app_id: app_id.into(),
            app_secret: app_secret.clone(),
            token: Mutex::default(),
        }
    }

    /// The body of a successful call. `fill` adds the query and body, a second time if the token proves stale.
    pub async fn call(
        &self,
        method: Method,
        path: &str,
        fill: impl Fn(RequestBuilder) -> Result<RequestBuilder, Failure>,
    ) -> Result<Value, Failure> {
        let mut stale = None;
        loop {
            let token = self.token(stale.as_ref()).await?;
            let answer = Answer::to(fill(self.request(method.clone(), path, &token)?)?).await?;
            match answer.body["code"].as_i64() {
                Some(0) => return Ok(answer.body),
                _ if stale.is_none() && token_is_stale(&answer) => stale = Some(token),
                _ => return Err(failure(&answer)),
            }
        }
    }

    pub fn request(&self, method: Method, path: &str, token: &Secret) -> Result<RequestBuilder, Failure> {
        Ok(self
            .wire
            .request(method, &format!("/open-apis{path}"))?
            .bearer_auth(token.expose()))
    }

    /// A token other than `stale`. Callers queue here, so that only one of them fetches it.
    pub async fn token(&self, stale: Option<&Secret>) -> Result<Secret, Failure> {
        let mut slot = self.token.lock().await;
        if let Some((token, _)) = slot
            .as_ref()
            .filter(|(token, renew)| Some(token) != stale && Instant::now() < *renew)
        {
            return Ok(token.clone());
        }
        let request = self
            .wire
            .request(Method::POST, "/open-apis/auth/v3/tenant_access_token/internal")?;
        let request = request.json(&json!({"app_id": self.app_id, "app_secret": self.app_secret.expose()}));
        let answer = Answer::to(request).await.map_err(Failure::harmless)?;
        let Some(token) = answer.body.id("tenant_access_token").map(Secret::new) else {
            // Only a sure refusal stops the account. Anything else may pass.
            let refused =
                matches!(answer.body["code"].as_i64(), Some(10_003 | 10_014 | 10_015)) || answer.status == 401;
            return Err(match failure(&answer) {
                failure if refused => bad_credentials(&failure.to_string()),
                wait @ Failure::RetryAfter { .. } => wait,
                failure => Failure::Unavailable(format!("Feishu gave no token: {failure}")),
            });
        };
        let life = Duration::from_secs(answer.body["expire"].as_u64().unwrap_or(0).min(7200));
        *slot = Some((token.clone(), Instant::now() + life.saturating_sub(RENEW_EARLY)));
        Ok(token)
    }
}

pub fn token_is_stale(answer: &Answer) -> bool {
    answer.body["code"]
        .as_i64()
        .is_some_and(|code| STALE_TOKEN.contains(&code))
}

pub fn bad_credentials(why: &str) -> Failure {
    Failure::Fatal(format!(
        "Feishu refused the app ({why}); check appId, appSecret and domain"
    ))
}

pub fn failure(answer: &Answer) -> Failure {
    let Some(code) = answer.body["code"].as_i64() else {
        return answer.failure("");
    };
    let why = format!("code {code}: {}", answer.body.text("msg"));
    match code {
        99_991_400 | 230_020 | 11_232 => Failure::retry_after(answer.seconds("x-ogw-ratelimit-reset"), why),
        // An earlier attempt with the same key is still being posted, or the app's monthly quota is used up.
        230_049 | 99_991_403 => Failure::Unavailable(why),
        230_001 | 230_025 | 230_099 => Failure::Format(why),
        // Recalled, deleted, hidden, about to vanish, or in a place that takes no replies in a topic.
        230_011 | 231_003 | 230_110 | 230_050 | 230_111 | 230_019 | 230_054 | 230_071 | 230_072 => {
            Failure::TargetGone(why)
        }
        99_991_672 => Failure::Fatal(format!("{why}; grant the scope and publish a new version of the app")),
        _ => answer.failure(&why),
    }
}

/// An id as one segment of a path.
pub fn segment(id: &str) -> String {
    url::form_urlencoded::byte_serialize(id.as_bytes()).collect()
}
