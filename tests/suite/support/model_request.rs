//! A request as the scripted model server sees it, and the rules that providers hold it to.

use std::{collections::HashSet, sync::Arc};

use axum::http::HeaderMap;
use clawcrew::domain::text::estimate_tokens;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    /// How many requests came before it.
    pub index: usize,
    /// The model's id, without the provider.
    pub model: String,
    pub system: String,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    /// Without the system message and the tail.
    pub messages: Vec<Said>,
    /// The closing `[Runtime]` message, or nothing.
    pub tail: String,
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Arc<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Said {
    /// `user`, `assistant` or `tool`.
    pub role: String,
    pub text: String,
    /// The runtime's last line under it, which tells the time, without its brackets.
    pub footer: String,
    /// Data URLs.
    pub images: Vec<String>,
    /// Each call's tool and arguments.
    pub calls: Vec<(String, Value)>,
}

impl Request {
    pub(super) fn parse(index: usize, path: String, headers: HeaderMap, body: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let mut messages: Vec<Said> = items(&body["messages"]).iter().map(Said::parse).collect();
        let tail = messages.pop_if(|last| last.role == "user" && last.text.starts_with("[Runtime]"));
        let system = messages
            .first()
            .is_some_and(|first| first.role == "system")
            .then(|| messages.remove(0));
        Self {
            index,
            model: words(&body["model"]).into(),
            system: system.map(|said| said.text).unwrap_or_default(),
            tools: items(&body["tools"])
                .iter()
                .map(|tool| words(&tool["function"]["name"]).into())
                .collect(),
            messages,
            tail: tail.map(|said| said.text).unwrap_or_default(),
            path,
            headers,
            body: Arc::new(body),
        }
    }

    /// The text of the last message, a user's or a tool's.
    pub fn last(&self) -> &str {
        self.messages.last().map_or("", |said| &said.text)
    }

    /// The text of the last user message, whatever tool rounds have followed it.
    pub fn last_user(&self) -> &str {
        self.messages
            .iter()
            .rfind(|said| said.role == "user")
            .map_or("", |said| &said.text)
    }

    /// The path of the one file that came with the last user message.
    pub fn file(&self) -> &str {
        self.last_user()
            .rsplit_once("Files: ")
            .and_then(|(_, file)| file.rsplit_once(" ("))
            .map_or("", |it| it.0)
    }

    /// The last message's text, if it is a tool's result.
    pub fn tool_result(&self) -> Option<&str> {
        self.messages
            .last()
            .filter(|said| said.role == "tool")
            .map(|said| said.text.as_str())
    }

    /// Every tool result since the last user message, in order. Its length says how far a script has come.
    pub fn tool_results(&self) -> Vec<&str> {
        let start = self.messages.iter().rposition(|said| said.role == "user").unwrap_or(0);
        self.messages[start..]
            .iter()
            .filter(|said| said.role == "tool")
            .map(|said| said.text.as_str())
            .collect()
    }

    /// The last message hands this agent a task.
    pub fn is_task(&self) -> bool {
        self.last().starts_with("[Task ")
    }

    /// The last message brings the results of delegated tasks.
    pub fn is_results(&self) -> bool {
        self.last().starts_with("[Results]")
    }

