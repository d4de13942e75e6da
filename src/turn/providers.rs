//! Which of an agent's models a step may use, and how many calls their providers take at once.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use parking_lot::Mutex;

use super::{Permits, Runner, Stop, permits::Permit};
use crate::{
    adapters::model::{self, Attempts, HEALTH},
    config::Model,
    domain::*,
    notices::Cause,
    notices::ModelNotice,
};

/// The slots of each provider that has a limit of its own, by its name.
static SLOTS: Mutex<BTreeMap<String, Arc<Permits>>> = Mutex::new(BTreeMap::new());

impl Runner<'_> {
    /// The agent's models, less those that this turn has corrected in vain.
    pub(super) fn usable_models(&self) -> Result<Vec<Arc<Model>>, Stop> {
        let all = self.scope.agent.models_for(self.scope.delegated);
        let mut models = all
            .map_err(|why| Stop::failed(Cause::NoUsableModel { problem: why.into() }))?
            .to_vec();
        let given_up = self.recovery().map_or(&[][..], |recovery| &recovery.given_up);
        models.retain(|model| given_up.iter().all(|(name, _)| *name != model.name));
        if !models.is_empty() {
            return Ok(models);
        }
        let causes = given_up.iter().cloned().map(|(model, flaw)| match flaw {
            Flaw::Blank => ModelNotice::StayedBlank { model },
            Flaw::CutText | Flaw::CutCall => ModelNotice::StayedCut { model },
            Flaw::CallAsText => ModelNotice::WroteCallsAsText { model },
        });
        Err(self.model_failed(Notice::sentences(causes)))
    }

    /// A turn that waits for a provider tries each model once. A correction goes to the model that erred. Otherwise
    /// those that are known to be down are tried last.
    pub(super) fn attempts(&self, models: &[Arc<Model>]) -> Attempts {
        if self.awaited().is_some() {
            return Attempts::once(models);
        }
        if let Some(erred) = self.model_under_correction() {
            return Attempts::new(models).putting_last(|model| model.name != erred);
        }
        Attempts::new(models).putting_last(|model| models.len() > 1 && HEALTH.skips(model, Instant::now()))
    }

    fn model_under_correction(&self) -> Option<&str> {
        self.recovery().filter(|recovery| !recovery.flaws.is_empty())?;
        self.entries.iter().rev().find_map(|entry| match &entry.body {
            Body::Reply(reply) => Some(reply.model.as_str()),
            _ => None,
        })
    }

    /// Waits for a slot to call `model` in. Its provider's comes first, so that a queue there holds up no other.
    pub(super) async fn model_permit(&self, model: &Model) -> Result<(Option<Permit>, Permit), Stop> {
        let mut own = None;
        if let Some(size) = model::max_concurrent(&model.provider) {
            let slots = SLOTS.lock().entry(model.provider.name.clone()).or_default().clone();
            own = Some(self.permit_among(&slots, size).await?);
        }
        Ok((own, self.permit(self.machine.model_permits).await?))
    }
}
