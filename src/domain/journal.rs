//! A session's journal: every step of every turn, in order. Model requests are built from it and nothing else.

use serde::{Deserialize, Serialize};

use super::{FileRef, Flaw, Media, RequestId, Speech, TaskId, Timestamp, Usage, is_default, split_media};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub seq: u64,
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: Option<RequestId>,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// What a person, a requester or the runtime said to the agent.
    Input(Input),
    Reply(Reply),
    Result(ToolResult),
    /// Stands in model requests for the entries that compaction dropped.
    Summary(String),
    /// Stands in model requests for a picture that the model cannot see.
    Picture(PictureNote),
    /// `/new`: nothing before this reaches a model again.
    Reset,
}

impl Body {
    pub fn calls(&self) -> &[ToolCall] {
        match self {
            Self::Reply(reply) => &reply.calls,
            _ => &[],
        }
    }

    pub fn files(&self) -> &[Attachment] {
        match self {
            Self::Input(input) => &input.files,
            _ => &[],
        }
    }

    /// The tasks whose reports it brings.
    pub fn reports(&self) -> &[TaskId] {
        match self {
            Self::Input(input) => &input.results,
            _ => &[],
        }
    }

    /// Every pinned file that it refers to.
    pub fn pinned(&self) -> impl Iterator<Item = &FileRef> {
        let pictures = if let Self::Result(result) = self {
            result.pictures.as_slice()
        } else {
            &[]
        };
        self.files().iter().map(|attachment| &attachment.file).chain(pictures)
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Input(Input { text, .. })
            | Self::Reply(Reply { text, .. })
            | Self::Result(ToolResult { text, .. })
            | Self::Picture(PictureNote { text, .. })
            | Self::Summary(text) => text,
            Self::Reset => "",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<Attachment>,
    /// It may have waited since, on its platform or behind other work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub written: Option<Timestamp>,
    /// Bytes at the start of `text` that only say whose task it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub heading: usize,
    /// Where the job that it starts should keep its files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub folder: Option<String>,
    /// The tasks whose results it holds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub results: Vec<TaskId>,
    /// For the model alone, since `text` may also be shown to people.
    #[serde(default, skip_serializing_if = "is_default")]
    pub advice: Option<String>,
    /// The level that a person asked for with this message alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub thinking: Option<super::Thinking>,
}

impl Input {
    pub fn without_heading(&self) -> &str {
        self.text.get(self.heading..).unwrap_or(&self.text)
    }
}

impl From<String> for Input {
    fn from(text: String) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }
}

/// A pinned file, and where in the receiver's workspace its copy goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub path: String,
    pub file: FileRef,
}

/// One finished model call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// What may be shown to people. Never reasoning.
    pub text: String,
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Vec<ToolCall>,
    /// `provider/model` of its author.
    pub model: String,
    /// Reasoning and signatures in the provider's own form. They go back untouched to `model` and to no other.
    #[serde(skip_serializing_if = "is_default")]
    pub native: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// None unless it names files to send.
    #[serde(skip_serializing_if = "is_default")]
    pub media: Option<Media>,
    /// Why it cannot be used as it is.
    #[serde(skip_serializing_if = "is_default")]
    pub flaw: Option<Flaw>,
}

impl Reply {
    /// What it says, with the files that it names in place of their lines.
    pub fn speech(&self) -> Speech {
        Speech {
            text: split_media(&self.text).0,
            files: self.media.as_ref().map(|media| media.files.clone()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
}

impl ToolCall {
    /// The tool through which a model calls the MCP tools that it has to search for.
    pub const WRAPPER: &str = "tool_call";

    /// The call inside one of [`Self::WRAPPER`]. Models also send its arguments as JSON text, or beside the id.
    pub fn wrapped(&self) -> Option<Self> {
        use serde_json::{Map, Value};
        let outer = Some(&self.arguments).filter(|_| self.name == Self::WRAPPER)?;
        let mut fields: Map<String, Value> = serde_json::from_str(outer).ok()?;
        let name = fields.shift_remove("id").or_else(|| fields.shift_remove("name"))?;
        let arguments = match fields.shift_remove("args").or_else(|| fields.shift_remove("arguments")) {
            Some(Value::String(json)) if fields.is_empty() => json,
            Some(Value::Object(inner)) => Value::from_iter(fields.into_iter().chain(inner)).to_string(),
            None | Some(Value::Null) => Value::from(fields).to_string(),
            Some(_) => return None,
        };
        Some(Self {
            id: self.id.clone(),
            name: name.as_str()?.trim().into(),
            arguments,
        })
    }

    /// The same for two calls that ask for the same thing, however they space or order their arguments.
    pub fn digest(&self) -> u64 {
        if let Some(inner) = self.wrapped() {
            return inner.digest();
        }
        let sorted = serde_json::from_str(&self.arguments).map(|mut arguments: serde_json::Value| {
            arguments.sort_all_objects();
            arguments.to_string()
        });
        super::text::digest([self.name.as_str(), sorted.as_deref().unwrap_or(&self.arguments)])
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub name: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_error: bool,
    /// Each is named by its path in the workspace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pictures: Vec<FileRef>,
}

/// A model's description of a picture in an earlier entry, or why that model did not take it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PictureNote {
    pub entry: u64,
    pub sha256: String,
    pub model: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: bool,
}

/// A tool as a model is told of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema of type `object`.
    pub parameters: serde_json::Value,
}

impl ToolSpec {
    /// Tools of MCP servers are called `<server>__<tool>`.
    pub fn is_mcp(&self) -> bool {
        self.name.contains("__")
    }
}
