//! MCP's streamable HTTP, against a server that insists on the specification.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, Method, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::any,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    gateway::tool_invocation::{invoke, output},
    support::{model::FakeModel, service::*},
};

const VERSION: &str = "2025-06-18";
const TOOLS: &[&str] = &[
    "echo", "slow", "cut", "fall", "never", "batch", "stray", "busy", "moved", "tab", "unread",
];

#[derive(Default)]
struct Tracker {
    session: u32,
    /// Methods, the names of the tools that ran, and the client's replies.
    heard: Vec<String>,
    /// The id of the call whose stream was hung up on.
    pending: Value,
    grown: bool,
    /// The status and the error for an old session, in place of the 404 that is prescribed.
    forgetting: Option<(StatusCode, &'static str)>,
}

type Shared = Arc<Mutex<Tracker>>;

fn stream(events: String) -> Response {
    ([(CONTENT_TYPE, "text/event-stream; charset=utf-8")], events).into_response()
}

fn result(id: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

fn refusal(id: &Value, why: &str) -> String {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32000, "message": why}}).to_string()
}

async fn answer(State(tracker): State<Shared>, method: Method, headers: HeaderMap, body: String) -> Response {
    let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let (mut tracker, request) = (tracker.lock(), serde_json::from_str::<Value>(&body).unwrap_or_default());
    let id = &request["id"];
    let whole = |value| ([(CONTENT_TYPE, "application/json")], result(id, value).to_string());
    if header("authorization") != "Bearer tracker-key" {
        return (StatusCode::UNAUTHORIZED, "Cannot POST /key-in-the-path").into_response();
    }
    assert!(header("accept").contains("text/event-stream") && header("accept").contains("application/json"));
    if request["method"] == "initialize" {
        assert_eq!(header("mcp-session-id"), "");
        tracker.session += 1;
        let greeting = whole(json!({"protocolVersion": VERSION, "capabilities": {"tools": {"listChanged": true}}}));
        return ([("mcp-session-id", tracker.session.to_string())], greeting).into_response();
    }
    assert_eq!(header("mcp-protocol-version"), VERSION);
    if method == Method::DELETE {
        tracker.heard.push(format!("end of {}", header("mcp-session-id")));
    }
    if header("mcp-session-id") != tracker.session.to_string() {
        let (status, why) = tracker.forgetting.unwrap_or((StatusCode::NOT_FOUND, ""));
        return (status, refusal(id, why)).into_response();
    }
    if method == Method::GET {
        return stream(if header("last-event-id") == "e1" {
            let late = result(
                &tracker.pending,
                json!({"content": [{"type": "text", "text": "at last"}]}),
            );
            let lines: String = format!("{late:#}")
                .lines()
                .map(|line| format!("data: {line}\r\n"))
                .collect();
            format!(": still here\r\n\r\nevent: message\r\n{lines}\r\n")
        } else if tracker.grown {
            format!(
                "data: {}\n\n",
                json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
            )
        } else {
            String::new()
        });
    }
    let asked = request["params"]["name"].as_str().or(request["method"].as_str());
    tracker
        .heard
        .push(asked.map_or_else(|| format!("reply {}", request["result"]), Into::into));
    let tools = |names: &[&str]| Value::from_iter(names.iter().map(|name| json!({"name": name, "inputSchema": {}})));
    match asked.unwrap_or_default() {
        "tools/list" if request["params"]["cursor"].is_null() => {
            whole(json!({"tools": tools(if tracker.grown { &["new"] } else { &[] }), "nextCursor": "2"}))
                .into_response()
        }
        "tools/list" => whole(json!({"tools": tools(TOOLS)})).into_response(),
        "echo" | "new" => whole(json!({"content": [
            {"type": "text", "text": request["params"]["arguments"]["words"]},
            {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
        ]}))
        .into_response(),
        "slow" => {
            tracker.pending = id.clone();
            // The server's own request has the id of the call, and its last event is cut short.
            let ping = json!({"jsonrpc": "2.0", "id": id, "method": "ping"});
            stream(format!(
                "\u{feff}id: e1\nretry: 10\ndata:\n\ndata: {ping}\r\rid: e2\ndata: {{\"json"
            ))
        }
        "never" => stream("id: e3\nretry: 3600000\ndata:\n\n".into()),
        "cut" => stream(": working\n\n".into()),
        "fall" => StatusCode::BAD_GATEWAY.into_response(),
        "batch" => json!([{"method": "notifications/progress"}, result(id, json!({}))])
            .to_string()
            .into_response(),
        "stray" => result(&json!(999), json!({})).to_string().into_response(),
        "busy" => StatusCode::TOO_MANY_REQUESTS.into_response(),
        "moved" => (StatusCode::SEE_OTHER, [("location", "/nowhere")]).into_response(),
        "tab" => (StatusCode::BAD_REQUEST, refusal(id, "no tab has this session id")).into_response(),
        "unread" => stream(format!("data: {}\n\n", refusal(&Value::Null, "Parse error"))),
        _ => StatusCode::ACCEPTED.into_response(),
    }
}

async fn serve(model: &FakeModel, more: Value) -> (Service, Shared) {
    let (listener, tracker) = (
        tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(),
        Shared::default(),
    );
    let url = format!("http://{}/key-in-the-path", listener.local_addr().unwrap());
    let routes = Router::new()
        .route("/key-in-the-path", any(answer))
        .with_state(tracker.clone());
    tokio::spawn(axum::serve(listener, routes).into_future());
    let mut server = json!({"url": url, "headers": {"Authorization": "Bearer tracker-key"}});
    server
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    (
        Team::new(model, &["boss"]).set("mcp.servers.tracker", server).serve(),
        tracker,
    )
}

/// Waits until the tool is offered.
fn call(service: &Service, tool: &str) -> Reply {
    let call = || invoke(service, "boss", &format!("tracker__{tool}"), json!({"words": "你好"}));
    wait_for(tool, || Some(call()).filter(|reply| reply.status != 404))
}

fn count(tracker: &Shared, what: &str) -> usize {
    tracker.lock().heard.iter().filter(|heard| *heard == what).count()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn answers_come_whole_or_over_a_stream_that_is_resumed_and_new_tools_are_noticed() {
    let model = FakeModel::answering([]);
    let (service, tracker) = serve(&model, json!({})).await;
    assert_eq!(
        output(call(&service, "echo")),
        "你好\n[audio/wav content, which cannot be shown as text]"
    );
    assert_eq!(
        tracker.lock().heard,
        ["notifications/initialized", "tools/list", "tools/list", "echo"]
    );
    assert_eq!(output(call(&service, "slow")), "at last");
    wait_until("the answer to the ping", || count(&tracker, "reply {}") == 1);
    tracker.lock().grown = true;
    assert!(output(call(&service, "new")).starts_with("你好"));
    assert_eq!(
        (count(&tracker, "slow"), count(&tracker, "notifications/initialized")),
        (1, 1)
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_call_is_repeated_only_where_it_surely_did_not_run() {
    let model = FakeModel::answering([]);
    let (service, tracker) = serve(&model, json!({})).await;
    output(call(&service, "echo"));
    tracker.lock().session += 1;
    output(call(&service, "echo"));
    wait_until("the old session to be ended", || count(&tracker, "end of 1") == 1);
    for (tool, why) in [
        ("cut", "without an answer"),
        ("fall", "HTTP 502"),
        ("stray", "holds no answer"),
    ] {
        let error = call(&service, tool).error(400);
        assert!(
            error.contains("may or may not have taken effect") && error.contains(why),
            "{error}"
        );
    }
    assert_eq!(["echo", "cut", "fall"].map(|tool| count(&tracker, tool)), [2, 1, 1]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_forgotten_session_is_renewed_however_the_server_says_so() {
    let model = FakeModel::answering([]);
    let (service, tracker) = serve(&model, json!({})).await;
    assert_eq!(output(call(&service, "batch")), "[no output]");
    for way in [
        (StatusCode::OK, "No valid session ID provided"),
        (StatusCode::BAD_REQUEST, "Server not initialized"),
    ] {
        tracker.lock().forgetting = Some(way);
        tracker.lock().session += 1;
        output(call(&service, "echo"));
    }
    assert_eq!(count(&tracker, "echo"), 2);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_refusal_of_one_call_keeps_the_session_and_is_not_repeated() {
    let model = FakeModel::answering([]);
    let (service, tracker) = serve(&model, json!({})).await;
    for (tool, why) in [
        ("busy", "HTTP 429"),
        ("moved", "HTTP 404"),
        ("tab", "no tab"),
        ("unread", "Parse error"),
    ] {
        let error = call(&service, tool).error(400);
        assert!(error.contains(why) && count(&tracker, tool) == 1, "{tool}: {error}");
    }
    output(call(&service, "echo"));
    assert_eq!(tracker.lock().session, 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_call_that_times_out_is_cancelled() {
    let model = FakeModel::answering([]);
    let (service, tracker) = serve(&model, json!({"requestTimeoutMs": 200})).await;
    assert!(call(&service, "never").error(400).contains("did not answer"));
    wait_until("the server to hear of it", || {
        count(&tracker, "notifications/cancelled") == 1
    });
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_refused_key_is_logged_without_the_url() {
    let model = FakeModel::answering([]);
    let (service, _) = serve(&model, json!({"headers": {"Authorization": "Bearer wrong-key"}})).await;
    invoke(&service, "boss", "tracker__echo", json!({}));
    service.wait_for_log("tracker cannot be reached: HTTP 401 Unauthorized; check its headers");
    assert!(!service.log().contains("key-in-the-path"));
}
