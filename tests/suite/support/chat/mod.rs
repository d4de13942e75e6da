//! Strict fakes of the chat platforms.
//!
//! A [`Platform`] speaks one wire protocol. What was said and posted, and what is to go wrong, is kept in a [`World`]
//! that is the same for all of them, so one test runs against each. A fake has a thread of its own, and a test in
//! which it had to complain fails when it is dropped.

pub mod discord;
mod feed;
pub mod feishu;
pub mod slack;
pub mod telegram;
pub mod weixin;
mod world;

use std::{collections::HashMap, io, net::TcpListener, ops::Deref, sync::Arc};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, Query},
    http::{HeaderMap, Method, Uri},
    response::Response,
    serve::ListenerExt,
};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::{net::TcpStream, sync::oneshot};
use tokio_tungstenite::{WebSocketStream, accept_hdr_async, tungstenite::handshake::server};
pub use world::*;

/// Every fake knows this many bots, numbered from 0. All of them are in every group.
pub const BOTS: usize = 3;

pub type Socket = WebSocketStream<TcpStream>;

pub trait Platform: Send + Sync + Sized + 'static {
    /// The channel's name, as bindings and `status` spell it.
    const CHANNEL: &str;
    const CAN: Abilities;

    fn new(world: Arc<World>) -> Self;

    /// The bot's credentials and this fake's URL, as keys of an account in the config.
    fn account(&self, bot: usize) -> Value;

    /// The id that allowlists and direct chats use for a person.
    fn person(number: u64) -> String;

    /// The `match` of a binding to a group, less `channel`.
    fn group_match(number: u64) -> Value;

    /// Sends a message to one bot, or keeps it until that bot connects. Called again for a redelivery.
    fn deliver(&self, bot: usize, said: &Said);

    fn http(self: Arc<Self>, call: Call) -> impl Future<Output = Response> + Send;

    /// Serves a WebSocket that was opened at [`World::socket_url`] followed by `uri`.
    fn socket(self: Arc<Self>, uri: Uri, _socket: Socket) -> impl Future<Output = ()> + Send {
        async move { panic!("{uri}: this platform has no sockets") }
    }
}

/// Where platforms differ in what the same test must find.
pub struct Abilities {
    /// It posts once for a repeated key.
    pub keys: bool,
}

pub struct Call {
    pub method: Method,
    pub path: String,
    pub query: HashMap<String, String>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Call {
    /// Null unless the body is JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    }

    /// The fields of a multipart body: each one's file name, if it has one, and its content.
    pub async fn form(&self) -> HashMap<String, (Option<String>, Bytes)> {
        let boundary = multer::parse_boundary(self.header("content-type")).unwrap();
        let mut form = multer::Multipart::new(stream::iter([io::Result::Ok(self.body.clone())]), boundary);
        let mut fields = HashMap::new();
        while let Some(field) = form.next_field().await.unwrap() {
            let (name, file) = (field.name().unwrap().to_owned(), field.file_name().map(String::from));
            fields.insert(name, (file, field.bytes().await.unwrap()));
        }
        fields
    }
}

/// An answer whose connection breaks before its body is through.
pub fn cut() -> Response {
    let broken = stream::once(async { Err(io::Error::other("cut")) });
    Response::new(Body::from_stream(stream::iter([Ok("{")]).chain(broken)))
}

pub struct FakeChat<P> {
    pub platform: Arc<P>,
    world: Arc<World>,
    _stop: oneshot::Sender<()>,
}

impl<P: Platform> FakeChat<P> {
    pub fn start() -> Self {
        let [http, sockets] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let world = Arc::new(World::new(http.local_addr().unwrap(), sockets.local_addr().unwrap()));
        let platform = Arc::new(P::new(world.clone()));
        let weak = Arc::downgrade(&platform);
        world.deliver_with(move |bot, said| weak.upgrade().into_iter().for_each(|fake| fake.deliver(bot, said)));
        let (stop, stopped) = oneshot::channel();
        let (served, watched) = (platform.clone(), world.clone());
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap()
                .block_on(async {
                    let [http, sockets] = [http, sockets].map(|listener| {
                        listener.set_nonblocking(true).unwrap();
                        tokio::net::TcpListener::from_std(listener).unwrap()
                    });
                    tokio::spawn(serve_http(http, served.clone(), watched.clone()));
                    tokio::spawn(serve_sockets(sockets, served, watched));
                    let _ = stopped.await;
                });
        });
        Self {
            platform,
            world,
            _stop: stop,
        }
    }
}

async fn serve_http<P: Platform>(listener: tokio::net::TcpListener, platform: Arc<P>, world: Arc<World>) {
    let handle = async move |method, uri: Uri, Query(query), headers, body| {
        let call = Call {
            method,
            path: uri.path().into(),
            query,
            headers,
            body,
        };
        world.strictly(platform.http(call)).await.unwrap_or_else(cut)
    };
    let app = Router::new().fallback(handle).layer(DefaultBodyLimit::disable());
    axum::serve(listener.tap_io(|tcp| drop(tcp.set_nodelay(true))), app)
        .await
        .unwrap();
}

async fn serve_sockets<P: Platform>(listener: tokio::net::TcpListener, platform: Arc<P>, world: Arc<World>) {
    struct KeepUri<'a>(&'a mut Uri);
    impl server::Callback for KeepUri<'_> {
        fn on_request(
            self,
            request: &server::Request,
            response: server::Response,
        ) -> Result<server::Response, server::ErrorResponse> {
            self.0.clone_from(request.uri());
            Ok(response)
        }
    }
    while let Ok((tcp, _)) = listener.accept().await {
        let (platform, world) = (platform.clone(), world.clone());
        tokio::spawn(async move {
            let mut uri = Uri::default();
            let _ = tcp.set_nodelay(true);
            if let Ok(socket) = accept_hdr_async(tcp, KeepUri(&mut uri)).await {
                tokio::select! {
                    _ = world.strictly(platform.socket(uri, socket)) => {}
                    () = world.hung_up() => {}
                }
            }
        });
    }
}

impl<P> Deref for FakeChat<P> {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl<P> Drop for FakeChat<P> {
    fn drop(&mut self) {
        let complaints = self.world.log().complaints.clone();
        assert!(
            complaints.is_empty() || std::thread::panicking(),
            "the platform complained: {complaints:#?}"
        );
    }
}
