//! A server's tool, under names that every provider takes.

use rmcp::model::{CallToolRequestParams, Tool};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::schema::portable;
use crate::{
    config::McpServer,
    domain::{ToolSpec, text},
};

/// The longest name of a tool or an argument that every provider takes.
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 2000;

#[derive(Clone, Debug)]
pub struct RemoteTool {
    /// Under the name that models and the tool policy know: `<server>__<tool>`.
    pub spec: ToolSpec,
    /// Its server says that it changes nothing.
    pub read_only: bool,
    /// The server's own name for it.
    name: String,
    /// The arguments that models know by another name, and the server's names for them.
    renamed: Vec<(String, String)>,
}

impl RemoteTool {
    /// None if the server's `toolFilter` leaves it out.
    pub(super) fn new(server: &McpServer, tool: &Tool) -> Option<Self> {
        if !server.tools.permits(&tool.name) {
            return None;
        }
        let mut parameters = portable(&Value::Object((*tool.input_schema).clone()));
        let renamed = rename_arguments(&mut parameters);
        let description = text::clip(tool.description.as_deref().unwrap_or(&tool.name), MAX_DESCRIPTION_CHARS);
        Some(Self {
            spec: ToolSpec {
                name: tool_name(&server.name, &tool.name),
                description: description.into(),
                parameters,
            },
            read_only: tool
                .annotations
                .as_ref()
                .is_some_and(|hints| hints.read_only_hint == Some(true)),
            name: tool.name.to_string(),
            renamed,
        })
    }

    pub(super) fn call(&self, mut arguments: Map<String, Value>) -> CallToolRequestParams {
        for (offered, own) in &self.renamed {
            if let Some(value) = arguments.shift_remove(offered) {
                arguments.insert(own.clone(), value);
            }
        }
        CallToolRequestParams::new(self.name.clone()).with_arguments(arguments)
    }
}

fn tool_name(server: &str, tool: &str) -> String {
    let exact = format!("{server}__{tool}");
    let name = exact.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    if exact.is_ascii() && name.len() <= MAX_NAME_CHARS {
        return name;
    }
    // Names that lost more than punctuation would collide.
    let digest = format!("{:x}", Sha256::digest(&exact));
    let start = text::head(&name, MAX_NAME_CHARS - 9);
    // Policy knows a server's tool by the `__`, which a long name of the server would push out.
    let start = if start.contains("__") {
        start.into()
    } else {
        format!("{}__", text::head(start, MAX_NAME_CHARS - 11))
    };
    format!("{start}-{}", text::head(&digest, 8))
}

/// Anthropic refuses a whole request for one argument with a name such as `$top` or `城市`.
fn rename_arguments(parameters: &mut Value) -> Vec<(String, String)> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let is_taken = |name: &str| (1..=MAX_NAME_CHARS).contains(&name.len()) && name.chars().all(is_plain);
    let Some(properties) = parameters["properties"].as_object_mut() else {
        return Vec::new();
    };
    let mut renamed = Vec::new();
    let mut number = 0;
    for own in Vec::from_iter(properties.keys().filter(|name| !is_taken(name)).cloned()) {
        let plain = own.replace(|c| !is_plain(c), "_");
        let stem = Some(text::head(plain.trim_matches('_'), MAX_NAME_CHARS - 8)).filter(|stem| !stem.is_empty());
        let mut offered = stem.unwrap_or("arg").to_owned();
        while properties.contains_key(&offered) {
            number += 1;
            offered = format!("{}_{number}", stem.unwrap_or("arg"));
        }
        let mut schema = properties.swap_remove(&own).unwrap_or_default();
        let described = schema["description"]
            .as_str()
            .map_or_else(|| own.clone(), |text| format!("{own}: {text}"));
        schema["description"] = described.into();
        properties.insert(offered.clone(), schema);
        renamed.push((offered, own));
    }
    for name in parameters
        .get_mut("required")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        if let Some((offered, _)) = renamed.iter().find(|(_, own)| name == own) {
            *name = offered.as_str().into();
        }
    }
    renamed
}
