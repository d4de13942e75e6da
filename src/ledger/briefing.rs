//! What the runtime writes about tasks, for models and for people. Models pay for every word of it.

use std::path::{Component, Path};

use super::{Reader, tasks::MAX_FAILURES};
use crate::{
    config::Config,
    domain::*,
    store::{
        Result, Rows,
        tables::{OWNED_TASKS, TASKS},
    },
};

/// Characters of reports that one wake-up carries, and the most and least of them for one report.
const RESULTS_SIZE: usize = 24_000;
const REPORT_SIZE: (usize, usize) = (200, 8_000);
/// Tasks that a list names one by one.
const LISTED: usize = 30;

pub fn load(rows: &impl Rows, ids: impl IntoIterator<Item = TaskId>) -> Result<Vec<Task>> {
    ids.into_iter().map(|id| TASKS.need(rows, &id)).collect()
}

/// A person's message as its agent reads it.
pub(super) fn message(inbound: &Inbound, text: &str, request: RequestId) -> Input {
    let mut lines = Vec::new();
    if !inbound.context.is_empty() {
        lines.push(format!(
            "[Said here meanwhile, not to you:\n{}]",
            inbound.context.join("\n")
        ));
    }
    if let Some(quoted) = &inbound.quoted {
        lines.push(format!("[In reply to: {}]", text::clip(quoted, 2000)));
    }
    lines.push(match inbound.address.kind {
        PeerKind::Direct => text.into(),
        PeerKind::Group | PeerKind::Channel => format!("{}: {text}", text::one_line(&inbound.sender.name, 60)),
    });
    let folder = Some(Job { request, task: None }.folder());
    Input {
        written: inbound.written,
        folder,
        ..with_files(lines.join("\n"), &request.to_string(), &inbound.files)
    }
}

pub(super) fn assignment(task: &Task, reader: &Reader) -> Input {
    let from = if *reader == Reader::Schedule {
        "a schedule".into()
    } else {
        task.owner.agent().to_string()
    };
    let text = format!("[Task {} from {from}]\n{}", task.id, task.text);
    let folder = matches!(task.kind, TaskKind::Spawn | TaskKind::Send).then(|| task.job().folder());
    Input {
        folder,
        ..with_files(text, &task.id.to_string(), &task.files)
    }
}

fn with_files(text: String, folder: &str, files: &[FileRef]) -> Input {
    let files = attachments(folder, files);
    let text = if files.is_empty() {
        text
    } else {
        format!("{text}\nFiles: {}", paths(&files))
    };
    Input {
        text,
        files,
        ..Input::default()
    }
}

/// Places for files under `inbox/<folder>`, whatever their authors called them.
fn attachments(folder: &str, files: &[FileRef]) -> Vec<Attachment> {
    let mut placed: Vec<Attachment> = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let parts = Path::new(file.own_name())
            .components()
            .filter(|part| matches!(part, Component::Normal(_)));
        let parts = Vec::from_iter(parts.map(|part| name_on_disk(&part.as_os_str().to_string_lossy()).into_owned()));
        let name = if parts.is_empty() {
            "file".into()
        } else {
            parts.join("/")
        };
        let mut path = format!("{INBOX_FOLDER}/{folder}/{name}");
        if placed.iter().any(|other| other.path == path) {
            path = format!("{INBOX_FOLDER}/{folder}/{index}/{name}");
        }
        placed.push(Attachment {
            path,
            file: file.clone(),
        });
    }
    placed
}

fn paths(files: &[Attachment]) -> String {
    files
        .iter()
        .map(|it| format!("{} ({})", it.path, it.file.description()))
        .collect::<Vec<_>>()
        .join(", ")
}

/// A task's artifacts, with the places of its requester's copies.
pub(super) fn artifacts(task: &Task) -> Vec<Attachment> {
    attachments(&task.id.to_string(), task.artifacts())
}

/// What wakes a requester. Long reports come as a preview.
pub(super) fn results(tasks: &[Task], request: &Request) -> Input {
    let size = (RESULTS_SIZE / tasks.len().max(1)).clamp(REPORT_SIZE.0, REPORT_SIZE.1);
    let mut parts = vec!["[Results]".to_string()];
    for task in tasks {
        let report = task.report.as_ref().map(report_body).unwrap_or_default();
        parts.push(heading(task));
        parts.push(match text::split(&report, size) {
            (all, "") => all.into(),
            (start, rest) => {
                let (more, id) = (rest.chars().count(), task.id);
                format!("{start}\n[Preview. {more} more characters: tasks with action show, id {id}, offset {size}]")
            }
        });
    }
    let given_up = request
        .failures
        .iter()
        .filter(|(_, failures)| failures.len() >= MAX_FAILURES);
    let given_up = given_up.filter(|(agent, _)| tasks.iter().any(|task| task.agent == **agent));
    parts.extend(given_up.map(|(agent, failures)| gave_up(agent, failures)));
    Input {
        text: parts.join("\n"),
        files: tasks.iter().flat_map(artifacts).collect(),
        ..Input::default()
    }
}

fn heading(task: &Task) -> String {
    let mut text = format!("## {} {}: {}", task.id, task.agent, task.state);
    if let Some(verdict) = task.report.as_ref().and_then(|report| report.verdict) {
        text += &format!(", verdict {verdict}");
    }
    // The requester did not start this one, so it has not seen what it is.
    if let Some(earlier) = task.retry_of {
        text += &format!(" (an operator's retry of {earlier}: {})", task.title());
    }
    text += &format!("\nsessionKey: {}", task.session);
    let artifacts = artifacts(task);
    if !artifacts.is_empty() {
        text += &format!("\nArtifacts: {}", paths(&artifacts));
    }
    text
}

