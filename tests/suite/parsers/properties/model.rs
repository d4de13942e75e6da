//! What model providers send: frames, `<think>` tags and each API's events.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
};

use axum::{Router, extract::State};
use clawcrew::{
    adapters::model::{self, Frame, Frames, Message, Prompt, ThinkFilter},
    config::Model,
    domain::ToolResult,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime::Runtime};

use super::{Target, choices, holds_in_order, load};

pub const FRAMES: Target = Target {
    name: "frames",
    samples: &[
        "\u{feff}: ping\r\n\r\nid: 1\revent: a\ndata: {\"a\":\ndata: \"中\"}\n\ndata:{}\ndata: [DONE]",
        "{\"a\":1}\n\n{\"b\":\"😀\"}\r\n",
        "[\n  {\"a\": 1},\n  {}\n]",
        "retry: 1\nevent: error\ndata: {\"error\":{\"code\":429,\"message\":\"slow\"}}\n\n",
    ],
    nests: &[("data: ", "[", "]"), ("", "{\"a\":\n", "}")],
    check: |input| {
        let (whole, mut random) = (frames(input, usize::MAX), choices(input));
        assert_eq!(frames(input, 1), whole);
        assert_eq!(frames(input, random.usize(2..40)), whole);
        let unix = input.replace("\r\n", "\n").replace('\r', "\n");
        for ending in ["\n", "\r\n", "\r"] {
            assert_eq!(
                frames(&unix.replace('\n', ending), random.usize(1..40)),
                whole,
                "with {ending:?}"
            );
        }

        let events = Vec::from_iter(input.split('\n').take(20).map(|line| json!({"text": line})));
        let each = |frame: fn(&Value) -> String| String::from_iter(events.iter().map(frame));
        let body = match random.u8(..5) {
            0 => each(|event| format!(": ping\n\nevent: e\ndata: {event}\n\n")),
            1 => each(|event| format!("data: {event:#}").replace('\n', "\ndata: ") + "\n\n"),
            2 => each(|event| format!("data:{event}\n")),
            3 => each(|event| format!(" \n{event}\n")),
            _ => format!("{:#}", json!(events)),
        };
        assert_eq!(frames(&body, random.usize(1..40)), (events, true), "from {body:?}");
    },
};

/// The events of a body that arrives `size` bytes at a time, and whether it was sound to its end.
fn frames(body: &str, size: usize) -> (Vec<Value>, bool) {
    let (mut reader, mut found) = (Frames::default(), Vec::new());
    let read = body.as_bytes().chunks(size).try_for_each(|mut chunk| {
        while let Some(frame) = reader.next(&mut chunk)? {
            found.push(frame);
        }
        Ok(())
    });
    let sound = read
        .and_then(|()| reader.finish())
        .map(|last| found.extend(last))
        .is_ok();
    let event = |frame| {
        if let Frame::Event(event) = frame {
            event
        } else {
            "done".into()
        }
    };
    (found.into_iter().map(event).collect(), sound)
}

pub const THINKING: Target = Target {
    name: "thinking",
    samples: &[
        "<think>想</think>\n\n答 <thinking>a</thinking>",
        "a\n</thought> ◁think▷b◁/think▷ the <think> tag",
        "`<think>`\n```\n<",
    ],
    nests: &[("", "<think>", "</think>")],
    check: |input| {
        let filtered = |text: &str, size: usize| {
            let (mut filter, letters) = (ThinkFilter::default(), Vec::from_iter(text.chars()));
            let shown = String::from_iter(letters.chunks(size).map(|chunk| filter.push(&String::from_iter(chunk))));
            let (last, answer) = filter.finish();
            // Text before a lone closing tag turns out to be reasoning only after it was shown.
            assert!((shown + &last).ends_with(&answer));
            answer
        };
        let answer = filtered(input, usize::MAX);
        assert_eq!(filtered(input, 1), answer);
        assert!(holds_in_order(input.chars(), answer.chars()));
        if !input.contains("think") && !input.contains("thought") {
            assert_eq!(answer, input.trim_start_matches('\n'));
        }
        if !input.contains("</think>") {
            assert_eq!(filtered(&format!("<think>{input}</think>\nanswer"), 3), "answer");
        }
    },
};

