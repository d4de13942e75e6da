//! Many MCP tools cost a name each until they are needed.

use serde_json::{Value, json};

use super::fake::{Fake, Speaks, tool};
use crate::{
    gateway::tool_invocation::invoke,
    support::{
        model::{Answer, FakeModel},
        service::*,
    },
};

const THINGS: [&str; 15] = [
    "issue",
    "branch",
    "commit",
    "label",
    "comment",
    "release",
    "project",
    "milestone",
    "webhook",
    "invoice",
    "customer",
    "order",
    "calendar_event",
    "contact",
    "pullRequest",
];

/// 90 tools of five arguments, and two in Chinese.
fn catalogue() -> Vec<Value> {
    let argument = |name| {
        (
            name,
            json!({"type": "string", "description": format!("The {name} to which this applies.")}),
        )
    };
    let arguments = Value::from_iter(["owner", "repository", "title", "state", "since"].map(argument));
    let mut tools = vec![
        tool("查询库存", "查询仓库里的商品库存", json!({})),
        tool("refund", "为订单办理退款", json!({})),
    ];
    for thing in THINGS {
        for verb in ["create", "get", "list", "update", "delete", "search"] {
            let description = format!("Use this to {verb} a {thing} in the account of the current user.");
            tools.push(tool(&format!("{verb}_{thing}"), &description, arguments.clone()));
        }
    }
    tools
}

/// Makes the call that a message holds after its last `>`, and repeats the result.
fn obedient() -> FakeModel {
    FakeModel::start(
        |request| match (request.tool_result(), request.last().rsplit_once('>')) {
            (Some(result), _) => Answer::text(result),
            (None, Some((_, call))) => {
                let (tool, arguments) = call.split_once(' ').unwrap();
                Answer::call(tool, serde_json::from_str(arguments).unwrap())
            }
            (None, None) => Answer::text("Hello."),
        },
    )
}

fn team(model: &FakeModel, server: &Fake) -> Team {
    Team::new(model, &["boss"]).set("mcp.servers.hub.url", json!(server.serve()))
}

fn ask(service: &Service, tool: &str, arguments: Value) -> String {
    service.ask("lab", &format!(">{tool} {arguments}"))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_tool_is_found_by_words_or_name_and_called_while_the_prefix_stays_the_same() {
    let (model, server) = (obedient(), Fake::new(Speaks::Streamable, catalogue()));
    let service = team(&model, &server).serve();
    for (query, first) in [
        ("delete an invoice", "hub__delete_invoice"),
        ("list pull requests", "hub__list_pullRequest"),
        ("update_label", "hub__update_label"),
        ("hub__get_order", "hub__get_order"),
        ("给客户退款", "hub__refund"),
        ("还有多少库存", "查询仓库里的商品库存"),
    ] {
        let found = ask(&service, "tool_search", json!({"query": query}));
        assert!(found.lines().nth(1).unwrap().contains(first), "{query}: {found}");
    }
    assert!(ask(&service, "tool_search", json!({"query": "get_order"})).contains("The owner to which this applies."));
    let unmatched = ask(&service, "tool_search", json!({"query": "删除发票"}));
    assert!(
        unmatched.contains("delete_invoice (Use this to delete a invoice"),
        "{unmatched}"
    );

    for call in [
        json!({"id": "hub__get_order", "args": {"title": "七"}}),
        json!({"id": "hub__get_order", "args": r#"{"title": "七"}"#}),
        json!({"id": "hub__get_order", "title": "七"}),
    ] {
        assert_eq!(ask(&service, "tool_call", call), r#"get_order {"title":"七"}"#);
    }
    assert_eq!(ask(&service, "hub__get_order", json!({})), "get_order {}");
    assert!(ask(&service, "tool_call", json!({"id": "get_order"})).contains("whole id, hub__get_order"));
    assert!(ask(&service, "tool_call", json!({"args": {}})).contains("give the tool's `id`"));
    assert!(ask(&service, "tool_call", json!({"id": "read", "args": {}})).contains("call read directly"));
    assert!(ask(&service, "tool_call", json!({"id": "hub__fly", "args": {}})).contains("Find it with tool_search"));

    let requests = model.requests();
    assert!(
        requests
            .iter()
            .all(|it| it.body["tools"] == requests[0].body["tools"] && it.system == requests[0].system)
    );
    let directory = requests[0].tool("tool_search")["description"].as_str().unwrap();
    assert!(
        directory.contains("search_webhook") && directory.contains("查询仓库"),
        "{directory}"
    );
    assert!(!requests[0].tools.iter().any(|name| name.contains("__")));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_directory_stays_small_at_any_size_and_a_few_tools_or_a_switch_leave_all_as_it_is() {
    let first_request = |tools: Vec<Value>, search: Value| {
        let model = obedient();
        let service = team(&model, &Fake::new(Speaks::Streamable, tools))
            .set("tools.toolSearch", search)
            .serve();
        service.ask("lab", "Hello");
        model.requests().remove(0)
    };
    let bare = first_request(Vec::new(), Value::Null).tokens();
    let thousand = Vec::from_iter((0..1000).map(|at| tool(&format!("report_number_{at}"), "Gives it.", json!({}))));
    for tools in [catalogue(), thousand] {
        let request = first_request(tools, json!({"mode": "directory"}));
        assert!(
            request.has_tool("tool_call") && request.tokens() < bare + 1200,
            "{} over {bare}",
            request.tokens()
        );
    }
    for request in [
        first_request(catalogue()[..8].into(), json!(true)),
        first_request(catalogue(), json!(false)),
    ] {
        assert!(request.has_tool("hub__get_issue") && !request.has_tool("tool_search"));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_policy_holds_behind_the_search() {
    let (model, server) = (obedient(), Fake::new(Speaks::Streamable, catalogue()));
    let rules = json!({"allow": ["hub__*"], "deny": ["hub__delete_*"]});
    let service = team(&model, &server)
        .agent("boss", "tools", rules)
        .set("gateway.tools.deny", json!(["hub__*"]))
        .serve();
    assert!(!ask(&service, "tool_search", json!({"query": "delete issue"})).contains("hub__delete"));
    assert!(!model.requests()[0].body["tools"].to_string().contains("delete_"));
    assert!(ask(&service, "tool_call", json!({"id": "hub__delete_issue", "args": {}})).contains("not allowed"));
    assert!(ask(&service, "tool_call", json!({"id": "delete_issue", "args": {}})).contains("Not run"));
    assert_eq!(
        invoke(
            &service,
            "boss",
            "tool_call",
            json!({"id": "hub__get_issue", "args": {}})
        )
        .status,
        404
    );
    assert!(server.calls().is_empty());
}

#[test]
fn an_interrupted_call_is_known_again_however_it_is_wrapped() {
    let call = |name: &str, arguments: Value| {
        clawcrew::domain::ToolCall {
            id: "1".into(),
            name: name.into(),
            arguments: arguments.to_string(),
        }
        .digest()
    };
    let direct = call("hub__pay", json!({"sum": 1}));
    assert_eq!(direct, call("tool_call", json!({"id": "hub__pay", "args": {"sum": 1}})));
    assert_ne!(direct, call("tool_call", json!({"id": "hub__pay", "args": {"sum": 2}})));
}
