//! Checked results. A task that reports `completed` stays open until its check has passed and its reviewer agrees.
//!
//! A check is a turn of one `exec` call in the task's own session. So it runs where that agent's commands run, under
//! the same rules and approvals, and is stopped and resumed as any turn is.

use serde_json::json;

use super::{
    LedgerError, Result, Txn, calls::Refused, delegate::Allowed, direct, requests, reviews, sessions, tasks, turns,
};
use crate::{
    config::ExecSecurity,
    domain::*,
    notices::PlanNotice,
    policy::{self, Grant},
    prompts::{Page, page},
    store::tables::{REQUESTS, TASKS},
};

pub(super) const WORDS: Page = page!("checks");
const EXEC: &str = "exec";
/// Characters that are kept of the start and of the end of a check's output.
const KEPT: (usize, usize) = (2_000, 6_000);
/// Characters that a report quotes of the end of a failed check's output, and of the start of a rejection.
const QUOTED_FAULT: usize = 1_500;
/// The same for an approval. A passed check's output is quoted only if all of it fits on a line of that length.
const QUOTED_PASS: usize = 300;

/// What the result of a task for `agent` must pass: what `caller` asks for, or else what it has `inherited`.
pub(super) fn demands(
    txn: &Txn,
    caller: &AgentId,
    job: Job,
    agent: &AgentId,
    asked: &Delegation,
    inherited: Acceptance,
) -> Result<Allowed<Acceptance>> {
    let check = asked.check.clone().or(inherited.check);
    if check.is_some()
        && let Err(why) = may_run_commands(txn, REQUESTS.need(txn, &job.request)?.origin.access, agent)
    {
        let agent = agent.clone();
        let refused = Refused::new(PlanNotice::CannotCheck { agent, why });
        return Ok(Err(refused.advise(WORDS.part("leave the check out"))));
    }
    let reviewer = asked.review.as_deref().map(str::trim);
    let reviewer = reviewer.or(inherited.reviewer.as_ref().map(AgentId::as_str));
    let reviewer = reviewer.map(|name| policy::may_spawn(&txn.config, caller, name));
    Ok(match reviewer.transpose() {
        Ok(reviewer) => Ok(Acceptance {
            check,
            reviewer,
            ..Acceptance::default()
        }),
        Err(why) => Err(Refused::new(PlanNotice::CannotReview { why: why.into() })),
    })
}

pub(super) fn may_run_commands(txn: &Txn, access: Access, agent: &AgentId) -> Result<(), Notice> {
    let config = &txn.config;
    let Some(agent) = config.agents.get(agent) else {
        return Ok(());
    };
    policy::may_use_tool(config, agent, EXEC, true)
        .and_then(|()| policy::may_grant(config, access, Grant::Tool(EXEC)))
        .map_err(Notice::from)?;
    // A worker goes by its own `tools.exec`.
    if !agent.remote && agent.exec.security == ExecSecurity::Deny {
        return Err(PlanNotice::NoCommands.into());
    }
    Ok(())
}

/// Takes the report with which a task's turn has just ended.
pub(super) fn submit(txn: &mut Txn, id: TaskId, mut report: Report) -> Result<()> {
    let task = TASKS.need(txn, &id)?;
    if reviews::lacks_verdict(&task, &report) {
        return reviews::ask_for_verdict(txn, &task, report);
    }
    if report.status != TaskState::Completed || !task.acceptance.is_demanded() {
        return tasks::settle(txn, id, report);
    }
    tasks::add_loose_ends(txn, &task, &mut report)?;
    sessions::withdraw_tasks(txn, &task.session, task.job(), &PlanNotice::Submitted { id }.into())?;
    txn.edit(&TASKS, &id, |task| task.acceptance.submitted = Some(Box::new(report)))?;
    match &task.acceptance.check {
        Some(command) => start(txn, &task, command),
        None => reviews::review_or_accept(txn, id),
    }
}

fn start(txn: &mut Txn, task: &Task, command: &str) -> Result<()> {
    let opening = WORDS.part("checking").to_string();
    sessions::start_turn(txn, &task.session, task.job(), opening.into(), false)?;
    let token = turns::edit_turn(txn, &task.session, |turn| {
        turn.checks = true;
        Token {
            session: task.session.clone(),
            turn: turn.id,
            job: turn.job,
            attempt: turn.attempt,
        }
    })?;
    direct::open_call(
        txn,
        &token,
        String::new(),
        EXEC,
        json!({"command": command}).to_string(),
    )
    .map(drop)
}

/// Ends the turn of a check with what its call came to.
pub(super) fn judge(txn: &mut Txn, token: &Token, call: &ToolCall, output: ToolOutput) -> Result<()> {
    let id = token.job.task.ok_or(LedgerError::Stale)?;
    let (passed, output) = match output {
        ToolOutput::Text(text) => (true, shorten(&text)),
        ToolOutput::Error(text) => (false, shorten(&text)),
        _ => return Err(LedgerError::Bug),
    };
    let open = turns::edit_turn(txn, &token.session, |turn| turn.calls.take())?;
    let ran = open.is_some_and(|open| open.next == CallState::InFlight);
    let result = ToolResult {
        call_id: call.id.clone(),
        name: call.name.clone(),
        // A failure's output comes with the message that sends the task back, and a success needs none.
        text: match (ran, passed) {
            (true, true) => WORDS.part("passed").into(),
            (true, false) => WORDS.part("failed").into(),
            (false, _) => output.clone(),
        },
        is_error: !passed,
        ..ToolResult::default()
    };
    sessions::append(txn, &token.session, Some(token.job.request), Body::Result(result))?;
    sessions::end_turn(txn, &token.session, "")?;
    if !ran {
        let why = PlanNotice::CheckNotRun { why: output };
        return tasks::settle(txn, id, Report::ended_by(TaskState::Failed, why));
    }
    let at = txn.now.at;
    txn.edit(&TASKS, &id, |task| {
        task.acceptance.checks.push(CheckRun { at, passed, output })
    })?;
    txn.emit(Event::Task(id));
    if passed {
        reviews::review_or_accept(txn, id)
    } else {
        send_back_or_fail(txn, &TASKS.need(txn, &id)?)
    }
}

