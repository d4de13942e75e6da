//! Tool calls that may run only once an operator has agreed.

use crate::{
    domain::*,
    ledger::requests,
    ledger::{Result, Txn, turns},
    store::tables::REQUESTS,
};

/// Parks a turn until somebody decides on its next call.
pub fn ask_approval(txn: &mut Txn, token: &Token, question: Notice) -> Result<()> {
    turns::held_turn(txn, token)?;
    let chat = REQUESTS.need(txn, &token.job.request)?.origin.address;
    let question = &requests::word(txn, &chat, question)?;
    let id = super::open(txn, token, QuestionKind::Approval, question, &[])?;
    super::park(txn, token, id)?;
    super::post(txn, id)
}
