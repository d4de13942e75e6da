//! Calls that wait for a person. The wait is a row, so it survives restarts and holds no slot.

use super::{LedgerError, Result, Txn, calls, deadlines, gates, outages, reaping, requests, sessions, tasks, turns};
use crate::{
    domain::*,
    store::tables::{APPROVALS, GATES, OPEN_APPROVALS, REQUESTS, SESSIONS},
};

/// Parks a turn until somebody decides on its next call.
pub fn ask_approval(txn: &mut Txn, token: &Token, question: &str) -> Result<()> {
    turns::held_turn(txn, token)?;
    let request = REQUESTS.need(txn, &token.job.request)?;
    let Approval {
        id, agent, question, ..
    } = open_approval(txn, token, &request, question);
    calls::set_call_state(txn, &token.session, CallState::Asked(id))?;
    sessions::revoke_ticket(txn, &token.session)?;
    deadlines::set_held(txn, token.job.task, true)?;
    tasks::set_state(txn, token.job.task, TaskState::Waiting)?;
    let text = format!("{agent} needs approval: {question}\nAn operator can send /approve {id} or /deny {id}.");
    requests::alert(txn, &request, token.job.task, text)
}

pub(super) fn open_approval(txn: &mut Txn, token: &Token, request: &Request, question: &str) -> Approval {
    txn.counters.approval += 1;
    let id = ApprovalId(txn.counters.approval);
    let approval = Approval {
        id,
        session: token.session.clone(),
        agent: token.session.agent(),
        job: token.job,
        chat: request.origin.address.clone(),
        question: txn.config.redact(question),
        asked: txn.now.at,
        decision: None,
    };
    txn.put(&APPROVALS, &id, approval.clone());
    txn.put(&OPEN_APPROVALS, &id, id);
    txn.emit(Event::Approval(id));
    approval
}

/// Tells a request's chat if its session waits for a person, which may take days.
pub(super) fn explain_wait(txn: &mut Txn, id: RequestId) -> Result<()> {
    let request = REQUESTS.need(txn, &id)?;
    let turn = SESSIONS.need(txn, &request.session)?.turn;
    if let Some(on) = turn.as_ref().and_then(|turn| turn.waiting_on.as_ref()) {
        return outages::refuse_behind_outage(txn, &request, on);
    }
    let calls = turn.and_then(|turn| turn.calls);
    let Some(CallState::Asked(approval)) = calls.map(|calls| calls.next) else {
        return Ok(());
    };
    let agent = &request.agent;
    let text = format!("{agent} reads this once an operator has decided {approval}. /stop ends both.");
    requests::alert(txn, &request, None, text)
}

/// Decides an approval, once. The caller has checked that `by` is entitled to.
pub fn decide(txn: &mut Txn, id: ApprovalId, approved: bool, by: &str) -> Result<Approval> {
    if GATES.get(txn, &id)?.is_some() {
        return gates::answer_gate(txn, id, approved, None, &Sender::named(by));
    }
    undecided(txn, id)?;
    let approval = close_approval(txn, id, approved, by)?;
    let session = &approval.session;
    calls::set_call_state(
        txn,
        session,
        if approved {
            CallState::Approved
        } else {
            CallState::Ready
        },
    )?;
    sessions::issue_ticket(txn, session)?;
    if !approved {
        let turn = SESSIONS.need(txn, session)?.turn.ok_or(LedgerError::Stale)?;
        let token = Token {
            session: session.clone(),
            turn: turn.id,
            job: turn.job,
            attempt: turn.attempt,
        };
        calls::answer_calls(
            txn,
            &token,
            vec![ToolOutput::Error(format!("Not run: {by} denied it."))],
        )?;
    }
    txn.sync();
    Ok(approval)
}

pub(super) fn undecided(txn: &Txn, id: ApprovalId) -> Result<Approval> {
    let missing = || LedgerError::NotFound(format!("there is no approval {id}"));
    let approval = APPROVALS.get(txn, &id)?.ok_or_else(missing)?;
    let Some(earlier) = &approval.decision else {
        return Ok(approval);
    };
    let verb = if earlier.approved { "approved" } else { "denied" };
    Err(LedgerError::Conflict(format!(
        "{id} is already used: {} {verb} it",
        earlier.by
    )))
}

pub(super) fn close_approval(txn: &mut Txn, id: ApprovalId, approved: bool, by: &str) -> Result<Approval> {
    let decision = Decision {
        approved,
        by: by.into(),
        at: txn.now.at,
    };
    txn.delete(&OPEN_APPROVALS, &id);
    txn.emit(Event::Approval(id));
    let approval = Approval {
        decision: Some(decision),
        ..APPROVALS.need(txn, &id)?
    };
    txn.put(&APPROVALS, &id, approval.clone());
    reaping::watch(txn, approval.job.request)?;
    Ok(approval)
}

pub(super) fn open_approvals(txn: &Txn, wanted: impl Fn(&Approval) -> bool) -> Result<Vec<Approval>> {
    let mut found = Vec::new();
    for id in OPEN_APPROVALS.scan(&()).read(txn)? {
        found.extend(Some(APPROVALS.need(txn, &id)?).filter(&wanted));
    }
    Ok(found)
}
