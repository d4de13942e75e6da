//! Getting one reply: fit the request into a model's window, call it, and try again or elsewhere if that fails.

use std::time::{Duration, Instant};

use super::{
    Runner, Stop,
    prompt::{self, View},
    think::Answered,
};
use crate::{
    adapters::model::{Attempts, Fault, HEALTH, ModelError, Prompt, refused_tools},
    config::Model,
    domain::*,
    ledger::Command,
    notices::RequestNotice,
    tools::Toolbox,
};

/// How often a request is made smaller after a provider has called it too long.
const SHRINKS: usize = 4;
/// A chat is told of a wait this long before another attempt.
const NOTICEABLE: Duration = Duration::from_secs(10);

/// A request that failed, and its size in tokens.
struct Failed {
    size: u64,
    error: ModelError,
}

impl Runner<'_> {
    /// Calls the models until one replies or `attempts` gives up, with the last error.
    pub(super) async fn attempt(
        &mut self,
        toolbox: &Toolbox,
        system: &str,
        attempts: &mut Attempts,
    ) -> Result<Result<Answered, ModelError>, Stop> {
        loop {
            let model = attempts.model().clone();
            let error = match self.try_model(&model, toolbox, system).await? {
                Ok(reply) => {
                    let price = model.price(reply.usage.input);
                    return Ok(Ok((reply, price)));
                }
                Err(error) => error,
            };
            let wait = attempts.after(&error);
            if wait.is_none() || attempts.model().name != model.name {
                HEALTH.failed(&model, &error, Instant::now());
            }
            let Some(wait) = wait else {
                return Ok(Err(error));
            };
            self.wait_to_retry(wait, &error, attempts.model()).await?;
        }
    }

    /// Asks one model. While its provider minds the request's size or its pictures, it gets one with less.
    async fn try_model(
        &mut self,
        model: &Model,
        toolbox: &Toolbox,
        system: &str,
    ) -> Result<Result<Reply, ModelError>, Stop> {
        let zone = self.scope.config.timezone.clone();
        let usual_room = prompt::room(&self.scope.config, model);
        let mut too_long: Vec<Failed> = Vec::new();
        loop {
            let room = too_long
                .last()
                .map_or(usual_room, |last| usual_room.min(last.size * 2 / 3));
            let gallery = self.gallery(model, room).await?;
            let view = View::new(Some(model), room, &gallery, toolbox, &zone);
            let failed = match self.send(model, toolbox, system, view, too_long.last()).await? {
                Ok(reply) => return Ok(Ok(reply)),
                Err(failed) => failed,
            };
            let has_shrunk = too_long.last().is_none_or(|last| failed.size < last.size);
            if failed.error.is_overflow() && has_shrunk && too_long.len() < SHRINKS {
                too_long.push(Failed {
                    size: failed.size.min(room.saturating_mul(3) / 2),
                    ..failed
                });
            } else if !self.withdraw_pictures(model, &gallery, &failed.error).await? {
                return Ok(Err(failed.error));
            }
        }
    }

    /// Makes one request, compacting the session first if it does not fit. `too_long` is the last one that did not.
    async fn send(
        &mut self,
        model: &Model,
        toolbox: &Toolbox,
        system: &str,
        view: View<'_>,
        too_long: Option<&Failed>,
    ) -> Result<Result<Reply, Failed>, Stop> {
        let _permit = self.model_permit(model).await?;
        let mut prompt = self.prompt(toolbox, system, view)?;
        let mut size = prompt.estimate_tokens();
        if size > view.room && (too_long.is_some() || self.scope.config.compaction.enabled) {
            if let Err(error) = self.compact(model, view, size).await? {
                // The request for a summary fills the room, so less room makes it smaller.
                let size = size.min(view.room);
                return Ok(Err(Failed { size, error }));
            }
            prompt = self.prompt(toolbox, system, view)?;
            size = prompt.estimate_tokens();
        }
        let outcome = match too_long {
            // It would only be refused again.
            Some(last) if size >= last.size => Err(last.error.clone()),
            _ => self.call_with_accepted_tools(model, prompt, size).await?,
        };
        Ok(outcome.map_err(|error| Failed { size, error }))
    }

    /// Calls a model without the tools that its provider has refused, and again if it refuses another.
    async fn call_with_accepted_tools(
        &self,
        model: &Model,
        mut prompt: Prompt,
        size: u64,
    ) -> Result<Result<Reply, ModelError>, Stop> {
        let mut suspects = Vec::new();
        refused_tools::leave_out(model, &mut prompt, &suspects);
        loop {
            let error = match self.call(model, &prompt, size, self.job.task.is_none()).await? {
                Ok(reply) => {
                    refused_tools::confirm(suspects);
                    return Ok(Ok(reply));
                }
                Err(error) => error,
            };
            let more = refused_tools::suspects(model, &prompt, &error);
            if more.is_empty() {
                return Ok(Err(error));
            }
            refused_tools::leave_out(model, &mut prompt, &more);
            suspects.extend(more);
        }
    }

    async fn wait_to_retry(&self, wait: Duration, error: &ModelError, next: &Model) -> Result<(), Stop> {
        let noticeable = wait >= NOTICEABLE || matches!(error.fault, Fault::Silent(_) | Fault::Slow(_));
        if noticeable && self.awaited().is_none() {
            let why = RequestNotice::TryingNext {
                error: error.notice(),
                model: next.name.clone(),
            };
            self.write(Command::AnnounceDelay(why.into())).await?;
        }
        self.machine.drain.run_until_cancelled(tokio::time::sleep(wait)).await;
        Ok(())
    }
}
