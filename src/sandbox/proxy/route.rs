//! Getting to a host: the check of its address, and the operator's own proxy.

use std::{error::Error, io, net::SocketAddr, time::Duration};

use futures_util::{TryFutureExt, future::BoxFuture};
use hyper::{Uri, header::HeaderValue};
use hyper_util::{
    client::{
        legacy::connect::proxy::{SocksV5, Tunnel},
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tower::ServiceExt;

use super::{
    firewall::{Firewall, Target},
    tls,
};
use crate::{
    config::ExecNetwork,
    net::{is_public, is_this_machine},
    prompts::page,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one address has before the next is tried too.
const HEAD_START: Duration = Duration::from_millis(250);
/// Behind a proxy there is often no name server that answers.
const LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(2);
const LOCAL_SUFFIXES: [&str; 6] = [
    ".localhost",
    ".local",
    ".internal",
    ".lan",
    ".home.arpa",
    ".localdomain",
];

pub(super) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}
pub(super) type Stream = Box<dyn Io>;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{}", page!("proxy").fill("private", &[("host", .0)]))]
    Private(String),
    #[error("{}", page!("proxy").fill("no network", &[("host", .0)]))]
    NoNetwork(String),
    #[error("{}", page!("proxy").fill("unreachable", &[("host", .0), ("why", .1)]))]
    Unreachable(String, String),
}

impl Failure {
    pub fn unreachable(target: &Target, error: &(dyn Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string);
        Self::Unreachable(target.to_string(), Vec::from_iter(causes).join(": "))
    }
}

/// The proxies that the service itself is told to use.
pub(super) struct Upstream(Option<Matcher>);

impl Upstream {
    pub fn new(variable: impl Fn(&str) -> Option<String>) -> Self {
        let [all, http, https, no] = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"].map(|name| {
            variable(name)
                .or_else(|| variable(&name.to_lowercase()))
                .unwrap_or_default()
        });
        let is_set = !(all.is_empty() && http.is_empty() && https.is_empty());
        Self(is_set.then(|| Matcher::builder().all(all).http(http).https(https).no(no).build_lossy()))
    }

    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    fn to(&self, target: &Target, scheme: &str) -> Option<Intercept> {
        // A proxy would take "localhost" to mean itself.
        let is_here = target
            .address()
            .map_or_else(|| target.name() == "localhost", |address| address.is_loopback());
        self.0
            .as_ref()
            .filter(|_| !is_here)?
            .intercept(&format!("{scheme}://{target}").parse().ok()?)
    }
}

/// A way to a host that the command may call.
pub(super) struct Route {
    target: Target,
    way: Way,
}

enum Way {
    /// The very addresses that were checked, so a name cannot change its mind in between.
    Direct(Vec<SocketAddr>),
    /// It is given the name, by which it chooses its own way and applies its own rules.
    Proxy(Intercept),
}

impl Route {
    pub async fn find(firewall: &Firewall, target: &Target, scheme: &str) -> Result<Self, Failure> {
        let (is_listed, name) = (firewall.lists(target), target.name());
        // Even a lookup would carry words out.
        if firewall.network() == ExecNetwork::None && !is_listed {
            return Err(Failure::NoNetwork(target.to_string()));
        }
        let lookup = async {
            tokio::net::lookup_host((name.as_str(), target.port))
                .await
                .map(Vec::from_iter)
        };
        let is_open = |address: &SocketAddr| {
            is_public(address.ip()) && !is_this_machine(*address) || firewall.lists(&Target::from(*address))
        };
        let (way, is_allowed) = match firewall.upstream().to(target, scheme) {
            Some(proxy) if is_listed => (Way::Proxy(proxy), true),
            Some(proxy) => match timeout(LOOKUP_BEHIND_PROXY, lookup).await {
                Ok(Ok(found)) => {
                    let is_allowed = found
                        .iter()
                        .all(|it| is_open(it) || target.address().is_none() && is_stand_in(it));
                    (Way::Proxy(proxy), is_allowed)
                }
                _ => (
                    Way::Proxy(proxy),
                    name.contains('.') && !LOCAL_SUFFIXES.iter().any(|end| name.ends_with(end)),
                ),
            },
            None => {
                let found = lookup.await.map_err(|error| Failure::unreachable(target, &error))?;
                let is_allowed = is_listed || found.iter().all(is_open);
                (Way::Direct(found), is_allowed)
            }
        };
        if is_allowed {
            Ok(Self {
                target: target.clone(),
                way,
            })
        } else {
            Err(Failure::Private(target.to_string()))
        }
    }

