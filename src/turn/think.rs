//! A model step: get a reply, pay for each call that it takes, and journal it.
//!
//! `outages` decides what a failure of all models means, and `attempt` makes the requests.

use super::{
    Runner, Stop,
    gallery::Gallery,
    prompt::{self, View},
};
use crate::{
    adapters::model::{self, HEALTH, Message, ModelError, Prompt},
    config::Model,
    domain::*,
    ledger::{Command, Estimate},
    prompts::{Page, page},
    tools::Toolbox,
};

pub(super) const WORDS: Page = page!("recovery");
/// What a reply is expected to take, when budget is set aside for it.
const EXPECTED_OUTPUT: u64 = 256;
const REHEARSAL_ROOM: u64 = 100_000;

/// A reply, and the price of the model that gave it.
pub(super) type Answered = (Reply, Option<Price>);

impl Runner<'_> {
    /// Gets the model's next reply and journals it. Gives the turn if it goes on.
    pub(super) async fn think(&mut self, toolbox: &Toolbox, system: &str) -> Result<Option<Turn>, Stop> {
        let (reply, price) = if !self.scope.origin.uses_services() {
            (self.rehearse(toolbox, system).await?, Some(Price::default()))
        } else {
            self.summarise_if_due(toolbox).await?;
            self.consult(toolbox, system).await?
        };
        tracing::debug!(
            model = reply.model,
            input = reply.usage.input,
            calls = reply.calls.len(),
            "the model replied"
        );
        self.record(reply, price).await
    }

    /// The chat may have been shown the reply's text. That stays only if it is the answer, or the start of it.
    async fn record(&self, reply: Reply, price: Option<Price>) -> Result<Option<Turn>, Stop> {
        let was_shown = !reply.text.is_empty() && reply.flaw != Some(Flaw::CutText);
        let is_beside_calls = !reply.calls.is_empty();
        // A report beside it may end the request, after which nothing can be withdrawn.
        if was_shown && is_beside_calls {
            self.port.stream(None);
        }
        let reply = self.with_files(reply).await;
        let turn = self.port.apply(vec![Command::Record { reply, price }]).await?;
        if was_shown && !is_beside_calls && turn.is_some() {
            self.port.stream(None);
        }
        Ok(turn)
    }

    pub(super) fn recovery(&self) -> Option<&Recovery> {
        self.session.turn.as_ref().map(|turn| &turn.recovery)
    }

    /// Pins the files that a sound reply names, also in the pieces that it continues.
    async fn with_files(&self, reply: Reply) -> Reply {
        match self.recovery().filter(|recovery| !recovery.begun.is_empty()) {
            _ if reply.flaw.is_some() => reply,
            None => self.with_media(reply).await,
            Some(recovery) => {
                let text = recovery.joined(&reply.text);
                let whole = self.with_media(Reply { text, ..reply }).await;
                Reply {
                    text: reply.text,
                    ..whole
                }
            }
        }
    }

    /// The tail, and the call to wrap up if a limit is near.
    fn tail_with_warning(&self) -> Result<Option<String>, Stop> {
        let tail = self.tail()?;
        let limit = match self.recovery().and_then(|recovery| recovery.near) {
            None | Some(Limit::Length) => return Ok(tail),
            Some(Limit::Steps) => "step",
            Some(Limit::Time) => "time",
            Some(Limit::Budget) => "budget",
        };
        let part = if self.job.task.is_some() {
            "wrap up a task"
        } else {
            "wrap up an answer"
        };
        let warning = WORDS.fill(part, &[("limit", &limit)]);
        Ok(Some(Vec::from_iter(tail.into_iter().chain([warning])).join("\n")))
    }

    async fn rehearse(&self, toolbox: &Toolbox, system: &str) -> Result<Reply, Stop> {
        let _permit = self.permit(self.machine.model_permits).await?;
        let spend = Spend::of_call(Usage::default(), Some(Price::default()));
        self.reserve(Estimate {
            model: model::REHEARSAL_MODEL.into(),
            spend,
        })
        .await?;
        let view = View {
            room: REHEARSAL_ROOM,
            gallery: &Gallery::default(),
            can_read: false,
            can_write: false,
            signs_history: false,
            zone: None,
        };
        Ok(model::rehearse(
            &self.scope.agent.id,
            &self.prompt(toolbox, system, view)?,
        ))
    }

    pub(super) fn prompt(&self, toolbox: &Toolbox, system: &str, view: View<'_>) -> Result<Prompt, Stop> {
        let messages = Vec::from_iter(self.messages(view).into_iter().map(|(_, message)| message));
        Ok(Prompt {
            system: system.into(),
            tools: prompt::tools(toolbox, &messages),
            messages,
            tail: self.tail_with_warning()?,
        })
    }

    pub(super) fn messages(&self, view: View<'_>) -> Vec<(u64, Message)> {
        view.messages(&self.session, &self.entries, self.dropped_opening.as_ref())
    }

    /// One attempt of `size` tokens, charged to the budgets before it goes out.
    pub(super) async fn call(
        &self,
        model: &Model,
        prompt: &Prompt,
        size: u64,
        shown: bool,
    ) -> Result<Result<Reply, ModelError>, Stop> {
        let usage = Usage {
            input: size,
            output: EXPECTED_OUTPUT,
            ..Usage::default()
        };
        self.reserve(Estimate {
            model: model.name.clone(),
            spend: model.spend(usage),
        })
        .await?;
        let mut on_text = |text: &str| {
            if shown {
                self.port.stream(Some(text));
            }
        };
        let outcome = model::call(model, prompt, &mut on_text).await;
        match &outcome {
            Ok(_) => HEALTH.answered(model),
            Err(error) => self.charge_failure(model, usage, error).await?,
        }
        Ok(outcome)
    }

    /// Corrects what was set aside for a call, which was `expected`, to what its failure may have cost.
    async fn charge_failure(&self, model: &Model, expected: Usage, error: &ModelError) -> Result<(), Stop> {
        self.port.stream(None);
        // An outage must not use up a budget that the work needs once it is over.
        let used = if error.outage().is_some() && (!error.may_have_cost() || self.awaited().is_some()) {
            Spend::default()
        } else if error.may_have_cost() {
            let output = error.output.max(expected.output);
            model.spend(Usage { output, ..expected })
        } else {
            Spend {
                calls: 1,
                ..Spend::default()
            }
        };
        let error = error.to_string();
        tracing::warn!("a model call failed: {error}");
        self.write(Command::CallFailed { error, used }).await
    }

    pub(super) async fn reserve(&self, estimate: Estimate) -> Result<(), Stop> {
        self.write(Command::Reserve(estimate)).await
    }
}
