//! The program's outgoing HTTP, set up in one place.
//!
//! Reading the system's TLS roots costs milliseconds and megabytes, so a client is made for the kind of URL that it
//! will call, when it is first needed.

mod address;

use std::{error::Error, sync::OnceLock, time::Duration};

pub use address::{is_public, is_this_machine};
use reqwest::{
    Client, ClientBuilder, Response,
    header::{HeaderName, HeaderValue},
    redirect,
};
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;

/// Why a request failed, in words that hold no URL: bot tokens and signatures travel in paths and queries.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct NetError(String);

impl From<reqwest::Error> for NetError {
    fn from(error: reqwest::Error) -> Self {
        Self(describe(error))
    }
}

/// The shared client for `url`. It has no overall timeout: set one on each request.
pub fn client(url: &str) -> Result<&'static Client, NetError> {
    static CLIENTS: [[OnceLock<Result<Client, NetError>>; 2]; 2] = [const { [const { OnceLock::new() }; 2] }; 2];
    let route = Route::of(url);
    let slot = &CLIENTS[usize::from(route.tls)][usize::from(route.loopback)];
    slot.get_or_init(|| Ok(route.builder().build()?))
        .as_ref()
        .map_err(Clone::clone)
}

/// The shared settings, for a caller that needs a client of its own for URLs with the scheme and host of `url`.
///
/// It follows redirects only within an origin, because headers other than `Authorization` carry keys too.
pub fn builder(url: &str) -> ClientBuilder {
    Route::of(url).builder()
}

/// A header that may hold a key, and so is never shown. None if it has a character that HTTP forbids.
pub fn secret_header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    let mut value = HeaderValue::try_from(value).ok()?;
    value.set_sensitive(true);
    Some((name.try_into().ok()?, value))
}

/// A response's body. Reading stops once it is longer than `max`, which the caller sees by its length.
pub async fn read_up_to(response: &mut Response, max: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= max
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The error and its causes on one line, without the URL.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
    match cause {
        _ if error.is_timeout() && error.is_connect() => "could not connect: timed out".into(),
        _ if error.is_timeout() => "timed out".into(),
        Some(cause) if error.is_connect() => format!("could not connect: {cause}"),
        Some(cause) if error.is_builder() => format!("could not prepare the request: {cause}"),
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    }
}

#[derive(Clone, Copy)]
struct Route {
    tls: bool,
    loopback: bool,
}

impl Route {
    fn of(url: &str) -> Self {
        let Ok(url) = Url::parse(url) else {
            return Self {
                tls: false,
                loopback: false,
            };
        };
        let loopback = url.host().is_some_and(|host| match host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        });
        Self {
            tls: url.scheme() == "https",
            loopback,
        }
    }

    fn builder(self) -> ClientBuilder {
        let redirects = redirect::Policy::custom(|hop| {
            let same_origin = hop
                .previous()
                .first()
                .is_some_and(|first| first.origin() == hop.url().origin());
            if same_origin && hop.previous().len() <= MAX_REDIRECTS {
                hop.follow()
            } else {
                hop.stop()
            }
        });
        let mut builder = Client::builder()
            .user_agent(concat!("clawcrew/", env!("CARGO_PKG_VERSION")))
            .tcp_nodelay(true)
            .connect_timeout(CONNECT_TIMEOUT)
            // A server that compresses a stream holds its pieces back, and a download must keep its bytes and length.
            .no_gzip()
            .no_deflate()
            .no_brotli()
            .redirect(redirects);
        if !self.tls {
            builder = builder.tls_certs_only([]);
        }
        // A proxy from the environment would take "localhost" to mean itself.
        if self.loopback { builder.no_proxy() } else { builder }
    }
}
