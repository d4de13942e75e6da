//! What a task was told after it was given: messages, and the answers to its questions.
//!
//! Its own agent reads them as they come. They are kept for whoever must know the whole task without having been in
//! that session: a reviewer, or a retry from the beginning.

use super::{Result, Txn, briefing};
use crate::{
    domain::*,
    prompts::{Page, page},
    store::tables::TASKS,
};

const WORDS: Page = page!("amendments");
/// A task's row is written at each of its steps. So it keeps only the latest so many, and so many characters of each.
const KEPT: usize = 40;
const SIZE: usize = 8_000;
/// Earlier attempts in the same session whose words a reviewer is given.
const ATTEMPTS: usize = 20;

/// Keeps a message that a task is about to read.
pub(super) fn add_message(txn: &mut Txn, id: TaskId, from: &str, message: &Input) -> Result<()> {
    let text = WORDS.fill("message", &[("from", &from), ("text", &message.text)]);
    add(txn, id, &text, files_of(message))
}

/// Keeps a person's answer to a task's question.
pub(super) fn add_answer(txn: &mut Txn, question: &Question) -> Result<()> {
    let (Some(id), Some(decision)) = (question.job.task, &question.decision) else {
        return Ok(());
    };
    let Some(answer) = &decision.answer else {
        return Ok(());
    };
    let said = question.option(&answer.text).unwrap_or(&answer.text);
    let said = Vec::from_iter(answer.advice.as_deref().into_iter().chain([said])).join("\n");
    let text = exchange(&question.text, &text::one_line(&decision.by, 60), &said);
    add(txn, id, &text, files_of(answer))
}

/// Keeps the result of a task that has ended, if that was another task's question to its own requester.
pub(super) fn add_requesters_answer(txn: &mut Txn, ended: &Task) -> Result<()> {
    let is_answered = ended.kind == TaskKind::Send && ended.state == TaskState::Completed;
    let (Some(id), Some(report)) = (ended.parent.filter(|_| is_answered), &ended.report) else {
        return Ok(());
    };
    if TASKS.get(txn, &id)?.is_none_or(|asker| asker.owner != ended.session) {
        return Ok(());
    }
    let text = exchange(&ended.text, ended.agent.as_str(), &briefing::report_body(report));
    add(txn, id, &text, report.artifacts.clone())
}

fn exchange(question: &str, by: &str, answer: &str) -> String {
    let question = text::clip(question, SIZE / 4);
    WORDS.fill("answer", &[("question", &question), ("by", &by), ("text", &answer)])
}

fn files_of(input: &Input) -> Vec<FileRef> {
    input.files.iter().map(|it| it.file.clone()).collect()
}

fn add(txn: &mut Txn, id: TaskId, text: &str, files: Vec<FileRef>) -> Result<()> {
    let text = text::clip(text, SIZE).into_owned();
    txn.edit(&TASKS, &id, |task| {
        if task.amendments.len() == KEPT {
            task.amendments.remove(0);
        }
        task.amendments.push(Amendment { text, files });
    })
}

/// Ties a new task to the one whose place it takes. In the same session it goes on from that one, and a retry in a
/// fresh session starts with all that it was told.
pub(super) fn inherit(txn: &Txn, task: &mut Task, replaces: Option<TaskId>) -> Result<()> {
    let old = task.retry_of.or(replaces).map(|id| TASKS.get(txn, &id));
    let Some(old) = old.transpose()?.flatten() else {
        return Ok(());
    };
    if old.session == task.session {
        task.continues = Some(old.id);
    } else if task.retry_of.is_some() {
        task.amendments = attempts(txn, old)?.into_iter().flat_map(|it| it.amendments).collect();
        task.amendments.drain(..task.amendments.len().saturating_sub(KEPT));
        task.files = all_files([&*task]);
    }
    Ok(())
}

/// A task's text, and what it has been told since.
pub(super) fn amended(task: &Task) -> String {
    let later = task.amendments.iter().map(|it| it.text.as_str());
    Vec::from_iter([task.text.as_str()].into_iter().chain(later)).join("\n")
}

/// All that a task's agent was asked and given for its result, also before a rework or a retry.
pub(super) fn all_asked(txn: &Txn, task: &Task) -> Result<(String, Vec<FileRef>)> {
    let attempts = attempts(txn, task.clone())?;
    let mut parts = Vec::new();
    for attempt in &attempts {
        if parts.is_empty() {
            parts.push(attempt.text.clone());
        } else if attempt.retry_of.is_none() {
            let from = attempt.owner.agent();
            parts.push(WORDS.fill("message", &[("from", &from), ("text", &attempt.text)]));
        }
        parts.extend(attempt.amendments.iter().map(|it| it.text.clone()));
    }
    Ok((parts.join("\n"), all_files(&attempts)))
}

/// `last` and the tasks that it goes on from, oldest first.
fn attempts(txn: &Txn, last: Task) -> Result<Vec<Task>> {
    let mut before = last.continues;
    let mut tasks = vec![last];
    while let Some(id) = before.filter(|_| tasks.len() <= ATTEMPTS)
        && let Some(task) = TASKS.get(txn, &id)?
    {
        before = task.continues;
        tasks.push(task);
    }
    tasks.reverse();
    Ok(tasks)
}

fn all_files<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> Vec<FileRef> {
    let mut files = Vec::new();
    for task in tasks {
        for file in task.files.iter().chain(task.amendments.iter().flat_map(|it| &it.files)) {
            if !files.contains(file) {
                files.push(file.clone());
            }
        }
    }
    files
}
