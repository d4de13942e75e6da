//! Steps that give work to an agent. Each is a child task of the run.

use serde_json::{Value, json};

use super::{
    Flow, Halt,
    context::{RunContext, blocking},
    cost, hub_turns, log, sources,
    steps::Attempt,
    timers, tools,
};
use crate::{
    domain::*,
    hub::{Board, HubError},
    ledger::{self, briefing},
    notices::RunNotice,
    prompts::page,
    store::tables::TASKS,
    workflow::{
        file::AgentStep,
        lang::reference::{Scope, plain},
    },
};

/// How many earlier reports a task is given, and how many characters of each.
const REPORTS: usize = 20;
const REPORT_SIZE: usize = 16_000;

/// Starts a task once, and unwinds until it has ended.
pub(super) async fn await_task(
    cx: &RunContext<'_>,
    attempt: &Attempt<'_>,
    key: &str,
    assignment: impl FnOnce() -> Flow<Assignment>,
) -> Flow<Task> {
    let Some(entry) = cx.log.entry(key).filter(|entry| entry.task.is_some()) else {
        let mut assignment = assignment()?;
        assignment.limit_ms = assignment.limit_ms.or(attempt.frame.timeout_ms);
        let detached = assignment.delegation.detached;
        let state = if detached {
            StepState::Completed
        } else {
            StepState::Waiting
        };
        let entry = log::commit(cx, StepEntry::new(key, state), |txn, token, entry| {
            ledger::runs::assign(txn, token, assignment).map(|task| entry.task = Some(task))
        });
        let started = entry.await?.task.filter(|_| detached).ok_or(Halt::Wait)?;
        return Ok(TASKS.need(cx.store(), &started)?);
    };
    let task = TASKS.need(cx.store(), &entry.task.ok_or(Halt::Wait)?)?;
    if task.state.is_open() && !task.detached {
        return Err(Halt::Wait);
    }
    if entry.state.is_open() {
        cost::price_task(cx, key, &task);
        cx.log.note(StepEntry {
            task: Some(task.id),
            ..StepEntry::new(key, StepState::Completed)
        });
    }
    match attempt.frame.timeout_ms {
        // The task's own report would blame the config's limit.
        Some(ms) if task.state == TaskState::TimedOut && task.clock.limit_ms == Some(ms) => {
            Err(Halt::Failed(timers::timed_out(cx, ms), Some(result(fields(&task)))))
        }
        _ => Ok(task),
    }
}

/// Delegates, and gives the fields that the step's result gets from the task.
pub(super) async fn delegate(
    cx: &RunContext<'_>,
    attempt: &Attempt<'_>,
    key: &str,
    mut delegation: Delegation,
    earlier: Option<&Scope>,
) -> Flow<(Task, Value)> {
    let assignment = || {
        if cx.run.starter == Starter::Agent {
            tools::may_use(
                cx,
                if matches!(delegation.to, Target::Spawn(_)) {
                    "sessions_spawn"
                } else {
                    "sessions_send"
                },
            )?;
        }
        delegation
            .label
            .get_or_insert_with(|| text::one_line(&delegation.text, 80));
        if let Some(scope) = earlier {
            add_reports(cx, &mut delegation, scope)?;
        }
        if attempt.frame.workflow.judges.contains(&attempt.step.id) {
            delegation
                .text
                .extend(["\n\n", page!("workflows").part("give a verdict")]);
        }
        let limit_ms = delegation.timeout_seconds.map(|seconds| seconds.saturating_mul(1000));
        Ok(Assignment {
            delegation,
            limit_ms,
            manner: if attempt.frame.converses {
                Manner::Hub
            } else {
                Manner::Task
            },
        })
    };
    let task = await_task(cx, attempt, key, assignment).await?;
    let fields = fields(&task);
    match &task.report {
        Some(report) if report.status != TaskState::Completed && !task.detached => {
            let why = cx.word(RunNotice::TaskEnded {
                agent: task.agent.clone(),
                id: task.id,
                state: task.state,
                summary: cx.word(report.gist()),
            });
            Err(Halt::Failed(why, Some(result(fields))))
        }
        _ => Ok((task, fields)),
    }
}

fn add_reports(cx: &RunContext<'_>, delegation: &mut Delegation, scope: &Scope) -> Flow<()> {
    let delegated = scope
        .results
        .iter()
        .filter_map(|(id, result)| Some((id, result["taskId"].as_str()?.parse::<TaskId>().ok()?)));
    let (steps, tasks): (Vec<&String>, Vec<TaskId>) = delegated.rev().take(REPORTS).unzip();
    let mut reports = String::new();
    let mut tasks = briefing::load(cx.store(), tasks)?;
    for (step, task) in steps.iter().zip(&tasks).rev() {
        let Some(report) = &task.report else { continue };
        let body = briefing::report_for_people(report);
        reports += &format!(
            "\n## {step} ({}): {}\n{}",
            task.agent,
            task.state,
            text::clip(&body, REPORT_SIZE)
        );
    }
    tasks.sort_by_key(|task| task.id);
    delegation.files.extend(latest_artifacts(&tasks));
    if !reports.is_empty() {
        delegation.text += &format!(
            "\n\n{}",
            page!("workflows").fill("earlier reports", &[("reports", &reports)])
        );
    }
    Ok(())
}

