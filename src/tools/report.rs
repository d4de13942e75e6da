//! `task_report`: the worker contract.

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Scope, Tool, handover::pin};
use crate::domain::{Action, Report, ToolOutput, Verdict};

pub struct TaskReport;

#[async_trait]
impl Tool for TaskReport {
    fn name(&self) -> &str {
        "task_report"
    }

    fn offer(&self, scope: &Scope) -> Result<Offer, String> {
        if !scope.reports {
            return Err("You have no task to report on: answer in plain text.".into());
        }
        let list = json!({"type": "array", "items": {"type": "string"}});
        let properties = json!({
            "status": {"type": "string", "enum": Report::STATUSES},
            "summary": {"type": "string"},
            "artifacts": list,
            "evidence": list,
            "stats": {"type": "string"},
            "anomalies": list,
            "missing": list,
            "verdict": {"type": "string", "enum": [Verdict::Approved, Verdict::Rejected]},
        });
        let description = "End your task. summary: the result itself; artifacts: paths of files you made; missing: \
                           what you need; verdict: for reviews. Not your job: out_of_scope.";
        Ok(Offer::new(description, properties, &["status", "summary"]))
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        Ok(ToolOutput::Action(read(scope, &args).await.map_or_else(Action::BadReport, Action::Report)))
    }
}

async fn read(scope: &Scope, args: &Args) -> Result<Report, String> {
    let status = args.text("status")?;
    let status = Report::STATUSES.into_iter().find(|known| known.as_str() == status.trim());
    let status = status.ok_or("`status` must be completed, needs_input, out_of_scope or failed.")?;
    let verdict = args.optional("verdict")?.map(|verdict| serde_json::from_value(verdict.trim().into()));
    Ok(Report {
        evidence: args.list("evidence"),
        stats: args.get("stats").filter(|stats| *stats != "").cloned(),
        anomalies: args.list("anomalies"),
        missing: args.list("missing"),
        verdict: verdict.transpose().map_err(|_| "`verdict` must be approved or rejected.")?,
        artifacts: pin(scope, args.list("artifacts")).await?,
        ..Report::new(status, args.text("summary")?)
    })
}
