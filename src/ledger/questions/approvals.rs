//! Tool calls that may run only once an operator has agreed.

use crate::{
    domain::*,
    ledger::{Result, Txn, turns},
};

/// Parks a turn until somebody decides on its next call.
pub fn ask_approval(txn: &mut Txn, token: &Token, question: &str) -> Result<()> {
    turns::held_turn(txn, token)?;
    let id = super::open(txn, token, QuestionKind::Approval, question, &[])?;
    super::park(txn, token, id)?;
    super::post(txn, id)
}
