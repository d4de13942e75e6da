//! Reviewed results. Each round's review is a task below the author's, whose verdict the ledger acts on by itself.

use super::{
    Result, Txn, amendments, briefing,
    checks::{self, WORDS},
    delegate::{self, NewTask, Ties},
    plans, sessions, tasks,
};
use crate::{
    domain::*,
    notices::{Cause, PlanNotice},
    store::tables::{SESSIONS, TASKS},
};

/// Goes on with a submitted result that has passed its check, or needs none.
pub(super) fn review_or_accept(txn: &mut Txn, id: TaskId) -> Result<()> {
    let task = TASKS.need(txn, &id)?;
    if let Some(message) = super::steering::reopen(txn, &task.session, task.job())? {
        txn.edit(&TASKS, &id, |task| task.acceptance.submitted = None)?;
        // Its chat has been told that it was delivered, so it must not wait in an inbox, where a cancel would drop it.
        return sessions::start_turn(txn, &task.session, task.job(), message, false);
    }
    let (Some(reviewer), Some(report)) = (&task.acceptance.reviewer, &task.acceptance.submitted) else {
        return accept(txn, id);
    };
    if !txn.config.agents.contains_key(reviewer) {
        let why = Cause::AgentLeft {
            agent: reviewer.clone(),
        };
        return tasks::settle(txn, id, Report::ended_by(TaskState::Failed, why));
    }
    let (asked, given) = amendments::all_asked(txn, &task)?;
    let given = given.iter().filter(|file| !report.artifacts.contains(file));
    let review = NewTask {
        kind: TaskKind::Spawn,
        owner: task.session.clone(),
        job: task.job(),
        batch: BatchId(txn.serial()),
        session: SessionKey::subagent(reviewer),
        text: review_text(txn, &task, &asked, reviewer, report)?,
        label: Some(task.title()),
        files: report.artifacts.iter().chain(given).cloned().collect(),
        limit_ms: txn.config.limits.run_timeout.map(|limit| limit.as_millis() as u64),
        detached: false,
        retry_of: None,
        ties: Ties {
            review_of: Some(id),
            ..Ties::default()
        },
    };
    let review = delegate::start_task(txn, review)?;
    tasks::set_state(txn, Some(id), TaskState::Waiting)?;
    txn.edit(&TASKS, &id, |task| {
        task.waiting_on = Some(WaitingOn::Tasks { tasks: vec![review] })
    })
}

fn review_text(txn: &Txn, task: &Task, asked: &str, reviewer: &AgentId, report: &Report) -> Result<String> {
    let inputs = plans::briefing::inputs(&plans::load(txn, &task.after)?);
    let asked = format!("{asked}\n\n{inputs}");
    let mut report = report.clone();
    let mut checked = Acceptance {
        checks: task.acceptance.checks.clone(),
        ..task.acceptance.anew()
    };
    checks::add_evidence(&mut checked, &mut report);
    let mut text = WORDS.fill(
        "review",
        &[
            ("author", &task.agent),
            ("task", &task.id),
            ("how", &how_to_answer(txn, reviewer)),
            ("text", &asked.trim_end()),
            ("report", &briefing::report_body(&report)),
        ],
    );
    let names = Vec::from_iter(report.artifacts.iter().map(FileRef::own_name));
    if !names.is_empty() {
        text += &format!(
            "\n{}",
            plans::briefing::WORDS.fill("its files", &[("names", &names.join(", "))])
        );
    }
    if let Some(earlier) = task.acceptance.reviews.last() {
        text += &format!(
            "\n\n{}",
            WORDS.fill("earlier objections", &[("summary", &earlier.summary)])
        );
    }
    Ok(text)
}

fn how_to_answer(txn: &Txn, reviewer: &AgentId) -> &'static str {
    match txn
        .config
        .agents
        .get(reviewer)
        .and_then(|agent| agent.runtime.program())
    {
        Some(_) => WORDS.part("verdict by program"),
        None => WORDS.part("verdict by tool"),
    }
}

fn accept(txn: &mut Txn, id: TaskId) -> Result<()> {
    let submitted = txn.edit(&TASKS, &id, |task| task.acceptance.submitted.take())?;
    submitted.map_or(Ok(()), |report| tasks::settle(txn, id, *report))
}

