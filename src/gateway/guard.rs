//! Who may call: the token, and the Host and Origin checks that keep other sites' pages out.

use std::{
    fs,
    io::{self, Write},
    net::IpAddr,
    sync::Arc,
};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{ApiError, Gateway, Result};
use crate::config::{Config, Home, Secret};

pub(super) struct Guard {
    pub gateway: Gateway,
    /// The token while the config names none.
    pub generated: Mutex<Option<Secret>>,
    /// The token of this run, for commands on this machine.
    pub local: Secret,
    /// Only this machine can connect.
    pub loopback: bool,
}

pub(super) fn new_token() -> Secret {
    Secret::new(format!("{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple()))
}

/// The token in the home's `gateway.token`, which is written if there is none.
fn saved_token(home: &Home) -> io::Result<Secret> {
    let saved = match fs::read_to_string(home.token_file()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => read?,
    };
    let saved = saved.trim_start_matches('\u{feff}').trim();
    if !saved.is_empty() {
        return Ok(Secret::new(saved));
    }
    let token = new_token();
    // A temporary file is readable by its owner only.
    let mut file = tempfile::NamedTempFile::new_in(home.root())?;
    writeln!(file, "{}", token.expose())?;
    file.persist(home.token_file())?;
    Ok(token)
}

impl Guard {
    /// The operators' token. A saved config may add or drop its own at any time.
    pub fn token(&self, config: &Config) -> io::Result<Secret> {
        let mut generated = self.generated.lock();
        match config.gateway.token.as_ref().or(generated.as_ref()) {
            Some(token) => Ok(token.clone()),
            None => Ok(generated.insert(saved_token(&config.home)?).clone()),
        }
    }

    fn knows(&self, given: &str) -> bool {
        let config = self.gateway.config();
        let operator = self.token(&config).ok();
        // Digests are of one length, so the time taken tells nothing of a token's length either.
        let given = Sha256::digest(given);
        operator.iter().chain([&self.local]).any(|token| Sha256::digest(token.expose()).ct_eq(&given).into())
    }

    /// Gives the Origin if it is another site's, and listed.
    fn check_site(&self, headers: &HeaderMap) -> Result<Option<HeaderValue>> {
        let config = self.gateway.config();
        let listed = || config.gateway.allowed_origins.iter().map(|origin| origin.trim_end_matches('/'));
        let refuse = |what: &str| {
            let message = format!("this {what} is not allowed: list its origin in gateway.controlUi.allowedOrigins");
            Err(ApiError::new(StatusCode::FORBIDDEN, message))
        };
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let is_ours = |origin: &str| origin.split_once("://").is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(host));
        // A page can point its own name at 127.0.0.1, and would then pass for the same origin.
        if self.loopback && !is_local(host) && !listed().any(is_ours) {
            return refuse("Host");
        }
        let Some(value) = headers.get(header::ORIGIN) else { return Ok(None) };
        match value.to_str().unwrap_or_default() {
            origin if is_ours(origin) => Ok(None),
            origin if listed().any(|it| it == "*" || it.eq_ignore_ascii_case(origin)) => Ok(Some(value.clone())),
            _ => refuse("Origin"),
        }
    }
}

/// Whether no DNS server has a say in where the host points.
fn is_local(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok()
}

pub(super) async fn require_token(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Result<Response> {
    let header = request.headers().get(header::AUTHORIZATION).and_then(|value| str::from_utf8(value.as_bytes()).ok());
    let message = match header.and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") && guard.knows(token.trim()) => {
            return Ok(next.run(request).await);
        }
        Some(_) => "the token is wrong",
        None => "send the header `Authorization: Bearer TOKEN`",
    };
    let place = "The token is gateway.auth.token in the config, or else the file gateway.token beside it";
    Err(ApiError::new(StatusCode::UNAUTHORIZED, format!("{message}. {place}")))
}

/// Refuses other sites, and lets the pages of listed ones read the answer.
pub(super) async fn check_site(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Result<Response> {
    let foreign = guard.check_site(request.headers())?;
    let mut response = if foreign.is_some() && request.method() == Method::OPTIONS {
        preflight(request.headers())
    } else {
        next.run(request).await
    };
    let headers = response.headers_mut();
    if let Some(origin) = foreign {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
        headers.append(header::VARY, HeaderValue::from_static("origin"));
    }
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    Ok(response)
}

/// A browser asks this without the token, before it lets a page call.
fn preflight(asked: &HeaderMap) -> Response {
    let allowed = [(header::ACCESS_CONTROL_ALLOW_METHODS, "*"), (header::ACCESS_CONTROL_MAX_AGE, "600")];
    let headers = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    (StatusCode::NO_CONTENT, allowed, headers.map(|it| [(header::ACCESS_CONTROL_ALLOW_HEADERS, it)]), ())
        .into_response()
}
