//! What steps inherit from those around them, and leave for those after them.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Frame, State};
use crate::workflow::{
    file::Step,
    lang::{condition::Condition, reference::Reference},
};

impl Frame {
    /// Whether its steps stand in the workflow itself, and not in a block.
    pub(super) fn is_outermost(&self) -> bool {
        self.prefix == self.root
    }

    pub(super) fn with(&self, step: &Step, state: &State) -> Self {
        let mut frame = self.clone();
        // The workflow's own are filled in anew for each of its steps. A step's own hold for those inside it.
        let own = self
            .workflow
            .env
            .iter()
            .filter(|_| self.is_outermost())
            .chain(&step.env);
        frame
            .env
            .extend(own.map(|(name, value)| (name.clone(), state.scope.fill(value))));
        let cwd = step
            .cwd
            .as_ref()
            .or(self.workflow.cwd.as_ref().filter(|_| self.is_outermost()));
        frame.cwd = cwd.map(|cwd| state.scope.fill(cwd)).or(frame.cwd);
        frame.timeout_ms = step.timeout_ms.or(frame.timeout_ms);
        frame
    }
}

impl State {
    /// What the last step that completed gave.
    pub(super) fn last_value(&self) -> Value {
        let fields = ["json", "response", "stdout"];
        let value = self
            .last
            .as_ref()
            .and_then(|last| fields.iter().find_map(|field| last.get(field)));
        value.cloned().unwrap_or_default()
    }

    /// A condition that held has dealt with the failures of the steps that it reads.
    pub(super) fn acted_on(&mut self, condition: &Condition) {
        for (reference, _) in condition.reads() {
            if let Reference::Step { id, .. } = reference {
                self.troubles.shift_remove(id);
            }
        }
    }

    /// What a block hands out besides its own result: the results of the steps inside it, and their troubles.
    pub(super) fn handed_out(&self, before: &State) -> Value {
        let is_new = |id: &String, result| before.scope.results.get(id).is_none_or(|old| !Arc::ptr_eq(old, result));
        let results = self.scope.results.iter().filter(|(id, result)| is_new(id, result));
        json!({"results": Value::from_iter(results.map(|(id, result)| (id, (**result).clone()))), "troubles": self.troubles})
    }

    pub(super) fn take_in(&mut self, mut result: Value) -> Value {
        if let Some(mut inner) = result.as_object_mut().and_then(|fields| fields.shift_remove("inner")) {
            self.troubles = serde_json::from_value(inner["troubles"].take()).unwrap_or_default();
            if let Value::Object(results) = inner["results"].take() {
                results
                    .into_iter()
                    .for_each(|(id, result)| self.scope.set(&id, result.into()));
            }
        }
        result
    }

    /// Steps that never ran count as skipped, so that a reference to one is empty and not left as it is written.
    pub(super) fn fill_in(&mut self, steps: &[Step]) {
        for step in steps {
            self.scope
                .results
                .entry(step.id.clone())
                .or_insert_with(|| skipped(step));
            self.fill_in(step.children());
        }
    }
}

/// The result of a step that never ran.
pub(super) fn skipped(step: &Step) -> Arc<Value> {
    json!({"id": step.id, "skipped": true, "status": "skipped"}).into()
}
