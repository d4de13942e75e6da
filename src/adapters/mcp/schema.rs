//! A tool's JSON Schema, rewritten in the part of the language that every provider takes.
//!
//! One form serves all, because an API's name does not say who is behind it: Gemini, Claude and Kimi are all reached
//! through Chat Completions too. In it the root is a plain object; every other node has one `type`, or else an `anyOf`
//! of nodes that have; every array has `items`; and only texts have an `enum`. What it cannot say goes into the
//! description. The server checks the arguments against the original.

use serde_json::{Map, Value, json};

use crate::domain::text;

type Node = Map<String, Value>;

const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "object", "array", "null"];
const MAX_DEPTH: usize = 12;
/// References and unions can multiply a schema without end. Once this much is written, the rest only names its type.
const MAX_BYTES: usize = 60_000;
const NODE_BYTES: usize = 40;
/// Rules that some provider refuses, and that a model should still know of.
const SPELT_OUT: [&str; 9] = [
    "format",
    "pattern",
    "default",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "uniqueItems",
    "not",
    "examples",
];
const MAX_NOTE_CHARS: usize = 400;

pub fn portable(schema: &Value) -> Value {
    let mut writer = Writer {
        root: schema,
        open: vec!["#".into()],
        room: MAX_BYTES,
    };
    let mut root = writer.flatten(schema, 0);
    writer.merge_branches(&mut root, 0);
    let mut parameters = writer.typed(&root, "object", 0);
    parameters.entry("properties").or_insert_with(|| json!({}));
    describe(&mut parameters, &root, Vec::new());
    parameters.into()
}

struct Writer<'a> {
    root: &'a Value,
    /// The references that are being written out. One that is met again is not followed.
    open: Vec<String>,
    room: usize,
}