pub(super) async fn agent_step(
    cx: &RunContext<'_>,
    attempt: &Attempt<'_>,
    step: &AgentStep,
    stdin: Value,
    scope: &Scope,
) -> Flow<Value> {
    let (key, prompt) = (attempt.effect("task"), scope.fill(&step.task));
    if (step.save.is_some() || !step.hub.is_empty()) && sources::is_agents_own(cx, &attempt.frame) {
        return Err(cx.word(RunNotice::HubIsForPeople).into());
    }
    let board = Board::of(&cx.config.home, &cx.origin);
    // A bad name should not cost a model call first.
    let save = step.save.as_ref().map(|name| crate::hub::file_name(&scope.fill(name)));
    let language = cx.language;
    let worded = move |error: HubError| Notice::from(error).word(language);
    let save = save.transpose().map_err(worded)?;
    let mut delegation = Delegation::new(Target::Spawn(scope.fill(&step.agent)), prompt.clone());
    delegation.label = Some(text::one_line(&prompt, 80));
    if !step.hub.is_empty() && cx.log.entry(&key).is_none() {
        let (board, names) = (
            board.clone(),
            Vec::from_iter(step.hub.iter().map(|name| scope.fill(name))),
        );
        let shared = blocking(move || board.context(&names).map_err(worded)).await?;
        delegation.text = format!("{shared}\n\n{prompt}");
    }
    if !stdin.is_null() {
        delegation.text += &format!("\n\n[Input]\n{}", plain(&stdin));
    }
    let (task, fields) = delegate(cx, attempt, &key, delegation, step.context.then_some(scope)).await?;
    let answer = task
        .report
        .as_ref()
        .map(briefing::report_for_people)
        .unwrap_or_default();
    if let Some(name) = save.clone() {
        let at = task.ended.unwrap_or(task.created);
        let timestamp = format!("{:.0}", at.display_with_offset(cx.config.timezone.to_offset(at)));
        let mut front_matter = vec![
            ("agent".into(), task.agent.to_string()),
            ("timestamp".into(), timestamp),
        ];
        let own = step
            .front_matter
            .iter()
            .filter(|(key, _)| !matches!(key.as_str(), "agent" | "timestamp"));
        front_matter.extend(own.map(|(key, value)| (key.clone(), scope.fill(value))));
        let body = cx.config.redact(&answer);
        let save = move || board.save(&name, &front_matter, &body).map(Value::from).map_err(worded);
        log::once(cx, &attempt.effect("save"), save).await?;
    }
    if attempt.frame.speaks {
        say(cx, &attempt.effect("say"), Some(task.agent), answer).await?;
    }
    if let Some(name) = save {
        hub_turns::follow_trigger(cx, attempt, &name).await?;
    }
    Ok(result(fields))
}

/// Posts to the run's chat once, as an agent or as the runtime.
pub(super) async fn say(cx: &RunContext<'_>, key: &str, agent: Option<AgentId>, text: String) -> Flow<()> {
    if cx.log.entry(key).is_none() {
        log::commit(cx, StepEntry::done(key, Value::Null), move |txn, token, _| {
            ledger::runs::post_for_run(txn, token, agent, &text)
        })
        .await?;
    }
    Ok(())
}

/// What a step's result tells of its task.
fn fields(task: &Task) -> Value {
    let mut fields =
        json!({"taskId": task.id, "agentId": task.agent, "sessionKey": task.session, "status": "accepted"});
    if let Some(report) = task.report.as_ref().filter(|_| !task.detached) {
        (fields["status"], fields["summary"]) = (json!(task.state), json!(report.summary));
        fields["artifacts"] = report.artifacts.iter().map(|file| file.name.as_str()).collect();
        if !report.notes.is_empty() {
            fields["notes"] = json!(report.notes);
        }
        if let Some(verdict) = report.verdict {
            fields["verdict"] = json!(verdict);
        }
    }
    fields
}

/// An agent's words are the step's `stdout`, and so its `json` if they are JSON.
fn result(mut fields: Value) -> Value {
    fields["stdout"] = fields["summary"].clone();
    fields
}

/// Adds the fields of the last task that a command or a pipeline started to its result.
pub(super) fn with_task(mut result: Value, fields: Option<Value>) -> Value {
    if let Some(Value::Object(fields)) = fields {
        // The step has done its part when a send that wants no answer is on its way.
        fields
            .into_iter()
            .filter(|(_, value)| value != "accepted")
            .for_each(|(name, value)| result[name] = value);
    }
    result
}
