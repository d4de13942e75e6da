//! A tool step: the next calls of the last reply, in their order.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::try_join_all;

use super::{
    Permit, Runner, Stop,
    executor::{self, CallSite, Prepared},
};
use crate::{
    domain::*,
    ledger::Command,
    notices::ShellNotice,
    tools::{Args, Safety, Tool, Toolbox},
};

/// Calls that run side by side and commit together, at most.
const AT_ONCE: usize = 256;

impl Runner<'_> {
    /// Runs one call that changes something, or a run of calls that do not. Gives the turn if it goes on.
    pub(super) async fn run_calls(
        &self,
        toolbox: &Toolbox,
        turn: &Turn,
        open: &OpenCalls,
    ) -> Result<Option<Turn>, Stop> {
        let reply = self
            .entries
            .iter()
            .rfind(|entry| entry.seq == open.entry)
            .ok_or(Stop::Over)?;
        let calls = &reply.body.calls()[open.answered..];
        let first = calls.first().ok_or(Stop::Over)?;
        let group = self.next_group(toolbox, turn, calls);
        let may_write = group.iter().any(|prepared| safety(prepared) != Safety::ReadOnly);
        let runs = calls
            .iter()
            .zip(group)
            .enumerate()
            .map(|(index, (call, prepared))| async move {
                let site = TurnCall {
                    runner: self,
                    turn,
                    call,
                    approved: index == 0 && open.next == CallState::Approved,
                };
                executor::execute(&site, &self.scope, prepared).await
            });
        let outputs = try_join_all(Vec::from_iter(runs)).await?;
        if may_write {
            self.port.after_call(&self.scope.workspace, Some(first)).await;
        }
        self.port.apply(vec![Command::Answer(outputs)]).await
    }

    /// The first of the calls, and those after it if they all only read and need no approval.
    fn next_group(&self, toolbox: &Toolbox, turn: &Turn, calls: &[ToolCall]) -> Vec<Prepared> {
        let mut group = Vec::new();
        for call in calls.iter().take(AT_ONCE) {
            let prepared = toolbox.prepare(call);
            let needs_approval = || {
                let asks = |(tool, args): &(Arc<dyn Tool>, Args)| tool.approval(&self.scope, args).is_some();
                is_doubtful(turn, call) || prepared.as_ref().is_ok_and(asks)
            };
            let runs_alone = safety(&prepared) != Safety::ReadOnly || needs_approval();
            if group.is_empty() || !runs_alone {
                group.push(prepared);
            }
            if runs_alone {
                break;
            }
        }
        group
    }

    /// Tells the chat if the agent has changed its instructions or skills.
    pub(super) async fn announce_changes(&self) -> Result<(), Stop> {
        let Some(change) = self.scope.workspace.untold_changes() else {
            return Ok(());
        };
        self.port.apply(vec![Command::AnnounceChange(change)]).await.map(drop)
    }
}

/// A call of a model's reply.
struct TurnCall<'a> {
    runner: &'a Runner<'a>,
    turn: &'a Turn,
    call: &'a ToolCall,
    /// A person has agreed to it.
    approved: bool,
}

#[async_trait]
impl CallSite for TurnCall<'_> {
    type Halt = Stop;

    /// A question parks the turn, and a later runner makes the call.
    async fn admit(&self, question: Option<Notice>) -> Result<(), Stop> {
        let ToolCall { name, arguments, .. } = self.call;
        let repeat = is_doubtful(self.turn, self.call).then(|| {
            ShellNotice::Repeat {
                tool: name.clone(),
                arguments: arguments.clone(),
            }
            .into()
        });
        let Some(question) = repeat.or(question).filter(|_| !self.approved) else {
            return Ok(());
        };
        self.runner.port.apply(vec![Command::AskApproval(question)]).await?;
        Err(Stop::Over)
    }

    async fn slot(&self) -> Result<Permit, Stop> {
        self.runner.permit(self.runner.machine.tool_permits).await
    }

    async fn begin(&self) -> Result<(), Stop> {
        self.runner.write(Command::BeginCall).await
    }

    fn time_limit(&self) -> Option<Duration> {
        self.turn.recovery.call_time_ms.map(Duration::from_millis)
    }

    async fn announce(&self, change: InstructionChange) -> Result<(), Stop> {
        self.runner.write(Command::AnnounceChange(change)).await
    }
}

/// Whether the same call was interrupted earlier in the turn.
fn is_doubtful(turn: &Turn, call: &ToolCall) -> bool {
    !turn.doubtful.is_empty() && turn.doubtful.contains(&call.digest())
}

fn safety(prepared: &Prepared) -> Safety {
    prepared
        .as_ref()
        .map_or(Safety::ReadOnly, |(tool, args)| tool.safety(args))
}
