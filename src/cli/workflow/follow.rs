//! Waiting for a run, and printing where it has got to.

use serde_json::{Value, json};

use crate::{
    cli::{Context, Failure, Result, artifacts, client::Client, host::Signals, output, table::word},
    domain::{StepState, TaskId, TaskState, text},
    gateway::{run_views::StepView, runs::Progress},
};

/// A signal cancels the run, as it would end a script.
pub async fn follow(cx: &Context, api: &Client, run: TaskId, verbose: bool) -> Result {
    let (mut signals, mut after) = (Signals::listen()?, verbose.then_some(0));
    loop {
        let path = format!(
            "/api/v1/runs/{run}/progress{}",
            after.map(|seq| format!("?after={seq}")).unwrap_or_default()
        );
        let progress: Progress = tokio::select! {
            progress = api.get(&path) => progress?,
            () = signals.next() => {
                api.post::<Value>(&format!("/api/v1/tasks/{run}/cancel"), &json!({})).await?;
                return Err(Failure::failed(format!("interrupted, so {run} is cancelled")));
            }
        };
        progress.steps.iter().map(trace).for_each(output::note);
        if progress.rests {
            if cx.json {
                return print_envelope(progress);
            }
            let files = artifacts::locate(api, &cx.home(), &progress.run.artifacts)
                .await
                .unwrap_or_default();
            files.iter().for_each(|file| output::note(format_args!("file: {file}")));
            return print(progress, verbose);
        }
        after = after.map(|_| progress.seq);
    }
}

pub fn trace(step: &StepView) -> String {
    let awaited = step
        .approval_id
        .map(|id| id.to_string())
        .or(step.task_id.map(|id| id.to_string()));
    let awaited = awaited
        .filter(|_| step.state == StepState::Waiting)
        .map(|id| format!(" for {id}"));
    let detail = text::one_line(
        step.stdout
            .as_ref()
            .filter(|_| step.reason.is_empty())
            .unwrap_or(&step.reason),
        400,
    );
    let colon = if detail.is_empty() { "" } else { ": " };
    format!(
        "[{}] {}{}{colon}{detail}",
        step.key,
        word(&step.state),
        awaited.unwrap_or_default()
    )
}

fn print(Progress { run, .. }: Progress, verbose: bool) -> Result {
    let traced = |remark: &&String| {
        verbose
            && ["skipped ", "retried ", "failed "]
                .iter()
                .any(|it| remark.starts_with(it))
    };
    run.remarks
        .iter()
        .filter(|remark| !traced(remark))
        .for_each(output::note);
    let summary = run.summary.unwrap_or_default();
    match run.state {
        TaskState::Completed if summary.is_empty() => Ok(()),
        TaskState::Completed => output::say(summary),
        state if state.is_open() => {
            let questions = run
                .waits_for
                .iter()
                .filter_map(|wait| wait.approval_id.zip(wait.question.as_ref()));
            let mut lines = questions.map(|(id, gate)| {
                let how = gate.response_schema.as_ref().map_or("--approve yes|no".into(), |it| {
                    format!("--response-json JSON\nSchema: {it}")
                });
                let preview = gate
                    .preview
                    .as_ref()
                    .map(|preview| format!("\n{preview}"))
                    .unwrap_or_default();
                format!(
                    "{} waits: {}{preview}\nAnswer with: clawcrew workflow resume {id} {how}",
                    run.id, gate.prompt
                )
            });
            lines.try_for_each(output::say)
        }
        _ => Err(Failure::failed(format!("{} {}: {summary}", run.id, run.state))),
    }
}

/// Lobster's envelope, with the run's id and remarks besides.
fn print_envelope(
    Progress {
        run,
        output: items,
        cost,
        ..
    }: Progress,
) -> Result {
    let mut envelope = json!({
        "protocolVersion": 1, "ok": true, "status": "ok", "output": items, "requiresApproval": null, "requiresInput": null,
        "runId": run.id, "remarks": run.remarks,
    });
    if !cost.is_null() {
        envelope["_meta"] = json!({"cost": cost});
    }
    if let Some((id, gate)) = run
        .waits_for
        .into_iter()
        .find_map(|wait| wait.approval_id.zip(wait.question))
    {
        let (kind, field) = if gate.response_schema.is_some() {
            ("input", "requiresInput")
        } else {
            ("approval", "requiresApproval")
        };
        let mut request = json!(gate);
        (request["type"], request["resumeToken"], request["approvalId"]) =
            (format!("{kind}_request").into(), json!(id), json!(id));
        (envelope["status"], envelope[field]) = (format!("needs_{kind}").into(), request);
    } else if run.state == TaskState::Cancelled {
        envelope["status"] = "cancelled".into();
    } else if run.state != TaskState::Completed {
        (envelope["ok"], envelope["status"]) = (false.into(), "error".into());
        envelope["error"] = json!({"type": "runtime_error", "message": run.summary});
        return output::json(&envelope).and(Err(Failure::Quiet(1)));
    }
    output::json(&envelope)
}
