//! Replies that cannot be used as they are. The model is told what is wrong, once or twice, and then its fallback takes
//! the turn over. Each correction is a journal entry and a step, and the call that follows is charged like any other.

use std::borrow::Cow;

use super::{Result, Txn, answers, briefing, limits, sessions, turns};
use crate::{
    domain::*,
    policy,
    prompts::{Page, page},
    store::tables::{REQUEST_TASKS, REQUESTS, SESSIONS, TASKS},
};

const WORDS: Page = page!("recovery");
/// Corrections in a row that one model gets. A second blank reply shows that asking does not help.
const CORRECTIONS: usize = 2;
/// How much of a cut call's arguments the journal keeps. Models are shown none of it.
const CUT_ARGUMENTS: usize = 500;

/// Notes that the provider took the request, and what the call used. Gives what is wrong with the reply.
pub(super) fn judge(txn: &mut Txn, token: &Token, reply: &Reply, spend: Spend) -> Result<Option<Flaw>> {
    let is_continuation = txn.edit(&SESSIONS, &token.session, |session| {
        let recovery = &mut session.turn.as_mut()?.recovery;
        recovery.last_call = Some(spend);
        session.withheld.append(&mut recovery.suspects);
        Some(!recovery.begun.is_empty())
    })?;
    let is_blank = reply.calls.is_empty() && is_continuation == Some(false) && is_empty(txn, token, &reply.speech())?;
    let names_files = reply.media.as_ref().is_some_and(|media| !media.problems.is_empty());
    Ok(reply.flaw.or((is_blank && !names_files).then_some(Flaw::Blank)))
}

/// Whether a job that ended with these words would have said nothing at all.
pub(super) fn is_empty(txn: &Txn, token: &Token, answer: &Speech) -> Result<bool> {
    if !answer.text.trim().is_empty() || !answer.is_empty() {
        return Ok(false);
    }
    // Having said it all beside a call or in a message, a model often has nothing to add.
    let session = SESSIONS.need(txn, &token.session)?;
    let has_spoken = token.job.task.is_none() && REQUESTS.need(txn, &token.job.request)?.remarks > 0;
    Ok(!has_spoken && !session.awaits(token.job) && !answers::has_asides(txn, &session, token.job)?)
}

/// Takes a sound reply. Gives it whole, with the pieces that it continues.
pub(super) fn accept<'a>(txn: &mut Txn, token: &Token, turn: &Turn, reply: &'a Reply) -> Result<Cow<'a, Reply>> {
    if turn.recovery.flaws.is_empty() && turn.recovery.begun.is_empty() {
        return Ok(Cow::Borrowed(reply));
    }
    edit(txn, token, |recovery| {
        recovery.flaws.clear();
        recovery.begun.clear();
    })?;
    Ok(Cow::Owned(Reply {
        text: turn.recovery.joined(&reply.text),
        ..reply.clone()
    }))
}

/// Journals a flawed reply, and tells the model. None of its calls runs. Gives the turn if it goes on.
pub(super) fn correct(txn: &mut Txn, token: &Token, mut reply: Reply, flaw: Flaw) -> Result<Option<Turn>> {
    let is_last = edit(txn, token, |recovery| {
        let is_last = recovery.flaws.len() >= CORRECTIONS || flaw == Flaw::Blank && recovery.flaws.contains(&flaw);
        recovery.flaws.push(flaw);
        if flaw == Flaw::CutText {
            recovery.begun = recovery.joined(&reply.text);
        } else if is_last {
            recovery.flaws.clear();
            recovery.given_up.push((reply.model.clone(), flaw));
        }
        is_last
    })?;
    for call in &mut reply.calls {
        call.arguments = text::clip(&call.arguments, CUT_ARGUMENTS).into_owned();
    }
    let not_run = Vec::from_iter(reply.calls.iter().map(|call| ToolResult {
        call_id: call.id.clone(),
        name: call.name.clone(),
        text: WORDS.part("cut call").into(),
        is_error: true,
        ..ToolResult::default()
    }));
    append(txn, token, Body::Reply(reply))?;
    if !not_run.is_empty() {
        for result in not_run {
            append(txn, token, Body::Result(result))?;
        }
        return count_step(txn, token);
    }
    let correction = match flaw {
        // A workflow that caps its `llm.invoke` means that cap.
        Flaw::CutText if is_last || kind_of(txn, token)? == Some(TaskKind::Prompt) => {
            let begun = edit(txn, token, |recovery| std::mem::take(&mut recovery.begun))?;
            return limits::end_unfinished(txn, token, split_media(&begun).0.into(), Limit::Length).map(|()| None);
        }
        Flaw::CutText => "cut text",
        Flaw::CutCall => "cut before anything",
        Flaw::CallAsText => "call as text",
        Flaw::Blank => "blank",
    };
    tell(txn, token, WORDS.part(correction).into())
}

