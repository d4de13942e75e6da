//! References as other tools spell them. Neither we nor Lobster fill those in, so a step would run with the wrong text.

use super::Severity;
use crate::workflow::lang::reference::{is_name, take};

/// What other tools call a workflow's arguments.
const ARGUMENTS: [&str; 7] = ["args", "arg", "inputs", "input", "params", "parameters", "vars"];
/// How a reference may open and close, the longest first.
const BRACKETS: [(&str, &str); 4] = [("${{", "}}"), ("{{", "}}"), ("${", "}"), ("$", "")];

/// What a name stands for in the file.
#[derive(Clone, Copy, PartialEq)]
pub enum Name {
    Argument,
    /// A step, or a loop's variable.
    Step,
    /// An `env` sets it.
    Variable,
    Unknown,
}

pub struct Lookalike<'a> {
    /// As the file has it.
    pub written: &'a str,
    /// Its first name, which the text might define for itself.
    pub head: &'a str,
    pub right: String,
    /// A warning, where a shell or another program might know the name.
    pub severity: Severity,
}

/// `has_templates` says that `{{…}}` has a meaning of its own here.
pub fn find(text: &str, has_templates: bool, meaning: impl Fn(&str) -> Name) -> impl Iterator<Item = Lookalike<'_>> {
    text.match_indices(['$', '{']).filter_map(move |(at, _)| {
        let (before, from) = text.split_at(at);
        let (open, close) = BRACKETS.into_iter().find(|(open, _)| from.starts_with(open))?;
        let is_double = close.len() == 2;
        if before.ends_with(['\\', '$']) || is_double && has_templates {
            return None;
        }
        let inside = from.strip_prefix(open)?;
        let inside = if is_double {
            inside.trim_start_matches(' ')
        } else {
            inside
        };
        let (path, rest) = take(inside, |c| is_name(c) || c == '.')?;
        let rest = rest.trim_start_matches(|c| is_double && c == ' ').strip_prefix(close)?;
        let (head, tail) = path.split_once('.').unwrap_or((path, ""));
        let next = tail.split('.').next().unwrap_or_default();
        let (right, severity) = match (meaning(head), meaning(next)) {
            (Name::Argument, _) if open == "${" && tail.is_empty() => return None,
            (Name::Argument, _) => (format!("${{{head}}}"), Severity::Warning),
            (Name::Step, _) if is_double && !tail.is_empty() => (format!("${path}"), Severity::Warning),
            (Name::Step, _) if tail.is_empty() && !is_double => (format!("${head}.stdout"), Severity::Warning),
            (Name::Step | Name::Variable, _) => return None,
            (_, Name::Argument) if ARGUMENTS.contains(&head) => (format!("${{{next}}}"), Severity::Error),
            _ if head == "args" && !next.is_empty() => (format!("${{{next}}}"), Severity::Error),
            (_, Name::Step) if head == "steps" => (format!("${tail}"), Severity::Error),
            (_, Name::Variable) if head == "env" => (format!("${next} in a command"), Severity::Error),
            _ => return None,
        };
        Some(Lookalike {
            written: from.strip_suffix(rest)?,
            head,
            right,
            severity,
        })
    })
}
