//! Arguments of the wrong JSON type.

use clawcrew::tools::coerce_arguments;

use super::*;
use crate::support::model_apis::APIS;

fn coerced(rule: &Value, value: Value) -> Option<Value> {
    let mut fields = serde_json::Map::from_iter([("it".into(), value)]);
    coerce_arguments(&json!({"type": "object", "properties": {"it": rule}}), &mut fields);
    fields.remove("it")
}

#[test]
fn what_can_mean_one_thing_is_converted_and_the_rest_is_left() {
    let of = |name: &str| json!({"type": name});
    let list = |name| json!({"type": "array", "items": of(name)});
    let row = json!({"type": "object", "properties": {"n": of("integer"), "tags": list("string")}});
    let optional = json!({"anyOf": [of("integer"), of("null")]});
    for (rule, given, expected) in [
        (of("integer"), json!(" 41 "), json!(41)),
        (of("integer"), json!(41.0), json!(41)),
        (of("integer"), json!("4.5"), json!("4.5")),
        (
            of("integer"),
            json!("123456789012345678901234"),
            json!("123456789012345678901234"),
        ),
        (of("number"), json!("4.5"), json!(4.5)),
        (of("boolean"), json!("False"), json!(false)),
        (of("boolean"), json!("perhaps"), json!("perhaps")),
        (of("string"), json!(41), json!("41")),
        (of("string"), json!(3.10), json!(3.10)),
        (of("string"), json!(1.2345678901234568e22), json!(1.2345678901234568e22)),
        (of("integer"), json!("007"), json!("007")),
        (of("string"), json!("[1]"), json!("[1]")),
        (of("string"), json!({"a": 1}), json!("{\"a\":1}")),
        (list("string"), json!("[\"甲.csv\", 2]"), json!(["甲.csv", "2"])),
        (list("string"), json!("['a', 'b']"), json!(["a", "b"])),
        (list("string"), json!("a, b.csv"), json!(["a, b.csv"])),
        (list("string"), json!("[\"a\", "), json!("[\"a\", ")),
        (list("integer"), json!("7"), json!([7])),
        (
            row,
            json!("{\"n\": \"2\", \"tags\": \"x\"}"),
            json!({"n": 2, "tags": ["x"]}),
        ),
        (optional.clone(), json!("2"), json!(2)),
        (optional, Value::Null, Value::Null),
        (json!({"type": ["string", "integer"]}), json!("007"), json!("007")),
        (json!({}), json!("2"), json!("2")),
    ] {
        assert_eq!(
            coerced(&rule, given.clone()),
            Some(expected.clone()),
            "{given} as {rule}"
        );
        assert_eq!(coerced(&rule, expected.clone()), Some(expected), "a second time");
    }
    assert_eq!(coerced(&of("string"), Value::Null), None);
}

#[test]
fn a_report_whose_list_is_text_hands_its_file_over() {
    for api in APIS {
        let spawn = calls("sessions_spawn", json!({"agentId": "b", "task": "Count"}));
        let report = json!({"status": "completed", "summary": 41, "artifacts": "[\"count.csv\"]"});
        let server = saying(api, [spawn, calls("task_report", report), says("41.")]);
        let home = team_on(api, &server, &["a", "b"]).write();
        let service = home.write("workspaces/b/count.csv", "41").serve();
        assert_eq!(service.ask("lab", "Go"), "41.", "{api:?}");
        assert_eq!(service.home.read("workspaces/a/inbox/t1/count.csv"), "41");
    }
}

#[test]
fn arguments_that_are_encoded_twice_are_read() {
    let twice = json!(json!({"path": "a.md", "content": "x"}).to_string()).to_string();
    let model = FakeModel::answering([Answer::call("write", json!(twice)), Answer::text("Done.")]);
    let service = Team::new(&model, &["a"]).serve();
    service.ask("lab", "Go");
    assert_eq!(service.home.read("workspaces/a/a.md"), "x");
}

#[test]
fn an_mcp_server_gets_the_types_of_its_schema() {
    let server = FakeModel::with_rules(
        |_| Ok(()),
        |request| {
            let Some(id) = request.body.get("id") else {
                return Answer::raw([""]).status(if request.body.is_null() { 405 } else { 202 });
            };
            let properties =
                json!({"count": {"type": "integer"}, "tags": {"type": "array", "items": {"type": "string"}}});
            let result = match words(&request.body["method"]) {
                "initialize" => json!({
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "shop", "version": "1"},
                }),
                "tools/list" => {
                    json!({"tools": [{"name": "order", "inputSchema": {"type": "object", "properties": properties}}]})
                }
                "tools/call" => json!({"content": [{"type": "text", "text": "Ordered."}]}),
                _ => {
                    let unknown =
                        json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "no such method"}});
                    return Answer::raw([unknown.to_string()]).status(200);
                }
            };
            Answer::raw([json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string()]).status(200)
        },
    );
    let order = Answer::call("shop__order", json!({"count": "3", "tags": "[\"red\"]"}));
    let model = FakeModel::answering([order, Answer::text("Done.")]);
    let team = Team::new(&model, &["a"]).set("mcp.servers.shop", json!({"url": server.url()}));
    team.serve().ask("lab", "Order three.");
    let call = server.wait_for(|request| request.body["method"] == "tools/call");
    assert_eq!(call.body["params"]["arguments"], json!({"count": 3, "tags": ["red"]}));
}
