//! `/tools/invoke`: a request whose one turn makes one call.
//!
//! The turn has a session of its own, so it neither waits for the session that it speaks for nor enters that one's
//! history. Its session goes when the call ends, and only the request stays.

use super::{LedgerError, Result, Txn, calls, direct, requests, sessions, tasks, turns};
use crate::{
    domain::*,
    notices::Cause,
    prompts::page,
    store::tables::{JOURNAL, OPEN_REQUESTS, REQUESTS, SESSIONS},
};

/// Characters of the arguments that are journaled. The call runs from its caller's copy, and never again.
const JOURNALED: usize = 2000;

/// What a call came to.
pub struct Invoked {
    pub text: String,
    /// The task that it started.
    pub task: Option<TaskId>,
    pub pictures: Vec<FileRef>,
}

/// Opens the request, and the turn of the new session `own` that makes `call` on behalf of `named`.
pub fn open(txn: &mut Txn, origin: Origin, own: &SessionKey, named: SessionKey, call: &ToolCall) -> Result<RequestId> {
    txn.check_disk(txn.config.limits.min_free_bytes)?;
    let id = requests::next_request(txn);
    let title = format!("/tools/invoke {}", call.name);
    sessions::open_session(
        txn,
        own,
        SessionKind::Task,
        &origin.address,
        Some(&named),
        origin.rehearsal,
    )?;
    txn.put(&OPEN_REQUESTS, &(origin.address.clone(), id), id);
    let request = Request::new(id, origin, title.clone(), own.clone(), txn.now.at);
    let job = request.job();
    txn.put(&REQUESTS, &id, request);

    sessions::enqueue(txn, own, job, title.into())?;
    sessions::advance(txn, own)?;
    turns::edit_turn(txn, own, |turn| turn.on_behalf_of = Some(named))?;
    let arguments = text::clip(&txn.config.redact(&call.arguments), JOURNALED).into_owned();
    direct::journal_call(txn, own, String::new(), &call.name, arguments)?;
    Ok(id)
}

/// Ends the turn with its call's output. The request ends too, unless the named session now waits for a task.
pub fn finish(txn: &mut Txn, token: &Token, output: ToolOutput) -> Result<Result<Invoked, String>> {
    let named = turns::held_turn(txn, token)?.on_behalf_of.ok_or(LedgerError::Stale)?;
    let id = token.job.request;
    turns::edit_turn(txn, &token.session, |turn| turn.calls = None)?;
    sessions::revoke_ticket(txn, &token.session)?;
    remove_session(txn, &token.session)?;
    txn.edit(&REQUESTS, &id, |request| request.session = named.clone())?;

    let plain = |text, pictures| Invoked {
        text,
        task: None,
        pictures,
    };
    let result = match output {
        ToolOutput::Text(text) => Ok(plain(text, Vec::new())),
        ToolOutput::Pictures(text, pictures) => Ok(plain(text, pictures)),
        ToolOutput::Error(why) => Err(why),
        ToolOutput::Action(action) => act_for(txn, token, &named, action)?,
    };
    let awaits = SESSIONS.get(txn, &named)?.is_some_and(|it| it.awaits(token.job));
    match result.as_ref().map(|invoked| invoked.task) {
        Ok(Some(task)) if awaits => {
            let title = tasks::known_task(txn, task)?.title();
            sessions::note(
                txn,
                &named,
                page!("messages").fill("started by an operator", &[("task", &task), ("title", &title)]),
            )?;
            txn.sync();
        }
        Ok(_) => requests::end_request(txn, id, Ending::Answered, None, "")?,
        Err(_) => requests::end_request(txn, id, Ending::Failed, None, "")?,
    }
    Ok(result)
}

/// The tasks and schedules of an action belong to the named session, and a task's result wakes that one.
fn act_for(txn: &mut Txn, token: &Token, named: &SessionKey, action: Action) -> Result<Result<Invoked, String>> {
    let origin = REQUESTS.need(txn, &token.job.request)?.origin;
    sessions::open_chat_session(txn, named, &origin.address, origin.rehearsal)?;
    let last_task = txn.counters.task;
    let on_behalf = Token {
        session: named.clone(),
        ..token.clone()
    };
    let text = calls::act(txn, &on_behalf, action)?.into_result();
    Ok(text.map(|text| Invoked {
        text,
        task: (txn.counters.task > last_task).then_some(TaskId(txn.counters.task)),
        pictures: Vec::new(),
    }))
}

/// Ends an invocation that gave no result, as when it was cancelled or its caller has gone.
pub fn close(txn: &mut Txn, own: &SessionKey) -> Result<()> {
    let Some(session) = SESSIONS.get(txn, own)? else {
        return Ok(());
    };
    if let Some(turn) = session.turn {
        requests::stop_request(txn, turn.job.request, Cause::CallerGone)?;
    }
    remove_session(txn, own)
}

fn remove_session(txn: &mut Txn, key: &SessionKey) -> Result<()> {
    let session = SESSIONS.need(txn, key)?;
    (1..=session.entries).for_each(|seq| txn.delete(&JOURNAL, &(session.number, seq)));
    txn.delete(&SESSIONS, key);
    txn.to_advance.retain(|other| other != key);
    Ok(())
}
