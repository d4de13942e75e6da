//! Waiting for a person: approvals and input.

use serde_json::{Value, json};

use super::{Flow, Halt, context::RunContext, log};
use crate::{
    domain::*,
    ledger,
    notices::RunNotice,
    store::tables::{GATES, QUESTIONS},
    workflow::{
        file::{ApprovalSpec, Step, Work},
        lang::reference::{Scope, plain},
    },
};

const PREVIEW: usize = 2000;

/// Asks once, and unwinds until there is a decision.
async fn ask(cx: &RunContext<'_>, key: &str, gate: impl FnOnce() -> Gate) -> Flow<(QuestionId, Decision)> {
    let Some(id) = cx.log.entry(key).and_then(|entry| entry.approval) else {
        let gate = gate();
        let ask = move |txn: &mut crate::ledger::Txn, token: &Token, entry: &mut StepEntry| {
            entry.reason = gate.prompt.clone();
            ledger::questions::gates::open_gate(txn, token, gate).map(|id| entry.approval = Some(id))
        };
        log::commit(cx, StepEntry::new(key, StepState::Waiting), ask).await?;
        return Err(Halt::Wait);
    };
    let decision = QUESTIONS.need(cx.store(), &id)?.decision.ok_or(Halt::Wait)?;
    if cx.log.entry(key).is_some_and(|entry| entry.state.is_open()) {
        let reason = format!(
            "{} by {}",
            if decision.approved { "approved" } else { "denied" },
            decision.by
        );
        cx.log.note(StepEntry {
            approval: Some(id),
            reason,
            ..StepEntry::new(key, StepState::Completed)
        });
    }
    Ok((id, decision))
}

/// Asks what the workflow itself asks. A no ends the run.
pub(super) async fn approval(
    cx: &RunContext<'_>,
    key: &str,
    gate: impl FnOnce() -> Gate,
) -> Flow<(QuestionId, Decision)> {
    match ask(cx, key, gate).await? {
        (id, decision) if decision.approved => Ok((id, decision)),
        (id, decision) => Err(Halt::End(
            TaskState::Cancelled,
            cx.word(RunNotice::Denied {
                by: decision.by,
                id: id.to_string(),
            }),
        )),
    }
}

pub(super) async fn input(cx: &RunContext<'_>, key: &str, gate: Gate) -> Flow<Value> {
    let (id, _) = approval(cx, key, || gate).await?;
    Ok(GATES.need(cx.store(), &id)?.response)
}

/// Asks what the runtime must ask before it goes on. A no fails the step.
pub(super) async fn permission(cx: &RunContext<'_>, key: &str, prompt: String) -> Flow<()> {
    match ask(cx, key, || Gate {
        prompt: prompt.clone(),
        ..Gate::default()
    })
    .await?
    {
        (_, decision) if decision.approved => Ok(()),
        (_, decision) => Err(cx
            .word(RunNotice::SaidNo {
                by: decision.by,
                question: prompt,
            })
            .into()),
    }
}

/// Holds a completed step's result until its `approval`, if it has one, is given.
pub(super) async fn hold_for_approval(
    cx: &RunContext<'_>,
    step: &Step,
    key: &str,
    mut result: Value,
    scope: &Scope,
) -> Flow<Value> {
    let Some(spec) = &step.approval else { return Ok(result) };
    let gate = || approval_gate(cx, step, spec, &result, scope);
    let (id, decision) = approval(cx, &format!("{key}#approval"), gate).await?;
    result["approved"] = true.into();
    result["approvedBy"] = decision.by.into();
    if let Some(initiator) = GATES.need(cx.store(), &id)?.initiated_by {
        result["initiatedBy"] = initiator.into();
    }
    Ok(result)
}

/// What a step's `approval` asks.
fn approval_gate(cx: &RunContext<'_>, step: &Step, spec: &ApprovalSpec, result: &Value, scope: &Scope) -> Gate {
    let printed = printed_question(step, spec, result);
    let filled = |text: &Option<String>| text.as_ref().map(|text| scope.fill(text));
    let prompt = printed_text(printed, &["prompt"]).or_else(|| filled(&spec.prompt));
    let (items, preview) = match printed {
        Some(it) => (it["items"].as_array().cloned(), printed_text(printed, &["preview"])),
        None => (
            spec.items.clone().or_else(|| own_items(result)),
            filled(&spec.preview).or_else(|| own_preview(result)),
        ),
    };
    Gate {
        prompt: prompt.unwrap_or_else(|| cx.word(RunNotice::ApproveStep { step: step.id.clone() })),
        items: items.unwrap_or_default(),
        preview: preview.map(|preview| text::head(&preview, PREVIEW).into()),
        ..approvers(cx, spec, printed, scope)
    }
}

/// A gate that says only who may approve. The file goes before what a command printed, and that before a variable.
fn approvers(cx: &RunContext<'_>, spec: &ApprovalSpec, printed: Option<&Value>, scope: &Scope) -> Gate {
    let variable = |name: &str| cx.variable(&format!("LOBSTER_APPROVAL_{name}"));
    let person = |in_file: &Option<String>, fields: [&str; 2], name: &str| {
        let in_file = in_file.as_ref().map(|text| scope.fill(text));
        in_file
            .or_else(|| printed_text(printed, &fields))
            .or_else(|| variable(name).map(String::from))
    };
    let flagged = |it: &Value| it["requireDifferentApprover"] == true || it["require_different_approver"] == true;
    let different = spec.different_approver
        || printed.is_some_and(flagged)
        || matches!(variable("REQUIRE_DIFFERENT_APPROVER"), Some("1" | "true" | "yes" | "y"));
    let initiator = person(&spec.initiated_by, ["initiated_by", "initiatedBy"], "INITIATED_BY");
    Gate {
        initiated_by: initiator.or_else(|| different.then(|| cx.origin.sender.id.clone())),
        required_approver: person(
            &spec.required_approver,
            ["required_approver", "requiredApprover"],
            "REQUIRED_APPROVER",
        ),
        entitles_approver: spec.required_approver.is_some(),
        require_different_approver: different,
        ..Gate::default()
    }
}

/// A command may word the question itself. What only passes through the step, or an agent wrote, does not replace the
/// file's question.
fn printed_question<'r>(step: &Step, spec: &ApprovalSpec, result: &'r Value) -> Option<&'r Value> {
    if spec.prompt.is_some() && !matches!(step.work, Work::Shell(_) | Work::Pipeline(_)) {
        return None;
    }
    let places = [&result["json"]["requiresApproval"], &result["json"]];
    places.into_iter().find(|it| it["prompt"].is_string())
}

fn printed_text(printed: Option<&Value>, names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| printed?[*name].as_str()).map(String::from)
}

fn own_items(result: &Value) -> Option<Vec<Value>> {
    let json = result.get("json")?;
    Some(super::output(Some(&json!({"json": json}))))
}

fn own_preview(result: &Value) -> Option<String> {
    Some(plain(&result["stdout"]).trim().to_string()).filter(|shown| !shown.is_empty())
}
