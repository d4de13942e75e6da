//! Discord's REST API and its rate limits.

use std::{collections::HashMap, time::Instant};

use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder, StatusCode, header};
use serde_json::Value;

use crate::{
    adapters::channels::{
        Failure,
        wire::{Answer, Fields, Wire},
    },
    config::{Connection, Secret},
};

const DOMAINS: &[&str] = &["discord.com", "discord.gg", "discordapp.com", "discordapp.net"];
/// Discord requires this shape.
const USER_AGENT: &str = concat!(
    "DiscordBot (https://crates.io/crates/clawcrew, ",
    env!("CARGO_PKG_VERSION"),
    ")"
);
/// Stands for every route among the limits.
const GLOBAL: &str = "";

const UNKNOWN_MESSAGE: u64 = 10008;
const REPLY_NEEDS_HISTORY: u64 = 160002;
const MISSING_ACCESS: u64 = 50001;
const MISSING_PERMISSIONS: u64 = 50013;

pub struct Rest {
    pub wire: Wire,
    pub token: Secret,
    /// When each used-up route opens again. Discord bans addresses that draw many 429s, so none is called before.
    limits: Mutex<HashMap<String, Instant>>,
}

impl Rest {
    pub fn new(connection: &Connection, token: &Secret) -> Self {
        let base = connection.base_url.as_deref().unwrap_or("https://discord.com");
        let base = format!("{}/api/v10", base.trim_end_matches("/v10").trim_end_matches("/api"));
        Self {
            wire: Wire::new(base, DOMAINS, connection.proxy.as_ref()),
            token: token.clone(),
            limits: Mutex::default(),
        }
    }

    pub async fn get(&self, path: &str) -> Result<Value, Failure> {
        self.call(Method::GET, path, |request| request)
            .await
            .map_err(Failure::harmless)
    }

    pub async fn call(
        &self,
        method: Method,
        path: &str,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Value, Failure> {
        // Limits count per kind of call and per channel or guild, which the first three segments name.
        let route = format!(
            "{method}{}",
            path.split(['/', '?']).take(4).collect::<Vec<_>>().join("/")
        );
        self.check_limits(&route)?;
        let request = self.wire.request(method, path)?.header(header::USER_AGENT, USER_AGENT);
        let request = request.header(header::AUTHORIZATION, format!("Bot {}", self.token.expose()));
        let answer = Answer::to(fill(request)).await?;
        if answer.status == StatusCode::TOO_MANY_REQUESTS {
            let route = if answer.body["global"] == true { GLOBAL } else { &route };
            return Err(self.limit(
                route,
                answer.body["retry_after"].as_f64().or(answer.seconds("retry-after")),
            ));
        }
        if answer.header("x-ratelimit-remaining") == Some("0") {
            self.limit(&route, answer.seconds("x-ratelimit-reset-after"));
        }
        if answer.status == StatusCode::NO_CONTENT || (answer.status.is_success() && !answer.body.is_null()) {
            return Ok(answer.body);
        }
        let why = self.token.redact(answer.body.text("message"));
        Err(match answer.body["code"].as_u64() {
            _ if answer.status == StatusCode::UNAUTHORIZED => refused_token(),
            Some(UNKNOWN_MESSAGE | REPLY_NEEDS_HISTORY) => Failure::TargetGone(why),
            Some(MISSING_ACCESS | MISSING_PERMISSIONS) => Failure::Refused(format!(
                "{why}: let the bot's role view the channel, send messages and attach files"
            )),
            _ if answer.body["errors"].get("message_reference").is_some() => Failure::TargetGone(why),
            _ => answer.failure(&why),
        })
    }

    fn check_limits(&self, route: &str) -> Result<(), Failure> {
        let now = Instant::now();
        let mut limits = self.limits.lock();
        limits.retain(|_, until| *until > now);
        let until = limits.get(route).max(limits.get(GLOBAL));
        until.map_or(Ok(()), |until| Err(rate_limited(Some((*until - now).as_secs_f64()))))
    }

    /// Closes a route for as long as Discord said.
    fn limit(&self, route: &str, seconds: Option<f64>) -> Failure {
        let failure = rate_limited(seconds);
        if let Failure::RetryAfter { wait, .. } = &failure {
            self.limits.lock().insert(route.into(), Instant::now() + *wait);
        }
        failure
    }
}

fn rate_limited(seconds: Option<f64>) -> Failure {
    Failure::retry_after(seconds, "Discord's rate limit is reached")
}

pub fn refused_token() -> Failure {
    Failure::Fatal("Discord refused the token; reset it on the developer portal's Bot page and set `token`".into())
}
