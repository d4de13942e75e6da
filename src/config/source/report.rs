//! The last walk over the tree, which gathers the readers' remarks and the keys that nothing read.

use std::{fmt::Write, path::PathBuf};

use super::{Node, Value};
use crate::{
    config::{Finding, Severity},
    domain::text,
};

/// Keys that restrict something. To ignore a misspelling of one would allow more than its author meant.
const GUARDS: &[&str] = &[
    "allow",
    "allowFrom",
    "budgets",
    "daily",
    "deny",
    "enabled",
    "groupAllowFrom",
    "mcpServers",
    "modelCalls",
    "ownerAllowFrom",
    "peer",
    "profile",
    "request",
    "sandbox",
    "security",
    "skills",
    "tokens",
    "toolFilter",
    "tools",
    "usd",
    "users",
];

/// Real keys of OpenClaw that are one slip away from one of ours.
const LOOKALIKES: &[&str] = &["dmHistoryLimit", "mode", "models", "node", "profiles"];

/// In the order of the file.
pub fn findings(root: &Node, files: &[PathBuf]) -> Vec<Finding> {
    let mut walk = Walk {
        files,
        key: String::new(),
        found: Vec::new(),
    };
    walk.visit(root);
    walk.found
}

/// The name that `word` is a slip of the keyboard away from. Stricter than `text::nearest`, because most words that
/// we do not know are real settings of OpenClaw.
pub fn misspelling_of<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| text::head(name, 100).replace(['_', '-'], "").to_lowercase();
    let word = plain(word);
    let slips = match word.chars().count() {
        0..4 => 0,
        4..10 => 1,
        _ => 2,
    };
    names
        .into_iter()
        .find(|name| strsim::osa_distance(&word, &plain(name)) <= slips)
}

struct Walk<'a> {
    files: &'a [PathBuf],
    key: String,
    found: Vec<Finding>,
}

impl Walk<'_> {
    fn visit(&mut self, node: &Node) {
        for (severity, message) in node.remarks.take() {
            let (file, key) = (self.files[node.file].clone(), self.key.trim_start_matches('.').into());
            self.found.push(Finding {
                severity,
                file,
                line: Some(node.line),
                key,
                message,
            });
        }
        match &node.value {
            Value::List(items) if node.opened.get() => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| self.enter(format_args!("[{index}]"), item));
            }
            Value::Object(object) if node.opened.get() => {
                for (key, child) in object {
                    if !child.seen.get() {
                        remark_on_unread(key, child, &node.missed.borrow());
                    }
                    self.enter(format_args!(".{}", text::clip(key, 80)), child);
                }
            }
            _ => {}
        }
    }

    fn enter(&mut self, step: std::fmt::Arguments<'_>, child: &Node) {
        let length = self.key.len();
        let _ = self.key.write_fmt(step);
        self.visit(child);
        self.key.truncate(length);
    }
}

fn remark_on_unread(key: &str, node: &Node, missed: &[&str]) {
    match misspelling_of(key, missed.iter().copied()).filter(|_| !LOOKALIKES.contains(&key)) {
        Some(name) if GUARDS.contains(&name) => {
            node.remark(Severity::Error, format!("is not a key. Did you mean \"{name}\"?"));
        }
        Some(name) => node.remark(
            Severity::Warning,
            format!("is not a key, and is ignored. Did you mean \"{name}\"?"),
        ),
        None => node.remark(Severity::Unsupported, "is not supported, and is ignored".into()),
    }
}