fn report_body(report: &Report) -> String {
    let mut lines = vec![report.summary.clone()];
    lines.extend((!report.notes.is_empty()).then(|| format!("It also wrote:\n{}", report.notes)));
    for (name, items) in [
        ("Missing", &report.missing),
        ("Anomalies", &report.anomalies),
        ("Evidence", &report.evidence),
    ] {
        if !items.is_empty() {
            lines.push(format!("{name}: {}", items.join("; ")));
        }
    }
    lines.extend(report.stats.iter().map(|stats| format!("Stats: {stats}")));
    lines.join("\n")
}

/// The report of a specialist that a person addressed directly.
pub fn report_for_people(report: &Report) -> String {
    let speaks = !report.notes.is_empty() && report.summary.trim() != NO_REPLY;
    let summary = if speaks {
        format!("{}\n\n{}", report.notes, report.summary)
    } else {
        report.summary.clone()
    };
    let report = &Report {
        summary,
        notes: String::new(),
        ..report.clone()
    };
    match report.verdict {
        Some(verdict) => format!("Verdict: {verdict}. {}", report_body(report)),
        None => report_body(report),
    }
}

/// A task for `tasks show`. The report comes first, so that offsets match its preview.
pub(super) fn whole_task(task: &Task) -> String {
    let report = task.report.iter().map(report_body);
    report
        .chain([heading(task), format!("Task: {}", task.text)])
        .collect::<Vec<_>>()
        .join("\n")
}

/// A session's latest tasks, newest first.
pub(super) fn recent_tasks(rows: &impl Rows, session: &Session) -> Result<Vec<Task>> {
    load(
        rows,
        OWNED_TASKS.scan(&session.number).reverse().limit(LISTED).read(rows)?,
    )
}

/// For `tasks list`. It holds no times, so that asking again without news gives the same answer.
pub(super) fn task_list(rows: &impl Rows, session: &Session) -> Result<String> {
    let lines: Vec<String> = recent_tasks(rows, session)?
        .iter()
        .map(|task| format!("{} sessionKey: {}", line(task), task.session))
        .collect();
    Ok(if lines.is_empty() {
        "You have no tasks.".into()
    } else {
        lines.join("\n")
    })
}

/// The tasks that a session has yet to hear about, for the tail of its every model request.
pub fn open_tasks(rows: &impl Rows, session: &Session) -> Result<Option<String>> {
    let tasks = load(rows, session.pending.iter().map(|pending| pending.task).take(LISTED))?;
    let rest: Vec<String> = session
        .pending
        .iter()
        .skip(LISTED)
        .map(|pending| pending.task.to_string())
        .collect();
    let lines = tasks
        .iter()
        .map(line)
        .chain((!rest.is_empty()).then(|| format!("and {}", rest.join(", "))));
    let lines = lines.collect::<Vec<_>>().join("\n");
    Ok((!tasks.is_empty()).then(|| format!("Your open tasks (their results will wake you; do not poll):\n{lines}")))
}

pub(super) fn line(task: &Task) -> String {
    let on = task
        .waiting_on
        .as_ref()
        .map(|on| format!(" for {on}"))
        .unwrap_or_default();
    format!("{} {} {}{on}: {}", task.id, task.agent, task.state, task.title())
}

/// How a task ended, in a line.
pub(super) fn ending(task: &Task, now: Timestamp) -> String {
    let (agent, id, took) = (&task.agent, task.id, text::duration(task.duration_ms(now)));
    let why = task
        .report
        .as_ref()
        .map(|report| text::one_line(&report.summary, 300))
        .unwrap_or_default();
    match task.state {
        TaskState::Completed => format!("{agent} completed {id} in {took}"),
        state => format!("{agent}'s {id} ended as {state}: {why}"),
    }
}

pub(super) fn progress(request: &Request, open: &[Task], now: Timestamp) -> String {
    let age = text::duration(now.duration_since(request.created).as_millis().max(0) as u64);
    let head = format!(
        "{} is still working on \"{}\" ({age}, {} model calls)",
        request.agent,
        request.title,
        request.total().calls
    );
    [head, list(open)].join("\n").trim_end().into()
}

pub(super) fn list(tasks: &[Task]) -> String {
    let more = (tasks.len() > LISTED).then(|| format!("and {} more", tasks.len() - LISTED));
    tasks
        .iter()
        .take(LISTED)
        .map(line)
        .chain(more)
        .collect::<Vec<_>>()
        .join("\n")
}

pub(super) fn gave_up(agent: &AgentId, failures: &[String]) -> String {
    format!(
        "{agent} has failed {MAX_FAILURES} times in a row and gets no more tasks for this request:\n{}\nUse another \
         agent, or say what went wrong and ask how to go on.",
        failures.join("\n")
    )
}

pub fn no_such_agent(config: &Config, name: &str) -> String {
    let ids = || config.agents.keys().map(AgentId::as_str);
    match text::nearest(name, ids()) {
        Some(near) => format!("there is no agent \"{name}\": did you mean \"{near}\"?"),
        None => format!(
            "there is no agent \"{name}\": the agents are {}",
            ids().collect::<Vec<_>>().join(", ")
        ),
    }
}
