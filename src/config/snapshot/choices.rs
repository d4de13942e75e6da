//! What a conversation may choose for its agent, and the agent as it then runs.

use std::sync::Arc;

use super::{Agent, Model};
use crate::domain::Thinking;

/// The operator's limits on `/model` and `/think`.
#[derive(Clone, Debug)]
pub struct Allowed {
    pub models: Vec<Selectable>,
    /// `thinkingMax`.
    pub thinking: Thinking,
}

#[derive(Clone, Debug)]
pub struct Selectable {
    pub model: Arc<Model>,
    /// In lower case.
    pub alias: Option<String>,
}

impl Allowed {
    /// By its full name, its alias, or its id.
    pub fn model(&self, name: &str) -> Option<&Arc<Model>> {
        let is = |known: &str| known.eq_ignore_ascii_case(name);
        let by = |test: &dyn Fn(&Selectable) -> bool| self.models.iter().find(|it| test(it));
        let found = by(&|it| is(&it.model.name))
            .or_else(|| by(&|it| it.alias.as_deref().is_some_and(is)))
            .or_else(|| by(&|it| is(&it.model.id)));
        found.map(|it| &it.model)
    }
}

impl Agent {
    /// The agent with a conversation's choices, as far as the config still allows them. Its own models become the
    /// chosen one's fallbacks.
    pub fn with_choices(self: &Arc<Self>, model: Option<&str>, thinking: Option<Thinking>) -> Arc<Self> {
        let chosen = model.and_then(|name| self.allowed.model(name));
        if chosen.is_none() && thinking.is_none() {
            return self.clone();
        }
        let own = self.models.iter().flatten();
        let others = own.filter(|it| chosen.is_none_or(|chosen| chosen.name != it.name));
        let thinking = thinking.map(|level| level.min(self.allowed.thinking));
        let at_level = |model: &Arc<Model>| {
            Arc::new(Model {
                thinking: thinking.or(model.thinking),
                ..(**model).clone()
            })
        };
        let models = Vec::from_iter(chosen.into_iter().chain(others).map(at_level));
        if models.is_empty() {
            return self.clone();
        }
        Arc::new(Self {
            models: Ok(models),
            ..(**self).clone()
        })
    }
}
