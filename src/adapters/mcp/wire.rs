//! What passes between rmcp and the transports: a server's messages, and why a request has no result.

use std::sync::{
    OnceLock,
    atomic::{AtomicBool, Ordering},
};

use rmcp::model::{ContentBlock, ServerJsonRpcMessage, Tool};
use serde::Deserialize;
use serde_json::{Value, json};

const INTERNAL_ERROR: i32 = -32603;

/// Why a request has no result. rmcp's own errors do not say whether it may have run.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Fault {
    /// It surely did not run.
    #[error("{0}")]
    Undelivered(String),
    /// It may have run.
    #[error("{0}")]
    Lost(String),
    /// The server answered with an error.
    #[error("{0}")]
    Refused(String),
    /// It was turned away, in a manner that may mean that the whole session is over.
    #[error("{0}")]
    Rejected(String),
    /// It was turned away for its credentials.
    #[error("{0}")]
    Unauthorized(String),
}

/// What has happened to a session while nobody was asking.
#[derive(Default)]
pub(super) struct Signals {
    pub tools_changed: AtomicBool,
    ended: OnceLock<String>,
}

impl Signals {
    pub fn note_change(&self) {
        self.tools_changed.store(true, Ordering::Relaxed);
    }

    pub fn end(&self, why: impl ToString) {
        self.ended.get_or_init(|| why.to_string());
    }

    pub fn why_ended(&self) -> Option<&String> {
        self.ended.get()
    }
}

/// A message as rmcp takes it. Its types hold to the specification and many servers do not, so what is missing is
/// filled in. An answer that still does not fit becomes an error, so that nobody waits for it in vain.
pub(super) fn read(mut message: Value) -> Option<ServerJsonRpcMessage> {
    message["jsonrpc"] = "2.0".into();
    let fields = message.as_object_mut()?;
    fields.retain(|name, value| name == "result" || !value.is_null());
    if let Some(error) = fields.get_mut("error") {
        if !error["message"].is_string() {
            *error = json!({"message": error.to_string()});
        }
        fill(error, "code", INTERNAL_ERROR.into());
        fields.shift_remove("result");
    } else if let Some(result) = fields.get_mut("result") {
        complete(result);
    }
    let id = message.get("id").filter(|_| message.get("method").is_none()).cloned();
    serde_json::from_value(message).ok().or_else(|| {
        let why = "the call was answered and may have taken effect, but the answer is not one that MCP knows";
        let error = json!({"jsonrpc": "2.0", "id": id?, "error": {"code": INTERNAL_ERROR, "message": why}});
        serde_json::from_value(error).ok()
    })
}

fn complete(result: &mut Value) {
    if result.get("protocolVersion").is_some() {
        // Neither is of any use in a session that begins with a greeting.
        result["capabilities"] = json!({});
        result["serverInfo"] = json!({"name": "", "version": ""});
    }
    if let Some(tools) = result.get_mut("tools").and_then(Value::as_array_mut) {
        *tools = tools.iter_mut().filter_map(essentials).collect();
    }
    for part in result
        .get_mut("content")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        if part["type"] == "image" {
            fill(part, "mimeType", "image".into());
        }
        if ContentBlock::deserialize(&*part).is_err() {
            *part = json!({"type": "text", "text": super::answer::stand_in(part)});
        }
    }
}

/// What we use of a listed tool, so that a fault in the rest costs neither it nor the list.
fn essentials(tool: &mut Value) -> Option<Value> {
    let schema = tool.get_mut("inputSchema").map(Value::take).filter(Value::is_object);
    let tool = json!({
        "name": tool["name"],
        "description": tool["description"].as_str(),
        "inputSchema": schema.unwrap_or_else(|| json!({})),
        "annotations": {"readOnlyHint": tool["annotations"]["readOnlyHint"] == true},
    });
    Tool::deserialize(&tool).is_ok().then_some(tool)
}

fn fill(object: &mut Value, name: &str, value: Value) {
    if let Some(fields) = object.as_object_mut() {
        fields.entry(name).or_insert(value);
    }
}