fn send_back_or_fail(txn: &mut Txn, task: &Task) -> Result<()> {
    let Acceptance { check, checks, .. } = &task.acceptance;
    let command = check.as_deref().unwrap_or_default();
    let shown = text::one_line(command, 80);
    let round = checks.iter().filter(|run| !run.passed).count();
    if round > MAX_ROUNDS {
        let why = PlanNotice::CheckKeptFailing {
            command: shown,
            rounds: MAX_ROUNDS,
        };
        return tasks::settle(txn, task.id, Report::ended_by(TaskState::Failed, why));
    }
    let output = checks.last().map_or("", |run| &run.output);
    let message = WORDS.fill(
        "check goes back",
        &[
            ("command", &command),
            ("output", &output),
            ("round", &round),
            ("most", &MAX_ROUNDS),
        ],
    );
    let notice = PlanNotice::CheckFailed {
        id: task.id,
        agent: task.agent.clone(),
        command: shown,
        round,
        most: MAX_ROUNDS,
    };
    send_back(txn, task, message.into(), notice)
}

/// Has a task's agent work on its result again, and tells the chat why.
pub(super) fn send_back(txn: &mut Txn, task: &Task, message: Input, notice: PlanNotice) -> Result<()> {
    txn.edit(&TASKS, &task.id, |task| task.acceptance.submitted = None)?;
    sessions::enqueue(txn, &task.session, task.job(), message)?;
    requests::tell(txn, &REQUESTS.need(txn, &task.request)?, Some(task.id), notice)
}

/// Test runners say at their end what failed, and compilers at their start.
fn shorten(output: &str) -> String {
    let (start, rest) = text::split(output, KEPT.0);
    if text::split_end(rest, KEPT.1).0.is_empty() {
        return output.into();
    }
    let start = match start.rsplit_once('\n') {
        Some((lines, cut)) if cut.len() < lines.len() => lines,
        _ => start,
    };
    format!("{start}\n{}", last_lines(rest, KEPT.1))
}

/// At most `size` characters of the end, after a mark if there was more. Only a very long line is cut.
fn last_lines(output: &str, size: usize) -> String {
    let (before, end) = text::split_end(output, size);
    match end.split_once('\n') {
        _ if before.is_empty() => end.into(),
        Some((cut, lines)) if cut.len() < lines.len() => format!("[…]\n{lines}"),
        _ => format!("[…]\n{end}"),
    }
}

fn check_evidence(command: &str, run: &CheckRun) -> String {
    let output = run.output.trim();
    if !run.passed {
        let output = last_lines(output, QUOTED_FAULT);
        return WORDS.fill("evidence failed", &[("command", &command), ("output", &output)]);
    }
    let is_brief = output.lines().count() == 1 && output.chars().count() <= QUOTED_PASS;
    let part = if is_brief {
        "evidence passed with"
    } else {
        "evidence passed"
    };
    WORDS.fill(part, &[("command", &command), ("output", &output)])
}

/// Completes the report of a task that is ending: with a result that was never accepted, and with the evidence.
pub(super) fn add_evidence(acceptance: &mut Acceptance, report: &mut Report) {
    if let Some(submitted) = acceptance.submitted.take() {
        report.add(Speech {
            text: submitted.summary,
            files: Some(submitted.artifacts),
        });
    }
    let checked = acceptance.check.as_ref().zip(acceptance.checks.last());
    let checked = checked.map(|(command, run)| check_evidence(command, run));
    let reviewed = acceptance.reviewer.as_ref().zip(acceptance.reviews.last());
    let reviewed = reviewed.map(|(reviewer, Review { task, verdict, summary })| {
        let summary = text::clip(
            summary,
            if *verdict == Verdict::Approved {
                QUOTED_PASS
            } else {
                QUOTED_FAULT
            },
        );
        WORDS.fill(
            "evidence review",
            &[
                ("reviewer", reviewer),
                ("verdict", verdict),
                ("task", task),
                ("summary", &summary),
            ],
        )
    });
    report.evidence.splice(..0, checked.into_iter().chain(reviewed));
}

/// What a task's result has passed, to follow its state in a heading, where no model can write.
pub(super) fn marks(task: &Task) -> String {
    let checked = task.passed_check().map(|_| WORDS.part("mark checked").to_string());
    let approved = task
        .approver()
        .map(|agent| WORDS.fill("mark approved", &[("reviewer", agent)]));
    checked
        .into_iter()
        .chain(approved)
        .flat_map(|mark| [", ".into(), mark])
        .collect()
}

/// The same for people, after the notice of the task's end.
pub(super) fn with_marks(task: &Task, ending: Notice) -> Notice {
    let command = task.passed_check().map(|command| text::one_line(command, 60));
    match (command, task.approver().cloned()) {
        (None, None) => ending,
        (Some(command), None) => PlanNotice::Checked { ending, command }.into(),
        (None, Some(reviewer)) => PlanNotice::Approved { ending, reviewer }.into(),
        (Some(command), Some(reviewer)) => PlanNotice::CheckedAndApproved {
            ending,
            command,
            reviewer,
        }
        .into(),
    }
}
