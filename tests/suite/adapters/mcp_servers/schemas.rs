//! Schemas reach providers in a form that they take, and a tool that one still refuses is left out.

use clawcrew::{adapters::mcp::portable, config::Api};
use serde_json::{Map, Value, json};

use super::fake::{Fake, Speaks, tool};
use crate::{
    gateway::tool_invocation::{invoke, output},
    support::{
        model::{Answer, FakeModel, Request, items},
        model_apis::{APIS, KEY, events, framed, strict},
        service::*,
    },
};

/// The rules of all providers together.
#[track_caller]
fn assert_taken(parameters: &Value) {
    assert!(
        parameters["type"] == "object" && parameters["properties"].is_object(),
        "{parameters}"
    );
    assert_node(parameters);
}

fn assert_node(node: &Value) {
    let allowed = match node["type"].as_str() {
        None => "anyOf",
        Some("object") => "type properties required additionalProperties",
        Some("array") => "type items minItems maxItems",
        Some("string") => "type enum minLength maxLength",
        Some("number" | "integer") => "type minimum maximum",
        Some("boolean" | "null") => "type",
        Some(other) => panic!("{other} is no type"),
    };
    for keyword in node.as_object().unwrap().keys() {
        assert!(
            keyword == "description" || allowed.split(' ').any(|word| word == keyword),
            "{keyword} in {node}"
        );
    }
    assert!(node["type"].is_string() || items(&node["anyOf"]).len() > 1, "{node}");
    assert!(
        items(&node["anyOf"]).iter().all(|branch| branch["type"].is_string()),
        "{node}"
    );
    assert!(node["type"] != "array" || node["items"].is_object(), "{node}");
    assert!(
        items(&node["enum"]).iter().all(Value::is_string) && node["enum"] != json!([]),
        "{node}"
    );
    assert!(
        items(&node["required"])
            .iter()
            .all(|name| node["properties"][name.as_str().unwrap()].is_object())
    );
    let properties = node["properties"].as_object().into_iter().flat_map(Map::values);
    let others = [&node["items"], &node["additionalProperties"]]
        .into_iter()
        .filter(|it| it.is_object());
    properties
        .chain(others)
        .chain(items(&node["anyOf"]))
        .for_each(assert_node);
}

fn random_schema(random: &mut fastrand::Rng, depth: u32) -> Value {
    let junk = [
        json!(true),
        json!(false),
        json!(null),
        json!(-1.5),
        json!("文"),
        json!([]),
        json!({}),
        json!([1, "a"]),
    ];
    let types = [
        "string", "number", "integer", "boolean", "object", "array", "null", "any",
    ];
    if depth == 0 || random.u8(..10) == 0 {
        return random.choice(junk).unwrap();
    }
    let mut schema = Map::new();
    for _ in 0..random.usize(..5) {
        let keywords = "type type properties properties items prefixItems anyOf oneOf allOf $ref required enum const \
            additionalProperties not format minimum maxItems nullable description";
        let keyword = random.choice(Vec::from_iter(keywords.split_whitespace())).unwrap();
        let rule = match keyword {
            _ if random.u8(..12) == 0 => random.choice(junk.clone()).unwrap(),
            "type" if random.bool() => json!(random.choice(types)),
            "type" => json!([random.choice(types), random.choice(types)]),
            "properties" => json!({"a": random_schema(random, depth - 1), "b": random_schema(random, depth - 1)}),
            "items" | "additionalProperties" | "not" => random_schema(random, depth - 1),
            "prefixItems" | "anyOf" | "oneOf" | "allOf" => {
                json!([random_schema(random, depth - 1), random_schema(random, depth - 1)])
            }
            "$ref" => json!(random.choice([
                "#",
                "#/$defs/x",
                "#/$defs/y",
                "#/properties/a",
                "#/nowhere",
                "other.json"
            ])),
            "required" => json!(["a", "c", "a"]),
            _ => random.choice(junk.clone()).unwrap(),
        };
        schema.insert(keyword.into(), rule);
    }
    schema.into()
}

