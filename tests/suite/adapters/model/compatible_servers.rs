//! The ways in which OpenAI-compatible servers differ.

use clawcrew::{
    config::Api::OpenaiCompletions,
    domain::{Reply, ToolCall},
};
use serde_json::{Value, json};

use super::{call, calls, continue_with, outcome, prompt, stream};
use crate::support::{
    model::{Answer, FakeModel},
    model_apis::model_at,
};

fn deltas(deltas: impl IntoIterator<Item = Value>) -> Answer {
    let chunks = deltas
        .into_iter()
        .map(|delta| json!({"choices": [{"delta": delta, "finish_reason": null}]}));
    Answer::events(chunks.chain([json!({"choices": [{"delta": {}, "finish_reason": "stop"}]})]))
}

fn piece(index: Option<u64>, id: &str, name: &str, arguments: impl Into<Value>) -> Value {
    json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments.into()}}]})
}

#[tokio::test]
async fn streamed_tool_calls_come_out_the_same_however_they_are_cut_up() {
    let (a, b, open, a_end, b_end) = (
        r#"{"path":"a"}"#,
        r#"{"path":"b"}"#,
        r#"{"path":"#,
        r#""a"}"#,
        r#""b"}"#,
    );
    let (zero, one) = (Some(0), Some(1));
    let styles = [
        (
            "interleaved",
            vec![
                (zero, "x", "read", open),
                (one, "y", "read", open),
                (zero, "", "", a_end),
                (one, "", "", b_end),
            ],
        ),
        (
            "no index",
            vec![
                (None, "x", "read", open),
                (None, "", "", a_end),
                (None, "y", "read", ""),
                (None, "", "", b),
            ],
        ),
        (
            "ids only",
            vec![
                (None, "x", "read", ""),
                (None, "y", "read", ""),
                (None, "x", "", a),
                (None, "y", "", b),
            ],
        ),
        (
            "no id",
            vec![(zero, "", "read", open), (zero, "", "", a_end), (one, "", "read", b)],
        ),
        (
            "neither",
            vec![(None, "", "read", a), (None, "", "read", open), (None, "", "", b_end)],
        ),
        (
            "one index",
            vec![(zero, "x", "read", a), (zero, "y", "read", open), (zero, "", "", b_end)],
        ),
        ("one id", vec![(zero, "x", "read", a), (one, "x", "read", b)]),
        (
            "from one",
            vec![(one, "x", "read", a), (Some(u64::MAX), "y", "read", b)],
        ),
        (
            "name repeated",
            vec![
                (zero, "x", "read", open),
                (zero, "x", "read", a_end),
                (zero, "", "read", ""),
                (one, "y", "read", b),
            ],
        ),
        (
            "name in pieces",
            vec![(zero, "x", "re", ""), (zero, "", "ad", a), (one, "y", "read", b)],
        ),
        (
            "name late",
            vec![(zero, "x", "", open), (zero, "", "read", a_end), (one, "y", "read", b)],
        ),
        (
            "id changes",
            vec![
                (zero, "x", "read", open),
                (zero, "z", "read", a_end),
                (one, "y", "read", b),
            ],
        ),
        (
            "sent again whole",
            vec![
                (zero, "x", "read", open),
                (zero, "", "", a_end),
                (zero, "x", "read", a),
                (one, "y", "read", b),
            ],
        ),
        (
            "{} first",
            vec![
                (zero, "x", "read", "{}"),
                (zero, "", "", open),
                (zero, "", "", a_end),
                (one, "y", "read", b),
            ],
        ),
        (
            "empty last",
            vec![(zero, "x", "read", a), (one, "y", "read", b), (Some(2), "", "", "")],
        ),
    ];
    let styles = styles.map(|(style, pieces)| {
        (
            style,
            deltas(
                pieces
                    .into_iter()
                    .map(|(index, id, name, arguments)| piece(index, id, name, arguments)),
            ),
        )
    });
    let objects = deltas(["a", "b"].map(|path| piece(None, "", "read", json!({"path": path}))));
    let whole = [a, b].map(|arguments| json!({"function": {"name": "read", "arguments": arguments}}));
    for (style, answer) in styles.into_iter().chain([
        ("objects", objects),
        ("one chunk", deltas([json!({"tool_calls": whole})])),
    ]) {
        let reply = outcome(OpenaiCompletions, answer).await.unwrap();
        assert_eq!(calls(&reply), [("read", a), ("read", b)], "{style}");
        assert!(
            reply.calls.iter().all(|call| !call.id.is_empty()) && reply.calls[0].id != reply.calls[1].id,
            "{style}"
        );
    }
}

