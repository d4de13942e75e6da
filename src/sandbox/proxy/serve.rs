//! Answering a command's requests: tunnels, plain HTTP, and requests that carry keys.

use std::{
    convert::Infallible,
    io::{self, Read},
    sync::Arc,
    time::Duration,
};

use axum::{
    body::{Body, HttpBody},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, future::BoxFuture, stream};
use hyper::{
    HeaderMap, Method, Request, StatusCode, Version,
    body::Incoming,
    header::{self, HeaderValue},
    upgrade::OnUpgrade,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpListener,
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tokio_util::io::{ReaderStream, StreamReader};

use super::{
    firewall::{Firewall, Target},
    route::{Failure, Route, Stream},
    swap::{Blanker, Swap},
    tls,
};
use crate::prompts::page;

/// Each takes two of the service's file descriptors. Further ones wait their turn.
const MAX_CONNECTIONS: usize = 128;
/// How far into a body a placeholder is looked for.
const MAX_SWAPPED_BYTES: usize = 1 << 20;
/// Of a response that is compressed although we asked for none.
const MAX_UNPACKED_BYTES: usize = 16 << 20;
const HOP_HEADERS: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
    "proxy-authenticate",
    "te",
    "expect",
];

/// One connection from the command.
#[derive(Clone)]
struct Client {
    firewall: Firewall,
    /// Set inside a tunnel to a host that gets keys, with whether the command spoke TLS in it.
    tunnel: Option<(Arc<Route>, Target, bool)>,
    _place: Arc<OwnedSemaphorePermit>,
}

pub(super) async fn accept(firewall: Firewall, listener: TcpListener) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // The service is out of file descriptors for now.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        stream.set_nodelay(true).ok();
        firewall.spawn(
            Client {
                firewall: firewall.clone(),
                tunnel: None,
                _place: place.into(),
            }
            .serve(Box::new(stream)),
        );
    }
}

