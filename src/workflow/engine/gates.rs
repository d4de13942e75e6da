//! Waiting for a person: approvals and input.

use serde_json::{Value, json};

use super::{Flow, Halt, host::RunContext};
use crate::{
    domain::*,
    ledger,
    store::tables::{GATES, QUESTIONS},
    workflow::{
        file::{Step, Work},
        lang::reference::{Scope, plain},
    },
};

const PREVIEW: usize = 2000;

impl RunContext<'_> {
    /// Asks once, and unwinds until there is a decision.
    async fn ask(&self, key: &str, gate: impl FnOnce() -> Gate) -> Flow<(QuestionId, Decision)> {
        let Some(id) = self.entry(key).and_then(|entry| entry.approval) else {
            let gate = gate();
            let ask = move |txn: &mut crate::ledger::Txn, token: &Token, entry: &mut StepEntry| {
                entry.reason = gate.prompt.clone();
                ledger::questions::gates::open_gate(txn, token, gate).map(|id| entry.approval = Some(id))
            };
            self.commit(StepEntry::new(key, StepState::Waiting), ask).await?;
            return Err(Halt::Wait);
        };
        let decision = QUESTIONS.need(self.store(), &id)?.decision.ok_or(Halt::Wait)?;
        if self.entry(key).is_some_and(|entry| entry.state.is_open()) {
            let reason = format!(
                "{} by {}",
                if decision.approved { "approved" } else { "denied" },
                decision.by
            );
            self.note(StepEntry {
                approval: Some(id),
                reason,
                ..StepEntry::new(key, StepState::Completed)
            });
        }
        Ok((id, decision))
    }

    /// Asks what the workflow itself asks. A no ends the run.
    pub(super) async fn approval(&self, key: &str, gate: impl FnOnce() -> Gate) -> Flow<(QuestionId, Decision)> {
        match self.ask(key, gate).await? {
            (id, decision) if decision.approved => Ok((id, decision)),
            (id, decision) => Err(Halt::End(TaskState::Cancelled, format!("{} denied {id}", decision.by))),
        }
    }

    pub(super) async fn input(&self, key: &str, gate: Gate) -> Flow<Value> {
        let (id, _) = self.approval(key, || gate).await?;
        Ok(GATES.need(self.store(), &id)?.response)
    }

    /// Asks what the runtime must ask before it goes on. A no fails the step.
    pub(super) async fn permission(&self, key: &str, prompt: String) -> Flow<()> {
        match self
            .ask(key, || Gate {
                prompt: prompt.clone(),
                ..Gate::default()
            })
            .await?
        {
            (_, decision) if decision.approved => Ok(()),
            (_, decision) => Err(format!("{} said no to: {prompt}", decision.by).into()),
        }
    }

    /// Holds a completed step's result until its `approval`, if it has one, is given.
    pub(super) async fn gate(&self, step: &Step, key: &str, mut result: Value, scope: &Scope) -> Flow<Value> {
        let Some(spec) = &step.approval else { return Ok(result) };
        let gate = || {
            // A command may word the question itself.
            let printed = [&result["json"]["requiresApproval"], &result["json"]]
                .into_iter()
                .find(|it| it["prompt"].is_string());
            // What only passes through the step, or an agent wrote, does not replace the file's question.
            let printed =
                printed.filter(|_| spec.prompt.is_none() || matches!(step.work, Work::Shell(_) | Work::Pipeline(_)));
            let text = |field: &str| printed.and_then(|printed| printed[field].as_str()).map(String::from);
            let variable = |name: &str| self.variable(&format!("LOBSTER_APPROVAL_{name}")).map(String::from);
            let filled = |text: &Option<String>| text.as_ref().map(|text| scope.fill(text));
            let shown = Some(plain(&result["stdout"]).trim().to_string()).filter(|shown| !shown.is_empty());
            let (items, preview) = match printed {
                Some(printed) => (printed["items"].as_array().cloned(), text("preview")),
                None => {
                    let own = || {
                        result
                            .get("json")
                            .map(|json| super::output(Some(&json!({"json": json}))))
                    };
                    (spec.items.clone().or_else(own), filled(&spec.preview).or(shown))
                }
            };
            let either = |snake: &str, camel: &str| text(snake).or_else(|| text(camel));
            let flagged =
                |it: &Value| it["requireDifferentApprover"] == true || it["require_different_approver"] == true;
            let different = spec.different_approver
                || printed.is_some_and(flagged)
                || variable("REQUIRE_DIFFERENT_APPROVER")
                    .is_some_and(|flag| ["1", "true", "yes", "y"].contains(&&*flag));
            // What the file says of who may approve goes before what a command printed.
            let initiator = filled(&spec.initiated_by).or_else(|| either("initiated_by", "initiatedBy"));
            let approver = filled(&spec.required_approver).or_else(|| either("required_approver", "requiredApprover"));
            let sender = different.then(|| self.origin.sender.id.clone());
            Gate {
                prompt: text("prompt")
                    .or(filled(&spec.prompt))
                    .unwrap_or_else(|| format!("Approve {}?", step.id)),
                items: items.unwrap_or_default(),
                preview: preview.map(|preview| text::head(&preview, PREVIEW).into()),
                initiated_by: initiator.or_else(|| variable("INITIATED_BY")).or(sender),
                required_approver: approver.or_else(|| variable("REQUIRED_APPROVER")),
                entitles_approver: spec.required_approver.is_some(),
                require_different_approver: different,
                ..Gate::default()
            }
        };
        let (id, decision) = self.approval(&format!("{key}#approval"), gate).await?;
        (result["approved"], result["approvedBy"]) = (true.into(), decision.by.into());
        if let Some(initiator) = GATES.need(self.store(), &id)?.initiated_by {
            result["initiatedBy"] = initiator.into();
        }
        Ok(result)
    }
}
