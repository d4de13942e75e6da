//! When every model has failed: telling a provider that is down from a request that it cannot take, and waiting.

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

impl Runner<'_> {
    /// Gets a reply from the agent's models, or has the turn wait for their provider.
    pub(super) async fn consult(&mut self, toolbox: &Toolbox, system: &str) -> Result<Answered, Stop> {
        let models = &self.usable_models()?;
        let mut answered = 0;
        // The whole request may cost money each time that it fails in this way.
        let failing = self.awaited().filter(|down| down.cause == OutageCause::Failing);
        if let Some(model) = failing.and_then(|down| models.iter().find(|model| model.name == down.model)) {
            if let Some(error) = self.ping(model).await? {
                let others: Vec<Arc<Model>> = models.iter().filter(|it| it.name != model.name).cloned().collect();
                if !others.is_empty()
                    && let Ok(reply) = self.attempt(toolbox, system, &mut Attempts::once(&others)).await?
                {
                    return Ok(reply);
                }
                return Err(self.wait_out(&error, &error).await);
            }
            answered += 1;
        }
        loop {
            let mut attempts = self.attempts(models);
            let last = match self.attempt(toolbox, system, &mut attempts).await? {
                Ok(reply) => return Ok(reply),
                Err(last) => last,
            };
            if let Some(refusal) = attempts.refusal().filter(|_| attempts.down().is_none()) {
                let why = self.fit_to_tell(Notice::verbatim(self.scope.config.redact(&refusal.to_string())));
                self.write(Command::ContentRefused(why)).await?;
                self.catch_up()?;
                continue;
            }
            let Some((model, error)) = attempts.down().filter(|_| !self.scope.config.limits.outage.is_zero()) else {
                return Err(self.model_failed(Notice::verbatim(last)));
            };
            if !error.may_be_the_request() || self.scope.origin.holds_connection() && answered == 0 {
                return Err(self.wait_out(error, &last).await);
            }
            if let Some(error) = self.ping(model).await? {
                return Err(self.wait_out(&error, &error).await);
            }
            answered += 1;
            if answered == PINGS {
                let error = Notice::verbatim(error);
                return Err(self.model_failed(Cause::OnlyThisRequest { error }.into()));
            }
        }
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
        tracing::warn!(
            "the model failed a guest: {}",
            self.scope.config.redact(&why.to_string())
        );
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

    /// Leaves the turn to the ledger. `last` is the failure of the last fallback.
    async fn wait_out(&self, error: &ModelError, last: &ModelError) -> Stop {
        let text = if last.model == error.model {
            error.to_string()
        } else {
            format!("{error}; {last}")
        };
        let Some(cause) = error.outage() else {
            return self.model_failed(Notice::Verbatim(text));
        };
        let down = ModelDown {
            model: error.model.clone(),
            cause,
        };
        let command = Command::AwaitProvider {
            down,
            error: self.scope.config.redact(&text),
        };
        self.port.apply(vec![command]).await.err().unwrap_or(Stop::Over)
    }
}