/// Sends an answer back, once, if it leaves work undone that it passes for done. Gives the turn if it did.
pub(super) fn question_answer(txn: &mut Txn, token: &Token, answer: &Speech) -> Result<Option<Turn>> {
    let turn = turns::held_turn(txn, token)?;
    if !turn.recovery.told_of_missing_task
        && let Some(agent) = claimed_without_task(txn, token, &answer.text)?
        && limits::near(txn, token, &turn)?.is_none()
    {
        edit(txn, token, |recovery| recovery.told_of_missing_task = true)?;
        return tell(txn, token, WORDS.fill("missing task", &[("agent", &agent)]));
    }
    if !turn.recovery.asked_for_report
        && !answer.is_silent()
        && owes_report(txn, token, &turn)?
        && limits::near(txn, token, &turn)?.is_none()
    {
        edit(txn, token, |recovery| recovery.asked_for_report = true)?;
        // It may be the result, and the report may only point to it.
        answers::set_aside(txn, &token.session, token.job, answer.clone())?;
        return tell(txn, token, WORDS.part("no report").into());
    }
    Ok(None)
}

/// After tools, plain text is as often a remark on the way as it is the result.
fn owes_report(txn: &Txn, token: &Token, turn: &Turn) -> Result<bool> {
    let Some(task) = token.job.task.filter(|_| !turn.rounds.is_empty()) else {
        return Ok(false);
    };
    let session = SESSIONS.need(txn, &token.session)?;
    Ok(!session.awaits(token.job) && TASKS.need(txn, &task)?.is_shown())
}

/// A teammate to whom `text` says that work has gone, though none has.
fn claimed_without_task(txn: &Txn, token: &Token, text: &str) -> Result<Option<AgentId>> {
    let own = token.session.agent();
    let text = text.to_lowercase();
    for agent in txn.config.agents.values().filter(|agent| agent.id != own) {
        let names = [agent.id.as_str(), agent.display_name()].map(str::to_lowercase);
        if !names.iter().any(|name| text.contains(name)) || has_task(txn, token, &agent.id)? {
            continue;
        }
        // A task's text may be a story or a letter, so there only those count whom it could give work to.
        if token.job.task.is_some()
            && (kind_of(txn, token)? == Some(TaskKind::Prompt) || !policy::may_hand_over(&txn.config, &own, &agent.id))
        {
            continue;
        }
        let chat = REQUESTS.need(txn, &token.job.request)?.origin.address;
        let in_a_group = !chat.is_built_in() && chat.kind != PeerKind::Direct;
        // There the mention itself is the hand-over.
        let mentions = in_a_group && names.iter().any(|name| text.contains(&format!("@{name}")));
        if !mentions && names.iter().any(|name| claims_handover(&text, name)) {
            return Ok(Some(agent.id.clone()));
        }
    }
    Ok(None)
}

/// Whether `agent` has had a part in this request, or is still at work for this session.
fn has_task(txn: &Txn, token: &Token, agent: &AgentId) -> Result<bool> {
    for id in REQUEST_TASKS.scan(&token.job.request).read(txn)? {
        let task = TASKS.need(txn, &id)?;
        if task.agent == *agent || task.owner.agent() == *agent {
            return Ok(true);
        }
    }
    let session = SESSIONS.need(txn, &token.session)?;
    let mut tasks = briefing::load(txn, session.pending.iter().map(|pending| pending.task))?;
    tasks.extend(
        briefing::recent_tasks(txn, &session)?
            .into_iter()
            .filter(|task| task.state.is_open()),
    );
    Ok(tasks.iter().any(|task| task.agent == *agent))
}

/// Keeps the start of a reply whose continuation will never come, for the requester.
pub(super) fn keep_begun(txn: &mut Txn, token: &Token, turn: &Turn) -> Result<()> {
    answers::set_aside(
        txn,
        &token.session,
        token.job,
        split_media(&turn.recovery.begun).0.into(),
    )
}

fn tell(txn: &mut Txn, token: &Token, correction: String) -> Result<Option<Turn>> {
    append(txn, token, Body::Input(correction.into()))?;
    count_step(txn, token)
}

fn count_step(txn: &mut Txn, token: &Token) -> Result<Option<Turn>> {
    turns::edit_turn(txn, &token.session, |turn| {
        turn.steps += 1;
        turn.deaths = 0;
    })?;
    limits::look_ahead(txn, token)
}

fn append(txn: &mut Txn, token: &Token, body: Body) -> Result<()> {
    sessions::append(txn, &token.session, Some(token.job.request), body).map(drop)
}

fn kind_of(txn: &Txn, token: &Token) -> Result<Option<TaskKind>> {
    let task = token.job.task.map(|id| TASKS.need(txn, &id)).transpose()?;
    Ok(task.map(|task| task.kind))
}

fn edit<T>(txn: &mut Txn, token: &Token, change: impl FnOnce(&mut Recovery) -> T) -> Result<T> {
    turns::edit_turn(txn, &token.session, |turn| change(&mut turn.recovery))
}
