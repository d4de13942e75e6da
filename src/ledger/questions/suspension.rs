//! A turn that waits for a person makes way when its session has other work, and goes on once it is decided.
//!
//! A journal must pair each call with a result before anything else is said. So the waiting call gets a result that
//! says so, and the turn is kept aside whole. An approval's call is journaled again when the turn goes on.

use crate::{
    domain::*,
    ledger::{LedgerError, Result, Txn, calls, sessions, turns},
    prompts::{Page, page},
    store::tables::{JOURNAL, QUESTIONS, SESSIONS},
};

pub(super) const WORDS: Page = page!("questions");

/// Suspends the session's turn if it waits for a person and anything else could run. Says whether it did.
pub(in crate::ledger) fn make_way(txn: &mut Txn, session: &Session) -> Result<bool> {
    let Some((turn, id)) = session.turn.as_ref().and_then(|turn| Some((turn, turn.asked()?))) else {
        return Ok(false);
    };
    let could_run = |job: Job| job != turn.job && !session.is_suspended(job);
    let has_result = |it: &PendingResult| it.state != PendingState::Open && could_run(it.job);
    let has_work = session.queued > 0
        || session.questions.iter().any(|it| it.decided)
        || session.pending.iter().any(has_result)
        || session
            .background
            .iter()
            .any(|it| it.ending.is_some() && could_run(it.job));
    if has_work {
        suspend(txn, &session.key, turn.clone(), id)?;
    }
    Ok(has_work)
}

fn suspend(txn: &mut Txn, key: &SessionKey, turn: Turn, id: QuestionId) -> Result<()> {
    let mut text = WORDS.fill("waits", &[("id", &id)]);
    for call in calls::unanswered(txn, key)? {
        let result = ToolResult {
            call_id: call.id,
            name: call.name,
            text: std::mem::replace(&mut text, WORDS.part("not run").into()),
            ..ToolResult::default()
        };
        sessions::append(txn, key, Some(turn.job.request), Body::Result(result))?;
    }
    txn.emit(Event::Session(key.clone()));
    txn.edit(&SESSIONS, key, |session| {
        session.turn = None;
        if let Some(pending) = session.questions.iter_mut().find(|it| it.question == id) {
            pending.suspended = Some(Box::new(turn));
        }
    })
}

/// Closes a turn's question, and has the turn go on with the decision.
pub(super) fn go_on(txn: &mut Txn, id: QuestionId, decision: Decision) -> Result<Question> {
    let key = QUESTIONS.need(txn, &id)?.session;
    let mut parked = SESSIONS.need(txn, &key)?.turn.filter(|turn| turn.asked() == Some(id));
    // Files come with an input, never with a result.
    let has_files = decision.answer.as_ref().is_some_and(|it| !it.files.is_empty());
    if let Some(turn) = parked.take_if(|_| has_files) {
        suspend(txn, &key, turn, id)?;
    }
    let question = super::close(txn, id, decision.clone())?;
    match parked {
        Some(_) => give_decision(txn, &question, &decision)?,
        None => txn.to_advance.push(key),
    }
    txn.sync();
    Ok(question)
}

/// Lets the call that waits run, or gives it its result.
fn give_decision(txn: &mut Txn, question: &Question, decision: &Decision) -> Result<()> {
    let key = &question.session;
    sessions::issue_ticket(txn, key)?;
    let output = match question.kind {
        QuestionKind::Ask => ToolOutput::Text(answer_text(question, decision)),
        _ if decision.approved => return calls::set_call_state(txn, key, CallState::Approved),
        _ => ToolOutput::Error(WORDS.fill("denied", &[("by", &decision.by)])),
    };
    let token = turns::edit_turn(txn, key, |turn| Token {
        session: key.clone(),
        turn: turn.id,
        job: turn.job,
        attempt: turn.attempt,
    })?;
    calls::answer_calls(txn, &token, vec![output]).map(drop)
}

fn answer_text(question: &Question, decision: &Decision) -> String {
    let by = text::one_line(&decision.by, 60);
    let Some(Input { text, advice, .. }) = &decision.answer else {
        return WORDS.fill("declined", &[("by", &by)]);
    };
    let answer = match question.option(text).filter(|option| option != text) {
        Some(option) => WORDS.fill("chose", &[("by", &by), ("text", text), ("option", &option)]),
        None => WORDS.fill("answered", &[("by", &by), ("text", text)]),
    };
    Vec::from_iter(advice.iter().cloned().chain([answer])).join("\n")
}

/// Gives an idle session back a suspended turn whose question is decided. Says whether there was one.
pub(in crate::ledger) fn resume(txn: &mut Txn, session: &Session) -> Result<bool> {
    let Some(pending) = session.questions.iter().find(|it| it.decided) else {
        return Ok(false);
    };
    let key = &session.key;
    let question = QUESTIONS.need(txn, &pending.question)?;
    let decision = question.decision.clone().ok_or(LedgerError::Bug)?;
    let mut turn = *pending.suspended.clone().ok_or(LedgerError::Bug)?;
    let open = turn.calls.take().ok_or(LedgerError::Bug)?;
    let request = Some(turn.job.request);

    let input = reminder(&question, &decision);
    turn.first = sessions::append(txn, key, request, Body::Input(input))?;
    turn.reviews = false;
    if question.kind == QuestionKind::Approval {
        let asking = JOURNAL.need(txn, &(session.number, open.entry))?;
        let call = ToolCall {
            id: format!("call_{}", txn.serial()),
            ..asking.body.calls()[open.answered].clone()
        };
        let reply = Reply {
            calls: vec![call],
            ..Reply::default()
        };
        turn.calls = Some(OpenCalls {
            entry: sessions::append(txn, key, request, Body::Reply(reply))?,
            answered: 0,
            // The calls behind it were dropped, so the model must get to make them again.
            yields: open.answered + 1 == asking.body.calls().len() && open.yields,
            digest: 0,
            next: CallState::Ready,
        });
    }
    txn.edit(&SESSIONS, key, |session| {
        session.questions.retain(|it| it.question != question.id);
        session.turn = Some(turn);
    })?;
    match question.kind {
        QuestionKind::Approval => give_decision(txn, &question, &decision)?,
        _ => sessions::issue_ticket(txn, key)?,
    }
    Ok(true)
}

/// Tells a model which of its earlier jobs goes on, and with what.
fn reminder(question: &Question, decision: &Decision) -> Input {
    let asked = text::one_line(&question.text, 200);
    let mut text = WORDS.fill("back", &[("id", &question.id), ("question", &asked)]);
    if question.kind == QuestionKind::Ask {
        text = format!("{text}\n{}", answer_text(question, decision));
    }
    Input {
        text,
        files: decision.answer.iter().flat_map(|it| it.files.clone()).collect(),
        ..Input::default()
    }
}
