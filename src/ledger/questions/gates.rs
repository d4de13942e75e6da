//! A workflow run's questions. Each has a [`Gate`] beside it, with what Lobster's format adds.

use serde_json::Value;

use crate::{
    domain::*,
    ledger::{LedgerError, Result, Txn, runs, sessions},
    notices::QuestionNotice,
    store::tables::{GATES, INBOX, REQUESTS, SESSIONS},
};

pub fn open_gate(txn: &mut Txn, token: &Token, gate: Gate) -> Result<QuestionId> {
    runs::run_of(txn, token)?;
    let subject = match &gate.subject {
        Value::Null => None,
        Value::String(subject) => Some(subject.clone()),
        other => Some(other.to_string()),
    };
    let subject = subject.map(|subject| text::clip(&subject, 2000).into_owned());
    let text = match gate.preview.clone().or(subject) {
        Some(shown) => format!("{}\n{shown}", gate.prompt),
        None => gate.prompt.clone(),
    };
    let id = super::open(txn, token, kind_of(&gate), &text, &[])?;
    txn.put(&GATES, &id, gate);
    super::post(txn, id)?;
    Ok(id)
}

pub(super) fn kind_of(gate: &Gate) -> QuestionKind {
    match gate.response_schema {
        Some(_) => QuestionKind::Input,
        None => QuestionKind::Gate,
    }
}

pub(super) fn wording(question: &Question, gate: Gate) -> QuestionNotice {
    let (id, run, text) = (question.id, question.job.task, question.text.clone());
    match (gate.response_schema.map(|it| it.to_string()), gate.required_approver) {
        (Some(schema), _) => QuestionNotice::RunNeedsInput { id, run, text, schema },
        (None, Some(who)) => QuestionNotice::RunNeedsApprover { id, run, text, who },
        (None, None) => QuestionNotice::RunNeedsApproval { id, run, text },
    }
}

/// Decides a run's question, once. The caller has checked that `by` is an operator, or [`may_answer`].
pub fn answer_gate(
    txn: &mut Txn,
    id: QuestionId,
    approved: bool,
    response: Option<Value>,
    by: &Sender,
) -> Result<Question> {
    let question = super::undecided(txn, id)?;
    let not_input = || LedgerError::invalid(QuestionNotice::TakesNoWords { id });
    let mut gate = GATES.get(txn, &id)?.ok_or_else(not_input)?;
    if approved {
        check_approver(id, &gate, by)?;
        gate.response = match (&gate.response_schema, response) {
            (Some(schema), response) => checked(id, schema, response.or(gate.defaults.clone()))?,
            (None, Some(_)) => return Err(not_input()),
            (None, None) => Value::Null,
        };
        txn.put(&GATES, &id, gate);
    }
    let session = SESSIONS.need(txn, &question.session)?;
    let inbox = INBOX.scan(&session.number).read(txn)?;
    if inbox.iter().all(|queued| queued.job != question.job) {
        sessions::enqueue(txn, &session.key, question.job, format!("[{id} was decided]").into())?;
    }
    txn.sync();
    super::close(txn, id, super::decision(txn, approved, &by.id))
}

fn check_approver(id: QuestionId, gate: &Gate, by: &Sender) -> Result<()> {
    if let Some(who) = gate.required_approver.clone().filter(|name| !goes_by(by, name)) {
        return Err(LedgerError::invalid(QuestionNotice::OnlyApprover { id, who }));
    }
    if gate.require_different_approver && gate.initiated_by.as_ref().is_some_and(|name| goes_by(by, name)) {
        let who = by.id.clone();
        return Err(LedgerError::invalid(QuestionNotice::OtherApprover { id, who }));
    }
    Ok(())
}

fn checked(id: QuestionId, schema: &Value, response: Option<Value>) -> Result<Value> {
    let Some(response) = response else {
        let schema = schema.to_string();
        return Err(LedgerError::invalid(QuestionNotice::NeedsResponse { id, schema }));
    };
    match check_depth("it", [&response]).and_then(|()| schema::validate(schema, &response)) {
        Ok(()) => Ok(response),
        Err(why) => Err(LedgerError::invalid(QuestionNotice::BadResponse { id, why })),
    }
}

/// Whether somebody who is no operator may answer, in the run's own chat: the approver that the workflow names, or
/// the person who started a run that asks for input.
pub(super) fn may_answer(txn: &Txn, question: &Question, sender: &Sender) -> Result<bool> {
    let gate = GATES.need(txn, &question.id)?;
    let starter = REQUESTS.need(txn, &question.job.request)?.origin.sender;
    let named = gate.entitles_approver && gate.required_approver.is_some_and(|name| goes_by(sender, &name));
    Ok(named || question.kind == QuestionKind::Input && starter.id == sender.id)
}

/// By id, never by a display name, which anybody can choose.
fn goes_by(sender: &Sender, name: &str) -> bool {
    sender.id == name || sender.aliases.iter().any(|alias| alias == name)
}
