//! Calls that no model made: those that stand for an outside program's work, and those of `/tools/invoke`.

use super::{LedgerError, Result, Txn, answers::final_speech, calls, reaping, requests, sessions, tasks, turns};
use crate::{domain::*, store::tables::SESSIONS};

/// What an action came to.
pub struct Invoked {
    pub text: String,
    /// The task that it started.
    pub task: Option<TaskId>,
    pub pictures: Vec<FileRef>,
}

/// Journals a reply with one call. Unlike a model's, it costs nothing.
pub fn open_call(txn: &mut Txn, token: &Token, text: String, name: &str, arguments: String) -> Result<Turn> {
    turns::held_turn(txn, token)?;
    let call = ToolCall {
        id: format!("call_{}", txn.serial()),
        name: name.into(),
        arguments,
    };
    let reply = Reply {
        text,
        calls: vec![call],
        ..Reply::default()
    };
    let entry = sessions::append(txn, &token.session, Some(token.job.request), Body::Reply(reply))?;
    reaping::watch(txn, token.job.request)?;
    turns::edit_turn(txn, &token.session, |turn| {
        turn.steps += 1;
        // What was set aside for a program stays spent. Its rounds all look alike, and are no loop.
        turn.reserved = None;
        turn.rounds.clear();
        turn.calls = Some(OpenCalls {
            entry,
            answered: 0,
            yields: true,
            digest: 0,
            next: CallState::Ready,
        });
        turn.clone()
    })
}

/// Ends a turn with a program's answer.
pub fn say(txn: &mut Txn, token: &Token, reply: Reply) -> Result<()> {
    turns::held_turn(txn, token)?;
    let speech = final_speech(&reply);
    sessions::append(txn, &token.session, Some(token.job.request), Body::Reply(reply))?;
    turns::conclude(txn, token, speech)
}

/// Takes an action in a session's name, under a request of its own. The session hears of any task that it starts.
pub fn invoke(txn: &mut Txn, origin: Origin, session: SessionKey, tool: &str, action: Action) -> Result<Invoked> {
    txn.check_disk(txn.config.limits.min_free_bytes)?;
    let request = Request::new(
        requests::next_request(txn),
        origin,
        format!("/tools/invoke {tool}"),
        session.clone(),
        txn.now.at,
    );
    let (job, tasks) = (request.job(), txn.counters.task);
    requests::open_request(txn, request)?;
    let token = Token {
        session,
        turn: TurnId(txn.serial()),
        job,
        attempt: 0,
    };
    let text = calls::act(txn, &token, action)?
        .into_result()
        .map_err(LedgerError::Invalid)?;
    let task = (txn.counters.task > tasks).then_some(TaskId(txn.counters.task));
    match task.filter(|_| {
        SESSIONS
            .need(txn, &token.session)
            .is_ok_and(|session| session.awaits(job))
    }) {
        Some(task) => {
            let title = tasks::known_task(txn, task)?.title();
            sessions::note(
                txn,
                &token.session,
                format!("An operator started {task} in your name: {title}"),
            )?;
        }
        None => requests::end_request(txn, job.request, Ending::Answered, None, &text)?,
    }
    txn.sync();
    Ok(Invoked {
        text,
        task,
        pictures: Vec::new(),
    })
}