/// Whether this is a reviewer's first report, and gives no verdict. Its words are never read for one.
pub(super) fn lacks_verdict(task: &Task, report: &Report) -> bool {
    task.review_of.is_some()
        && report.status == TaskState::Completed
        && report.verdict.is_none()
        && task.acceptance.submitted.is_none()
}

pub(super) fn ask_for_verdict(txn: &mut Txn, review: &Task, report: Report) -> Result<()> {
    txn.edit(&TASKS, &review.id, |task| {
        task.acceptance.submitted = Some(Box::new(report))
    })?;
    let message = WORDS.fill("verdict missing", &[("how", &how_to_answer(txn, &review.agent))]);
    sessions::enqueue(txn, &review.session, review.job(), message.into())
}

/// Calls off the review of a result whose author is about to work again, as it does when it is sent a message.
pub(super) fn call_off(txn: &mut Txn, author: &SessionKey, job: Job) -> Result<()> {
    let Some(id) = job.task else { return Ok(()) };
    if TASKS.need(txn, &id)?.acceptance.submitted.is_none() {
        return Ok(());
    }
    // An operator's retry may have given the author other tasks since.
    let pending = SESSIONS.need(txn, author)?.pending;
    let awaited = briefing::load(txn, pending.iter().filter(|it| it.job == job).map(|it| it.task))?;
    let Some(review) = awaited.iter().find(|task| task.review_of.is_some()) else {
        return Ok(());
    };
    txn.edit(&TASKS, &id, |task| task.acceptance.submitted = None)?;
    tasks::withdraw(txn, review.id, PlanNotice::WorksAgain { id })
}

/// Acts on a review that has ended, unless its author's task no longer waits for it.
pub(super) fn review_ended(txn: &mut Txn, review: &Task) -> Result<()> {
    let (Some(id), Some(report)) = (review.review_of, &review.report) else {
        return Ok(());
    };
    txn.edit(&TASKS, &id, |task| {
        task.waiting_on.take_if(|on| matches!(on, WaitingOn::Tasks { .. }))
    })?;
    let was_awaited = txn.edit(&SESSIONS, &review.owner, |author| {
        author.pending.extract_if(.., |it| it.task == review.id).count() > 0
    })?;
    if !was_awaited {
        return Ok(());
    }
    let is_clear = |verdict: &Verdict| *verdict == Verdict::Rejected || review.state == TaskState::Completed;
    let Some(verdict) = report.verdict.filter(is_clear) else {
        let why = PlanNotice::NoVerdict {
            reviewer: review.agent.clone(),
            review: review.id,
            why: report.gist(),
        };
        return tasks::settle(txn, id, Report::ended_by(TaskState::Failed, why));
    };
    let round = Review {
        task: review.id,
        verdict,
        summary: briefing::report_body(report),
    };
    txn.edit(&TASKS, &id, |task| task.acceptance.reviews.push(round))?;
    match verdict {
        Verdict::Approved => accept(txn, id),
        Verdict::Rejected => send_back_or_fail(txn, &TASKS.need(txn, &id)?, review, report),
    }
}

fn send_back_or_fail(txn: &mut Txn, task: &Task, review: &Task, report: &Report) -> Result<()> {
    let reviewer = review.agent.clone();
    let round = task.acceptance.reviews.len();
    let why = text::one_line(&report.summary, 200);
    if round > MAX_ROUNDS {
        let why = PlanNotice::KeptRejected {
            reviewer,
            rounds: MAX_ROUNDS,
            why,
        };
        return tasks::settle(txn, task.id, Report::ended_by(TaskState::Failed, why));
    }
    let text = WORDS.fill(
        "review goes back",
        &[
            ("reviewer", &reviewer),
            ("summary", &briefing::report_body(report)),
            ("round", &round),
            ("most", &MAX_ROUNDS),
        ],
    );
    let message = briefing::with_files(text, &review.id.to_string(), &report.artifacts);
    let notice = PlanNotice::Rejected {
        id: task.id,
        agent: task.agent.clone(),
        reviewer,
        round,
        most: MAX_ROUNDS,
        why,
    };
    checks::send_back(txn, task, message, notice)
}
