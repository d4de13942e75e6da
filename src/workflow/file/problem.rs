//! What is wrong with a file, and where.

use std::fmt;

use super::{Severity, yaml};

const MAX_PROBLEMS: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub severity: Severity,
    pub line: usize,
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub file: String,
    pub problems: Vec<Problem>,
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.problems.iter().map(
            |Problem {
                 severity,
                 line,
                 message,
             }| {
                let severity = if *severity == Severity::Error {
                    "error"
                } else {
                    "warning"
                };
                format!("{}:{line}: {severity}: {message}", self.file)
            },
        );
        f.write_str(&Vec::from_iter(lines).join("\n"))
    }
}

impl std::error::Error for Diagnosis {}

/// Problems known by JSON pointer. Lines are looked up only if there are any.
#[derive(Default)]
pub(super) struct Findings(Vec<Finding>);

struct Finding {
    severity: Severity,
    at: String,
    /// Text to look for, where the value spans lines.
    needle: String,
    message: String,
}

impl Findings {
    pub fn error(&mut self, at: &str, message: String) {
        self.add(Severity::Error, at, "", message);
    }

    pub fn add(&mut self, severity: Severity, at: &str, needle: &str, message: String) {
        if !self.is_full(severity) {
            self.0.push(Finding {
                severity,
                at: at.into(),
                needle: needle.into(),
                message,
            });
        }
    }

    /// Past this, looking for nearest names would only waste time.
    pub fn is_full(&self, severity: Severity) -> bool {
        self.0.iter().filter(|finding| finding.severity == severity).count() >= MAX_PROBLEMS
    }

    pub fn locate(self, file: &str, text: &str) -> Diagnosis {
        let mut problems = Vec::new();
        if !self.0.is_empty() {
            let (spans, lines) = (yaml::lines(text), Vec::from_iter(text.lines()));
            for Finding {
                severity,
                at,
                needle,
                message,
            } in self.0
            {
                let mut parents = std::iter::successors(Some(at.as_str()), |at| Some(at.rsplit_once('/')?.0));
                let span = |at: &str| spans.get(at).or_else(|| spans.get(&other_spelling(at)?)).copied();
                let (first, last) = parents.find_map(span).unwrap_or((1, 1));
                let has_needle = |line: &usize| lines.get(line - 1).is_some_and(|text| text.contains(&needle));
                problems.push(Problem {
                    severity,
                    line: (first..=last).find(has_needle).unwrap_or(first),
                    message,
                });
            }
        }
        problems.sort_by_key(|problem| (problem.line, problem.severity));
        problems.dedup();
        Diagnosis {
            file: file.into(),
            problems,
        }
    }
}

/// Checks know a step's keys by their first spelling only.
fn other_spelling(at: &str) -> Option<String> {
    let (step, key) = at.rsplit_once('/')?;
    let (_, other) = [("run", "command"), ("when", "condition")]
        .into_iter()
        .find(|(first, _)| *first == key)?;
    Some(format!("{step}/{other}"))
}
