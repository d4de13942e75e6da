//! What the scripted model server can answer, and when.

use std::{io, sync::Arc, time::Duration};

use axum::{body::Body, response::Response};
use clawcrew::domain::text::{estimate_tokens, split};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::model_request::Request;

/// Holds answers back until the test opens it. Clones are the same gate.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<watch::Sender<bool>>);

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        self.0.send_replace(true);
    }

    async fn passed(&self) {
        let _ = self.0.subscribe().wait_for(|open| *open).await;
    }
}

#[derive(Clone, Debug, Default)]
pub struct Answer {
    text: String,
    reasoning: String,
    calls: Vec<(String, String)>,
    finish_reason: Option<String>,
    usage: Option<(u64, u64, u64)>,
    /// A body of the test's own making, in the pieces that it is written in.
    raw: Option<Vec<Vec<u8>>>,
    status: Option<u16>,
    headers: Vec<(String, String)>,
    gate: Option<Gate>,
    delay: Duration,
    pace: Duration,
    ending: Ending,
}

#[derive(Clone, Debug, Default)]
enum Ending {
    #[default]
    Whole,
    Cut,
    Stall,
}

impl Answer {
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// A tool call. A JSON string is sent as it is, to script malformed arguments.
    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::default().and_call(tool, arguments)
    }

    pub fn spawn(agent: &str, task: &str) -> Self {
        Self::default().and_spawn(agent, task)
    }

    pub fn report(status: &str, summary: &str) -> Self {
        Self::call("task_report", json!({"status": status, "summary": summary}))
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::raw([json!({"error": {"message": message}}).to_string()]).status(status)
    }

    /// OpenAI's answer to a prompt that is too long.
    pub fn overflow(limit: u64) -> Self {
        let message = format!("This model's maximum context length is {limit} tokens.");
        Self::raw([json!({"error": {"message": message, "code": "context_length_exceeded"}}).to_string()]).status(400)
    }

    /// Never answers, not even with headers.
    pub fn hang() -> Self {
        Self::default().after(&Gate::new())
    }

    /// Exactly these bytes, each piece written on its own.
    pub fn raw<T: Into<Vec<u8>>>(pieces: impl IntoIterator<Item = T>) -> Self {
        Self {
            raw: Some(pieces.into_iter().map(Into::into).collect()),
            ..Self::default()
        }
    }

    /// Exactly these server-sent events, with no `[DONE]` added.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        Self::raw(events.into_iter().map(|event| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        }))
    }

    pub fn and_call(mut self, tool: &str, arguments: Value) -> Self {
        self.calls.push((
            tool.into(),
            arguments.as_str().map_or_else(|| arguments.to_string(), String::from),
        ));
        self
    }

    pub fn and_spawn(self, agent: &str, task: &str) -> Self {
        self.and_call("sessions_spawn", json!({"agentId": agent, "task": task}))
    }

    /// Streams this as `reasoning_content` first.
    pub fn reasoning(self, reasoning: &str) -> Self {
        Self {
            reasoning: reasoning.into(),
            ..self
        }
    }

    /// Such as `length` or `content_filter`.
    pub fn finish_reason(self, reason: &str) -> Self {
        Self {
            finish_reason: Some(reason.into()),
            ..self
        }
    }

    /// Without this, usage is an estimate of the request and the answer. `cached` is part of `input`.
    pub fn usage(self, input: u64, output: u64, cached: u64) -> Self {
        Self {
            usage: Some((input, output, cached)),
            ..self
        }
    }

    pub fn status(self, status: u16) -> Self {
        Self {
            status: Some(status),
            ..self
        }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn after(self, gate: &Gate) -> Self {
        Self {
            gate: Some(gate.clone()),
            ..self
        }
    }

    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Waits this long before each piece of the body.
    pub fn pace(self, pace: Duration) -> Self {
        Self { pace, ..self }
    }

    /// Streams the text and calls, then breaks the connection before the finish reason.
    pub fn cut(self) -> Self {
        Self {
            ending: Ending::Cut,
            ..self
        }
    }

    /// Streams the text and calls, then goes silent with the connection open.
    pub fn stall(self) -> Self {
        Self {
            ending: Ending::Stall,
            ..self
        }
    }

    /// `guard` is dropped when the answer has been sent or the caller has gone.
    pub(super) async fn respond(mut self, request: &Request, guard: impl Send + 'static) -> Response {
        if let Some(gate) = &self.gate {
            gate.passed().await;
        }
        pause(self.delay).await;
        let pieces = self.raw.take().unwrap_or_else(|| self.chunks(request));
        let pace = self.pace;
        let pieces = stream::iter(pieces).then(move |piece| async move {
            pause(pace).await;
            Ok(piece)
        });
        let ending = stream::once(async move {
            let _guard = guard;
            match self.ending {
                Ending::Whole => Ok(Vec::new()),
                Ending::Stall => std::future::pending().await,
                Ending::Cut => {
                    // The server only writes what it has buffered once the body has to wait.
                    pause(Duration::from_millis(1)).await;
                    Err(io::Error::other("cut by the script"))
                }
            }
        });
        let kind = if self.status.is_some() {
            "application/json"
        } else {
            "text/event-stream"
        };
        let response = Response::builder()
            .status(self.status.unwrap_or(200))
            .header("content-type", kind);
        let response = self
            .headers
            .iter()
            .fold(response, |response, (name, value)| response.header(name, value));
        response.body(Body::from_stream(pieces.chain(ending))).unwrap()
    }

    fn chunks(&self, request: &Request) -> Vec<Vec<u8>> {
        let halves = |text| <[&str; 2]>::from(split(text, text.chars().count() / 2));
        let mut deltas = vec![json!({"role": "assistant"})];
        for (field, text) in [("reasoning_content", &self.reasoning), ("content", &self.text)] {
            deltas.extend(
                halves(text)
                    .into_iter()
                    .filter(|half| !half.is_empty())
                    .map(|half| json!({field: half})),
            );
        }
        for (index, (name, arguments)) in self.calls.iter().enumerate() {
            let (id, [start, end]) = (format!("call_{}_{index}", request.index), halves(arguments));
            let function = json!({"name": name, "arguments": start});
            deltas.push(json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]}));
            deltas.push(json!({"tool_calls": [{"index": index, "function": {"arguments": end}}]}));
        }
        let mut events: Vec<String> = deltas
            .iter()
            .map(|delta| json!({"choices": [{"index": 0, "delta": delta}]}).to_string())
            .collect();
        if let Ending::Whole = self.ending {
            let usual = if self.calls.is_empty() { "stop" } else { "tool_calls" };
            let reason = self.finish_reason.as_deref().unwrap_or(usual);
            let written = self.calls.iter().map(|(_, arguments)| arguments).chain([&self.text]);
            let estimate = || (request.tokens(), written.map(|text| estimate_tokens(text)).sum(), 0);
            let (input, output, cached) = self.usage.unwrap_or_else(estimate);
            let details = json!({"cached_tokens": cached});
            let usage = json!({"prompt_tokens": input, "completion_tokens": output, "prompt_tokens_details": details});
            events.push(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}).to_string());
            events.extend([json!({"choices": [], "usage": usage}).to_string(), "[DONE]".into()]);
        }
        events
            .iter()
            .map(|event| format!("data: {event}\n\n").into_bytes())
            .collect()
    }
}

/// A sleep of no time would still wait for the timer's next tick.
async fn pause(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}
