//! `approvals`

use super::{Context, Result, table::joined};
use crate::{domain::ApprovalId, gateway::approvals::ApprovalView};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List what waits for an operator
    List,
    /// Let it run
    Approve { id: ApprovalId },
    /// Refuse it. Its agent is told, and goes on
    Deny { id: ApprovalId },
}

pub async fn run(cx: &Context, command: Command) -> Result {
    let (id, verb, done) = match command {
        Command::List => {
            return cx.show(&cx.get::<Vec<_>>("/api/v1/approvals?limit=10000").await?, |all| {
                list(all)
            });
        }
        Command::Approve { id } => (id, "approve", "Approved"),
        Command::Deny { id } => (id, "deny", "Denied"),
    };
    let decided: ApprovalView = cx.post(&format!("/api/v1/approvals/{id}/{verb}"), &()).await?;
    cx.show(&decided, |_| format!("{done} {id}."))
}

/// Each question is shown whole, since somebody decides on it.
fn list(approvals: &[ApprovalView]) -> String {
    if approvals.is_empty() {
        return "Nothing waits for approval.".into();
    }
    let entry = |it: &ApprovalView| {
        format!(
            "{} {} asks: {}",
            it.id,
            it.agent_id,
            it.question.replace('\n', "\n    ")
        )
    };
    joined(approvals.iter().map(entry), "\n")
}
