//! What holds for each of the five APIs.

use std::sync::Arc;

use clawcrew::{
    adapters::model::{Fault, Image, Message, Prompt},
    config::{Api, Model, Secret},
    domain::{Reply, ToolCall},
};
use serde_json::{Value, json};

use super::{call, calls, continue_with, outcome, prompt, stream};
use crate::support::{
    model::{Answer, FakeModel, Request},
    model_apis::{APIS, THOUGHT, events, framed, model_at, signature, strict},
};

/// A model that always reads two files.
fn reader(api: Api, id: &str) -> (FakeModel, Model) {
    let server = strict(api, move |request| framed(api, events(api, request, &["a", "数据"])));
    let model = model_at(&server.url(), api, id);
    (server, model)
}

fn last_request(server: &FakeModel) -> Request {
    server.requests().pop().unwrap()
}

#[tokio::test]
async fn text_calls_and_usage_arrive_and_reasoning_does_not() {
    for api in APIS {
        let (_server, model) = reader(api, "m");
        let (reply, streamed) = stream(&model, &prompt()).await;
        let reply = reply.unwrap();
        assert_eq!(
            (reply.text.as_str(), streamed.as_str()),
            ("Let me look.", "Let me look."),
            "{api:?}"
        );
        assert_eq!(
            calls(&reply),
            [("read", r#"{"path":"a"}"#), ("read", r#"{"path":"数据"}"#)],
            "{api:?}"
        );
        assert_ne!(reply.calls[0].id, reply.calls[1].id);
        assert_eq!(reply.model, model.name);
        let cached = if api == Api::Ollama { 0 } else { 60 };
        assert_eq!(
            (reply.usage.input, reply.usage.output, reply.usage.cache_read),
            (100, 20, cached),
            "{api:?}"
        );
        assert_eq!(
            reply.usage.cache_write,
            if api == Api::AnthropicMessages { 30 } else { 0 }
        );
    }
}

#[tokio::test]
async fn a_signature_goes_back_on_the_call_that_carried_it_under_any_hostname() {
    for (api, calls, field) in [
        (
            Api::OpenaiCompletions,
            "/messages/2/tool_calls",
            "/extra_content/google/thought_signature",
        ),
        (Api::GoogleGenerativeAi, "/contents/1/parts", "/thoughtSignature"),
    ] {
        let (server, model) = reader(api, "neutral");
        let mut prompt = prompt();
        let reply = call(&model, &prompt).await.unwrap();
        continue_with(&mut prompt, &reply, "contents", false);
        call(&model, &prompt).await.unwrap();
        let request = last_request(&server);
        let [.., first, second] = request.body.pointer(calls).unwrap().as_array().unwrap().as_slice() else {
            panic!()
        };
        assert_eq!(first.pointer(field), Some(&json!("signed-by-neutral")), "{api:?}");
        assert_eq!(second.pointer(field), None, "{api:?}");
    }
}

#[tokio::test]
async fn after_a_switch_of_models_and_back_each_gets_only_its_own_reasoning() {
    for (api_a, api_b) in APIS.into_iter().flat_map(|a| APIS.map(|b| (a, b))) {
        let (a, b) = (reader(api_a, "first"), reader(api_b, "second"));
        let mut prompt = prompt();
        for ((server, model), own_replies) in [(&a, 0), (&b, 0), (&a, 1), (&b, 1), (&a, 2)] {
            let reply = call(model, &prompt)
                .await
                .unwrap_or_else(|error| panic!("{api_a:?}, {api_b:?}: {error}"));
            let request = last_request(server);
            let sent = request.body.to_string();
            assert_eq!(
                sent.matches(&signature(&request)).count(),
                own_replies,
                "{api_a:?}, {api_b:?}: {sent}"
            );
            assert!(sent.matches(THOUGHT).count() <= own_replies, "{sent}");
            continue_with(&mut prompt, &reply, "contents", false);
        }
    }
}

#[tokio::test]
async fn claude_that_signs_the_whole_prompt_gets_its_thinking_back_only_while_that_is_unchanged() {
    for (id, binds) in [
        ("claude-sonnet-4-20250514", false),
        ("claude-opus-5", false),
        ("claude-fable-5-1", true),
        ("anthropic/claude-opus-5.6", true),
    ] {
        let (server, model) = reader(Api::AnthropicMessages, id);
        let mut prompt = Prompt { tail: None, ..prompt() };
        let mut thoughts_sent = async |change: fn(&mut Prompt)| {
            change(&mut prompt);
            let reply = call(&model, &prompt).await.unwrap();
            continue_with(&mut prompt, &reply, "contents", false);
            last_request(&server).body.to_string().matches(THOUGHT).count()
        };
        let sent = [
            thoughts_sent(|_| {}).await,
            thoughts_sent(|prompt| prompt.tail = Some("[Runtime] t1 is running.".into())).await,
            thoughts_sent(|prompt| prompt.tail = None).await,
            thoughts_sent(|prompt| prompt.messages[0] = Message::user("A summary.")).await,
            thoughts_sent(|_| {}).await,
            thoughts_sent(|prompt| prompt.system.push_str(" Be brief.")).await,
        ];
        assert_eq!(
            sent,
            if binds { [0, 1, 1, 0, 1, 0] } else { [0, 1, 2, 3, 4, 5] },
            "{id}"
        );
    }
}

#[tokio::test]
async fn a_rough_history_from_elsewhere_is_made_acceptable() {
    let tool = |id: &str, name: &str, arguments: &str| ToolCall {
        id: id.into(),
        name: name.into(),
        arguments: arguments.into(),
    };
    let rough = [
        tool("functions.read:0", "read", "{}"),
        tool(&"x".repeat(200), "no such.tool", "{\"path\": "),
        tool("same", "", "[1]"),
        tool("same", "read", "{}"),
    ];
    let mut prompt = prompt();
    prompt.messages.push(Message::user(" "));
    for calls in [rough.to_vec(), Vec::new(), rough.to_vec()] {
        let reply = Reply {
            text: "\n".into(),
            calls,
            model: "other/m".into(),
            ..Reply::default()
        };
        continue_with(&mut prompt, &reply, "", true);
    }
    prompt.messages.push(Message::user("Go on."));
    for api in APIS {
        let (server, model) = reader(api, "m");
        for _ in 0..2 {
            call(&model, &prompt).await.unwrap();
        }
        assert_eq!(
            server.requests()[0].body,
            server.requests()[1].body,
            "new ids must not spoil the cache"
        );
    }
}

#[tokio::test]
async fn images_reach_a_model_that_takes_them_and_others_are_told() {
    let mut prompt = prompt();
    let images = vec![Image {
        media_type: "image/png".into(),
        data: b"pixels".to_vec(),
    }];
    prompt.messages = vec![Message::User {
        text: "Look.".into(),
        images,
    }];
    let places = [
        ("/messages/1/content/0/image_url/url", "data:image/png;base64,cGl4ZWxz"),
        ("/input/0/content/0/image_url", "data:image/png;base64,cGl4ZWxz"),
        ("/messages/0/content/0/source/data", "cGl4ZWxz"),
        ("/contents/0/parts/0/inlineData/data", "cGl4ZWxz"),
        ("/messages/1/images/0", "cGl4ZWxz"),
    ];
    for (api, (place, expected)) in APIS.into_iter().zip(places) {
        let (server, mut model) = reader(api, "m");
        call(&model, &prompt).await.unwrap();
        assert_eq!(
            last_request(&server).body.pointer(place),
            Some(&json!(expected)),
            "{api:?}"
        );
        model.takes_images = false;
        call(&model, &prompt).await.unwrap();
        let sent = last_request(&server).body.to_string();
        assert!(!sent.contains("cGl4ZWxz") && sent.contains("cannot be shown"), "{sent}");
    }
}

#[tokio::test]
async fn a_results_images_go_inside_it_or_after_its_round() {
    let url = "data:image/png;base64,cGl4ZWxz";
    for (api, id, place, expected) in [
        (Api::OpenaiCompletions, "m", "/messages/5/content/0/image_url/url", url),
        (Api::OpenaiResponses, "m", "/input/5/output/0/image_url", url),
        (
            Api::AnthropicMessages,
            "m",
            "/messages/2/content/0/content/1/source/data",
            "cGl4ZWxz",
        ),
        (
            Api::GoogleGenerativeAi,
            "gemini-2.5-pro",
            "/contents/3/parts/0/inlineData/data",
            "cGl4ZWxz",
        ),
        (
            Api::GoogleGenerativeAi,
            "gemini-3-pro",
            "/contents/2/parts/0/functionResponse/parts/0/inlineData/data",
            "cGl4ZWxz",
        ),
        (Api::Ollama, "m", "/messages/5/images/0", "cGl4ZWxz"),
    ] {
        let ((server, mut model), mut prompt) = (reader(api, id), prompt());
        let reply = call(&model, &prompt).await.unwrap();
        continue_with(&mut prompt, &reply, "a picture", false);
        let [_, _, Message::Tool(_, images), Message::Tool(..)] = &mut prompt.messages[..] else {
            panic!("{reply:?}")
        };
        images.push(Image {
            media_type: "image/png".into(),
            data: b"pixels".to_vec(),
        });
        call(&model, &prompt).await.unwrap();
        let sent = last_request(&server).body;
        assert_eq!(sent.pointer(place), Some(&json!(expected)), "{sent}");
        assert_eq!(sent.to_string().matches("cGl4ZWxz").count(), 1);
        model.takes_images = false;
        call(&model, &prompt).await.unwrap();
        let sent = last_request(&server).body.to_string();
        assert!(!sent.contains("cGl4ZWxz") && sent.contains("cannot be shown"), "{sent}");
    }
}

#[tokio::test]
async fn the_cap_on_a_reply_goes_under_the_name_that_the_server_knows() {
    for (api, id, place) in [
        (Api::OpenaiCompletions, "qwen-plus", "/max_tokens"),
        (Api::OpenaiCompletions, "gpt-5-mini", "/max_completion_tokens"),
        (Api::OpenaiResponses, "m", "/max_output_tokens"),
        (Api::AnthropicMessages, "m", "/max_tokens"),
        (Api::GoogleGenerativeAi, "m", "/generationConfig/maxOutputTokens"),
        (Api::Ollama, "m", "/options/num_predict"),
    ] {
        let (server, model) = reader(api, id);
        call(
            &Model {
                max_tokens: Some(777),
                ..model
            },
            &prompt(),
        )
        .await
        .unwrap();
        assert_eq!(last_request(&server).body.pointer(place), Some(&json!(777)), "{api:?}");
    }
}

#[tokio::test]
async fn anthropic_gets_cache_markers_before_the_tail_also_through_openrouter() {
    for (api, id, provider, marked) in [
        (Api::AnthropicMessages, "m", "anthropic", true),
        (Api::OpenaiCompletions, "anthropic/claude-haiku-4.5", "openrouter", true),
        (Api::OpenaiCompletions, "openai/gpt-5", "openrouter", false),
    ] {
        let (server, mut model) = reader(api, id);
        Arc::make_mut(&mut model.provider).name = provider.into();
        let mut prompt = prompt();
        let reply = call(&model, &prompt).await.unwrap();
        continue_with(&mut prompt, &reply, "contents", false);
        call(&model, &prompt).await.unwrap();
        let sent = last_request(&server).body.to_string();
        assert_eq!(
            sent.contains(r#""You are careful.","cache_control":{"type":"ephemeral"}"#),
            marked,
            "{sent}"
        );
        let (stable, tail) = sent.split_once("[Runtime]").unwrap();
        assert_eq!(
            stable.rsplit("contents").next().unwrap().contains("cache_control"),
            marked,
            "{sent}"
        );
        assert!(!tail.contains("cache_control"));
    }
}

#[tokio::test]
async fn a_base_url_may_be_given_with_or_without_its_usual_ending() {
    for (api, ending, path) in [
        (Api::OpenaiCompletions, "/v1/", "/v1/chat/completions"),
        (
            Api::OpenaiCompletions,
            "/v1/chat/completions?api-version=1",
            "/v1/chat/completions?api-version=1",
        ),
        (Api::AnthropicMessages, "/anthropic", "/anthropic/v1/messages"),
        (Api::AnthropicMessages, "/v1", "/v1/messages"),
        (
            Api::GoogleGenerativeAi,
            "",
            "/v1beta/models/m:streamGenerateContent?alt=sse",
        ),
        (
            Api::GoogleGenerativeAi,
            "/v1alpha",
            "/v1alpha/models/m:streamGenerateContent?alt=sse",
        ),
        (Api::Ollama, "", "/api/chat"),
        (Api::Ollama, "/v1", "/api/chat"),
    ] {
        let server = FakeModel::with_rules(|_| Ok(()), move |request| framed(api, events(api, request, &[])));
        let mut model = model_at(&server.url().replace("/v1", ending), api, "m");
        Arc::make_mut(&mut model.provider).headers = vec![("Authorization".into(), Secret::new("Basic own"))];
        call(&model, &prompt()).await.unwrap();
        let request = last_request(&server);
        assert_eq!(
            (request.path.as_str(), request.header("authorization")),
            (path, "Basic own")
        );
    }
}

#[tokio::test]
async fn a_stream_that_stops_short_at_any_event_is_never_a_success() {
    for api in APIS {
        let ends = if api == Api::AnthropicMessages { 2 } else { 1 };
        let server = strict(api, move |request| {
            let mut events = events(api, request, &["a"]);
            events.truncate((events.len() - ends).min(request.index / 2));
            if request.index % 2 == 0 {
                framed(api, events)
            } else {
                framed(api, events).cut()
            }
        })
        .unrecorded();
        for _ in 0..28 {
            let error = call(&model_at(&server.url(), api, "m"), &prompt()).await.unwrap_err();
            assert_eq!(error.fault, Fault::Cut, "{api:?}: {error}");
            assert!(error.may_have_cost());
        }
    }
}

#[tokio::test]
async fn a_server_that_ignores_stream_is_understood() {
    let input = json!({"path": "a"});
    let function = json!({"name": "read", "arguments": input.to_string()});
    let bodies: [Value; 5] = [
        json!({"choices": [{"message": {"content": "Hi", "tool_calls": [{"id": "c", "function": function}]}}]}),
        json!({"object": "response", "status": "completed", "error": null, "output": [
            {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]},
            {"type": "function_call", "call_id": "c", "name": "read", "arguments": input.to_string()},
        ]}),
        json!({"type": "message", "stop_reason": "tool_use", "content": [
            {"type": "text", "text": "Hi"},
            {"type": "tool_use", "id": "c", "name": "read", "input": input},
        ]}),
        json!([{"candidates": [{"finishReason": "STOP", "content": {"parts": [
            {"text": "Hi"},
            {"functionCall": {"name": "read", "args": input}},
        ]}}]}]),
        json!({"done": true, "message": {"content": "Hi", "tool_calls": [{"function": function}]}}),
    ];
    for (api, body) in APIS.into_iter().zip(bodies) {
        for text in [body.to_string(), format!("{body:#}\n")] {
            let reply = outcome(api, Answer::raw([text])).await.unwrap();
            assert_eq!(
                (reply.text.as_str(), calls(&reply)),
                ("Hi", vec![("read", r#"{"path":"a"}"#)]),
                "{api:?}"
            );
            assert!(
                reply.usage.input > 20 && reply.usage.output > 0,
                "usage is estimated: {:?}",
                reply.usage
            );
        }
    }
}
