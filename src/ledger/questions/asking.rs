//! An agent's own questions: the `ask` tool, and the answers to it.

use serde_json::Value;

use super::{gates, suspension};
use crate::{
    domain::*,
    ledger::{LedgerError, Result, Txn, amendments, answers, calls::Applied},
    notices::QuestionNotice,
    store::tables::{REQUESTS, SESSIONS},
};

/// The `ask` tool. The call gets no result until it is answered.
pub(in crate::ledger) fn ask(txn: &mut Txn, token: &Token, ask: Ask) -> Result<Applied> {
    let turn = SESSIONS.need(txn, &token.session)?.turn;
    if turn.is_none_or(|turn| turn.id != token.turn || turn.calls.is_none()) {
        return Ok(Applied::error(suspension::WORDS.part("no turn").into()));
    }
    if REQUESTS.need(txn, &token.job.request)?.origin.address.channel == API {
        return Ok(needs_input(token.job, ask));
    }
    // What it has said so far may be what the question is about.
    answers::post_asides(txn, token)?;
    let id = super::open(txn, token, QuestionKind::Ask, &ask.question, &ask.options)?;
    super::park(txn, token, id)?;
    super::post(txn, id)?;
    Ok(Applied::parked())
}

/// A caller of the API gets only the answer, so the question has to travel up to it as a report.
fn needs_input(job: Job, ask: Ask) -> Applied {
    let options = ask.options.iter().map(|option| format!("\n- {option}"));
    let question = ask.question.clone() + &String::from_iter(options);
    let report = Report {
        missing: Vec::from_iter(job.task.map(|_| text::one_line(&ask.question, 200))),
        ..Report::new(TaskState::NeedsInput, question)
    };
    Applied::reported(suspension::WORDS.part("no chat").into(), report)
}

/// Answers a question in words, once. The caller has checked that `by` is entitled to.
pub fn answer(txn: &mut Txn, id: QuestionId, mut answer: Input, by: &Sender) -> Result<Question> {
    if super::undecided(txn, id)?.kind != QuestionKind::Ask {
        let response = answer.text.parse().unwrap_or(Value::String(answer.text));
        return gates::answer_gate(txn, id, true, Some(response), by);
    }
    if answer.text.trim().is_empty() {
        return Err(LedgerError::invalid(QuestionNotice::NeedsWords { id }));
    }
    answer.text = txn.config.redact(answer.text.trim());
    let decision = Decision {
        answer: Some(answer),
        ..super::decision(txn, true, &by.name)
    };
    let question = suspension::go_on(txn, id, decision)?;
    amendments::add_answer(txn, &question)?;
    Ok(question)
}

/// As [`answer`] and [`super::decide`], for a program that gives JSON.
pub fn respond(txn: &mut Txn, id: QuestionId, approved: bool, response: Value, by: &Sender) -> Result<Question> {
    match (super::undecided(txn, id)?.kind, response) {
        (QuestionKind::Ask, _) if !approved => super::decide(txn, id, false, &by.name),
        (QuestionKind::Ask, Value::String(text)) => answer(txn, id, text.into(), by),
        (QuestionKind::Ask, other) => answer(txn, id, other.to_string().into(), by),
        (_, response) => gates::answer_gate(txn, id, approved, Some(response), by),
    }
}
