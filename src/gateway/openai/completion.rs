//! The final answer in OpenAI's two forms.

use std::time::Duration;

use axum::{
    http::StatusCode,
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    domain::{Ending, Timestamp},
    gateway::{ApiError, Json, Result, requests::FinalAnswer, usage::SpendView},
};

/// Well below the read timeouts of clients and proxies.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

#[derive(Serialize)]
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
    Err(ApiError::new(StatusCode::FAILED_DEPENDENCY, answer.text)
        .code(code)
        .spent())
}

#[derive(Serialize)]
struct Object<'a> {
    #[serde(flatten)]
    completion: &'a Completion,
    object: &'static str,
    choices: &'a [Value],
    usage: Option<Value>,
}

impl Completion {
    pub fn new(model: &str) -> Self {
        let id = format!("chatcmpl-{}", uuid::Uuid::new_v4().simple());
        Self {
            id,
            created: Timestamp::now().as_second(),
            model: model.into(),
        }
    }

    pub fn whole(&self, answer: FinalAnswer) -> Response {
        let message = json!({"role": "assistant", "content": null, "refusal": null});
        let mut choice = json!({"index": 0, "message": message, "logprobs": null, "finish_reason": "stop"});
        // `json!` would copy the text, which may be long.
        choice["message"]["content"] = answer.text.into();
        Json(self.object("chat.completion", &[choice], Some(answer.usage))).into_response()
    }

    /// Any text of a model may turn out to precede a tool call, or to be of an attempt that fails and is made again,
    /// and a chunk cannot be taken back. So the stream holds keep-alives until the answer is final.
    pub fn stream(
        self,
        answer: impl Future<Output = Result<FinalAnswer>> + Send + 'static,
        with_usage: bool,
    ) -> Response {
        let opening = self.delta(json!({"role": "assistant", "content": ""}), None);
        let rest = answer.map(move |answer| {
            let mut chunks = match answer {
                Ok(answer) => {
                    let usage = with_usage.then(|| self.chunk(&[], Some(answer.usage)));
                    let text = self.delta(json!({"content": answer.text}), None);
                    [text, self.delta(json!({}), Some("stop"))]
                        .into_iter()
                        .chain(usage)
                        .collect()
                }
                Err(error) => vec![serde_json::to_string(&error.body())],
            };
            chunks.push(Ok("[DONE]".into()));
            stream::iter(chunks)
        });
        let events = stream::iter([opening])
            .chain(rest.flatten_stream())
            .map_ok(|line| Event::default().data(line));
        Sse::new(events)
            .keep_alive(KeepAlive::new().interval(KEEP_ALIVE))
            .into_response()
    }

    fn delta(&self, delta: Value, finish_reason: Option<&str>) -> serde_json::Result<String> {
        self.chunk(
            &[json!({"index": 0, "delta": delta, "finish_reason": finish_reason})],
            None,
        )
    }

    fn chunk(&self, choices: &[Value], usage: Option<SpendView>) -> serde_json::Result<String> {
        serde_json::to_string(&self.object("chat.completion.chunk", choices, usage))
    }

    fn object<'a>(&'a self, object: &'static str, choices: &'a [Value], usage: Option<SpendView>) -> Object<'a> {
        let usage = usage.map(|usage| {
            json!({
                "prompt_tokens": usage.input_tokens,
                "completion_tokens": usage.output_tokens,
                "total_tokens": usage.tokens,
                "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
            })
        });
        Object {
            completion: self,
            object,
            choices,
            usage,
        }
    }
}
