//! How a step's commands and tool calls meet the executor: the log is their journal, and a gate their approval.

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Flow, Halt, context::RunContext, gates, log, steps::Attempt};
use crate::{
    domain::*,
    ledger,
    notices::RunNotice,
    turn::{Permit, executor::CallSite},
    workflow::lang::reference::Scope,
};

/// Where stages are called from.
pub(super) struct Caller<'a> {
    pub attempt: &'a Attempt<'a>,
    /// The results that tasks are told of.
    pub scope: &'a Scope,
    /// A command is running, so nothing can wait for a person.
    pub in_command: bool,
    /// The fields of the last task.
    pub task: Mutex<Option<Value>>,
}

impl<'a> Caller<'a> {
    pub fn new(attempt: &'a Attempt<'a>, scope: &'a Scope) -> Self {
        Self {
            attempt,
            scope,
            in_command: false,
            task: Mutex::default(),
        }
    }
}

/// One command or tool call of a step.
pub(super) struct StepCall<'a> {
    pub cx: &'a RunContext<'a>,
    pub caller: &'a Caller<'a>,
    /// Its key in the log.
    pub key: &'a str,
    pub tool: &'a str,
}

#[async_trait]
impl CallSite for StepCall<'_> {
    type Halt = Halt;

    async fn admit(&self, question: Option<crate::domain::Notice>) -> Flow<()> {
        let Some(question) = question else { return Ok(()) };
        let question = self.cx.word(question);
        if self.caller.in_command {
            let tool = self.tool.into();
            return Err(self.cx.word(RunNotice::NeedsOwnStep { tool, question }).into());
        }
        gates::permission(self.cx, &format!("{}.ask", self.key), question).await
    }

    async fn slot(&self) -> Flow<Permit> {
        let taken = self.caller.attempt.slot.lock().take();
        match taken {
            Some(slot) => Ok(slot),
            None => Ok(self.cx.services.tool_slot(&self.cx.turn).await?),
        }
    }

    /// If an earlier turn died with the call in flight, that attempt counts as failed where the step may be retried,
    /// and otherwise a person decides.
    async fn begin(&self) -> Flow<()> {
        let Self { cx, caller, key, .. } = *self;
        let attempt = caller.attempt;
        let interrupted = cx.log.entry(key).filter(|entry| entry.state == StepState::InFlight);
        // A call from a command is repeated only because that command was, which has been decided.
        if let Some(entry) = interrupted.filter(|_| !caller.in_command) {
            if attempt.failures + 1 < attempt.step.retry.max {
                return Err(cx.word(RunNotice::Interrupted).into());
            }
            let step = attempt.step.id.clone();
            let question = cx.word(RunNotice::RunAgain { step });
            gates::permission(cx, &attempt.effect(format!("again{}", entry.seq)), question).await?;
        }
        log::begin(cx, key, attempt.failures).await
    }

    async fn announce(&self, change: InstructionChange) -> Flow<()> {
        let told = self
            .cx
            .write(move |txn, token| ledger::commands::announce_change(txn, token, &change));
        Ok(told.await?)
    }
}
