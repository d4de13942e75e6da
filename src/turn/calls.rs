//! A tool step: the next calls of the last reply, in their order.

use std::sync::Arc;

use futures_util::future::join_all;

use super::{Runner, Stop};
use crate::{
    domain::*,
    ledger::Command,
    tools::{Args, Safety, Tool, Toolbox},
};

/// Characters of one result that the journal keeps.
const MAX_RESULT: usize = 2_000_000;
/// Calls that run side by side and commit together, at most.
const AT_ONCE: usize = 256;

type Prepared = Result<(Arc<dyn Tool>, Args), String>;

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
        let (call, later) = reply.body.calls()[open.answered..].split_first().ok_or(Stop::Over)?;
        let first = toolbox.prepare(call);
        if open.next != CallState::Approved
            && let Some(question) = self.question(turn, call, &first)
        {
            return self.port.apply(vec![Command::AskApproval(question)]).await;
        }
        let mut permit = None;
        let mut group = Vec::new();
        let kind = safety(&first);
        match kind {
            Safety::Unsafe => {
                permit = Some(self.permit(self.machine.tool_permits).await?);
                self.write(Command::BeginCall).await?;
            }
            Safety::Repeatable => {}
            Safety::ReadOnly => {
                let prepared = later.iter().take(AT_ONCE - 1).map(|call| (call, toolbox.prepare(call)));
                let harmless = prepared
                    .take_while(|(call, it)| safety(it) == Safety::ReadOnly && self.question(turn, call, it).is_none());
                group.extend(harmless.map(|(_, prepared)| prepared));
            }
        }
        group.insert(0, first);
        let outputs = join_all(group.into_iter().map(|prepared| self.run_call(prepared))).await;
        drop(permit);
        if kind != Safety::ReadOnly {
            self.port.after_call(&self.scope.workspace, Some(call)).await;
        }
        self.announce_changes().await?;
        self.port.apply(vec![Command::Answer(outputs)]).await
    }

    /// Tells the chat if the agent has changed its instructions or skills.
    pub(super) async fn announce_changes(&self) -> Result<(), Stop> {
        let Some(change) = self.scope.workspace.untold_changes() else {
            return Ok(());
        };
        self.port.apply(vec![Command::AnnounceChange(change)]).await.map(drop)
    }

    /// What a person must agree to before this call runs.
    fn question(&self, turn: &Turn, call: &ToolCall, prepared: &Prepared) -> Option<String> {
        let (tool, args) = prepared.as_ref().ok()?;
        if !turn.doubtful.is_empty() && turn.doubtful.contains(&call.digest()) {
            let (name, arguments) = (&call.name, &call.arguments);
            return Some(format!(
                "repeat a call that was interrupted and may have taken effect: {name} {arguments}"
            ));
        }
        tool.approval(&self.scope, args)
    }

    async fn run_call(&self, prepared: Prepared) -> ToolOutput {
        let outcome = async {
            let (tool, args) = prepared?;
            tracing::debug!(tool = tool.name(), "a tool runs");
            tool.call(&self.scope, args).await
        };
        let clean = |text: String| text::clip(&self.scope.config.redact(&text), MAX_RESULT).into_owned();
        match outcome.await {
            Ok(ToolOutput::Text(text)) => ToolOutput::Text(clean(text)),
            Ok(ToolOutput::Pictures(text, pictures)) => ToolOutput::Pictures(clean(text), pictures),
            Ok(ToolOutput::Error(text)) | Err(text) => ToolOutput::Error(clean(text)),
            Ok(action) => action,
        }
    }
}

fn safety(prepared: &Prepared) -> Safety {
    prepared
        .as_ref()
        .map_or(Safety::ReadOnly, |(tool, args)| tool.safety(args))
}
