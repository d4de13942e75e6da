//! What the runtime writes about tasks for models, which pay for every word of it.

use std::path::{Component, Path};

use super::{Reader, amendments, calls::Refused, checks, plans, projects, tasks::MAX_FAILURES, updates};
use crate::{
    config::Config,
    domain::*,
    notices::{RefusalNotice, TaskNotice},
    prompts::{Page, page},
    store::{
        Result, Rows,
        tables::{OWNED_TASKS, TASKS},
    },
};

pub(super) const WORDS: Page = page!("tasks");
/// Characters of reports that one wake-up carries, and the most and least of them for one report.
const RESULTS_SIZE: usize = 24_000;
const REPORT_SIZE: (usize, usize) = (200, 8_000);
/// Tasks that a list names one by one.
pub(super) const LISTED: usize = 30;

pub fn load(rows: &impl Rows, ids: impl IntoIterator<Item = TaskId>) -> Result<Vec<Task>> {
    ids.into_iter().map(|id| TASKS.need(rows, &id)).collect()
}

/// A person's message as its agent reads it.
pub(super) fn message(inbound: &Inbound, text: &str, request: RequestId) -> Input {
    let mut lines = Vec::new();
    if !inbound.context.is_empty() {
        lines.push(page!("messages").fill("overheard", &[("lines", &inbound.context.join("\n"))]));
    }
    if let Some(quoted) = &inbound.quoted {
        lines.push(page!("messages").fill("quoted", &[("text", &text::clip(quoted, 2000))]));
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
        WORDS.part("from a schedule").into()
    } else {
        task.owner.agent().to_string()
    };
    let asked = amendments::amended(task);
    let text = WORDS.fill("assignment", &[("id", &task.id), ("from", &from), ("text", &asked)]);
    let folder = matches!(task.kind, TaskKind::Spawn | TaskKind::Send).then(|| task.job().folder());
    Input {
        heading: text.strip_suffix(&asked).map_or(0, str::len),
        folder,
        ..with_files(text, &task.id.to_string(), &task.files)
    }
}

pub fn with_files(text: String, folder: &str, files: &[FileRef]) -> Input {
    let files = attachments(folder, files);
    let text = if files.is_empty() {
        text
    } else {
        format!("{text}\n{}", WORDS.fill("files", &[("paths", &paths(&files))]))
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

/// Characters of each report when so many are given together.
pub(super) fn report_size(reports: usize) -> usize {
    (RESULTS_SIZE / reports.max(1)).clamp(REPORT_SIZE.0, REPORT_SIZE.1)
}

/// What wakes a requester. Long reports come as a preview.
pub(super) fn results(tasks: &[Task], request: &Request) -> Input {
    let size = report_size(tasks.len());
    let mut parts = vec![WORDS.part("results").to_string()];
    for task in tasks {
        let report = task.report.as_ref().map(report_body).unwrap_or_default();
        parts.push(heading(task));
        parts.push(match text::split(&report, size) {
            (all, "") => all.into(),
            (start, rest) => {
                let more = rest.chars().count();
                let preview = WORDS.fill(
                    "preview",
                    &[
                        ("more", &more),
                        ("path", &JournalPath::Task(task.id)),
                        ("offset", &size),
                    ],
                );
                format!("{start}\n{preview}")
            }
        });
    }
    let given_up = request
        .failures
        .iter()
        .filter(|(_, failures)| failures.len() >= MAX_FAILURES);
    let given_up = given_up.filter(|(agent, _)| tasks.iter().any(|task| task.agent == **agent));
    parts.extend(given_up.map(|(agent, failures)| gave_up(agent, failures).for_model()));
    Input {
        text: parts.join("\n"),
        files: tasks.iter().flat_map(artifacts).collect(),
        results: tasks.iter().map(|task| task.id).collect(),
        ..Input::default()
    }
}

fn heading(task: &Task) -> String {
    let mut text = format!("## {} {}: {}", task.id, task.agent, task.state);
    if let Some(verdict) = task.report.as_ref().and_then(|report| report.verdict) {
        text += &WORDS.fill("verdict", &[("verdict", &verdict)]);
    }
    text += &checks::marks(task);
    // The requester did not start this one, so it has not seen what it is.
    if let Some(earlier) = task.retry_of {
        text += &format!(
            " {}",
            WORDS.fill("retry", &[("id", &earlier), ("title", &task.title())])
        );
    }
    text += &format!("\nsessionKey: {}", task.id);
    text += &projects::lines(task);
    let artifacts = artifacts(task);
    if !artifacts.is_empty() {
        text += &format!("\n{}", WORDS.fill("artifacts", &[("paths", &paths(&artifacts))]));
    }
    text
}

pub(super) fn report_body(report: &Report) -> String {
    let mut lines = vec![if report.by_operator {
        WORDS.fill("stopped for good", &[("summary", &report.summary)])
    } else {
        report.summary.clone()
    }];
    lines.extend((!report.notes.is_empty()).then(|| WORDS.fill("notes", &[("notes", &report.notes)])));
    lines.extend(Some(updates::details(report).to_string()).filter(|details| !details.is_empty()));
    lines.join("\n")
}

/// A report as a workflow's step and the search index get it.
pub fn report_for_people(report: &Report) -> String {
    updates::report(report).to_string()
}

/// A task for `tasks show`. The report comes first, so that offsets match its preview.
pub(super) fn whole_task(task: &Task) -> String {
    let report = task.report.iter().map(report_body);
    report
        .chain([
            heading(task),
            WORDS.fill("task", &[("text", &amendments::amended(task))]),
        ])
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
        .map(|task| format!("{} sessionKey: {}", line(task), task.id))
        .collect();
    Ok(if lines.is_empty() {
        WORDS.part("no tasks").into()
    } else {
        lines.join("\n")
    })
}

/// The tasks that a session has had no result for, for the tail of its every model request.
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
        .chain((!rest.is_empty()).then(|| WORDS.fill("further tasks", &[("ids", &rest.join(", "))])));
    let lines = lines.chain(plans::briefing::waiting_line(rows, session)?);
    let lines = lines.collect::<Vec<_>>().join("\n");
    Ok((!lines.is_empty()).then(|| WORDS.fill("open tasks", &[("lines", &lines)])))
}

pub(super) fn line(task: &Task) -> String {
    updates::line(task).to_string()
}

pub(super) fn gave_up(agent: &AgentId, failures: &[Notice]) -> Refused {
    let why = TaskNotice::GetsNoMore {
        agent: agent.clone(),
        times: MAX_FAILURES,
        failures: Notice::lines(failures),
    };
    Refused::new(why).advise(WORDS.part("use another agent"))
}

pub fn no_such_agent(config: &Config, name: &str) -> String {
    unknown_agent(config, name).to_string()
}

pub fn unknown_agent(config: &Config, name: &str) -> Notice {
    let nearest = text::nearest(name, config.agents.keys().map(AgentId::as_str)).map(String::from);
    let name = name.into();
    Notice::from(match nearest {
        Some(nearest) => RefusalNotice::NoSuchAgentNear { name, nearest },
        None => {
            let agents = config.agents.keys().cloned().collect();
            RefusalNotice::NoSuchAgentAmong { name, agents }
        }
    })
}
