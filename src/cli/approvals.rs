//! `approvals`

use serde_json::{Value, json};

use super::{Context, Result, table::joined};
use crate::{domain::QuestionId, gateway::approvals::ApprovalView};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the approvals and questions that wait
    List,
    /// Let it run
    Approve { id: QuestionId },
    /// Answer an agent's question, or a workflow's that asks for input
    Answer {
        id: QuestionId,
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Refuse it. Its agent is told, and goes on
    Deny { id: QuestionId },
}

pub async fn run(cx: &Context, command: Command) -> Result {
    let (id, verb, done) = match command {
        Command::List => {
            return cx.show(&cx.get::<Vec<_>>("/api/v1/approvals?limit=10000").await?, |all| {
                list(all)
            });
        }
        Command::Answer { id, text } => return answer(cx, id, text.join(" ")).await,
        Command::Approve { id } => (id, "approve", "Approved"),
        Command::Deny { id } => (id, "deny", "Denied"),
    };
    let decided: ApprovalView = cx.post(&format!("/api/v1/approvals/{id}/{verb}"), &()).await?;
    cx.show(&decided, |_| format!("{done} {id}."))
}

async fn answer(cx: &Context, id: QuestionId, text: String) -> Result {
    let body = json!({"text": text});
    let run: Value = cx.post(&format!("/api/v1/approvals/{id}/answer"), &body).await?;
    cx.show(&json!({"id": id, "run": run}), |_| format!("Answered {id}."))
}

/// Each question is shown whole, since somebody decides on it.
fn list(approvals: &[ApprovalView]) -> String {
    if approvals.is_empty() {
        return "Nothing waits for approval.".into();
    }
    let entry = |it: &ApprovalView| {
        let mut lines = vec![format!("{} {} asks: {}", it.id, it.agent_id, it.question)];
        lines.extend(
            (1..)
                .zip(&it.options)
                .map(|(number, option)| format!("{number}. {option}")),
        );
        if it.kind.takes_text() {
            lines.push(format!("Answer with: clawcrew approvals answer {} TEXT", it.id));
        }
        lines.join("\n").replace('\n', "\n    ")
    };
    joined(approvals.iter().map(entry), "\n")
}
