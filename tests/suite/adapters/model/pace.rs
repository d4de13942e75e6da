//! A reply may take long, but not for ever.

use std::{iter::repeat_n, sync::Arc, time::Duration};

use clawcrew::{
    adapters::model::{Fault, ModelError},
    config::Api::{self, *},
    domain::Reply,
};
use serde_json::{Value, json};

use super::{call, prompt};
use crate::support::{
    model::{Answer, FakeModel},
    model_apis::model_at,
};

/// What comes of `events`, one every `pace_ms`, under a timeout of `timeout_ms`.
async fn streamed(api: Api, events: Vec<Value>, pace_ms: u64, timeout_ms: u64) -> Result<Reply, ModelError> {
    let answer = Answer::events(events).pace(Duration::from_millis(pace_ms));
    let server = FakeModel::with_rules(|_| Ok(()), move |_| answer.clone());
    let mut model = model_at(&server.url(), api, "m");
    Arc::make_mut(&mut model.provider).idle_timeout = Duration::from_millis(timeout_ms);
    call(&model, &prompt()).await
}

fn words(piece: &str, count: usize) -> Vec<Value> {
    let end = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]});
    repeat_n(json!({"choices": [{"delta": {"content": piece}}]}), count)
        .chain([end])
        .collect()
}

fn unseen(block: Value, pings: usize) -> Vec<Value> {
    let start = json!({"type": "content_block_start", "index": 0, "content_block": block});
    let end = [
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": "Done."}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
        json!({"type": "message_stop"}),
    ];
    [start]
        .into_iter()
        .chain(repeat_n(json!({"type": "ping"}), pings))
        .chain(end)
        .collect()
}

#[tokio::test]
async fn a_drip_is_timed_out_and_a_long_answer_is_not() {
    let (drip, long) = tokio::join!(
        streamed(OpenaiCompletions, words("x", 1000), 300, 2000),
        streamed(OpenaiCompletions, words("a word or two ", 60), 100, 2000),
    );
    assert_eq!(drip.unwrap_err().fault, Fault::Slow(Duration::from_secs(4)));
    assert_eq!(long.unwrap().text.matches("word").count(), 60);
}

#[tokio::test]
async fn pings_keep_unseen_thinking_and_arguments_alive_for_a_long_while_only() {
    let thinking = json!({"type": "thinking", "thinking": "", "signature": ""});
    let tool = json!({"type": "tool_use", "id": "call_1", "name": "read", "input": {}});
    let (thought, called, endless) = tokio::join!(
        streamed(AnthropicMessages, unseen(thinking.clone(), 50), 100, 1500),
        streamed(AnthropicMessages, unseen(tool, 50), 100, 1500),
        streamed(AnthropicMessages, unseen(thinking, 10_000), 20, 400),
    );
    assert_eq!(
        (thought.unwrap().text.as_str(), called.unwrap().calls.len()),
        ("Done.", 1)
    );
    assert!(endless.unwrap_err().to_string().contains("timed out"));
}