#[test]
fn any_schema_becomes_one_that_all_providers_take_and_keeps_its_arguments() {
    for seed in 0..500 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut schema = Some(random_schema(random, 4))
            .filter(Value::is_object)
            .unwrap_or_else(|| json!({}));
        schema["$defs"] = json!({"x": random_schema(random, 3), "y": random_schema(random, 3)});
        let written = portable(&schema);
        assert_taken(&written);
        for (name, rule) in schema["properties"].as_object().into_iter().flatten() {
            assert!(
                *rule == false || written["properties"][name].is_object(),
                "seed {seed}: {name} is lost"
            );
        }
    }
}

#[test]
fn references_that_multiply_stay_small() {
    let level = |at: usize| {
        let next = json!({"$ref": format!("#/$defs/d{}", at + 1)});
        (
            format!("d{at}"),
            json!({"type": "object", "properties": Value::from_iter("abcdefgh".chars().map(|name| (name, next.clone())))}),
        )
    };
    let written = portable(&json!({"$ref": "#/$defs/d0", "$defs": Value::from_iter((0..40).map(level))}));
    assert_taken(&written);
    assert!(written.to_string().len() < 200_000);
    assert_eq!(written["properties"].as_object().unwrap().len(), 8);
}

fn odd_schema() -> Value {
    json!({
        "$defs": {"folder": {"type": "object", "properties": {"name": {"type": "string"}, "inside": {"$ref": "#/$defs/folder"}}}},
        "allOf": [{"properties": {"tags": {"type": "array"}, "mode": {"enum": ["a", "b"]}}, "required": ["mode"]}],
        "properties": {
            "$top": {"type": "integer", "enum": [10, 20]},
            "城市": {"type": ["string", "null"], "format": "city"},
            "folder": {"$ref": "#/$defs/folder", "description": "Where."},
        },
        "oneOf": [
            {"properties": {"url": {"type": "string"}}, "required": ["url"]},
            {"properties": {"text": {"type": "string"}}, "required": ["text"]},
        ],
    })
}

#[test]
fn what_a_schema_means_is_kept_or_put_into_words() {
    let written = portable(&odd_schema());
    let properties = &written["properties"];
    assert_eq!(written["description"], "(requires url, or text)");
    assert_eq!(written["required"], json!(["mode"]));
    assert_eq!(properties["url"], json!({"type": "string"}));
    assert_eq!(properties["mode"], json!({"type": "string", "enum": ["a", "b"]}));
    assert_eq!(
        properties["$top"],
        json!({"type": "integer", "description": "(one of: [10,20])"})
    );
    assert_eq!(
        properties["城市"],
        json!({"anyOf": [{"type": "string"}, {"type": "null"}], "description": "(format: \"city\")"})
    );
    assert_eq!(properties["folder"]["description"], "Where.");
    assert_eq!(
        properties["folder"]["properties"],
        json!({"name": {"type": "string"}, "inside": {"type": "object"}})
    );
}