impl Writer<'_> {
    /// A schema with its `$ref` and its `allOf` merged into it.
    fn flatten(&mut self, schema: &Value, depth: usize) -> Node {
        let mut node = schema.as_object().cloned().unwrap_or_default();
        self.room = self.room.saturating_sub(NODE_BYTES);
        if let Some(Value::String(reference)) = node.shift_remove("$ref") {
            let pointer = percent_encoding::percent_decode_str(&reference).decode_utf8_lossy();
            let target = pointer.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
            match target.and_then(|target| Some((target, target.as_object()?))) {
                Some((_, target)) if self.is_spent(depth) || self.open.contains(&reference) => {
                    node.extend(types(target).first().map(|kind| ("type".into(), json!(kind))));
                }
                Some((target, _)) => {
                    self.open.push(reference);
                    merge(&mut node, self.flatten(target, depth + 1));
                }
                None => {}
            }
        }
        if let Some(Value::Array(parts)) = node.shift_remove("allOf").filter(|_| !self.is_spent(depth)) {
            for part in &parts {
                merge(&mut node, self.flatten(part, depth + 1));
            }
        }
        node
    }

    fn is_spent(&self, depth: usize) -> bool {
        depth > MAX_DEPTH || self.room == 0
    }

    /// The root may not be a union, so it gets the arguments of all its branches, and says which go together.
    fn merge_branches(&mut self, root: &mut Node, depth: usize) {
        let mut forms = Vec::new();
        let mut properties = Node::new();
        for branch in take_branches(root).iter().take_while(|_| depth < MAX_DEPTH) {
            let open = self.open.len();
            let mut branch = self.flatten(branch, depth + 1);
            self.merge_branches(&mut branch, depth + 1);
            self.open.truncate(open);
            for (name, schema) in members(&branch) {
                let choices = &mut properties.entry(name).or_insert_with(|| json!({"anyOf": []}))["anyOf"];
                choices
                    .as_array_mut()
                    .into_iter()
                    .for_each(|choices| choices.push(schema.clone()));
            }
            forms.push(required(&branch).collect::<Vec<_>>().join(" + "));
        }
        merge(root, Node::from_iter([("properties".into(), properties.into())]));
        forms.dedup();
        if !forms.is_empty() && forms.iter().all(|form| !form.is_empty()) {
            root.insert("x-requires".into(), forms.join(", or ").into());
        }
    }

    fn node(&mut self, schema: &Value, depth: usize) -> Value {
        let open = self.open.len();
        let mut source = self.flatten(schema, depth);
        let branches = take_branches(&mut source);
        let mut choices = Vec::new();
        if branches.is_empty() || self.is_spent(depth) {
            choices.extend(
                types(&source)
                    .into_iter()
                    .map(|kind| Value::from(self.typed(&source, kind, depth))),
            );
        } else {
            // What a union says beside its branches holds for each of them.
            let mut shared = source.clone();
            shared.retain(|name, _| name != "description" && !SPELT_OUT.contains(&name.as_str()));
            for branch in branches {
                let both = if self.room == 0 {
                    branch
                } else {
                    json!({"allOf": [branch, shared]})
                };
                match self.node(&both, depth + 1) {
                    Value::Object(mut union) if union.contains_key("anyOf") => {
                        choices.extend(take_branches(&mut union))
                    }
                    choice => choices.push(choice),
                }
            }
        }
        self.open.truncate(open);
        let mut node = union(choices);
        let values = values(&source).filter(|values| !values.iter().all(|it| it.is_string() || it.is_null()));
        let notes = values.map(|values| format!("one of: {}", Value::from(values)));
        describe(&mut node, &source, notes.into_iter().collect());
        self.room = self
            .room
            .saturating_sub(node.get("description").and_then(Value::as_str).map_or(0, str::len));
        node.into()
    }

    /// What `source` says of values of one type.
    fn typed(&mut self, source: &Node, kind: &str, depth: usize) -> Node {
        let mut node = Node::from_iter([("type".into(), kind.into())]);
        let bounds: &[&str] = match kind {
            "string" => &["minLength", "maxLength"],
            "number" | "integer" => &["minimum", "maximum"],
            "array" => &["minItems", "maxItems"],
            _ => &[],
        };
        let holds = |name: &str, value: &Value| {
            if name.ends_with("mum") {
                value.is_number()
            } else {
                value.is_u64()
            }
        };
        let bounds = source
            .iter()
            .filter(|(name, value)| bounds.contains(&name.as_str()) && holds(name, value));
        node.extend(bounds.map(|(name, value)| (name.clone(), value.clone())));
        match kind {
            "string" => {
                let texts = Vec::from_iter(values(source).into_iter().flatten().filter(Value::is_string));
                self.room = self.room.saturating_sub(texts.len() * NODE_BYTES / 4);
                node.extend((!texts.is_empty()).then(|| ("enum".into(), texts.into())));
            }
            "array" => drop(node.insert("items".into(), self.items(source, depth))),
            "object" if depth == 0 || !self.is_spent(depth) => self.fields(source, &mut node, depth),
            _ => {}
        }
        node
    }

    fn items(&mut self, source: &Node, depth: usize) -> Value {
        match source
            .get("prefixItems")
            .or(source.get("items"))
            .filter(|_| !self.is_spent(depth))
        {
            Some(Value::Array(tuple)) => self.node(&json!({"anyOf": tuple}), depth + 1),
            Some(items @ Value::Object(_)) => self.node(items, depth + 1),
            _ => json!({"anyOf": single_values()}),
        }
    }

    fn fields(&mut self, source: &Node, node: &mut Node, depth: usize) {
        let mut properties = Node::new();
        for (name, schema) in members(source).filter(|(_, schema)| **schema != false) {
            properties.insert(name.clone(), self.node(schema, depth + 1));
        }
        let mut names = Vec::new();
        for name in required(source) {
            if !names.contains(&name) {
                properties.entry(name).or_insert_with(|| union(Vec::new()).into());
                names.push(name);
            }
        }
        node.extend((!properties.is_empty()).then(|| ("properties".into(), properties.into())));
        node.extend((!names.is_empty()).then(|| ("required".into(), names.into())));
        let others = match source.get("additionalProperties") {
            Some(Value::Object(schema)) if !schema.is_empty() => self.node(&schema.clone().into(), depth + 1),
            Some(Value::Object(_) | Value::Bool(true)) => true.into(),
            _ => return,
        };
        node.insert("additionalProperties".into(), others);
    }
}

/// Adds what another schema says of the same value. Where they differ, `node` wins.
fn merge(node: &mut Node, other: Node) {
    for (keyword, rule) in other {
        match (keyword.as_str(), node.get_mut(&keyword), rule) {
            (_, None, rule) => drop(node.insert(keyword, rule)),
            ("required", Some(Value::Array(names)), Value::Array(more)) => names.extend(more),
            ("properties", Some(Value::Object(properties)), Value::Object(more)) => {
                for (name, schema) in more {
                    match properties.get_mut(&name) {
                        Some(known) => *known = json!({"allOf": [known.take(), schema]}),
                        None => drop(properties.insert(name, schema)),
                    }
                }
            }
            _ => {}
        }
    }
}

