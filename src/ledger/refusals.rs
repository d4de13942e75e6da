//! Content that a provider's filter refuses. Left in the history, it would have every later request refused too.
//!
//! Providers do not say which part they mean, so parts are left out on trial, the likeliest first. A trial becomes
//! lasting only when the provider takes the request.

use std::ops::Range;

use super::{Result, Txn, turns};
use crate::{
    domain::*,
    notices::ModelNotice,
    store::tables::{JOURNAL, SESSIONS},
};

/// Leaves the next suspect out, and the turn tries again. With none left, it fails and all that it added is left out.
pub(super) fn content_refused(txn: &mut Txn, token: &Token, why: Notice) -> Result<()> {
    let turn = turns::held_turn(txn, token)?;
    let session = SESSIONS.need(txn, &token.session)?;
    if let Some(suspect) = suspects(txn, &session, &turn)?
        .into_iter()
        .nth(turn.recovery.suspects.len())
    {
        return turns::edit_turn(txn, &token.session, |turn| turn.recovery.suspects.push(suspect));
    }
    txn.edit(&SESSIONS, &token.session, |session| {
        let reset_at = session.reset_at;
        session.withheld.retain(|range| range.end > reset_at);
        // Refusals in a row are one range.
        let first = session.withheld.pop_if(|last| last.end == turn.first);
        let first = first.map_or(turn.first, |last| last.start);
        session.withheld.push(first..session.entries + 1);
    })?;
    turns::fail(txn, token, ModelNotice::ContentRefused { why })
}

fn suspects(txn: &Txn, session: &Session, turn: &Turn) -> Result<Vec<Range<u64>>> {
    // Results that no model has answered yet: a fetched page, a file, a command's output.
    let mut unseen = Vec::new();
    for seq in (turn.first..=session.entries).rev() {
        match JOURNAL.need(txn, &(session.number, seq))?.body {
            Body::Reply(_) => break,
            Body::Result(_) => unseen.push(seq),
            _ => {}
        }
    }
    if let (Some(last), Some(first)) = (unseen.first(), unseen.last()) {
        let results = *first..last + 1;
        return Ok(vec![results]);
    }
    // The turn before was refused too, and leaving it out has not helped. Notes may lie between the two.
    let refused_before = session.withheld.last().filter(|range| range.end + 1 >= turn.first);
    let Some(before) = refused_before.filter(|_| turn.steps == 0) else {
        return Ok(Vec::new());
    };
    let start = before.start;
    if start <= session.reset_at + 1 {
        return Ok(Vec::new());
    }
    // The model's last answer is the one earlier entry that no accepted request has held.
    Ok(vec![start - 1..start, 0..turn.first])
}
