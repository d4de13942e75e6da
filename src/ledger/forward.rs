//! Passing on a task's result without retyping it: a line such as `RESULT:t3` stands for its report and its files.
//!
//! The journal keeps the line, so the sender's later requests do not pay for the text either.

use super::{Result, Txn};
use crate::{
    domain::*,
    prompts::{Page, page},
    store::tables::{REQUESTS, TASKS},
};

const WORDS: Page = page!("answers");

/// What the lines of one text came to.
#[derive(Default)]
struct Passed {
    files: Vec<FileRef>,
    /// Why each line that is still there could not be replaced.
    problems: Vec<String>,
}

/// Fills in the results that a reply names, and gives the problems with any others.
pub(super) fn into_reply(txn: &Txn, token: &Token, speech: &mut Speech, is_answer: bool) -> Result<Vec<String>> {
    let Passed { files, problems } = fill(txn, token, &mut speech.text)?;
    // A reply's own MEDIA: lines decide alone.
    if speech.files.is_none() && !files.is_empty() {
        // The agent was told that its answer will carry these.
        let promised = match token.job.task {
            None if is_answer => REQUESTS.need(txn, &token.job.request)?.files,
            _ => Vec::new(),
        };
        add(speech.files.insert(promised), files);
    }
    Ok(problems)
}

/// Fills in the results that a task, a report or a remark names, and gives the problems with any others.
pub(super) fn into_action(txn: &Txn, token: &Token, action: &mut Action) -> Result<Vec<String>> {
    let (text, files) = match action {
        Action::Delegate(delegation) => (&mut delegation.text, &mut delegation.files),
        Action::Report(report) => (&mut report.summary, &mut report.artifacts),
        Action::Remark(speech) => return into_reply(txn, token, speech, false),
        _ => return Ok(Vec::new()),
    };
    let passed = fill(txn, token, text)?;
    add(files, passed.files);
    Ok(passed.problems)
}

fn fill(txn: &Txn, token: &Token, text: &mut String) -> Result<Passed> {
    let mut passed = Passed::default();
    if !text.contains(RESULT_LINE) {
        return Ok(passed);
    }
    let (mut lines, mut done, mut in_code) = (Vec::new(), Vec::new(), false);
    for line in text.lines() {
        in_code ^= is_fence(line);
        let Some(id) = named_result(line).filter(|_| !in_code) else {
            lines.push(line.to_string());
            continue;
        };
        if done.contains(&id) {
            continue;
        }
        let task = TASKS.get(txn, &id)?.filter(|task| task.owner == token.session);
        let why = if task.is_some() {
            "result to come"
        } else {
            "no such result"
        };
        match task.filter(|task| !task.state.is_open()).and_then(|task| task.report) {
            Some(report) => {
                lines.push([report.notes, report.summary].join("\n\n").trim().into());
                add(&mut passed.files, report.artifacts);
                done.push(id);
            }
            None => {
                lines.push(line.into());
                passed.problems.push(WORDS.fill(why, &[("task", &id)]));
            }
        }
    }
    *text = lines.join("\n");
    Ok(passed)
}

fn add(files: &mut Vec<FileRef>, more: Vec<FileRef>) {
    for file in more {
        if !files.contains(&file) {
            files.push(file);
        }
    }
}
