//! Each agent's thinking level, and what `/model` and `/think` may choose for it.

use std::sync::Arc;

use indexmap::IndexSet;

use super::{Models, thinking::level};
use crate::{
    config::{Allowed, Glob, Model, Selectable, source::Field},
    domain::Thinking,
};

impl Models<'_> {
    /// A model at the level that it has for the agent `entry`.
    pub(super) fn model_of(&self, entry: Field<'_>, written: &str) -> Result<Model, String> {
        let model = self.model(written)?;
        let settings = self.defaults.get("models").optional_object().entry(&model.name);
        let of_model = level(settings.optional_object().at("params.thinking"));
        let (own, usual) = (entry.get("thinkingDefault"), self.defaults.get("thinkingDefault"));
        Ok(Model {
            thinking: level(own).or(of_model).or(level(usual)),
            ..model
        })
    }

    /// Without `modelPolicy.allow`: the agent's `own` models, and those that `agents.defaults.models` names.
    pub fn allowed(&self, entry: Field<'_>, own: &[Arc<Model>]) -> Allowed {
        let policy = entry.at("modelPolicy.allow").or(self.defaults.at("modelPolicy.allow"));
        let policy = policy.texts();
        let named = self.defaults.get("models").optional_object().entries();
        let mut names = IndexSet::<String>::from_iter(own.iter().map(|model| model.name.clone()));
        names.extend(named.map(|(name, _)| name.into()));
        if !policy.is_empty() {
            for (provider, configured) in &self.providers {
                names.extend(configured.listed.keys().map(|id| format!("{provider}/{id}")));
            }
            let globs = Vec::from_iter(policy.iter().map(|pattern| Glob::new(pattern)));
            names.retain(|name| globs.iter().any(|glob| glob.matches(name)));
            names.extend(policy.iter().filter_map(|name| self.full_name(name).ok()));
        }
        let selectable = |name: &String| {
            let model = match own.iter().find(|model| model.name == *name) {
                Some(model) => model.clone(),
                None => Arc::new(self.model_of(entry, name).ok()?),
            };
            let aliases = self.aliases.iter().filter(|(_, full)| **full == name.as_str());
            let alias = aliases.map(|(alias, _)| alias.clone()).min();
            Some(Selectable { model, alias })
        };
        // It is read even if the agent has no model, or it would be reported as unknown.
        level(entry.get("thinkingDefault").or(self.defaults.get("thinkingDefault")));
        let most = entry.get("thinkingMax").or(self.defaults.get("thinkingMax"));
        Allowed {
            models: names
                .iter()
                .filter(|name| !name.contains('*'))
                .filter_map(selectable)
                .collect(),
            thinking: level(most).unwrap_or(Thinking::High),
        }
    }
}
