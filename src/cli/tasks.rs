//! `tasks`

use std::collections::{BTreeMap, HashSet};

use super::{
    Context, Result, artifacts,
    client::{Client, with_query},
    output,
    table::{fields, joined, spend, table, time, word},
};
use crate::{
    domain::{RequestId, TaskId, text},
    gateway::{
        acceptance::{CheckView, ReviewView},
        presence::Presence,
        requests::RequestTree,
        steering::{SteeringMessage, SteeringReceipt},
        tasks::{ProjectView, ReportView, RetryOptions, TaskFilter, TaskView},
    },
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the latest tasks as a tree
    List {
        /// Only tasks that have not ended
        #[arg(long)]
        open: bool,
        /// Only the tasks of this request, such as r3
        #[arg(long, value_name = "ID")]
        request: Option<RequestId>,
        /// Only tasks older than this one
        #[arg(long, value_name = "ID")]
        before: Option<TaskId>,
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: usize,
    },
    /// Show a task with its report, and the tree that it is part of
    Show { id: TaskId },
    /// Cancel a task and all below it
    Cancel { id: TaskId },
    /// Give an open task a message, which it reads before its next step
    Steer {
        id: TaskId,
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Run a task that did not complete again, from its last step
    Retry {
        id: TaskId,
        /// Start from the beginning, in a new session
        #[arg(long)]
        fresh: bool,
    },
}

pub async fn run(cx: &Context, command: Command) -> Result {
    match command {
        Command::List {
            open,
            request,
            before,
            limit,
        } => {
            let filter = TaskFilter {
                limit: Some(limit),
                before,
                open: Some(open),
                request,
                room: None,
            };
            let tasks: Vec<TaskView> = cx.get(&with_query("/api/v1/tasks", &filter)?).await?;
            cx.show(&tasks, |tasks| {
                if tasks.is_empty() {
                    "No tasks.".into()
                } else {
                    tree(tasks)
                }
            })?;
            if let Some(oldest) = tasks.last().filter(|_| tasks.len() == limit && !cx.json) {
                output::note(format_args!("For older tasks, add --before {}.", oldest.id));
            }
            Ok(())
        }
        Command::Show { id } => {
            let (task, text) = cx.with_api(async |api| describe(cx, api, id).await).await?;
            cx.show(&task, |_| text)
        }
        Command::Cancel { id } => {
            let task: TaskView = cx.post(&format!("/api/v1/tasks/{id}/cancel"), &()).await?;
            cx.show(&task, |_| format!("Cancelled {id} and all below it."))
        }
        Command::Steer { id, text } => {
            let message = SteeringMessage {
                text: text.join(" "),
                ..SteeringMessage::default()
            };
            let receipt: SteeringReceipt = cx.post(&format!("/api/v1/tasks/{id}/steer"), &message).await?;
            cx.show(&receipt, |receipt| receipt.delivery.clone())
        }
        Command::Retry { id, fresh } => {
            let route = with_query(
                &format!("/api/v1/tasks/{id}/retry"),
                &RetryOptions { fresh: Some(fresh) },
            )?;
            let task: TaskView = cx.post(&route, &()).await?;
            let when = if Presence::find(&cx.home()).is_some() {
                ""
            } else {
                ", once the service starts"
            };
            cx.show(&task, |task| {
                format!("{} tries {id} again as {}{when}.", task.agent_id, task.id)
            })
        }
    }
}

async fn describe(cx: &Context, api: &Client, id: TaskId) -> Result<(TaskView, String)> {
    let task: TaskView = api.get(&format!("/api/v1/tasks/{id}")).await?;
    let RequestTree { request, tasks, .. } = api.get(&format!("/api/v1/requests/{}", task.request_id)).await?;
    let files = task
        .report
        .as_ref()
        .map(|report| report.artifacts.as_slice())
        .unwrap_or_default();
    let marks = task
        .timeline
        .iter()
        .map(|mark| format!("{}  {} {}", time(mark.at), word(&mark.kind), mark.note));
    let ending = task.ended_at.map(|at| format!("{}  {}", time(at), task.state));
    let about = [
        (
            "Task",
            format!("{id}, {} after {}", task.state, text::duration(task.duration_ms)),
        ),
        ("Waits for", joined(task.waiting_on.iter().map(|on| &on.text), "")),
        ("Agent", format!("{}, for {}", task.agent_id, task.requester_id)),
        (
            "Request",
            format!("{} from {}: {}", request.id, request.sender, request.title),
        ),
        ("Retry of", joined(task.retry_of, "")),
        ("After", joined(&task.after, ", ")),
        ("Replaced by", joined(task.replaced_by, "")),
        ("Review of", joined(task.review_of, "")),
        ("Asked", task.task.clone()),
        ("Given", joined(task.files.iter().map(|file| &file.name), "\n")),
    ];
    let rest = [
        ("Check", joined(task.check.iter().map(check), "")),
        ("Review", joined(task.review.iter().map(review), "")),
        ("Project", joined(task.project.iter().map(project), "")),
        ("Artifacts", artifacts::locate(api, &cx.home(), files).await?.join("\n")),
        ("Late answer", task.late.clone().unwrap_or_default()),
        ("Used", spend(&task.usage)),
        ("Timeline", joined(marks.chain(ending), "\n")),
        ("Session", task.session_key.to_string()),
    ];
    let mut text = fields(about.into_iter().chain(task.report.iter().flat_map(report)).chain(rest));
    if tasks.len() > 1 {
        text = format!("{text}\n{}", tree(&tasks));
    }
    Ok((task, text))
}

fn report(report: &ReportView) -> [(&'static str, String); 7] {
    [
        ("Report", report.summary.clone()),
        ("Notes", report.notes.clone()),
        ("Verdict", joined(report.verdict, "")),
        ("Missing", report.missing.join("\n")),
        ("Evidence", report.evidence.join("\n")),
        ("Statistics", joined(&report.stats, "")),
        ("Anomalies", report.anomalies.join("\n")),
    ]
}

fn check(check: &CheckView) -> String {
    let runs = check.runs.iter().map(|run| {
        let outcome = if run.passed { "passed" } else { "failed" };
        format!("\n{}  {outcome}", time(run.at))
    });
    format!("{}{}", check.command, joined(runs, ""))
}

fn review(review: &ReviewView) -> String {
    let rounds = review.rounds.iter().map(|round| {
        let summary = text::one_line(&round.summary, 200);
        format!("\n{}  {}: {summary}", round.task_id, round.verdict)
    });
    format!("by {}{}", review.agent_id, joined(rounds, ""))
}

/// A task's state, with what it waits for or what its result has passed.
fn state(task: &TaskView) -> String {
    let waits = task.waiting_on.as_ref().map(|on| format!(" on {}", on.kind));
    let checked = task.check.as_ref().filter(|it| it.passed).map(|_| ", checked".into());
    let approved = task
        .review
        .as_ref()
        .filter(|it| it.approved)
        .map(|_| ", approved".into());
    let marks: String = [waits, checked, approved].into_iter().flatten().collect();
    format!("{}{marks}", task.state)
}

fn project(project: &ProjectView) -> String {
    let mut lines = vec![project.name.clone()];
    if let Some(changes) = &project.changes {
        lines.extend(
            changes
                .branch
                .iter()
                .map(|branch| format!("{branch}: {}", changes.diff)),
        );
        lines.extend(changes.error.iter().map(|error| format!("not committed: {error}")));
        let lists = [
            ("not merged", &changes.unmerged),
            ("conflict markers in", &changes.conflicted),
            ("dropped, since git would run them", &changes.left_out),
            ("changes in submodules, kept in", &changes.changed_submodules),
            ("other branches", &changes.other_branches),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        lines.extend(lists.map(|(what, names)| format!("{what}: {}", names.join(", "))));
        lines.extend(
            changes
                .left_out_in
                .iter()
                .map(|kept| format!("with the dropped changes: {kept}")),
        );
    }
    lines.join("\n")
}

/// Oldest first, each task below its parent.
fn tree(tasks: &[TaskView]) -> String {
    let listed: HashSet<TaskId> = tasks.iter().map(|task| task.id).collect();
    let mut children = Children::new();
    for task in tasks {
        children
            .entry(task.parent_id.filter(|parent| listed.contains(parent)))
            .or_default()
            .insert(task.id, task);
    }
    let mut rows = Vec::new();
    branch(&children, None, "", &mut rows);
    table(
        &["TASK", "REQUEST", "AGENT", "STATE", "TIME", "TOKENS", "COST", "TITLE"],
        rows,
    )
}

type Children<'a> = BTreeMap<Option<TaskId>, BTreeMap<TaskId, &'a TaskView>>;

fn branch(children: &Children<'_>, parent: Option<TaskId>, indent: &str, rows: &mut Vec<[String; 8]>) {
    let Some(tasks) = children.get(&parent) else { return };
    for (index, task) in tasks.values().enumerate() {
        let (twig, below) = match parent {
            None => ("", ""),
            Some(_) if index + 1 == tasks.len() => ("└ ", "  "),
            Some(_) => ("├ ", "│ "),
        };
        rows.push([
            format!("{indent}{twig}{}", task.id),
            task.request_id.to_string(),
            task.agent_id.to_string(),
            state(task),
            text::duration(task.duration_ms),
            task.usage.tokens.to_string(),
            task.usage.cost(),
            text::one_line(&task.title, 50),
        ]);
        branch(children, Some(task.id), &format!("{indent}{below}"), rows);
    }
}
