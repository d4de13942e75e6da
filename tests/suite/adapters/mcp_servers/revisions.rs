//! Each transport and revision of MCP, and what is said of a server that cannot start.

use serde_json::{Value, json};

use super::fake::{Fake, Speaks, tool};
use crate::{
    gateway::tool_invocation::{invoke, output},
    support::{
        model::{Answer, FakeModel},
        service::*,
    },
};

fn fake(speaks: Speaks) -> Fake {
    Fake::new(
        speaks,
        Vec::from(["echo", "fall"].map(|name| tool(name, "Does it.", json!({})))),
    )
}

pub fn call(service: &Service, tool: &str) -> Reply {
    wait_for(tool, || {
        Some(invoke(service, "boss", tool, json!({"q": "你好"}))).filter(|reply| reply.status != 404)
    })
}

pub fn status(service: &Service, server: &str) -> Value {
    let servers = service.get("/api/v1/status")["mcpServers"].take();
    servers
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == server)
        .unwrap()
        .clone()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_url_works_whatever_it_speaks_unless_its_transport_says_otherwise() {
    let model = FakeModel::answering([]);
    let servers = json!({
        "streamable": {"url": fake(Speaks::Streamable).serve()},
        "sse": {"url": fake(Speaks::Sse).serve()},
        "newest": {"url": fake(Speaks::Newest).serve()},
        "named": {"url": fake(Speaks::Sse).serve(), "transport": "sse"},
        "wrong": {"url": fake(Speaks::Sse).serve(), "transport": "streamable-http"},
    });
    let service = Team::new(&model, &["boss"]).set("mcp.servers", servers).serve();
    for server in ["streamable", "sse", "newest", "named"] {
        assert_eq!(
            output(call(&service, &format!("{server}__echo"))),
            r#"echo {"q":"你好"}"#
        );
    }
    wait_until("the failure", || {
        status(&service, "wrong")["error"] == "HTTP 405 Method Not Allowed"
    });
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_newest_revision_tells_of_new_tools_through_a_subscription() {
    let (model, server) = (FakeModel::answering([]), fake(Speaks::Newest));
    let service = Team::new(&model, &["boss"])
        .set("mcp.servers.s.url", json!(server.serve()))
        .serve();
    output(call(&service, "s__echo"));
    wait_until("the subscription", || server.0.lock().stream.is_some());
    for name in ["second", "third"] {
        server.0.lock().tools.push(tool(name, "Is new.", json!({})));
        server.announce_change();
        assert!(output(call(&service, &format!("s__{name}"))).starts_with(name));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn over_sse_a_lost_call_is_not_repeated_and_messages_stay_on_the_origin() {
    let (model, server, straying) = (FakeModel::answering([]), fake(Speaks::Sse), fake(Speaks::Sse));
    straying.0.lock().address = server.serve().replace("/mcp", "/messages?session=1");
    let servers = json!({"s": {"url": server.serve()}, "straying": {"url": straying.serve()}});
    let service = Team::new(&model, &["boss"]).set("mcp.servers", servers).serve();
    assert!(
        call(&service, "s__fall")
            .error(400)
            .contains("may or may not have taken effect")
    );
    output(call(&service, "s__echo"));
    assert_eq!(
        Vec::from_iter(server.calls().iter().map(|call| call["name"].clone())),
        ["fall", "echo"]
    );
    wait_until("the refusal", || {
        status(&service, "straying")["error"]
            .to_string()
            .contains("another host")
    });
}

const NEWEST_ONLY: &str = r#"
reply() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
kept='"resultType":"complete","ttlMs":0,"cacheScope":"private"'
while read -r line; do
    id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in *'protocolVersion":"2026-07-28"'*) ;; *) reply '"error":{"code":-32022,"message":"too old"}'; continue ;; esac
    case $line in
    *'"server/discover"'*) reply '"result":{'$kept',"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}' ;;
    *'"tools/list"'*) reply '"result":{'$kept',"tools":[{"name":"odd","inputSchema":{"type":"object"}},{"name":7}]}' ;;
    *'"requestState":"half"'*) reply '"result":{"resultType":"complete","content":[{"type":"text","text":"done"},{"type":"smell"}]}' ;;
    *'"odd"'*) reply '"result":{"resultType":"input_required","requestState":"half"}' ;;
    esac
done
"#;

#[test]
fn a_program_of_the_newest_revision_works_and_one_odd_part_costs_nothing_else() {
    let model = FakeModel::answering([]);
    let server = json!({"command": "sh", "args": ["-c", NEWEST_ONLY]});
    let service = Team::new(&model, &["boss"]).set("mcp.servers.s", server).serve();
    assert_eq!(
        output(call(&service, "s__odd")),
        "done\n[binary content, which cannot be shown as text]"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_server_that_cannot_start_shows_in_status_and_its_agent_is_told() {
    let model = FakeModel::start(|_| Answer::text("Hello."));
    let script = "echo no database $URI >&2; exit 3";
    let servers = json!({
        "stock": {"command": "sh", "args": ["-c", script], "env": {"URI": "db://a:b@c"}, "agents": ["boss"]},
        "fine": {"url": fake(Speaks::Streamable).serve()},
    });
    let service = Team::new(&model, &["boss", "other"])
        .set("mcp.servers", servers)
        .serve();
    assert_eq!(status(&service, "stock")["state"], "idle");
    service.ask("lab", "Hello");
    service.ask("lab", "@other Hello");
    assert!(model.requests_to("boss")[0].system.contains("have not started: stock"));
    assert!(!model.requests_to("other")[0].system.contains("stock"));
    wait_until("both to be tried", || {
        status(&service, "stock")["state"] == "failed" && status(&service, "fine")["tools"] == 2
    });
    let said = service.run(&["status"]).ok();
    for words in [
        "fine: 2 tools",
        "the MCP server stock cannot start",
        "no database [secret]",
    ] {
        assert!(said.contains(words), "{words}\n{said}");
    }
}
