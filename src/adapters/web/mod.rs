//! Fetching pages for a model, which may have been talked into asking for any address.

mod body;
mod html;
pub mod search;

use std::{
    net::{IpAddr, SocketAddr},
    sync::OnceLock,
};

pub use crate::net::is_public;
use reqwest::{
    Client, Response,
    dns::{Addrs, Name, Resolve, Resolving},
    header::{ACCEPT, LOCATION, USER_AGENT},
    redirect,
};
use url::{Host, Url};

use self::body::Body;
use crate::{
    config::WebFetch,
    convert::ConvertError,
    domain::text,
    net::{self, NetError},
};

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("\"{0}\" is not an http or https URL")]
    BadUrl(String),
    #[error("{0} is a private or local address, which tools.web.fetch.ssrfPolicy does not allow")]
    Private(String),
    #[error("the page redirects more than {0} times")]
    Redirects(usize),
    #[error("the server answered {status}: {text}")]
    Status { status: reqwest::StatusCode, text: String },
    #[error("the page is {0}, which cannot be shown as text. To work with it, download it with exec")]
    Binary(String),
    #[error("the file is over {0} bytes (tools.web.fetch.maxDocumentBytes). Download it with exec, then read it")]
    TooLarge(u64),
    /// With its content, for a caller that can show it.
    #[error("the page is a picture")]
    Picture(Vec<u8>),
    #[error("the file {0}")]
    Document(#[from] ConvertError),
    #[error("cannot read the page: {0}")]
    Unreadable(String),
    #[error("the page took longer than {0}")]
    TimedOut(String),
    #[error(transparent)]
    Net(#[from] NetError),
}

/// The text of the page at `url`, after a note if the page is really somewhere else or was cut.
pub async fn fetch(rules: &WebFetch, url: &str) -> Result<String, FetchError> {
    let mut asked = Url::parse(url.trim()).map_err(|_| FetchError::BadUrl(text::clip(url, 200).into()))?;
    // No server sees it, so its absence from the answer's address is no redirect.
    asked.set_fragment(None);
    let fetched = async {
        let response = follow(rules, asked.clone()).await?;
        let status = response.status();
        let moved = (*response.url() != asked).then(|| format!("[redirected to {}]\n", response.url()));
        match Body::read(rules, response).await {
            body if status.is_success() => Ok((moved, body?)),
            Ok(body @ Body::Text { .. }) => Err(FetchError::Status {
                status,
                text: text::one_line(&body.text().await.unwrap_or_default(), 300),
            }),
            _ => Err(FetchError::Status {
                status,
                text: String::new(),
            }),
        }
    };
    let timed_out = |_| FetchError::TimedOut(text::duration(rules.timeout.as_millis() as u64));
    let (moved, body) = tokio::time::timeout(rules.timeout, fetched)
        .await
        .map_err(timed_out)??;
    Ok(moved.unwrap_or_default() + &body.text().await?)
}

/// Follows redirects by hand, so that each address is checked.
async fn follow(rules: &WebFetch, mut url: Url) -> Result<Response, FetchError> {
    for _ in 0..=rules.max_redirects {
        let mut request = client(rules, &url)?.get(url.clone());
        request = request.header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.5");
        if let Some(name) = &rules.user_agent {
            request = request.header(USER_AGENT, name);
        }
        let response = request.send().await.map_err(NetError::from)?;
        let next = response
            .headers()
            .get(LOCATION)
            .filter(|_| response.status().is_redirection());
        let Some(next) = next.map(|next| String::from_utf8_lossy(next.as_bytes())) else {
            return Ok(response);
        };
        url = url
            .join(&next)
            .map_err(|_| FetchError::BadUrl(text::clip(&next, 200).into()))?;
    }
    Err(FetchError::Redirects(rules.max_redirects))
}

fn client(rules: &WebFetch, url: &Url) -> Result<&'static Client, FetchError> {
    static CLIENTS: [[OnceLock<Result<Client, NetError>>; 2]; 2] = [const { [const { OnceLock::new() }; 2] }; 2];
    let host = url.host().filter(|_| matches!(url.scheme(), "http" | "https"));
    let host = host.ok_or_else(|| FetchError::BadUrl(text::clip(url.as_str(), 200).into()))?;
    let name = host.to_string();
    let guarded = !rules.allow_private_network && !rules.allowed_hosts.iter().any(|host| host.matches(&name));
    let literal = match host {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some(IpAddr::from(address)),
        Host::Ipv6(address) => Some(address.into()),
    };
    if guarded && literal.is_some_and(|address| !is_public(address)) {
        return Err(FetchError::Private(name));
    }
    let client = CLIENTS[usize::from(url.scheme() == "https")][usize::from(guarded)].get_or_init(|| {
        // A proxy would look the name up itself, out of our sight.
        let builder = net::builder(url.as_str()).no_proxy().redirect(redirect::Policy::none());
        let builder = builder.gzip(true).deflate(true).brotli(true);
        Ok(if guarded {
            builder.dns_resolver(PublicOnly)
        } else {
            builder
        }
        .build()?)
    });
    Ok(client.as_ref().map_err(Clone::clone)?)
}

/// The connection is made to the very addresses that were checked, so a name cannot change its mind in between.
struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if !addresses.iter().all(|address| is_public(address.ip())) {
                return Err(FetchError::Private(name.as_str().into()).into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