impl Client {
    /// Boxed, since a tunnel is served by this again.
    fn serve(self, stream: Stream) -> BoxFuture<'static, ()> {
        let service = hyper::service::service_fn(move |request| {
            let client = self.clone();
            async move { Ok::<_, Infallible>(client.answer(request).await) }
        });
        Box::pin(async move {
            let mut http = hyper::server::conn::http1::Builder::new();
            http.timer(TokioTimer::new())
                .preserve_header_case(true)
                .auto_date_header(false);
            // A broken connection is the command's to report.
            http.serve_connection(TokioIo::new(stream), service)
                .with_upgrades()
                .await
                .ok();
        })
    }

    async fn answer(self, request: Request<Incoming>) -> Response {
        let target = Target::of(request.uri(), 80);
        let answered = match (&self.tunnel, target) {
            (Some((route, target, is_secure)), _) => self.forward(request, route, target, *is_secure).await,
            _ if !self
                .firewall
                .is_login(request.headers().get(header::PROXY_AUTHORIZATION)) =>
            {
                let challenge = [(header::PROXY_AUTHENTICATE, "Basic realm=\"clawcrew\"")];
                let words = format!("{}\n", page!("proxy").part("no login"));
                Ok((StatusCode::PROXY_AUTHENTICATION_REQUIRED, challenge, words).into_response())
            }
            (None, Some(target)) if request.method() == Method::CONNECT => self.open_tunnel(request, target).await,
            (None, Some(target)) if matches!(request.uri().scheme_str(), Some("http" | "https")) => {
                // Some libraries, such as axios, leave TLS to the proxy.
                let is_secure = request.uri().scheme_str() == Some("https");
                let target = Target::of(request.uri(), 443).filter(|_| is_secure).unwrap_or(target);
                match Route::find(&self.firewall, &target, if is_secure { "https" } else { "http" }).await {
                    Ok(route) => self.forward(request, &route, &target, is_secure).await,
                    Err(failure) => Err(failure),
                }
            }
            _ => Ok((StatusCode::BAD_REQUEST, format!("{}\n", page!("proxy").part("no url"))).into_response()),
        };
        answered.unwrap_or_else(|failure| {
            self.firewall.refuse(failure.to_string());
            let is_refusal = !matches!(failure, Failure::Unreachable(..));
            let status = if is_refusal {
                StatusCode::FORBIDDEN
            } else {
                StatusCode::BAD_GATEWAY
            };
            (status, format!("{failure}\n")).into_response()
        })
    }

    async fn open_tunnel(&self, request: Request<Incoming>, target: Target) -> Result<Response, Failure> {
        let route = Route::find(
            &self.firewall,
            &target,
            if target.port == 80 { "http" } else { "https" },
        )
        .await?;
        let far = if self.firewall.calls_with_keys(&target) {
            None
        } else {
            Some(route.connect().await?)
        };
        let (mut client, near) = (self.clone(), hyper::upgrade::on(request));
        self.firewall.spawn(async move {
            let mut near = BufReader::new(TokioIo::new(near.await.ok()?));
            let mut far = match far {
                Some(far) => far,
                None => {
                    let start = near.fill_buf().await.ok()?;
                    // The first byte of a TLS handshake.
                    let is_secure = start.first() == Some(&0x16);
                    if is_secure
                        || start
                            .iter()
                            .take(4)
                            .all(|byte| byte.is_ascii_uppercase() || *byte == b' ')
                    {
                        let near: Stream = Box::new(near);
                        let near = if is_secure {
                            tls::accept(near, &target).await.ok()?
                        } else {
                            near
                        };
                        client.tunnel = Some((route.into(), target, is_secure));
                        client.serve(near).await;
                        return None;
                    }
                    route.connect().await.ok()?
                }
            };
            let copied = tokio::io::copy_bidirectional_with_sizes(&mut near, &mut far, 1 << 15, 1 << 15).await;
            drop(client);
            copied.ok()
        });
        Ok(Response::default())
    }

    async fn forward(
        &self,
        mut request: Request<Incoming>,
        route: &Route,
        target: &Target,
        is_secure: bool,
    ) -> Result<Response, Failure> {
        let upgrade = request
            .headers()
            .contains_key(header::UPGRADE)
            .then(|| hyper::upgrade::on(&mut request));
        let mut request = request.map(Body::new);
        strip_hop_headers(request.headers_mut(), upgrade.is_some());
        *request.version_mut() = Version::HTTP_11;
        // Hosts that share an address tell requests apart by this, so it is not the command's to choose.
        let is_usual = target.port == if is_secure { 443 } else { 80 };
        let host = if is_usual {
            target.host.to_string()
        } else {
            target.to_string()
        };
        request
            .headers_mut()
            .insert(header::HOST, HeaderValue::try_from(&host).map_err(failed(target))?);
        let mut path = request
            .uri()
            .path_and_query()
            .map_or("/", |path| path.as_str())
            .as_bytes()
            .to_vec();
        let mut blanker = None;
        if self.firewall.calls_with_keys(target) {
            let mut swap = Swap::new(&self.firewall, target, is_secure);
            path = swap.path_and_query(&String::from_utf8_lossy(&path));
            request = fill(request, &mut swap).await.map_err(failed(target))?;
            blanker = Some(swap.blanker());
        }
        let (stream, proxy) = if is_secure {
            (route.connect_with_tls().await?, None)
        } else {
            route.connect_plain().await?
        };
        if let Some(login) = proxy {
            path.splice(..0, format!("http://{host}").into_bytes());
            request
                .headers_mut()
                .extend(login.map(|login| (header::PROXY_AUTHORIZATION, login)));
        }
        *request.uri_mut() = path.try_into().map_err(failed(target))?;

        let mut http = hyper::client::conn::http1::Builder::new();
        let (mut sender, connection) = http
            .preserve_header_case(true)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(failed(target))?;
        self.firewall.spawn(connection.with_upgrades());
        let mut response = sender.send_request(request).await.map_err(failed(target))?;
        let upgrade = upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS);
        strip_hop_headers(response.headers_mut(), upgrade.is_some());
        *response.version_mut() = Version::HTTP_11;
        if let Some(blanker) = &blanker {
            response.extensions_mut().remove::<hyper::ext::ReasonPhrase>();
            for value in response.headers_mut().values_mut() {
                *value = HeaderValue::from_bytes(&blanker.whole(value.as_bytes().into())).map_err(failed(target))?;
            }
        }
        match (upgrade, blanker) {
            (Some(near), blanker) => {
                self.firewall
                    .spawn(self.clone().join(near, hyper::upgrade::on(&mut response), blanker));
                Ok(response.map(Body::new))
            }
            (None, Some(blanker)) => blank(response.map(Body::new), blanker).await.map_err(failed(target)),
            (None, None) => Ok(response.map(Body::new)),
        }
    }

    /// Carries a WebSocket.
    async fn join(self, near: OnUpgrade, far: OnUpgrade, blanker: Option<Blanker>) -> Option<(u64, u64)> {
        let (near, far) = tokio::try_join!(near, far).ok()?;
        let (from_far, to_far) = tokio::io::split(TokioIo::new(far));
        let from_far = ReaderStream::new(from_far);
        let from_far = match blanker {
            Some(blanker) => blanked(from_far, blanker.keeping_lengths()).boxed(),
            None => from_far.boxed(),
        };
        let mut far = tokio::io::join(StreamReader::new(from_far), to_far);
        tokio::io::copy_bidirectional(&mut TokioIo::new(near), &mut far)
            .await
            .ok()
    }
}