    /// If the request reminds a task to report: the words that it had stopped on.
    pub fn unreported(&self) -> Option<&str> {
        let is_reminder = |text: &str| text.starts_with("[Runtime] You stopped without task_report");
        match &self.messages[..] {
            [.., words, last] if is_reminder(&last.text) => Some(&words.text),
            [.., words] if is_reminder(&self.tail) => Some(&words.text),
            _ => None,
        }
    }

    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool == name)
    }

    /// A tool's `{name, description, parameters}`, or null.
    pub fn tool(&self, name: &str) -> &Value {
        let mut tools = items(&self.body["tools"]).iter().map(|tool| &tool["function"]);
        tools.find(|tool| tool["name"] == name).unwrap_or(&Value::Null)
    }

    /// Whether `text` is anywhere in the system text, the messages or the tail.
    pub fn contains(&self, text: &str) -> bool {
        let in_calls = |said: &Said| {
            said.calls
                .iter()
                .any(|(_, arguments)| arguments.to_string().contains(text))
        };
        self.system.contains(text)
            || self.tail.contains(text)
            || self
                .messages
                .iter()
                .any(|said| said.text.contains(text) || in_calls(said))
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    }

    /// Its size, as the context limit and the reported usage count it.
    pub fn tokens(&self) -> u64 {
        let calls = |said: &Said| {
            said.calls
                .iter()
                .map(|(_, arguments)| estimate_tokens(&arguments.to_string()))
                .sum()
        };
        let messages = self
            .messages
            .iter()
            .map(|said| estimate_tokens(&said.text).saturating_add(calls(said)));
        let fixed = [&self.system, &self.tail, &self.body["tools"].to_string()].map(|text| estimate_tokens(text));
        messages.chain(fixed).sum()
    }

    /// OpenAI's rules.
    pub fn check(&self) -> Result<(), String> {
        ensure(self.path.contains("/chat/completions"), "unknown path")?;
        ensure(!self.model.is_empty(), "no model")?;
        ensure(
            self.messages.first().is_some_and(|first| first.role == "user"),
            "the first message is not a user's",
        )?;
        ensure(
            self.body.get("tools").is_none() || !self.tools.is_empty(),
            "an empty list of tools",
        )?;
        ensure(
            self.tools.iter().collect::<HashSet<_>>().len() == self.tools.len(),
            "two tools share a name",
        )?;
        for tool in items(&self.body["tools"]).iter().map(|tool| &tool["function"]) {
            ensure(
                is_name(words(&tool["name"])),
                "a tool's name does not match ^[a-zA-Z0-9_-]{1,64}$",
            )?;
            ensure(
                tool["parameters"]["type"] == "object",
                "a tool's parameters are not of type object",
            )?;
        }
        let mut pairs = Pairs::default();
        for message in items(&self.body["messages"]) {
            if message["role"] == "tool" {
                ensure(
                    Said::parse(message).images.is_empty(),
                    "image URLs are only allowed in a user's message",
                )?;
                pairs.result(words(&message["tool_call_id"]))?;
                continue;
            }
            pairs.settled()?;
            let calls = items(&message["tool_calls"]);
            ensure(
                !calls.is_empty() || !Said::parse(message).text.is_empty(),
                "an empty message",
            )?;
            for call in calls {
                let arguments = serde_json::from_str::<Value>(words(&call["function"]["arguments"]));
                ensure(
                    arguments.is_ok_and(|value| value.is_object()),
                    "a call's arguments are not a JSON object",
                )?;
                ensure(is_name(words(&call["function"]["name"])), "a call's name is invalid")?;
                ensure(words(&call["id"]).len() <= 40, "a call's id is too long")?;
                pairs.call(words(&call["id"]))?;
            }
        }
        pairs.settled()
    }
}

impl Said {
    fn parse(message: &Value) -> Self {
        let parts = items(&message["content"]);
        let texts = parts.iter().map(|part| words(&part["text"]));
        let calls = items(&message["tool_calls"])
            .iter()
            .map(|call| &call["function"])
            .map(|call| {
                (
                    words(&call["name"]).into(),
                    serde_json::from_str(words(&call["arguments"])).unwrap_or_default(),
                )
            });
        let whole: String = texts.chain([words(&message["content"])]).collect();
        let is_time = |line: &str| line.starts_with("Sent ") || line.starts_with("It is now ");
        let (text, footer) = whole
            .rsplit_once("\n[")
            .filter(|(_, line)| is_time(line))
            .unwrap_or((&whole, ""));
        Self {
            role: words(&message["role"]).into(),
            text: text.into(),
            footer: footer.trim_end_matches(']').into(),
            images: parts
                .iter()
                .filter_map(|part| part["image_url"]["url"].as_str())
                .map(String::from)
                .collect(),
            calls: calls.collect(),
        }
    }
}

/// The rule that all providers share: each tool call is answered once, straight away.
#[derive(Default)]
pub struct Pairs<'a> {
    seen: HashSet<&'a str>,
    open: HashSet<&'a str>,
}

impl<'a> Pairs<'a> {
    pub fn call(&mut self, id: &'a str) -> Result<(), String> {
        self.open.insert(id);
        ensure(
            !id.is_empty() && self.seen.insert(id),
            &format!("the tool call id \"{id}\" is empty or repeated"),
        )
    }

    pub fn result(&mut self, id: &str) -> Result<(), String> {
        ensure(
            self.open.remove(id),
            &format!("the tool result \"{id}\" answers no open call"),
        )
    }

    pub fn settled(&self) -> Result<(), String> {
        ensure(
            self.open.is_empty(),
            &format!("the tool calls {:?} have no result", self.open),
        )
    }
}

pub fn ensure(holds: bool, complaint: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint.into()) }
}

pub fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter))
}

/// A JSON list, or none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A JSON string, or nothing.
pub fn words(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
