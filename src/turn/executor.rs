//! The one way to run a tool, whether a model, a workflow step or `/tools/invoke` calls it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::Permit;
use crate::{
    config::Redact,
    domain::{InstructionChange, ToolOutput, text},
    prompts::page,
    tools::{Args, Safety, Scope, Tool},
    workspace::Workspace,
};

/// Characters of one result that are kept.
const MAX_RESULT: usize = 2_000_000;

/// A tool with its checked arguments, or why the call does not run. See [`crate::tools::Toolbox::prepare`].
pub type Prepared = Result<(Arc<dyn Tool>, Args), String>;

/// Where one call is made. It keeps the call's record, and knows how to reach a person.
#[async_trait]
pub trait CallSite: Sync {
    /// Why the caller cannot go on, for now or for good.
    type Halt: Send;

    /// Returns if the call may run now. `question` is what the tool wants an operator to approve first.
    async fn admit(&self, question: Option<crate::domain::Notice>) -> Result<(), Self::Halt>;

    /// Waits for one of the slots that commands share.
    async fn slot(&self) -> Result<Permit, Self::Halt>;

    /// Marks the call as started, on the disk, so that a restart never repeats it unasked.
    async fn begin(&self) -> Result<(), Self::Halt>;

    /// How long the call may run, if the caller needs the time after that.
    fn time_limit(&self) -> Option<Duration> {
        None
    }

    /// Tells whoever asked that the agent's instructions or skills have changed.
    async fn announce(&self, change: InstructionChange) -> Result<(), Self::Halt>;
}

/// Runs one call. A refusal or a failure is its output, and no output holds a secret.
pub async fn execute<S: CallSite>(site: &S, scope: &Scope, call: Prepared) -> Result<ToolOutput, S::Halt> {
    let (tool, args) = match call {
        Ok(call) => call,
        Err(refusal) => return Ok(clean(scope, ToolOutput::Error(refusal))),
    };
    site.admit(tool.approval(scope, &args)).await?;
    let slot = match tool.safety(&args) {
        Safety::Unsafe => Some(start_unsafe(site).await?),
        Safety::ReadOnly | Safety::Repeatable => None,
    };
    tracing::debug!(tool = tool.name(), "a tool runs");
    let running = tool.call(scope, args);
    let outcome = match site.time_limit() {
        Some(limit) => tokio::time::timeout(limit, running)
            .await
            .unwrap_or_else(|_| Err(page!("recovery").part("out of time").into())),
        None => running.await,
    };
    let output = outcome.unwrap_or_else(ToolOutput::Error);
    drop(slot);
    announce_changes(site, &scope.workspace).await?;
    Ok(clean(scope, output))
}

/// What comes before anything that may change the outside world. Hold the slot while that runs.
pub async fn start_unsafe<S: CallSite>(site: &S) -> Result<Permit, S::Halt> {
    let slot = site.slot().await?;
    site.begin().await?;
    Ok(slot)
}

/// What comes after anything that may have written to a workspace.
pub async fn announce_changes<S: CallSite>(site: &S, workspace: &Workspace) -> Result<(), S::Halt> {
    match workspace.untold_changes() {
        Some(change) => site.announce(change).await,
        None => Ok(()),
    }
}

fn clean(scope: &Scope, mut output: ToolOutput) -> ToolOutput {
    output.redact(&scope.config);
    let clean = |text: String| text::clip(&text, MAX_RESULT).into_owned();
    match output {
        ToolOutput::Text(text) => ToolOutput::Text(clean(text)),
        ToolOutput::Pictures(text, pictures) => ToolOutput::Pictures(clean(text), pictures),
        ToolOutput::Error(text) => ToolOutput::Error(clean(text)),
        action @ ToolOutput::Action(_) => action,
    }
}