/// Each tool's name and schema, in a request to any API.
fn offered(request: &Request) -> Vec<(String, Value)> {
    let tools = &request.body["tools"];
    let read = |tool: &Value| {
        let tool = tool.get("function").unwrap_or(tool);
        let schema = ["parameters", "input_schema", "parametersJsonSchema"]
            .iter()
            .find_map(|key| tool.get(key));
        (tool["name"].as_str().unwrap().to_owned(), schema.unwrap().clone())
    };
    items(tools[0].get("functionDeclarations").unwrap_or(tools))
        .iter()
        .map(read)
        .collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn on_every_api_odd_schemas_pass_and_a_refused_tool_is_left_out_and_named() {
    let names = [
        "openai-completions",
        "openai-responses",
        "anthropic-messages",
        "google-generative-ai",
        "ollama",
    ];
    for (api, name) in APIS.into_iter().zip(names) {
        let model = strict(api, move |request| {
            match offered(request).iter().position(|(name, _)| name == "shop__bad") {
                Some(at) => Answer::error(
                    400,
                    &match api {
                        Api::OpenaiCompletions => {
                            "tools.function.parameters is not a valid json schema: <At path 'properties.cursed'>".into()
                        }
                        Api::OpenaiResponses => "Invalid schema for function 'shop__bad': no".into(),
                        Api::AnthropicMessages => format!("tools.{at}.custom.input_schema: JSON schema is invalid"),
                        Api::GoogleGenerativeAi => {
                            format!("GenerateContentRequest.tools[0].function_declarations[{at}]: no")
                        }
                        Api::Ollama => format!("tools[{at}].function.parameters: no"),
                    },
                ),
                None => framed(api, events(api, request, &[])),
            }
        });
        let tools = vec![
            json!({"name": "odd", "inputSchema": odd_schema()}),
            tool("bad", "Is bad.", json!({"cursed": {}})),
        ];
        let service = Team::new(&model, &["boss"])
            .set(
                "models.providers.fake",
                json!({"api": name, "baseUrl": model.url(), "apiKey": KEY}),
            )
            .set(
                "mcp.servers.shop.url",
                json!(Fake::new(Speaks::Streamable, tools).serve()),
            )
            .serve();
        assert_eq!(
            [service.ask("lab", "One"), service.ask("lab", "Two")],
            ["Let me look."; 2],
            "{name}"
        );
        assert_eq!(model.count(), 3, "{name}");
        let last = model.requests().pop().unwrap();
        assert!(
            last.body.to_string().contains("refuses their definitions: shop__bad."),
            "{name}"
        );
        let (_, odd) = offered(&last)
            .into_iter()
            .find(|(name, _)| name == "shop__odd")
            .unwrap();
        assert_taken(&odd);
        assert!(
            odd["properties"]["top"].is_object()
                && odd["properties"]
                    .as_object()
                    .unwrap()
                    .keys()
                    .all(|name| name.is_ascii())
        );
        assert!(
            service
                .run(&["status"])
                .ok()
                .contains("the tool shop__bad is left out for fake/boss")
        );
        let sent = output(invoke(&service, "boss", "shop__odd", json!({"top": 10, "arg": "北京"})));
        assert_eq!(sent, r#"odd {"$top":10,"城市":"北京"}"#);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn tools_that_were_not_the_cause_of_a_refusal_come_back() {
    let model = FakeModel::start(|request| match request.index {
        0 | 1 => Answer::error(
            400,
            &format!("the response schema is not supported (request {})", request.index),
        ),
        _ => Answer::text("Hello."),
    });
    let server = Fake::new(Speaks::Streamable, vec![tool("find", "Finds.", json!({}))]);
    let service = Team::new(&model, &["boss"])
        .set("mcp.servers.shop.url", json!(server.serve()))
        .serve();
    service.wait_for_request(&service.say("lab", "ann", "One"));
    assert_eq!(service.ask("den", "Two"), "Hello.");
    let had_it = Vec::from_iter(model.requests().iter().map(|request| request.has_tool("shop__find")));
    assert_eq!(had_it, [true, false, true]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_bad_call_that_the_server_turns_down_is_tried_again_with_every_tool() {
    let said = "tool call validation failed: parameters for tool shop__find did not match schema";
    let model = FakeModel::answering([Answer::error(400, said), Answer::text("Hello.")]);
    let server = Fake::new(Speaks::Streamable, vec![tool("find", "Finds.", json!({}))]);
    let service = Team::new(&model, &["boss"])
        .set("mcp.servers.shop.url", json!(server.serve()))
        .serve();
    assert_eq!(service.ask("lab", "One"), "Hello.");
    assert!(model.requests()[1].has_tool("shop__find"));
}
