//! Calls that no model made, such as those that stand for an outside program's work.

use super::{Result, Txn, answers::final_speech, reaping, sessions, turns};
use crate::domain::*;

/// Journals a reply with one call. Unlike a model's, it costs nothing.
pub fn open_call(txn: &mut Txn, token: &Token, text: String, name: &str, arguments: String) -> Result<Turn> {
    turns::held_turn(txn, token)?;
    reaping::watch(txn, token.job.request)?;
    journal_call(txn, &token.session, text, name, arguments)
}

/// As [`open_call`], for a turn that may not have been claimed yet.
pub(super) fn journal_call(
    txn: &mut Txn,
    session: &SessionKey,
    text: String,
    name: &str,
    arguments: String,
) -> Result<Turn> {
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
    let request = turns::edit_turn(txn, session, |turn| turn.job.request)?;
    let entry = sessions::append(txn, session, Some(request), Body::Reply(reply))?;
    turns::edit_turn(txn, session, |turn| {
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
    let speech = final_speech(txn, token, &reply)?;
    sessions::append(txn, &token.session, Some(token.job.request), Body::Reply(reply))?;
    turns::conclude(txn, token, speech)
}
