//! Who may call: the token, and the Host and Origin checks that keep other sites' pages out.

use std::{fs, io, net::IpAddr};

use axum::{
    extract::Request,
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, uri::Authority},
    response::{IntoResponse, Response},
};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{ApiError, Gateway, Result};
use crate::config::{Config, Home, Secret};

pub(super) struct Guard {
    /// The token of this run, for commands on this machine.
    pub local: Secret,
    /// Only this machine can connect.
    pub loopback: bool,
}

pub(super) fn new_token() -> Secret {
    Secret::new(format!(
        "{}{}",
        uuid::Uuid::new_v4().simple(),
        uuid::Uuid::new_v4().simple()
    ))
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
    crate::store::replace_file(&home.token_file(), format!("{}\n", token.expose()))?;
    Ok(token)
}

impl Gateway {
    /// The operators' token. A saved config may add or drop its own at any time.
    pub(super) fn token(&self, config: &Config) -> io::Result<Secret> {
        let mut generated = self.generated_token.lock();
        match config.gateway.token.as_ref().or(generated.as_ref()) {
            Some(token) => Ok(token.clone()),
            None => {
                let token = generated.insert(saved_token(&config.home)?);
                self.runtime.keep_secret(token.clone());
                Ok(token.clone())
            }
        }
    }
}

/// What the guard makes of a call.
#[derive(Default)]
pub(super) struct Ruling {
    /// Given in place of the route's.
    pub answer: Option<Response>,
    pub stamp: Stamp,
}

/// The headers that every answer gets. Holds the Origin of a listed site, whose page may then read the answer.
#[derive(Default)]
pub(super) struct Stamp(Option<HeaderValue>);

impl Stamp {
    pub fn apply(self, mut response: Response) -> Response {
        let headers = response.headers_mut();
        if let Some(origin) = self.0 {
            headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
            headers.append(header::VARY, HeaderValue::from_static("origin"));
        }
        headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        headers
            .entry(header::CACHE_CONTROL)
            .or_insert(HeaderValue::from_static("no-store"));
        response
    }
}

impl Guard {
    pub fn rule(&self, gateway: &Gateway, request: &Request, needs_token: bool) -> Ruling {
        let (config, headers) = (gateway.config(), request.headers());
        let site = self.check_site(&config, headers);
        let answer = match &site {
            Err(refusal) => Some(refusal.response()),
            Ok(Some(_)) if request.method() == Method::OPTIONS => Some(preflight(headers)),
            Ok(_) if needs_token => self
                .check_token(gateway.token(&config).ok(), headers)
                .err()
                .map(|it| it.response()),
            Ok(_) => None,
        };
        Ruling {
            answer,
            stamp: Stamp(site.ok().flatten()),
        }
    }

    fn check_token(&self, operator: Option<Secret>, headers: &HeaderMap) -> Result<()> {
        // Digests are of one length, so the time taken tells nothing of a token's length either.
        let knows = |given: &str| {
            let given = Sha256::digest(given);
            operator
                .iter()
                .chain([&self.local])
                .any(|token| Sha256::digest(token.expose()).ct_eq(&given).into())
        };
        let header = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| str::from_utf8(value.as_bytes()).ok());
        let message = match header.and_then(|value| value.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") && knows(token.trim()) => return Ok(()),
            Some(_) => "the token is wrong",
            None => "send the header `Authorization: Bearer TOKEN`",
        };
        let place = "The token is gateway.auth.token in the config, or else the file gateway.token beside it";
        Err(ApiError::new(StatusCode::UNAUTHORIZED, format!("{message}. {place}")))
    }

    /// Gives the Origin if it is another site's, and listed.
    fn check_site(&self, config: &Config, headers: &HeaderMap) -> Result<Option<HeaderValue>> {
        let listed = || {
            config
                .gateway
                .allowed_origins
                .iter()
                .map(|origin| origin.trim_end_matches('/'))
        };
        let refuse = |what: &str| {
            let message = format!("this {what} is not allowed: list its origin in gateway.controlUi.allowedOrigins");
            Err(ApiError::new(StatusCode::FORBIDDEN, message))
        };
        let host = headers
            .get(header::HOST)
            .and_then(|host| host.to_str().ok())
            .unwrap_or_default();
        let is_ours = |origin: &str| {
            origin
                .split_once("://")
                .is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(host))
        };
        // A page can point its own name at 127.0.0.1, and would then pass for the same origin.
        if self.loopback && !is_local(host) && !listed().any(is_ours) {
            return refuse("Host");
        }
        let Some(value) = headers.get(header::ORIGIN) else {
            return Ok(None);
        };
        match value.to_str().unwrap_or_default() {
            origin if is_ours(origin) => Ok(None),
            origin if listed().any(|it| it == "*" || it.eq_ignore_ascii_case(origin)) => Ok(Some(value.clone())),
            _ => refuse("Origin"),
        }
    }
}

/// Whether no DNS server has a say in where the host points.
fn is_local(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else {
        return false;
    };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok()
}

/// A browser asks this without the token, before it lets a page call.
fn preflight(asked: &HeaderMap) -> Response {
    let allowed = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "*"),
        (header::ACCESS_CONTROL_MAX_AGE, "600"),
    ];
    let headers = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    (
        StatusCode::NO_CONTENT,
        allowed,
        headers.map(|it| [(header::ACCESS_CONTROL_ALLOW_HEADERS, it)]),
        (),
    )
        .into_response()
}