fn take_branches(node: &mut Node) -> Vec<Value> {
    let unions = ["anyOf", "oneOf"].map(|keyword| node.shift_remove(keyword));
    let lists = unions
        .into_iter()
        .filter_map(|union| serde_json::from_value::<Vec<Value>>(union?).ok());
    lists.flatten().filter(|branch| *branch != false).collect()
}

/// No choice at all stands for any value.
fn union(choices: Vec<Value>) -> Node {
    let mut seen = std::collections::HashSet::new();
    let mut choices = Vec::from_iter(choices.into_iter().filter(|choice| seen.insert(choice.clone())));
    if choices.is_empty() {
        choices.extend(single_values());
        choices.push(json!({"type": "array", "items": {"anyOf": single_values()}}));
    }
    match choices.as_mut_slice() {
        [Value::Object(only)] => std::mem::take(only),
        _ => Node::from_iter([("anyOf".into(), choices.into())]),
    }
}

fn single_values() -> [Value; 4] {
    ["string", "number", "boolean", "object"].map(|kind| json!({"type": kind}))
}

fn members(node: &Node) -> impl Iterator<Item = (&String, &Value)> {
    node.get("properties").and_then(Value::as_object).into_iter().flatten()
}

fn required(node: &Node) -> impl Iterator<Item = &str> {
    node.get("required")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

fn values(node: &Node) -> Option<Vec<Value>> {
    node.get("const")
        .map(|only| vec![only.clone()])
        .or_else(|| node.get("enum")?.as_array().cloned())
}

/// The types that a schema names, or else those that its other keywords imply.
fn types(node: &Node) -> Vec<&'static str> {
    let named = node
        .get("type")
        .map(|kind| kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice));
    let is_named = |kind: &str| {
        named
            .into_iter()
            .flatten()
            .any(|name| name.as_str().is_some_and(|name| name.eq_ignore_ascii_case(kind)))
    };
    let has = |keywords: &[&str]| keywords.iter().any(|keyword| node.contains_key(*keyword));
    let values = values(node).unwrap_or_default();
    let is_implied = |kind: &str| match kind {
        "string" => values.iter().any(Value::is_string) || has(&["pattern", "format", "minLength", "maxLength"]),
        "number" => values.iter().any(Value::is_number) || has(&["minimum", "maximum", "multipleOf"]),
        "boolean" => values.iter().any(Value::is_boolean),
        "object" => values.iter().any(Value::is_object) || has(&["properties", "additionalProperties"]),
        "array" => values.iter().any(Value::is_array) || has(&["items", "prefixItems"]),
        "null" => values.iter().any(Value::is_null),
        _ => false,
    };
    let names_any = TYPES.into_iter().any(is_named);
    let nullable = |kind: &str| names_any && kind == "null" && node.get("nullable") == Some(&Value::Bool(true));
    TYPES
        .into_iter()
        .filter(|kind| {
            if names_any {
                is_named(kind) || nullable(kind)
            } else {
                is_implied(kind)
            }
        })
        .collect()
}

/// Gives `node` the description of `source`, with the rules that it cannot hold.
fn describe(node: &mut Node, source: &Node, mut notes: Vec<String>) {
    let rules = SPELT_OUT
        .iter()
        .filter_map(|name| Some((name, source.get(*name).filter(|rule| !rule.is_null())?)));
    notes.extend(rules.map(|(name, rule)| format!("{name}: {rule}")));
    notes.extend(
        source
            .get("x-requires")
            .and_then(Value::as_str)
            .map(|forms| format!("requires {forms}")),
    );
    let notes = Vec::from_iter(notes.iter().map(|note| text::clip(note, MAX_NOTE_CHARS)));
    let notes = (!notes.is_empty()).then(|| format!("({})", notes.join("; ")));
    let own = source
        .get("description")
        .or(node.get("description"))
        .and_then(Value::as_str);
    let description = Vec::from_iter(own.into_iter().chain(notes.as_deref())).join(" ");
    node.extend((!description.is_empty()).then(|| ("description".into(), description.into())));
}