/// The first byte of an input picks the API, and the rest is the body of the answer.
pub const REPLIES: Target = Target {
    name: "replies",
    samples: &[
        r#"2{"choices":[{"delta":{"content":"中","reasoning_content":"r","reasoning_details":[{"type":"t","text":"a"}]}}]}
{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"c","function":{"name":"f","arguments":"{"},"extra_content":{}}]}}]}
{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"}"}}]},"finish_reason":"stop"}],"usage":{"prompt_tokens":3}}
data: [DONE]"#,
        r#"3{"type":"response.output_text.delta","delta":"a"}
{"type":"response.output_item.done","item":{"type":"message","phase":"p","content":[{"type":"output_text","text":"a"}]}}
{"type":"response.output_item.done","item":{"type":"reasoning","encrypted_content":"e"}}
{"type":"response.output_item.done","item":{"type":"function_call","id":"i","call_id":"c","name":"f","arguments":"{}"}}
{"type":"response.completed","response":{"status":"completed","output":[],"usage":{"input_tokens":3}}}"#,
        r#"4{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}
{"type":"content_block_delta","index":0,"delta":{"thinking":"r","signature":"s"}}
{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"c","name":"f","input":{}}}
{"type":"content_block_delta","index":1,"delta":{"partial_json":"{}"}}
{"type":"message","content":[{"type":"text","text":"a"}],"stop_reason":"tool_use","usage":{"input_tokens":3}}"#,
        r#"5{"candidates":[{"content":{"parts":[{"text":"r","thought":true},{"text":"a","thoughtSignature":"s"}]}}]}
{"candidates":[{"content":{"parts":[{"functionCall":{"id":"c","name":"f","args":{}}}]},"finishReason":"STOP"}]}"#,
        r#"6{"message":{"thinking":"r","content":"a","tool_calls":[{"function":{"name":"f","arguments":{"a":1}}}]}}
{"done":true,"eval_count":3,"error":{}}"#,
    ],
    nests: &[("6{\"message\":", "[", "]")],
    check: |input| {
        let Some((api, body)) = input.split_at_checked(1) else {
            return;
        };
        let provider = &*PROVIDER;
        let model = &provider.models[usize::from(api.as_bytes()[0]) % provider.models.len()];
        let _alone = provider.turn.lock();
        *provider.body.lock() = body.into();
        let mut prompt = Prompt {
            messages: vec![Message::user("hi")],
            ..Prompt::default()
        };
        let mut ids = HashSet::new();
        // The second call sends the first one's reply back.
        for _ in 0..2 {
            let mut shown = String::new();
            let outcome = provider
                .runtime
                .block_on(model::call(model, &prompt, &mut |text| shown += text));
            let Ok(reply) = outcome else {
                return assert!(ids.is_empty(), "the same answer failed the second time");
            };
            assert!(shown.ends_with(&reply.text));
            assert!(
                reply
                    .calls
                    .iter()
                    .all(|call| !call.id.is_empty() && ids.insert(call.id.clone())),
                "{reply:?}"
            );
            let results = reply.calls.iter().map(|call| {
                Message::Tool(
                    ToolResult {
                        call_id: call.id.clone(),
                        name: call.name.clone(),
                        text: "ok".into(),
                        ..ToolResult::default()
                    },
                    Vec::new(),
                )
            });
            prompt
                .messages
                .extend([Message::Assistant(reply.clone())].into_iter().chain(results));
        }
    },
};

/// A server that answers every request with one body, and a model there for each API.
struct Provider {
    runtime: Runtime,
    turn: Mutex<()>,
    body: Arc<Mutex<String>>,
    models: Vec<Arc<Model>>,
}

static PROVIDER: LazyLock<Provider> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let body = Arc::<Mutex<String>>::default();
    let answer = async |State(body): State<Arc<Mutex<String>>>, _: String| body.lock().clone();
    runtime.spawn(axum::serve(listener, Router::new().fallback(answer).with_state(body.clone())).into_future());
    let model = |api: &str| {
        let provider = json!({"baseUrl": url, "apiKey": "key", "api": api});
        let config = json!({"agents": {"defaults": {"model": "p/m"}}, "models": {"providers": {"p": provider}}});
        load(&config.to_string(), &[]).unwrap().agents[0]
            .models_for(false)
            .unwrap()[0]
            .clone()
    };
    let apis = [
        "openai-completions",
        "openai-responses",
        "anthropic-messages",
        "google-generative-ai",
        "ollama",
    ];
    Provider {
        runtime,
        turn: Mutex::new(()),
        body,
        models: apis.map(model).into(),
    }
});