#[tokio::test]
async fn malformed_arguments_are_passed_on_as_written_and_absent_ones_are_an_empty_object() {
    let answer = deltas([
        piece(Some(0), "x", "read", "{\"path\": \"a"),
        piece(Some(1), "y", "tasks", ""),
    ]);
    assert_eq!(
        calls(&outcome(OpenaiCompletions, answer).await.unwrap()),
        [("read", "{\"path\": \"a"), ("tasks", "{}")]
    );
}

#[tokio::test]
async fn an_id_that_a_server_uses_in_every_reply_is_made_unique() {
    let server = FakeModel::start(|_| deltas([piece(Some(0), "call_0", "read", "{}")]));
    let (model, mut prompt) = (model_at(&server.url(), OpenaiCompletions, "m"), prompt());
    let first = call(&model, &prompt).await.unwrap();
    continue_with(&mut prompt, &first, "contents", false);
    assert_eq!(first.calls[0].id, "call_0");
    assert_ne!(call(&model, &prompt).await.unwrap().calls[0].id, "call_0");
}

#[tokio::test]
async fn think_tags_are_removed_wherever_the_chunks_break() {
    let cases = [
        ("<think>秘密 <b> plan</think>\n\n答案 🙂", "答案 🙂"),
        (
            "\n<thinking>secret</thinking>A <b>bold</b> 1 < 2 <",
            "A <b>bold</b> 1 < 2 <",
        ),
        ("One. <thought>secret</thought>Two.", "One. Two."),
        ("◁think▷secret◁/think▷Answer", "Answer"),
        ("<think>secret and never closed", ""),
        ("Answer. <think>secret and never closed", "Answer. "),
        (
            "Use `<think>x</think>` or\n```\n<think>y</think>\n```",
            "Use `<think>x</think>` or\n```\n<think>y</think>\n```",
        ),
        ("A stray ` tick\n<think>secret</think>end", "A stray ` tick\nend"),
        ("The <think> tag opens it", "The <think> tag opens it"),
        ("The </think> tag ends it", "The </think> tag ends it"),
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for (written, expected) in cases {
        let letters: Vec<char> = written.chars().collect();
        let sizes = [1, 2, random.usize(3..9), letters.len()];
        let chunk = |letters: &[char]| json!({"content": String::from_iter(letters)});
        let server = FakeModel::answering(sizes.map(|size| deltas(letters.chunks(size).map(chunk))));
        for size in sizes {
            let (reply, streamed) = stream(&model_at(&server.url(), OpenaiCompletions, "m"), &prompt()).await;
            assert_eq!(
                (reply.unwrap().text.as_str(), streamed.as_str()),
                (expected, expected),
                "in {size}s"
            );
        }
    }
}

#[tokio::test]
async fn reasoning_stays_out_of_the_reply_wherever_a_server_puts_it() {
    let parts = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "secret"}]}]);
    for reasoning in [
        json!({"reasoning_content": "secret", "content": null}),
        json!({"reasoning": "secret"}),
        json!({"reasoning_details": [{"type": "reasoning.text", "text": "secret"}]}),
        json!({"content": parts}),
        json!({"content": "secret, in a block that the chat template opened\n</think>\n\n"}),
    ] {
        let reply = outcome(OpenaiCompletions, deltas([reasoning, json!({"content": "Answer"})]))
            .await
            .unwrap();
        assert_eq!((reply.text.as_str(), reply.native), ("Answer", None));
    }
}

