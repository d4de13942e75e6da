//! What people are told about tasks. [`briefing`](super::briefing) is its counterpart for models.

use super::briefing::{LISTED, report_size};
use crate::{
    domain::*,
    notices::{RequestNotice, TaskNotice, Unit},
};

pub(super) fn line(task: &Task) -> Notice {
    let waits = task.waiting_on.as_ref();
    Notice::from(TaskNotice::Line {
        id: task.id,
        agent: task.agent.clone(),
        state: task.state,
        waits: waits.map(|on| TaskNotice::WaitsFor { what: on.into() }.into()),
        title: task.title(),
    })
}

pub(super) fn list(tasks: &[Task]) -> Notice {
    let count = tasks.len().saturating_sub(LISTED);
    let more = (count > 0).then(|| TaskNotice::AndMore { count }.into());
    Notice::lines(tasks.iter().take(LISTED).map(line).chain(more))
}

/// How a task ended, in a line.
pub(super) fn ending(task: &Task, now: Timestamp) -> Notice {
    let agent = task.agent.clone();
    let id = task.id;
    Notice::from(match task.state {
        TaskState::Completed => {
            let took = Unit::duration(task.duration_ms(now));
            TaskNotice::Completed { agent, id, took }
        }
        state => {
            let why = task.report.as_ref().map(Report::gist).unwrap_or_default();
            let why = why.map_text(&|words| text::one_line(words, 300));
            TaskNotice::EndedAs { agent, id, state, why }
        }
    })
}

pub(super) fn progress(request: &Request, open: &[Task], now: Timestamp) -> Notice {
    let head = RequestNotice::StillWorking {
        agent: request.agent.clone(),
        title: request.title.clone(),
        age: Unit::duration(now.duration_since(request.created).as_millis().max(0) as u64),
        calls: request.total().calls,
    };
    Notice::lines([head.into(), list(open)])
}

/// A report as it stands, with no agent to sum it up.
pub fn report(report: &Report) -> Notice {
    let speaks = report.summary.trim() != NO_REPLY;
    let notes = speaks.then(|| Notice::verbatim(&report.notes));
    let words = Notice::paragraphs(notes.into_iter().chain([report.gist()]));
    let body = Notice::lines([words, details(report)]);
    match report.verdict {
        Some(verdict) => Notice::from(TaskNotice::Verdict {
            approved: verdict == Verdict::Approved,
            report: body,
        }),
        None => body,
    }
}

/// What a report lists below its summary.
pub(super) fn details(report: &Report) -> Notice {
    let joined = |items: &[String]| {
        // An item must not pass for a part of the last line of a command's output.
        let has_lines = items.iter().any(|item| item.contains('\n'));
        (!items.is_empty()).then(|| items.join(if has_lines { "\n\n" } else { "; " }))
    };
    let stats = report.stats.as_ref().map(ToString::to_string);
    let lines = [
        joined(&report.missing).map(|items| TaskNotice::Missing { items }),
        joined(&report.anomalies).map(|items| TaskNotice::Anomalies { items }),
        joined(&report.evidence).map(|items| TaskNotice::Evidence { items }),
        stats.map(|stats| TaskNotice::Stats { stats }),
    ];
    Notice::lines(lines.into_iter().flatten())
}

/// The results that a failed turn was to review.
pub(super) fn results(tasks: &[Task]) -> Notice {
    let size = report_size(tasks.len());
    Notice::paragraphs(tasks.iter().map(|task| {
        let whole = task.report.as_ref().map(report).unwrap_or_default();
        TaskNotice::Result {
            id: task.id,
            agent: task.agent.clone(),
            state: task.state,
            report: whole.map_text(&|words| text::clip(words, size).into()),
        }
    }))
}
