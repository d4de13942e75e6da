//! An MCP server over HTTP that speaks one revision and one transport, and refuses the others. Its tools repeat the call.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Json, Router,
    body::Body,
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::any,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

pub const NEWEST: &str = "2026-07-28";

#[derive(Clone, Copy, PartialEq)]
pub enum Speaks {
    Streamable,
    Sse,
    Newest,
}

pub struct Inner {
    pub speaks: Speaks,
    pub tools: Vec<Value>,
    /// The `params` of each call that ran.
    pub calls: Vec<Value>,
    /// What the SSE transport names as the address for messages.
    pub address: String,
    /// The open stream, and the subscription that it serves.
    pub stream: Option<(UnboundedSender<String>, Value)>,
}

#[derive(Clone)]
pub struct Fake(pub Arc<Mutex<Inner>>);

impl Fake {
    pub fn new(speaks: Speaks, tools: Vec<Value>) -> Self {
        let address = "/messages?session=1".into();
        Self(Arc::new(Mutex::new(Inner {
            speaks,
            tools,
            calls: Vec::new(),
            address,
            stream: None,
        })))
    }

    pub fn routes(&self) -> Router {
        Router::new()
            .route("/mcp", any(answer))
            .route("/messages", any(answer))
            .with_state(self.clone())
    }

    /// Gives its URL.
    pub fn serve(&self) -> String {
        format!("{}/mcp", listen(|_| self.routes()))
    }

    pub fn calls(&self) -> Vec<Value> {
        self.0.lock().calls.clone()
    }

    pub fn announce_change(&self) {
        let (stream, id) = self.0.lock().stream.clone().unwrap();
        stream
            .send(notice("notifications/tools/list_changed", &id, json!({})))
            .unwrap();
    }
}

/// Serves routes that are made for their origin, and gives that.
pub fn listen(routes: impl FnOnce(&str) -> Router) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes(&origin)).into_future());
    origin
}

pub fn tool(name: &str, description: &str, properties: Value) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}})
}

fn notice(method: &str, subscription: &Value, mut params: Value) -> String {
    params["_meta"] = json!({"io.modelcontextprotocol/subscriptionId": subscription});
    format!(
        "data: {}\n\n",
        json!({"jsonrpc": "2.0", "method": method, "params": params})
    )
}

fn open_stream(server: &mut Inner, first: String, subscription: Value) -> Response {
    let (sender, mut events) = unbounded_channel();
    sender.send(first).unwrap();
    server.stream = Some((sender, subscription));
    let events = futures_util::stream::poll_fn(move |cx| events.poll_recv(cx).map(|it| it.map(Ok::<_, Infallible>)));
    ([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(events)).into_response()
}

async fn answer(State(fake): State<Fake>, verb: Method, uri: Uri, headers: HeaderMap, body: String) -> Response {
    let server = &mut *fake.0.lock();
    let request: Value = serde_json::from_str(&body).unwrap_or_default();
    let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let (id, params) = (&request["id"], &request["params"]);
    let method = request["method"].as_str().unwrap_or_default();
    match (server.speaks, verb.as_str(), uri.path()) {
        (Speaks::Sse, "GET", "/mcp") => {
            let first = format!("event: endpoint\ndata: {}\n\n", server.address);
            return open_stream(server, first, Value::Null);
        }
        (Speaks::Sse, "POST", "/messages") => assert_eq!(uri.query(), Some("session=1")),
        (Speaks::Streamable | Speaks::Newest, "POST", "/mcp") => {}
        _ => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
    }
    if server.speaks == Speaks::Newest {
        if params["_meta"]["io.modelcontextprotocol/protocolVersion"] != NEWEST {
            let error = json!({"code": -32022, "message": "Unsupported version", "data": {"supported": [NEWEST]}});
            return (
                StatusCode::BAD_REQUEST,
                Json(json!({"jsonrpc": "2.0", "id": id, "error": error})),
            )
                .into_response();
        }
        assert_eq!(
            [
                header("mcp-protocol-version"),
                header("mcp-method"),
                header("mcp-session-id")
            ],
            [NEWEST, method, ""]
        );
        assert_eq!(header("mcp-name"), params["name"].as_str().unwrap_or_default());
    }
    let capabilities = json!({"tools": {"listChanged": true}});
    let mut result = match method {
        "initialize" => {
            json!({"protocolVersion": "2024-11-05", "capabilities": capabilities, "serverInfo": {"name": "n", "version": "1"}})
        }
        "server/discover" => json!({"supportedVersions": [NEWEST], "capabilities": capabilities}),
        "subscriptions/listen" => {
            let taken = json!({"notifications": params["notifications"]});
            return open_stream(
                server,
                notice("notifications/subscriptions/acknowledged", id, taken),
                id.clone(),
            );
        }
        "tools/list" => json!({"tools": server.tools}),
        "tools/call" => {
            server.calls.push(params.clone());
            let text = format!(
                "{} {} {}",
                params["name"].as_str().unwrap(),
                params["arguments"],
                header("authorization")
            );
            json!({"content": [{"type": "text", "text": text.trim_end()}]})
        }
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    if server.speaks == Speaks::Newest {
        result["resultType"] = "complete".into();
        if method != "tools/call" {
            result["ttlMs"] = 3_600_000.into();
            result["cacheScope"] = "private".into();
        }
    }
    let answer = json!({"jsonrpc": "2.0", "id": id, "result": result});
    match server.speaks {
        Speaks::Sse if params["name"] == "fall" => server.stream = None,
        Speaks::Sse => server
            .stream
            .as_ref()
            .unwrap()
            .0
            .send(format!("event: message\ndata: {answer}\n\n"))
            .unwrap(),
        _ => return Json(answer).into_response(),
    }
    StatusCode::ACCEPTED.into_response()
}