#[tokio::test]
async fn events_are_read_in_any_framing_and_at_any_byte_boundary() {
    let text = r#"{"choices":[{"delta":{"content":"汉字🙂"}}]}"#;
    let stop = r#"{"choices":[{"delta":{},"finish_reason":"stop"}]}"#;
    for body in [
        format!("\u{feff}data: {text}\r\n\r\n: comment\r\n\r\ndata: {stop}\r\n\r\n"),
        format!("data:{text}\rdata:[DONE]\r"),
        format!("id: 1\nevent: message\nretry: 5\ndata: {text}\n\ndata:\n\ndata: {stop}"),
        format!("data: {}\r\n\r\ndata: [DONE]\r\n\r\n", text.replace('[', "\r\ndata: [")),
        format!("{text}\n{stop}\n"),
    ] {
        for size in [1, 7, body.len()] {
            let reply = outcome(OpenaiCompletions, Answer::raw(body.as_bytes().chunks(size))).await;
            assert_eq!(reply.unwrap_or_else(|error| panic!("{body:?}: {error}")).text, "汉字🙂");
        }
    }
}

#[tokio::test]
async fn cache_hits_are_found_under_each_provider_s_name() {
    let usage = |field: &str, value: Value| json!({"prompt_tokens": 100, "completion_tokens": 20, field: value});
    for event in [
        json!({"choices": [], "usage": usage("prompt_tokens_details", json!({"cached_tokens": 64}))}),
        json!({"usage": usage("prompt_cache_hit_tokens", json!(64))}),
        json!({"choices": [{"delta": {}, "usage": usage("cached_tokens", json!(64))}]}),
    ] {
        let answer = Answer::events([
            json!({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}),
            event,
        ]);
        let usage = outcome(OpenaiCompletions, answer).await.unwrap().usage;
        assert_eq!((usage.input, usage.output, usage.cache_read), (100, 20, 64));
    }
}

/// The messages that model `id` gets after another model's tool call, and then one of its own that `answer` gives.
async fn replayed(id: &str, answer: Answer) -> Value {
    let server = FakeModel::answering([answer, Answer::text("Done.")]);
    let (model, mut prompt) = (model_at(&server.url(), OpenaiCompletions, id), prompt());
    let calls = vec![ToolCall {
        id: "toolu_01".into(),
        name: "read".into(),
        arguments: "{}".into(),
    }];
    continue_with(
        &mut prompt,
        &Reply {
            calls,
            model: "other/m".into(),
            ..Reply::default()
        },
        "contents",
        false,
    );
    let reply = call(&model, &prompt).await.unwrap();
    continue_with(&mut prompt, &reply, "contents", false);
    call(&model, &prompt).await.unwrap();
    server.requests()[1].body["messages"].clone()
}

#[tokio::test]
async fn each_family_gets_the_history_that_it_demands() {
    let read = || Answer::call("read", json!({})).reasoning("I should read.");
    for id in ["deepseek-reasoner", "kimi-k2-thinking"] {
        let messages = replayed(id, read()).await;
        assert_eq!(
            [&messages[2]["reasoning_content"], &messages[4]["reasoning_content"]],
            [" ", "I should read."]
        );
    }
    assert_eq!(replayed("gpt-5", read()).await[2].get("reasoning_content"), None);

    let signature = &replayed("gemini-3-pro", read()).await[2]["tool_calls"][0]["extra_content"]["google"];
    assert_eq!(signature["thought_signature"], "skip_thought_signature_validator");

    let messages = replayed("mistral-large", read()).await;
    let roles: Vec<&Value> = messages
        .as_array()
        .unwrap()
        .iter()
        .map(|message| &message["role"])
        .collect();
    assert_eq!(
        roles,
        [
            "system",
            "user",
            "assistant",
            "tool",
            "assistant",
            "tool",
            "assistant",
            "user"
        ]
    );
    let id = messages[3]["tool_call_id"].as_str().unwrap();
    assert!(
        id.len() == 9 && id.chars().all(|letter| letter.is_ascii_alphanumeric()),
        "{id}"
    );
}

#[tokio::test]
async fn openrouter_s_reasoning_details_go_back_joined_and_signed() {
    let detail =
        |field: &str, value| json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, field: value}]});
    let pieces = [
        detail("text", "I should "),
        detail("text", "read."),
        detail("signature", "sig"),
    ];
    let messages = replayed(
        "m",
        deltas(pieces.into_iter().chain([piece(Some(0), "x", "read", "{}")])),
    )
    .await;
    let expected = json!([{"type": "reasoning.text", "index": 0, "text": "I should read.", "signature": "sig"}]);
    assert_eq!(messages[4]["reasoning_details"], expected);
}
