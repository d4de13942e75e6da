//! A model step: fit the request into the window, pay for it, call, and try again or elsewhere if that fails.

use std::time::{Duration, Instant};

use super::{
    Runner, Stop,
    gallery::Gallery,
    prompt::{self, View},
};
use crate::{
    adapters::model::{self, Attempts, Fault, HEALTH, Message, ModelError, Prompt},
    config::Model,
    domain::*,
    ledger::{Command, Estimate},
    notices::RequestNotice,
    prompts::{Page, page},
    tools::Toolbox,
};

pub(super) const WORDS: Page = page!("recovery");
/// What a reply is expected to take, when budget is set aside for it.
const EXPECTED_OUTPUT: u64 = 256;
/// How often a request is made smaller after a provider has called it too long.
const SHRINKS: u32 = 4;
/// A chat is told of a wait this long before another attempt.
const NOTICEABLE: Duration = Duration::from_secs(10);
const REHEARSAL_ROOM: u64 = 100_000;

/// A reply, and the price of the model that gave it.
pub(super) type Answered = (Reply, Option<Price>);

impl Runner<'_> {
    /// Gets the model's next reply and journals it. Gives the turn if it goes on.
    pub(super) async fn think(&mut self, toolbox: &Toolbox, system: &str) -> Result<Option<Turn>, Stop> {
        let (reply, price) = if self.scope.origin.rehearsal {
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
        // The chat may have been shown its text, which stays only if it is the answer or the start of it.
        let was_shown = !reply.text.is_empty() && reply.flaw != Some(Flaw::CutText);
        let is_beside_calls = !reply.calls.is_empty();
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

    /// Calls the models until one replies or `attempts` gives up, with the last error.
    pub(super) async fn attempt(
        &mut self,
        toolbox: &Toolbox,
        system: &str,
        attempts: &mut Attempts,
    ) -> Result<Result<Answered, ModelError>, Stop> {
        // The size of the last request that a provider called too long, and what it said.
        let mut overflow: Option<(u64, ModelError)> = None;
        let mut shrinks = 0;
        loop {
            let model = attempts.model().clone();
            let too_long = overflow.as_ref().filter(|(_, error)| error.model == model.name);
            let room = too_long
                .map_or(u64::MAX, |(size, _)| size * 2 / 3)
                .min(prompt::room(&self.scope.config, &model));
            let gallery = self.gallery(&model, room).await?;
            let zone = self.scope.config.timezone.clone();
            let view = View::new(Some(&model), room, &gallery, toolbox, &zone);
            let permit = self.model_permit(&model).await?;
            let mut prompt = self.prompt(toolbox, system, view)?;
            let mut size = prompt.estimate_tokens();
            let mut outcome = Ok(());
            if size > room && (too_long.is_some() || self.scope.config.compaction.enabled) {
                outcome = self.compact(&model, view, size).await?;
                prompt = self.prompt(toolbox, system, view)?;
                size = prompt.estimate_tokens();
            }
            let (error, sent) = match (outcome, too_long) {
                (Err(error), _) => (error, true),
                // It would only be refused again.
                (Ok(()), Some((refused, error))) if size >= *refused => (error.clone(), false),
                (Ok(()), _) => match self.call(&model, &prompt, size, self.job.task.is_none()).await? {
                    Ok(reply) => {
                        let price = model.price(reply.usage.input);
                        return Ok(Ok((reply, price)));
                    }
                    Err(error) => (error, true),
                },
            };
            drop(permit);
            if error.is_overflow() && sent && shrinks < SHRINKS {
                shrinks += 1;
                overflow = Some((size.min(room.saturating_mul(3) / 2), error));
                continue;
            }
            if self.withdraw_pictures(&model, &gallery, &error).await? {
                continue;
            }
            let wait = attempts.after(&error);
            if wait.is_none() || attempts.model().name != model.name {
                HEALTH.failed(&model, &error, Instant::now());
            }
            let Some(wait) = wait else {
                return Ok(Err(error));
            };
            let noticeable = wait >= NOTICEABLE || matches!(error.fault, Fault::Silent(_) | Fault::Slow(_));
            if noticeable && self.awaited().is_none() {
                let why = RequestNotice::TryingNext {
                    error: Notice::verbatim(&error),
                    model: attempts.model().name.clone(),
                };
                self.write(Command::AnnounceDelay(why.into())).await?;
            }
            self.machine.drain.run_until_cancelled(tokio::time::sleep(wait)).await;
        }
    }

    fn prompt(&self, toolbox: &Toolbox, system: &str, view: View<'_>) -> Result<Prompt, Stop> {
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
        if outcome.is_ok() {
            HEALTH.answered(model);
        }
        if let Err(error) = &outcome {
            self.port.stream(None);
            // An outage must not use up a budget that the work needs once it is over.
            let used = if error.outage().is_some() && (!error.may_have_cost() || self.awaited().is_some()) {
                Spend::default()
            } else if error.may_have_cost() {
                model.spend(Usage {
                    output: error.output.max(EXPECTED_OUTPUT),
                    ..usage
                })
            } else {
                Spend {
                    calls: 1,
                    ..Spend::default()
                }
            };
            let text = error.to_string();
            tracing::warn!("a model call failed: {text}");
            self.write(Command::CallFailed { error: text, used }).await?;
        }
        Ok(outcome)
    }

    pub(super) async fn reserve(&self, estimate: Estimate) -> Result<(), Stop> {
        self.write(Command::Reserve(estimate)).await
    }
}