fn failed<E: std::error::Error + 'static>(target: &Target) -> impl Fn(E) -> Failure {
    move |error| Failure::unreachable(target, &error)
}

fn strip_hop_headers(headers: &mut HeaderMap, upgrades: bool) {
    for name in HOP_HEADERS {
        headers.remove(name);
    }
    if upgrades {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    }
}

async fn fill(request: Request<Body>, swap: &mut Swap<'_>) -> Result<Request<Body>, axum::Error> {
    let (mut head, body) = request.into_parts();
    // An echoed key must come back whole and readable, to be found.
    for name in [header::RANGE, header::SEC_WEBSOCKET_EXTENSIONS] {
        head.headers.remove(name);
    }
    head.headers
        .insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    swap.headers(&mut head.headers);
    if body.is_end_stream() {
        return Ok(Request::from_parts(head, body));
    }
    let (length, mut rest, mut start) = (body.size_hint().exact(), body.into_data_stream().fuse(), Vec::new());
    while start.len() < MAX_SWAPPED_BYTES
        && let Some(chunk) = rest.try_next().await?
    {
        start.extend_from_slice(&chunk);
    }
    let filled = swap.body(&start);
    if let Some(length) = length {
        head.headers.insert(
            header::CONTENT_LENGTH,
            (length - start.len() as u64 + filled.len() as u64).into(),
        );
    }
    Ok(Request::from_parts(
        head,
        Body::from_stream(stream::iter([Ok(Bytes::from(filled))]).chain(rest)),
    ))
}

async fn blank(response: Response, blanker: Blanker) -> io::Result<Response> {
    if response.body().is_end_stream() {
        return Ok(response);
    }
    let (mut head, mut body) = response.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.remove(header::TRANSFER_ENCODING);
    let encoding = head
        .headers
        .remove(header::CONTENT_ENCODING)
        .map(|name| name.as_bytes().to_ascii_lowercase());
    // Any other word there, such as "utf-8", is a mistake that clients pass over.
    if let Some(encoding) = encoding.filter(|name| matches!(&name[..], b"gzip" | b"deflate" | b"br" | b"zstd")) {
        let packed = axum::body::to_bytes(body, MAX_UNPACKED_BYTES)
            .await
            .map_err(io::Error::other)?;
        body = tokio::task::spawn_blocking(move || unpack(&encoding, &packed))
            .await??
            .into();
    }
    Ok(Response::from_parts(
        head,
        Body::from_stream(blanked(body.into_data_stream(), blanker)),
    ))
}

fn unpack(encoding: &[u8], packed: &[u8]) -> io::Result<Vec<u8>> {
    let reader: Box<dyn Read + '_> = match encoding {
        b"gzip" => Box::new(flate2::read::MultiGzDecoder::new(packed)),
        b"deflate" => Box::new(flate2::read::ZlibDecoder::new(packed)),
        _ => {
            return Err(io::Error::other(page!("proxy").part("odd compression")));
        }
    };
    let mut unpacked = Vec::new();
    if reader.take(MAX_UNPACKED_BYTES as u64 + 1).read_to_end(&mut unpacked)? > MAX_UNPACKED_BYTES {
        return Err(io::Error::other(
            page!("proxy").fill("unpacks too large", &[("megabytes", &(MAX_UNPACKED_BYTES >> 20))]),
        ));
    }
    Ok(unpacked)
}

fn blanked<E>(
    chunks: impl futures_util::Stream<Item = Result<Bytes, E>> + Unpin,
    blanker: Blanker,
) -> impl futures_util::Stream<Item = Result<Bytes, E>> {
    stream::try_unfold(Some((chunks, blanker)), |state| async move {
        let Some((mut chunks, mut blanker)) = state else {
            return Ok(None);
        };
        Ok(Some(match chunks.try_next().await? {
            Some(chunk) => (Bytes::from(blanker.chunk(&chunk)), Some((chunks, blanker))),
            None => (Bytes::from(blanker.finish()), None),
        }))
    })
}
