//! A workflow's `llm.invoke`: one model call with no instructions and no tools, budgeted and retried like any other.

use std::sync::Arc;

use super::{Runner, Stop};
use crate::{
    config::{Agent, Model},
    domain::{ModelChoice, Starter, TaskId},
    notices::{Cause, RunNotice},
    prompts::page,
    store::{
        Store,
        tables::{PROMPTS, RUNS, TASKS},
    },
    tools::Toolbox,
};

impl Runner<'_> {
    pub(super) async fn answer_bare(&mut self, store: &Store, task: TaskId) -> Result<(), Stop> {
        let ModelChoice { name, max_tokens } = PROMPTS.need(store, &task)?;
        let run = TASKS
            .need(store, &task)?
            .parent
            .map(|run| RUNS.need(store, &run))
            .transpose()?;
        let mut models = self
            .scope
            .agent
            .models_for(true)
            .map(<[_]>::to_vec)
            .map_err(String::from);
        if let Some(name) = name {
            // Only an operator's run may use a model that its own agent does not have.
            let any = run.is_some_and(|run| run.starter == Starter::Operator);
            let agents = self
                .scope
                .config
                .agents
                .values()
                .filter(|agent| any || agent.id == self.scope.agent.id);
            let mut known = agents.flat_map(|agent| agent.models.iter().chain(&agent.delegated_models).flatten());
            let found = known.find(|model| model.name == name || model.id == name);
            let found = found.ok_or_else(|| Stop::failed(RunNotice::NoSuchModel { name }))?;
            models = Ok(vec![found.clone()]);
        }
        let capped = |model: &Arc<Model>| {
            Model {
                max_tokens: max_tokens.or(model.max_tokens),
                ..(**model).clone()
            }
            .into()
        };
        let models = models.map(|models| models.iter().map(capped).collect());
        self.scope.agent = Agent {
            models,
            delegated_models: None,
            ..(*self.scope.agent).clone()
        }
        .into();
        let system = page!("messages").part("bare");
        let toolbox = Toolbox::empty(&self.scope);
        let mut next = self.think(&toolbox, system).await?;
        // The model is being corrected.
        while next.as_ref().is_some_and(|turn| turn.calls.is_none()) {
            self.catch_up()?;
            next = self.think(&toolbox, system).await?;
        }
        match next {
            None => Ok(()),
            Some(_) => Err(Stop::failed(Cause::UnofferedTool)),
        }
    }
}
