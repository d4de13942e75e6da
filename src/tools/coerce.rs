//! Arguments of the wrong JSON type, such as a list written as text, converted to the type that the schema asks for.
//!
//! Only what can mean one thing is converted. The rest stays as it is, for the tool to refuse in its own words.

use serde_json::{Map, Number, Value};

/// How deep values are converted, and how deep alternatives may nest in a schema.
const MAX_DEPTH: usize = 16;

/// Converts the fields of an object whose schema is `schema`.
pub fn coerce_arguments(schema: &Value, fields: &mut Map<String, Value>) {
    coerce_fields(&alternatives(&[schema]), fields, 0);
}

fn coerce_fields(forms: &[&Value], fields: &mut Map<String, Value>, depth: usize) {
    fields.retain(|name, value| {
        let rules = forms.iter().filter_map(|form| {
            let for_others = form.get("additionalProperties").filter(|rule| rule.is_object());
            form["properties"].get(name).or(for_others)
        });
        let inner = alternatives(&Vec::from_iter(rules));
        let is_required = || {
            forms
                .iter()
                .any(|form| each(&form["required"]).iter().any(|it| it == name))
        };
        // Models send null for what they mean to leave out.
        if value.is_null() && !is_required() && !takes(&inner, value) {
            return false;
        }
        coerce(&inner, value, depth + 1);
        true
    });
}

fn coerce(forms: &[&Value], value: &mut Value, depth: usize) {
    if forms.is_empty() || depth > MAX_DEPTH {
        return;
    }
    if !takes(forms, value)
        && let Some(converted) = converted(forms, value)
    {
        *value = converted;
    }
    match value {
        Value::Object(fields) => coerce_fields(forms, fields, depth),
        Value::Array(items) => {
            let inner = alternatives(&Vec::from_iter(forms.iter().filter_map(|form| form.get("items"))));
            items.iter_mut().for_each(|item| coerce(&inner, item, depth + 1));
        }
        _ => {}
    }
}

fn converted(forms: &[&Value], value: &Value) -> Option<Value> {
    let read = match value {
        Value::Null => return None,
        Value::String(text) => from_text(text.trim()),
        Value::Number(number) => whole(number),
        _ => None,
    };
    // The digits that were written are gone by now: version 3.10 would become "3.1", and a long id would be rounded.
    let as_text =
        || (!value.is_array() && !value.is_string() && !value.is_f64()).then(|| Value::from(value.to_string()));
    let as_list = || match value.as_str().map(str::trim) {
        Some("") => Some(Value::Array(Vec::new())),
        // A list that cannot be read is no single item.
        Some(text) if text.starts_with("[\"") || text.starts_with("[{") => None,
        _ => Some(Value::Array(vec![value.clone()])),
    };
    let fits = |candidate: &Value| takes(forms, candidate);
    read.filter(fits)
        .or_else(|| as_text().filter(fits))
        .or_else(|| as_list().filter(fits))
}

fn from_text(text: &str) -> Option<Value> {
    match text {
        "True" | "TRUE" => Some(true.into()),
        "False" | "FALSE" => Some(false.into()),
        // Python's way to write a list.
        _ if text.starts_with("['") && !text.contains(['"', '\\']) => {
            serde_json::from_str(&text.replace('\'', "\"")).ok()
        }
        _ => match serde_json::from_str(text).ok()? {
            // More digits than an integer holds would be rounded.
            Value::Number(number) if number.is_f64() && !text.contains('.') => None,
            Value::Number(number) => whole(&number).or(Some(number.into())),
            other => Some(other),
        },
    }
}

/// `3.0` as `3`.
fn whole(number: &Number) -> Option<Value> {
    let float = number.as_f64().filter(|_| number.is_f64())?;
    (float.fract() == 0.0 && float.abs() < 1e15).then(|| (float as i64).into())
}

/// Whether some form has the value's type. One that names no type takes any.
fn takes(forms: &[&Value], value: &Value) -> bool {
    let is = |name: &Value| match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => name == "number" || name == "integer" && !number.is_f64(),
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    };
    let fits = |form: &&Value| match form.get("type") {
        Some(names) => each(names).iter().any(is) || value.is_null() && form["nullable"] == true,
        None => true,
    };
    forms.is_empty() || forms.iter().any(fits)
}

/// The schemas, each with its `anyOf` or `oneOf` spelled out.
fn alternatives<'a>(schemas: &[&'a Value]) -> Vec<&'a Value> {
    fn add<'a>(schema: &'a Value, depth: usize, forms: &mut Vec<&'a Value>) {
        let choices = ["anyOf", "oneOf"].iter().find_map(|key| schema[key].as_array());
        if choices.is_none() || schema.get("type").is_some() {
            forms.push(schema);
        }
        for choice in choices.into_iter().flatten().filter(|_| depth < MAX_DEPTH) {
            add(choice, depth + 1, forms);
        }
    }
    let mut forms = Vec::new();
    schemas.iter().for_each(|schema| add(schema, 0, &mut forms));
    forms
}

/// One value, or each of a list.
fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
