//! Filtering, sorting, grouping and printing lists of JSON items.

use std::{cmp::Ordering, collections::HashSet};

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Number, Value, json};
use unicode_width::UnicodeWidthStr;

use super::{gather, render, size::check_bytes};
use crate::workflow::lang::{
    pipeline::{Stage, Verb},
    reference::{Scope, compare, dig, number, plain, take},
};

pub enum Shaped {
    Items(Vec<Value>),
    /// The stage consumed the items and printed this.
    Printed(String),
    /// The stage needs the outside world. These are its input.
    Untouched(Vec<Value>),
}

pub fn shape(stage: &Stage, mut items: Vec<Value>, scope: &Scope) -> Result<Shaped, String> {
    let path = stage.option("key", scope).unwrap_or_default();
    let key = |item: &Value| dig(item, &path).cloned().unwrap_or_default();
    match stage.verb {
        Verb::Head => {
            let count = stage.option_or_words("n", scope);
            let count = if count.is_empty() { Ok(10) } else { count.trim().parse() };
            items.truncate(count.map_err(|_| "head --n must be a whole number, 0 or more")?);
        }
        Verb::Pick => {
            let fields = scope.fill(&stage.words.join(","));
            for item in items.iter_mut().filter(|item| item.is_object()) {
                let picked = fields
                    .split(',')
                    .map(str::trim)
                    .filter_map(|f| Some((f, item.get(f)?.clone())));
                *item = picked.collect();
            }
        }
        Verb::Where => {
            let test = scope.fill(&stage.words.join(" "));
            let test = Test::parse(&test).ok_or_else(|| format!("`where {test}` is not of the form field>=value"))?;
            items.retain(|item| test.passes(item));
        }
        Verb::Sort => items.sort_by(|a, b| {
            let order = order(dig(a, &path), dig(b, &path));
            if stage.has("desc") { order.reverse() } else { order }
        }),
        Verb::Dedupe => {
            let mut seen = HashSet::new();
            items.retain(|item| seen.insert(key(item).to_string()));
        }
        Verb::GroupBy => {
            let mut groups = IndexMap::<String, Vec<Value>>::new();
            for item in items {
                groups.entry(key(&item).to_string()).or_default().push(item);
            }
            let group = |items: Vec<Value>| json!({"key": key(&items[0]), "items": items, "count": items.len()});
            items = gather(groups.into_values().map(group).map(Ok))?;
        }
        Verb::Map => items = gather(items.iter().map(|item| map(stage, item, scope)))?,
        Verb::Template if !stage.has("file") => {
            let text = stage
                .options
                .get("text")
                .cloned()
                .unwrap_or_else(|| stage.words.join(" "));
            items = gather(items.iter().map(|item| render(&text, item, scope).map(Value::from)))?;
        }
        Verb::Json => return Ok(Shaped::Printed(format!("{:#}\n", Value::from(items)))),
        Verb::Table => return Ok(Shaped::Printed(table(&items)?)),
        _ => return Ok(Shaped::Untouched(items)),
    }
    Ok(Shaped::Items(items))
}

fn map(stage: &Stage, item: &Value, scope: &Scope) -> Result<Value, String> {
    if let Some(field) = stage.option("unwrap", scope) {
        return Ok(item.get(field).cloned().unwrap_or_default());
    }
    let mut mapped = stage
        .option("wrap", scope)
        .map_or_else(|| item.clone(), |field| json!({field: item}));
    for word in &stage.words {
        let (field, text) = word
            .split_once('=')
            .ok_or_else(|| format!("`map {word}` is not of the form field=text"))?;
        if !mapped.is_object() {
            mapped = json!({"value": mapped});
        }
        mapped[scope.fill(field.trim())] = render(text, item, scope)?.into();
    }
    Ok(mapped)
}

/// Numbers, then everything else as text, then what is missing.
fn order(a: Option<&Value>, b: Option<&Value>) -> Ordering {
    let whole = |value: &Value| {
        value
            .as_number()
            .and_then(Number::as_i128)
            .or(value.as_f64().map(|n| n as i128))
    };
    match (a.filter(|a| !a.is_null()), b.filter(|b| !b.is_null())) {
        (Some(a), Some(b)) => match (a.as_f64(), b.as_f64()) {
            // Only whole numbers can differ where their floats are the same.
            (Some(x), Some(y)) => x.total_cmp(&y).then_with(|| whole(a).cmp(&whole(b))),
            (None, None) => plain(a).cmp(&plain(b)),
            (a, b) => a.is_none().cmp(&b.is_none()),
        },
        (a, b) => a.is_none().cmp(&b.is_none()),
    }
}

struct Test<'a> {
    path: &'a str,
    operator: &'a str,
    wanted: Value,
}

impl<'a> Test<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (path, rest) = take(text, |c| c.is_alphanumeric() || "_.".contains(c))?;
        let operators = ["==", "!=", "<=", ">=", "=", "<", ">"];
        let (operator, wanted) = operators
            .into_iter()
            .find_map(|op| Some((op, rest.trim_start().strip_prefix(op)?)))?;
        let wanted = match wanted.trim() {
            "" => return None,
            word @ ("true" | "false" | "null") => word.parse().ok()?,
            word => word
                .parse()
                .map(Value::Number)
                .unwrap_or_else(|_| number(&word.into()).map_or(word.into(), Value::from)),
        };
        Some(Self { path, operator, wanted })
    }

    /// Loose on purpose: `count=3` also finds the text "3".
    fn passes(&self, item: &Value) -> bool {
        let numeric = |value: &Value| {
            value
                .as_bool()
                .map_or_else(|| value.clone(), |flag| u8::from(flag).into())
        };
        let order = match (dig(item, self.path).unwrap_or(&Value::Null), &self.wanted) {
            (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
            (Value::Null, Value::Null) => Some(Ordering::Equal),
            (a, b) => compare(&numeric(a), &numeric(b)),
        };
        match self.operator {
            "!=" => order != Some(Ordering::Equal),
            "<" => order.is_some_and(Ordering::is_lt),
            "<=" => order.is_some_and(Ordering::is_le),
            ">" => order.is_some_and(Ordering::is_gt),
            ">=" => order.is_some_and(Ordering::is_ge),
            _ => order == Some(Ordering::Equal),
        }
    }
}

fn table(items: &[Value]) -> Result<String, String> {
    if items.is_empty() {
        return Ok("(no results)\n".into());
    }
    let Some(sample) = items
        .iter()
        .take(20)
        .map(Value::as_object)
        .collect::<Option<Vec<&Map<_, _>>>>()
    else {
        return Ok(items.iter().map(|item| format!("{}\n", plain(item))).collect());
    };
    let columns: IndexSet<&String> = sample.into_iter().flat_map(Map::keys).collect();
    let mut rows = vec![columns.iter().map(|name| name.to_string()).collect::<Vec<_>>()];
    rows.extend(
        items
            .iter()
            .map(|item| columns.iter().map(|c| plain(&item[c]).replace('\n', " ")).collect()),
    );
    let widths =
        Vec::from_iter((0..columns.len()).map(|at| rows.iter().map(|row| row[at].width()).fold(3, usize::max)));
    check_bytes(widths.iter().sum::<usize>().saturating_mul(rows.len()))?;
    rows.insert(1, widths.iter().map(|width| "-".repeat(*width)).collect());
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.width())));
        Vec::from_iter(cells).join("  ") + "\n"
    };
    Ok(rows.iter().map(line).collect())
}
