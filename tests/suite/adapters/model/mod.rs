//! Model calls, over sockets.

mod apis;
mod compatible_servers;
mod failures;
mod pace;
mod rehearsal;
mod retries;
mod thinking_levels;
mod through_the_service;

use clawcrew::{
    adapters::model::{self, Message, ModelError, Prompt},
    config::{Api, Model},
    domain::{Reply, ToolResult, ToolSpec},
};
use serde_json::json;

use crate::support::{
    model::{Answer, FakeModel},
    model_apis::model_at,
};

fn prompt() -> Prompt {
    let parameters = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    Prompt {
        system: "You are careful.".into(),
        tools: [ToolSpec {
            name: "read".into(),
            description: "Read a file.".into(),
            parameters,
        }]
        .into(),
        messages: vec![Message::user("What is in a and b?")],
        tail: Some("[Runtime] No open tasks.".into()),
    }
}

/// Adds the reply, as the store would give it back, and a result for each of its calls.
fn continue_with(prompt: &mut Prompt, reply: &Reply, result: &str, is_error: bool) {
    prompt
        .messages
        .push(Message::Assistant(serde_json::from_value(json!(reply)).unwrap()));
    prompt.messages.extend(reply.calls.iter().map(|call| {
        let (call_id, name) = (call.id.clone(), call.name.clone());
        Message::Tool(
            ToolResult {
                call_id,
                name,
                text: result.into(),
                is_error,
                pictures: Vec::new(),
            },
            Vec::new(),
        )
    }));
}

/// The outcome, and the text that was streamed.
async fn stream(model: &Model, prompt: &Prompt) -> (Result<Reply, ModelError>, String) {
    let mut streamed = String::new();
    (
        model::call(model, prompt, &mut |text| streamed.push_str(text)).await,
        streamed,
    )
}

async fn call(model: &Model, prompt: &Prompt) -> Result<Reply, ModelError> {
    stream(model, prompt).await.0
}

/// What comes of a server of `api` giving `answer`.
async fn outcome(api: Api, answer: Answer) -> Result<Reply, ModelError> {
    let server = FakeModel::with_rules(|_| Ok(()), move |_| answer.clone());
    call(&model_at(&server.url(), api, "m"), &prompt()).await
}

fn calls(reply: &Reply) -> Vec<(&str, &str)> {
    reply
        .calls
        .iter()
        .map(|call| (call.name.as_str(), call.arguments.as_str()))
        .collect()
}
