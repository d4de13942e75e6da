//! The part of JSON Schema that forms and models' answers use. Any other keyword is refused, never ignored.

use regex::Regex;
use serde_json::{Map, Value};

const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
const NOTES: &str = "$schema $id $comment title description default examples format deprecated readOnly writeOnly";
const BOUNDS: &str = "minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems \
    minProperties maxProperties multipleOf";

fn listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|name| name == word)
}

/// One value, or each of a list.
fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub fn check(schema: &Value) -> Result<(), String> {
    let Value::Object(rules) = schema else {
        return schema
            .is_boolean()
            .then_some(())
            .ok_or_else(|| format!("{schema} is not a schema"));
    };
    for (keyword, rule) in rules {
        let well_formed = match keyword.as_str() {
            "type" => each(rule).iter().all(|name| TYPES.iter().any(|known| name == known)),
            "enum" => rule.is_array(),
            "required" => rule.as_array().is_some_and(|names| names.iter().all(Value::is_string)),
            "pattern" => rule.as_str().is_some_and(|pattern| Regex::new(pattern).is_ok()),
            "uniqueItems" | "nullable" => rule.is_boolean(),
            "items" | "additionalProperties" | "not" => check(rule).map(|()| true)?,
            "allOf" | "anyOf" | "oneOf" => each(rule).iter().try_for_each(check).map(|()| rule.is_array())?,
            "properties" => {
                rule.as_object().into_iter().flat_map(Map::values).try_for_each(check)?;
                rule.is_object()
            }
            _ if listed(BOUNDS, keyword) => rule.is_number(),
            _ if keyword == "const" || keyword.starts_with("x-") || listed(NOTES, keyword) => true,
            _ => return Err(format!("the schema keyword \"{keyword}\" is not supported")),
        };
        if !well_formed {
            return Err(format!("{rule} is not a valid \"{keyword}\""));
        }
    }
    Ok(())
}

/// The first rule of a checked schema that `value` breaks.
pub fn validate(schema: &Value, value: &Value) -> Result<(), String> {
    validate_at(schema, value, "")
}

fn validate_at(schema: &Value, value: &Value, at: &str) -> Result<(), String> {
    let place = if at.is_empty() { "the value" } else { at };
    if schema == false {
        return Err(format!("{place} is not allowed"));
    }
    if value.is_null() && schema["nullable"] == true {
        return Ok(());
    }
    for (keyword, rule) in schema.as_object().into_iter().flatten() {
        if !holds(keyword, rule, value) {
            return Err(format!("{place} does not meet \"{keyword}\": {rule}"));
        }
    }
    for (name, inner) in value.as_object().into_iter().flatten() {
        let rule = schema["properties"]
            .get(name)
            .unwrap_or(&schema["additionalProperties"]);
        validate_at(rule, inner, &format!("{at}/{name}"))?;
    }
    let mut items = value.as_array().into_iter().flatten().enumerate();
    items.try_for_each(|(index, item)| validate_at(&schema["items"], item, &format!("{at}/{index}")))
}

fn holds(keyword: &str, rule: &Value, value: &Value) -> bool {
    let met = || {
        each(rule)
            .iter()
            .filter(|schema| validate(schema, value).is_ok())
            .count()
    };
    let same = |other: &Value| other == value || other.as_f64().is_some_and(|n| Some(n) == value.as_f64());
    match (keyword, value) {
        ("type", _) => each(rule)
            .iter()
            .any(|name| is_type(name.as_str().unwrap_or_default(), value)),
        ("enum", _) => each(rule).iter().any(same),
        ("const", _) => same(rule),
        ("allOf", _) => met() == each(rule).len(),
        ("anyOf", _) => met() > 0,
        ("oneOf", _) => met() == 1,
        ("not", _) => met() == 0,
        ("required", Value::Object(fields)) => each(rule)
            .iter()
            .filter_map(Value::as_str)
            .all(|n| fields.contains_key(n)),
        ("pattern", Value::String(text)) => {
            Regex::new(rule.as_str().unwrap_or_default()).is_ok_and(|p| p.is_match(text))
        }
        ("uniqueItems", Value::Array(items)) => {
            rule == false || std::collections::HashSet::<&Value>::from_iter(items).len() == items.len()
        }
        _ => rule
            .as_f64()
            .zip(measure(keyword, value))
            .is_none_or(|(bound, size)| match keyword {
                "exclusiveMinimum" => size > bound,
                "exclusiveMaximum" => size < bound,
                "multipleOf" => ((size / bound).round() - size / bound).abs() < 1e-9,
                _ if keyword.starts_with("min") => size >= bound,
                _ => size <= bound,
            }),
    }
}

/// What a bound applies to, if it applies to this kind of value.
fn measure(keyword: &str, value: &Value) -> Option<f64> {
    let size = match keyword {
        "minLength" | "maxLength" => value.as_str()?.chars().count(),
        "minItems" | "maxItems" => value.as_array()?.len(),
        "minProperties" | "maxProperties" => value.as_object()?.len(),
        _ => return value.as_f64().filter(|_| listed(BOUNDS, keyword)),
    };
    Some(size as f64)
}

fn is_type(name: &str, value: &Value) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(n) => name == "number" || name == "integer" && n.as_f64().is_some_and(|n| n.fract() == 0.0),
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}
