//! `task_report`: the worker contract.

use async_trait::async_trait;
use indexmap::IndexSet;
use serde_json::{Value, json};

use super::{Args, Offer, Outcome, Scope, Tool, Unlisted, handover::pin};
use crate::{
    domain::{Action, Report, ToolOutput, Verdict, check_depth, split_media},
    prompts::page,
};

pub struct TaskReport;
super::register!(TaskReport, "task_report", order: 30, groups: []);

#[async_trait]
impl Tool for TaskReport {
    fn name(&self) -> &str {
        "task_report"
    }

    fn offer(&self, scope: &Scope) -> Result<Offer, String> {
        if !scope.reports {
            return Err(page!("tools/refusals").part("nothing to report").into());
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
        Ok(Offer::from_page(
            page!("tools/task_report"),
            properties,
            &["status", "summary"],
        ))
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[
            ("files", Unlisted::Means("artifacts")),
            ("result", Unlisted::Means("summary")),
        ])
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        Ok(ToolOutput::Action(
            read(scope, &args).await.map_or_else(Action::BadReport, Action::Report),
        ))
    }
}

/// Figures are asked for as text, which is cheaper to describe. Those that come as JSON stay data for workflows.
fn as_data(stats: &Value) -> Value {
    let parsed = stats.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    let is_data = |data: &Value| check_depth("stats", std::iter::once(data)).is_ok();
    parsed.filter(is_data).unwrap_or_else(|| stats.clone())
}

async fn read(scope: &Scope, args: &Args) -> Result<Report, String> {
    let status = args.text("status")?;
    let status = Report::STATUSES
        .into_iter()
        .find(|known| known.as_str() == status.trim());
    let status = status.ok_or(page!("tools/refusals").part("bad status"))?;
    let verdict = args
        .optional("verdict")?
        .map(|verdict| serde_json::from_value(verdict.trim().into()));
    let (summary, named) = split_media(&args.text("summary")?);
    let paths = IndexSet::<String>::from_iter(args.list("artifacts").into_iter().chain(named.unwrap_or_default()));
    Ok(Report {
        evidence: args.list("evidence"),
        stats: args.get("stats").filter(|stats| *stats != "").map(as_data),
        anomalies: args.list("anomalies"),
        missing: args.list("missing"),
        verdict: verdict
            .transpose()
            .map_err(|_| page!("tools/refusals").part("bad verdict"))?,
        artifacts: pin(scope, Vec::from_iter(paths)).await?,
        ..Report::new(status, summary)
    })
}
