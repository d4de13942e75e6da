//! iLink's calls, which report failures with status 200.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::{
    adapters::channels::{
        Failure,
        wire::{Answer, Fields, Wire},
    },
    config::{Connection, Secret},
};

pub const DOMAINS: &[&str] = &["qq.com", "wechat.com"];
/// The longest that a poll is left waiting.
pub const MAX_HOLD: Duration = Duration::from_secs(120);
/// The release of Tencent's client whose protocol this is.
const PROTOCOL: [u8; 3] = [2, 4, 9];

const NO_REPLY_ALLOWED: i64 = -2;
const STALE_SESSION: i64 = -14;

pub struct Api {
    wire: Wire,
    token: Option<Secret>,
}

impl Api {
    pub fn new(connection: &Connection) -> Self {
        let base = connection
            .base_url
            .as_deref()
            .unwrap_or("https://ilinkai.weixin.qq.com");
        Self {
            wire: Wire::new(base, DOMAINS, connection.proxy.as_ref()),
            token: None,
        }
    }

    /// The API at the address that a login named, if it named one.
    pub fn moved_to(self, connection: &Connection, base: &str) -> Result<Self, Failure> {
        if base.is_empty() {
            return Ok(self);
        }
        let base = self.wire.trusted(base)?;
        Ok(Self {
            wire: Wire::new(base.as_str().trim_end_matches('/'), DOMAINS, connection.proxy.as_ref()),
            ..self
        })
    }

    pub fn with_token(self, token: Secret) -> Self {
        Self {
            token: Some(token),
            ..self
        }
    }

    pub async fn call(&self, endpoint: &str, body: Value) -> Result<Value, Failure> {
        self.answer(self.post(endpoint, body)?).await
    }

    /// A call that the server answers only when it has news.
    pub async fn hold(&self, endpoint: &str, body: Value) -> Result<Value, Failure> {
        self.answer(self.post(endpoint, body)?.timeout(MAX_HOLD * 2)).await
    }

    pub async fn login_status(&self, query: &[(&str, &str)]) -> Result<Value, Failure> {
        self.answer(
            self.request(Method::GET, "get_qrcode_status")?
                .query(query)
                .timeout(MAX_HOLD),
        )
        .await
    }

    fn request(&self, method: Method, endpoint: &str) -> Result<RequestBuilder, Failure> {
        let [major, minor, patch] = PROTOCOL;
        let request = self
            .wire
            .request(method, &format!("/ilink/bot/{endpoint}"))?
            .header("iLink-App-Id", "bot");
        Ok(request.header("iLink-App-ClientVersion", u32::from_be_bytes([0, major, minor, patch])))
    }

    fn post(&self, endpoint: &str, mut body: Value) -> Result<RequestBuilder, Failure> {
        let mut request = self
            .request(Method::POST, endpoint)?
            .header("AuthorizationType", "ilink_bot_token")
            .header("X-WECHAT-UIN", BASE64_STANDARD.encode(fastrand::u32(..).to_string()));
        if let Some(token) = &self.token {
            let version = PROTOCOL.map(|part| part.to_string()).join(".");
            let agent = concat!("clawcrew/", env!("CARGO_PKG_VERSION"));
            body["base_info"] = json!({"channel_version": version, "bot_agent": agent});
            request = request.bearer_auth(token.expose());
        }
        Ok(request.json(&body))
    }

    async fn answer(&self, request: RequestBuilder) -> Result<Value, Failure> {
        let answer = Answer::to(request).await?;
        let said = answer.body.text("errmsg");
        let said = self
            .token
            .as_ref()
            .map_or_else(|| said.into(), |token| token.redact(said));
        if !answer.status.is_success() || !answer.body.is_object() {
            return Err(answer.failure(&said));
        }
        let codes = ["ret", "errcode"].map(|key| answer.body[key].as_i64().unwrap_or(0));
        match codes.into_iter().find(|code| *code != 0) {
            None => Ok(answer.body),
            Some(_) if codes.contains(&STALE_SESSION) => Err(Failure::Fatal("the WeChat login has expired".into())),
            Some(NO_REPLY_ALLOWED) => Err(Failure::Held(
                "WeChat takes no more messages for this person until they write again".into(),
            )),
            Some(code) => Err(Failure::Refused(format!("WeChat answered with error {code} {said}"))),
        }
    }
}
