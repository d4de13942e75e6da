//! The final answer in OpenAI's two forms.

use std::{convert::Infallible, time::Duration};

use axum::{
    http::StatusCode,
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};

use crate::{
    domain::{Ending, Timestamp},
    gateway::{ApiError, Result, requests::FinalAnswer, usage::SpendView},
};

/// Well below the read timeouts of clients and proxies.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

pub(super) struct Completion {
    id: String,
    created: i64,
    model: String,
}

/// The status is one that no client takes for a passing fault, because a repeat would do and pay for the work again.
pub(super) fn succeeded(answer: FinalAnswer) -> Result<FinalAnswer> {
    let code = match answer.ending {
        Ending::Answered => return Ok(answer),
        Ending::Failed => "request_failed",
        Ending::Stopped => "request_stopped",
    };
    Err(ApiError::new(StatusCode::FAILED_DEPENDENCY, answer.text).code(code).spent())
}

impl Completion {
    pub fn new(model: String) -> Self {
        Self { id: format!("chatcmpl-{}", uuid::Uuid::new_v4().simple()), created: Timestamp::now().as_second(), model }
    }

    pub fn whole(&self, answer: &FinalAnswer) -> Value {
        let message = json!({"role": "assistant", "content": answer.text, "refusal": null});
        let choices = json!([{"index": 0, "message": message, "logprobs": null, "finish_reason": "stop"}]);
        self.object("chat.completion", choices, Some(answer.usage))
    }

    /// Any text of a model may turn out to precede a tool call, and a chunk cannot be taken back. So the stream holds
    /// keep-alives until the answer is final.
    pub fn stream(
        self,
        answer: impl Future<Output = Result<FinalAnswer>> + Send + 'static,
        with_usage: bool,
    ) -> Response {
        let opening = self.chunk(json!({"role": "assistant", "content": ""}), None);
        let rest = answer.map(move |answer| match answer {
            Ok(answer) => {
                let usage = with_usage.then(|| self.object("chat.completion.chunk", json!([]), Some(answer.usage)));
                let chunks = [self.chunk(json!({"content": answer.text}), None), self.chunk(json!({}), Some("stop"))];
                chunks.into_iter().chain(usage).collect()
            }
            Err(error) => vec![json!(error.body())],
        });
        let chunks = stream::iter([opening]).chain(rest.map(stream::iter).flatten_stream());
        let lines = chunks.map(|chunk| chunk.to_string()).chain(stream::iter(["[DONE]".into()]));
        let events = lines.map(|line| Ok::<_, Infallible>(Event::default().data(line)));
        Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE)).into_response()
    }

    fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> Value {
        self.object(
            "chat.completion.chunk",
            json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]),
            None,
        )
    }

    fn object(&self, kind: &str, choices: Value, usage: Option<SpendView>) -> Value {
        let usage = usage.map(|usage| {
            json!({
                "prompt_tokens": usage.input_tokens,
                "completion_tokens": usage.output_tokens,
                "total_tokens": usage.tokens,
                "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
            })
        });
        json!({"id": self.id, "object": kind, "created": self.created, "model": self.model, "choices": choices, "usage": usage})
    }
}
