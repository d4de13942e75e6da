//! The operator's workflows, as a model is told of them.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use parking_lot::Mutex;
use serde_json::Value;

use crate::{domain::text, encoding, prompts::Page};

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_ARGUMENTS: usize = 12;

/// A workflow's purpose and arguments, on one line. Every turn asks, so a file is read only when it has changed.
pub(super) fn about(page: Page, path: &Path) -> String {
    static KNOWN: Mutex<BTreeMap<PathBuf, (SystemTime, String)>> = Mutex::new(BTreeMap::new());
    let found = fs::metadata(path)
        .ok()
        .filter(|found| found.is_file() && found.len() <= MAX_FILE_BYTES);
    let Some(changed) = found.and_then(|found| found.modified().ok()) else {
        return String::new();
    };
    if let Some((_, line)) = KNOWN.lock().get(path).filter(|(read, _)| *read == changed) {
        return line.clone();
    }
    // What is wrong with a file is said when it is run.
    let source = fs::read(path).unwrap_or_default();
    let file: Value = serde_saphyr::from_str(&encoding::decode(&source)).unwrap_or_default();
    let arguments = file["args"]
        .as_object()
        .into_iter()
        .flatten()
        .take(MAX_ARGUMENTS)
        .map(argument);
    let arguments = Vec::from_iter(arguments).join(", ");
    let purpose = file["description"].as_str().map(|purpose| text::one_line(purpose, 200));
    let arguments = (!arguments.is_empty()).then(|| page.fill("arguments", &[("arguments", &arguments)]));
    let line = Vec::from_iter(purpose.into_iter().chain(arguments)).join(" ");
    KNOWN.lock().insert(path.into(), (changed, line.clone()));
    line
}

/// Such as `shelf (required; the shelf to count)`.
fn argument((name, about): (&String, &Value)) -> String {
    let facts = [
        (about["required"] == true).then(|| "required".into()),
        about
            .get("default")
            .map(|value| format!("default {}", text::one_line(&value.to_string(), 40))),
        about["description"].as_str().map(|purpose| text::one_line(purpose, 80)),
    ];
    match Vec::from_iter(facts.into_iter().flatten()).join("; ") {
        facts if facts.is_empty() => name.clone(),
        facts => format!("{name} ({facts})"),
    }
}
