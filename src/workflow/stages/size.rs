//! A cap on what a stage makes. Some multiply their input, so a short chain of them could take all memory.

use serde_json::Value;

/// Four times what a command may print.
const MAX_BYTES: usize = 64 << 20;

pub(super) fn check_bytes(bytes: usize) -> Result<(), String> {
    if bytes > MAX_BYTES {
        return Err(format!("a stage's result would be larger than {} MiB", MAX_BYTES >> 20));
    }
    Ok(())
}

/// Collects a stage's items, and stops as soon as they are too much.
pub fn gather(items: impl Iterator<Item = Result<Value, String>>) -> Result<Vec<Value>, String> {
    let mut total = 0;
    let counted = items.map(|item| {
        total += item.as_ref().map_or(0, bytes);
        check_bytes(total).and(item)
    });
    counted.collect()
}

/// About the length of its JSON.
fn bytes(value: &Value) -> usize {
    2 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(bytes).sum(),
        Value::Object(fields) => fields.iter().map(|(key, field)| key.len() + bytes(field)).sum(),
        _ => 0,
    }
}