    /// A stream to the host.
    pub async fn connect(&self) -> Result<Stream, Failure> {
        self.in_time(async {
            match &self.way {
                Way::Direct(addresses) => connect_to_any(addresses).await,
                Way::Proxy(proxy) => tunnel(proxy, &self.target).await.map_err(blame_proxy),
            }
        })
        .await
    }

    pub async fn connect_with_tls(&self) -> Result<Stream, Failure> {
        let stream = self.connect().await?;
        self.in_time(tls::connect(stream, &self.target)).await
    }

    /// A stream for one plain request. Many proxies tunnel only to port 443, so it may lead to the proxy instead, which
    /// takes the whole URL. Then its login, if any, is given too.
    pub async fn connect_plain(&self) -> Result<(Stream, Option<Option<HeaderValue>>), Failure> {
        match &self.way {
            Way::Proxy(proxy) if !is_socks(proxy) => {
                let stream = self.in_time(async { connect_to_proxy(proxy.uri().clone()).await.map_err(blame_proxy) });
                Ok((stream.await?, Some(proxy.basic_auth().cloned())))
            }
            _ => Ok((self.connect().await?, None)),
        }
    }

    async fn in_time(&self, connecting: impl Future<Output = io::Result<Stream>>) -> Result<Stream, Failure> {
        let connected = timeout(CONNECT_TIMEOUT, connecting)
            .await
            .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        connected.map_err(|error| Failure::unreachable(&self.target, &error))
    }
}

/// Proxies such as Clash answer every lookup from 198.18.0.0/15, and find the real address themselves.
fn is_stand_in(address: &SocketAddr) -> bool {
    matches!(address, SocketAddr::V4(address) if matches!(address.ip().octets(), [198, 18 | 19, ..]))
}

fn is_socks(proxy: &Intercept) -> bool {
    proxy
        .uri()
        .scheme_str()
        .is_some_and(|scheme| scheme.starts_with("socks"))
}

fn blame_proxy(error: io::Error) -> io::Error {
    io::Error::other(page!("proxy").fill("upstream failed", &[("error", &error)]))
}

async fn connect_to_any(addresses: &[SocketAddr]) -> io::Result<Stream> {
    let attempts = addresses.iter().copied().zip(0u32..).map(|(address, place)| {
        Box::pin(async move {
            if place > 0 {
                tokio::time::sleep(HEAD_START * place).await;
            }
            TcpStream::connect(address).await
        })
    });
    let attempts = Vec::from_iter(attempts);
    if attempts.is_empty() {
        return Err(io::ErrorKind::AddrNotAvailable.into());
    }
    let (stream, _) = futures_util::future::select_ok(attempts).await?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

async fn connect_to_proxy(uri: Uri) -> io::Result<Stream> {
    let usual_port = match uri.scheme_str() {
        Some("http") => 80,
        Some("https") => 443,
        _ => 1080,
    };
    let proxy = Target::of(&uri, usual_port).ok_or(io::ErrorKind::InvalidInput)?;
    let addresses = Vec::from_iter(tokio::net::lookup_host((proxy.name(), proxy.port)).await?);
    let stream = connect_to_any(&addresses).await?;
    if uri.scheme_str() == Some("https") {
        tls::connect(stream, &proxy).await
    } else {
        Ok(stream)
    }
}

async fn tunnel(proxy: &Intercept, target: &Target) -> io::Result<Stream> {
    let to = format!("https://{target}").parse().map_err(io::Error::other)?;
    let stream = connect_to_proxy(proxy.uri().clone()).await?;
    ask_for_tunnel(proxy, stream, to)
        .await
        .map(TokioIo::into_inner)
        .map_err(io::Error::other)
}

fn ask_for_tunnel(proxy: &Intercept, stream: Stream, to: Uri) -> BoxFuture<'static, Result<TokioIo<Stream>, String>> {
    let mut stream = Some(TokioIo::new(stream));
    let connected =
        tower::service_fn(move |_: Uri| std::future::ready(stream.take().ok_or_else(|| io::Error::other("used up"))));
    if is_socks(proxy) {
        let mut socks = SocksV5::new(proxy.uri().clone(), connected);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        return Box::pin(socks.oneshot(to).map_err(|error| error.to_string()));
    }
    let mut tunnel = Tunnel::new(proxy.uri().clone(), connected);
    if let Some(login) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    Box::pin(tunnel.oneshot(to).map_err(|error| error.to_string()))
}
