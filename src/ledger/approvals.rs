//! Calls that wait for a person. The wait is a row, so it survives restarts and holds no slot.

use super::{LedgerError, Result, Txn};
use crate::{
    domain::*,
    store::tables::{APPROVALS, GATES, OPEN_APPROVALS, REQUESTS, SESSIONS},
};

impl Txn {
    /// Parks a turn until somebody decides on its next call.
    pub fn ask_approval(&mut self, token: &Token, question: &str) -> Result<()> {
        self.turn(token)?;
        let request = REQUESTS.need(self, &token.job.request)?;
        let Approval { id, agent, question, .. } = self.open_approval(token, &request, question);
        self.set_call_state(&token.session, CallState::Asked(id))?;
        self.revoke_ticket(&token.session)?;
        self.set_held(token.job.task, true)?;
        self.set_state(token.job.task, TaskState::Waiting)?;
        let text = format!("{agent} needs approval: {question}\nAn operator can send /approve {id} or /deny {id}.");
        self.alert(&request, token.job.task, text)
    }

    pub(super) fn open_approval(&mut self, token: &Token, request: &Request, question: &str) -> Approval {
        self.counters.approval += 1;
        let id = ApprovalId(self.counters.approval);
        let approval = Approval {
            id,
            session: token.session.clone(),
            agent: token.session.agent(),
            job: token.job,
            chat: request.origin.address.clone(),
            question: self.config.redact(question),
            asked: self.now.at,
            decision: None,
        };
        self.put(&APPROVALS, &id, approval.clone());
        self.put(&OPEN_APPROVALS, &id, id);
        self.emit(Event::Approval(id));
        approval
    }

    /// Tells a request's chat if its session waits for a person, which may take days.
    pub(super) fn explain_wait(&mut self, id: RequestId) -> Result<()> {
        let request = REQUESTS.need(self, &id)?;
        let turn = SESSIONS.need(self, &request.session)?.turn;
        if let Some(on) = turn.as_ref().and_then(|turn| turn.waiting_on.as_ref()) {
            return self.refuse_behind_outage(&request, on);
        }
        let calls = turn.and_then(|turn| turn.calls);
        let Some(CallState::Asked(approval)) = calls.map(|calls| calls.next) else { return Ok(()) };
        let agent = &request.agent;
        let text = format!("{agent} reads this once an operator has decided {approval}. /stop ends both.");
        self.alert(&request, None, text)
    }

    /// Decides an approval, once. The caller has checked that `by` is entitled to.
    pub fn decide(&mut self, id: ApprovalId, approved: bool, by: &str) -> Result<Approval> {
        if GATES.get(self, &id)?.is_some() {
            return self.answer_gate(id, approved, None, &Sender::named(by));
        }
        self.undecided(id)?;
        let approval = self.close_approval(id, approved, by)?;
        let session = &approval.session;
        self.set_call_state(session, if approved { CallState::Approved } else { CallState::Ready })?;
        self.issue_ticket(session)?;
        if !approved {
            let turn = SESSIONS.need(self, session)?.turn.ok_or(LedgerError::Stale)?;
            let token = Token { session: session.clone(), turn: turn.id, job: turn.job, attempt: turn.attempt };
            self.answer_calls(&token, vec![ToolOutput::Error(format!("Not run: {by} denied it."))])?;
        }
        self.sync();
        Ok(approval)
    }

    pub(super) fn undecided(&self, id: ApprovalId) -> Result<Approval> {
        let missing = || LedgerError::NotFound(format!("there is no approval {id}"));
        let approval = APPROVALS.get(self, &id)?.ok_or_else(missing)?;
        let Some(earlier) = &approval.decision else { return Ok(approval) };
        let verb = if earlier.approved { "approved" } else { "denied" };
        Err(LedgerError::Conflict(format!("{id} is already used: {} {verb} it", earlier.by)))
    }

    pub(super) fn close_approval(&mut self, id: ApprovalId, approved: bool, by: &str) -> Result<Approval> {
        let decision = Decision { approved, by: by.into(), at: self.now.at };
        self.delete(&OPEN_APPROVALS, &id);
        self.emit(Event::Approval(id));
        let approval = Approval { decision: Some(decision), ..APPROVALS.need(self, &id)? };
        self.put(&APPROVALS, &id, approval.clone());
        self.watch(approval.job.request)?;
        Ok(approval)
    }

    pub(super) fn open_approvals(&self, wanted: impl Fn(&Approval) -> bool) -> Result<Vec<Approval>> {
        let mut found = Vec::new();
        for id in OPEN_APPROVALS.scan(&()).read(self)? {
            found.extend(Some(APPROVALS.need(self, &id)?).filter(&wanted));
        }
        Ok(found)
    }
}
