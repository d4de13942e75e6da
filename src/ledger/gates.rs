//! A run's questions to people. Each is an approval like any other, with a [`Gate`] beside it.

use serde_json::Value;

use super::{LedgerError, Result, Txn, approvals, requests, runs, sessions};
use crate::{
    domain::*,
    store::tables::{APPROVALS, GATES, INBOX, REQUESTS, SESSIONS},
};

pub fn open_gate(txn: &mut Txn, token: &Token, gate: Gate) -> Result<ApprovalId> {
    let (run, request) = (runs::run_of(txn, token)?, REQUESTS.need(txn, &token.job.request)?);
    let subject = gate
        .subject
        .as_str()
        .map_or_else(|| gate.subject.to_string(), String::from);
    let shown = gate
        .preview
        .clone()
        .or((!gate.subject.is_null()).then(|| text::clip(&subject, 2000).into()));
    let question = shown.map_or(gate.prompt.clone(), |shown| format!("{}\n{shown}", gate.prompt));
    let Approval { id, question, .. } = approvals::open_approval(txn, token, &request, &question);
    let how = match (&gate.response_schema, &gate.required_approver) {
        (Some(schema), _) => format!("Send /approve {id} ANSWER or /deny {id}. The answer must meet {schema}"),
        (None, approver) => {
            format!(
                "{} can send /approve {id} or /deny {id}.",
                approver.as_deref().unwrap_or("An operator")
            )
        }
    };
    requests::alert(
        txn,
        &request,
        Some(run),
        format!("The workflow run {run} asks: {question}\n{how}"),
    )?;
    txn.put(&GATES, &id, gate);
    Ok(id)
}

/// Decides a run's question, once. The caller has checked that `by` is an operator, or [`may_answer`].
pub fn answer_gate(
    txn: &mut Txn,
    id: ApprovalId,
    approved: bool,
    response: Option<Value>,
    by: &Sender,
) -> Result<Approval> {
    let approval = approvals::undecided(txn, id)?;
    let not_input = || LedgerError::Invalid(format!("{id} takes a yes or a no, and no response"));
    let mut gate = GATES.get(txn, &id)?.ok_or_else(not_input)?;
    if approved {
        let is = |name: &Option<String>| name.as_ref().is_some_and(|name| goes_by(by, name));
        let refusal = match &gate.required_approver {
            Some(approver) if !is(&gate.required_approver) => Some(format!("only {approver} can approve {id}")),
            _ if gate.require_different_approver && is(&gate.initiated_by) => Some(format!(
                "{id} needs the approval of someone other than {}, who started it",
                by.id
            )),
            _ => None,
        };
        refusal.map_or(Ok(()), |why| Err(LedgerError::Invalid(why)))?;
        gate.response = match (&gate.response_schema, response) {
            (Some(schema), response) => {
                let missing = || LedgerError::Invalid(format!("{id} needs a response that meets {schema}"));
                let response = response.or(gate.defaults.clone()).ok_or_else(missing)?;
                let checked = check_depth("it", [&response]).and_then(|()| schema::validate(schema, &response));
                checked.map_err(|why| LedgerError::Invalid(format!("{id} cannot take that response: {why}")))?;
                response
            }
            (None, Some(_)) => return Err(not_input()),
            (None, None) => Value::Null,
        };
        txn.put(&GATES, &id, gate);
    }
    let session = SESSIONS.need(txn, &approval.session)?;
    if INBOX
        .scan(&session.number)
        .read(txn)?
        .iter()
        .all(|queued| queued.job != approval.job)
    {
        sessions::enqueue(txn, &session.key, approval.job, format!("[{id} was decided]").into())?;
    }
    txn.sync();
    approvals::close_approval(txn, id, approved, &by.id)
}

/// Whether somebody who is no operator may answer, in the run's own chat: the approver that the workflow names, or
/// the person who started a run that asks for input.
fn may_answer(txn: &Txn, approval: &Approval, gate: &Gate, inbound: &Inbound) -> Result<bool> {
    let starter = REQUESTS.need(txn, &approval.job.request)?.origin.sender;
    let named = gate.entitles_approver
        && gate
            .required_approver
            .as_ref()
            .is_some_and(|name| goes_by(&inbound.sender, name));
    Ok(
        approval.chat == inbound.address
            && (named || gate.response_schema.is_some() && starter.id == inbound.sender.id),
    )
}

/// `/approve [ID] [ANSWER]` and `/deny [ID]`. None if they are not about a run's question that the sender may answer.
pub(super) fn gate_in_chat(
    txn: &mut Txn,
    inbound: &Inbound,
    operator: bool,
    text: &str,
    approved: bool,
) -> Result<Option<String>> {
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let waiting = approvals::open_approvals(txn, |approval| approval.chat == inbound.address)?;
    let (id, answer) = match (first.parse::<ApprovalId>(), &waiting[..]) {
        (Ok(id), _) => (id, rest.trim()),
        (Err(_), [only]) => (only.id, text),
        _ => return Ok(None),
    };
    let Some((approval, gate)) = APPROVALS.get(txn, &id)?.zip(GATES.get(txn, &id)?) else {
        return Ok(None);
    };
    if !operator && !may_answer(txn, &approval, &gate, inbound)? {
        return Ok(None);
    }
    let response = (!answer.is_empty()).then(|| answer.parse().unwrap_or_else(|_| answer.into()));
    match answer_gate(txn, id, approved, response, &inbound.sender) {
        Ok(_) => Ok(Some(format!("{} {id}.", if approved { "Approved" } else { "Denied" }))),
        Err(error @ (LedgerError::Invalid(_) | LedgerError::Conflict(_))) => Ok(Some(format!("Not done: {error}."))),
        Err(error) => Err(error),
    }
}

/// Closes questions whose answer nobody waits for any more.
pub(super) fn close_gates(txn: &mut Txn, unwanted: impl Fn(&Approval) -> bool) -> Result<()> {
    for approval in approvals::open_approvals(txn, unwanted)? {
        approvals::close_approval(txn, approval.id, false, "clawcrew")?;
    }
    Ok(())
}

/// By id, never by a display name, which anybody can choose.
fn goes_by(sender: &Sender, name: &str) -> bool {
    sender.id == name || sender.aliases.iter().any(|alias| alias == name)
}
