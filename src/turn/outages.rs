//! Getting a reply from an agent's models. When all have failed: telling a provider that is down from a request that it cannot take, and waiting.

use std::sync::Arc;

use super::{Runner, Stop, think::Answered};
use crate::{
    adapters::model::{Attempts, Message, ModelError, Prompt},
    config::Model,
    domain::*,
    ledger::Command,
    notices::{Cause, OutageNotice},
    prompts::page,
    tools::Toolbox,
};

/// A request is given up once its model has answered this many pings and has failed it all the same. After only one,
/// an outage may just have ended.
const PINGS: u32 = 2;

/// Why no model gave a reply.
enum Diagnosis<'a> {
    /// A filter minds something that the request says.
    Content(&'a ModelError),
    /// The request or the config is at fault, or work may not wait.
    Lasting,
    /// The provider would fail any request.
    Outage(&'a ModelError),
    /// It may be the provider or this one request.
    Unclear(&'a Model, &'a ModelError),
}

impl Runner<'_> {
    /// Gets a reply from the agent's models, or has the turn wait for their provider.
    pub(super) async fn consult(&mut self, toolbox: &Toolbox, system: &str) -> Result<Answered, Stop> {
        let models = self.usable_models()?;
        let mut pings = 0;
        // Each failure of the whole request may cost money, so a turn that waits for such a model pings it first.
        if let Some(model) = self.failing_model(&models) {
            if let Some(error) = self.ping(model).await? {
                return self.try_others(&models, &error, toolbox, system).await;
            }
            pings += 1;
        }
        loop {
            let mut attempts = self.attempts(&models);
            let last = match self.attempt(toolbox, system, &mut attempts).await? {
                Ok(reply) => return Ok(reply),
                Err(last) => last,
            };
            match self.diagnose(&attempts, pings) {
                Diagnosis::Content(refusal) => self.leave_out_content(refusal).await?,
                Diagnosis::Lasting => return Err(self.model_failed(last.notice())),
                Diagnosis::Outage(error) => return Err(self.wait_out(error, attempts.last_fallback()).await),
                Diagnosis::Unclear(model, error) => {
                    if let Some(error) = self.ping(model).await? {
                        return Err(self.wait_out(&error, None).await);
                    }
                    pings += 1;
                    if pings == PINGS {
                        let error = error.notice();
                        return Err(self.model_failed(Cause::OnlyThisRequest { error }.into()));
                    }
                }
            }
        }
    }

    /// `pings` is how many the models have answered in this step.
    fn diagnose<'a>(&self, attempts: &'a Attempts, pings: u32) -> Diagnosis<'a> {
        let may_wait = !self.scope.config.limits.outage.is_zero();
        // A caller that holds a connection is told at once either way.
        let is_worth_a_ping = pings > 0 || !self.scope.origin.holds_connection();
        match attempts.down().filter(|_| may_wait) {
            Some((model, error)) if error.may_be_the_request() && is_worth_a_ping => Diagnosis::Unclear(model, error),
            Some((_, error)) => Diagnosis::Outage(error),
            None => attempts.refusal().map_or(Diagnosis::Lasting, Diagnosis::Content),
        }
    }

    /// The model that the turn waits for, if a single request could have made it fail.
    fn failing_model<'m>(&self, models: &'m [Arc<Model>]) -> Option<&'m Arc<Model>> {
        let down = self.awaited().filter(|down| down.cause == OutageCause::Failing)?;
        models.iter().find(|model| model.name == down.model)
    }

    /// The model of `error` is still down. Unless one of the others answers, the turn goes on waiting for it.
    async fn try_others(
        &mut self,
        models: &[Arc<Model>],
        error: &ModelError,
        toolbox: &Toolbox,
        system: &str,
    ) -> Result<Answered, Stop> {
        let others = Vec::from_iter(models.iter().filter(|model| model.name != error.model).cloned());
        if !others.is_empty()
            && let Ok(reply) = self.attempt(toolbox, system, &mut Attempts::once(&others)).await?
        {
            return Ok(reply);
        }
        Err(self.wait_out(error, None).await)
    }

    /// Has the ledger withhold what the provider most likely minds. It may end the turn instead.
    async fn leave_out_content(&mut self, refusal: &ModelError) -> Result<(), Stop> {
        let why = refusal.notice();
        self.write(Command::ContentRefused(self.fit_to_tell(why))).await?;
        self.catch_up()
    }

    pub(super) fn model_failed(&self, why: Notice) -> Stop {
        Stop::Failed(self.fit_to_tell(why))
    }

    /// Why a model failed. A guest's task gets the plain words too, as its report is read by a model that answers the
    /// guest.
    pub(super) fn fit_to_tell(&self, why: Notice) -> Notice {
        if !self.scope.origin.access.is_guest() {
            return why;
        }
        tracing::warn!("the model failed a guest: {why}");
        OutageNotice::NoModel.into()
    }

    /// What the turn waits for, if it runs as a probe.
    pub(super) fn awaited(&self) -> Option<&ModelDown> {
        match self.session.turn.as_ref()?.waiting_on.as_ref()? {
            WaitingOn::Provider(down) => Some(down),
            _ => None,
        }
    }

    /// Asks a model next to nothing. Gives the error if the model is down.
    async fn ping(&mut self, model: &Model) -> Result<Option<ModelError>, Stop> {
        let prompt = Prompt {
            messages: vec![Message::user(page!("outages").part("ping"))],
            ..Prompt::default()
        };
        let permit = self.model_permit(model).await?;
        let used = match self.call(model, &prompt, prompt.estimate_tokens(), false).await? {
            Ok(reply) => model.spend(reply.usage),
            Err(error) if error.outage().is_some() => return Ok(Some(error)),
            // To turn it down, the provider had to be up.
            Err(_) => Spend::default(),
        };
        drop(permit);
        self.write(Command::Pinged {
            model: model.name.clone(),
            used,
        })
        .await?;
        self.catch_up().map(|()| None)
    }

    /// Leaves the turn to the ledger. `fallback` is the failure of the last fallback.
    async fn wait_out(&self, error: &ModelError, fallback: Option<&ModelError>) -> Stop {
        let why = match fallback.filter(|it| it.model != error.model) {
            Some(fallback) => OutageNotice::BothFailed {
                first: error.notice(),
                last: fallback.notice(),
            }
            .into(),
            None => error.notice(),
        };
        let Some(cause) = error.outage() else {
            return self.model_failed(why);
        };
        let down = ModelDown {
            model: error.model.clone(),
            cause,
        };
        let command = Command::AwaitProvider { down, error: why };
        self.port.apply(vec![command]).await.err().unwrap_or(Stop::Over)
    }
}
