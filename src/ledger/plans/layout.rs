//! The delegations of one reply. A step may name one that comes later in it, and that one is then started first.

use std::collections::{HashMap, HashSet};

use super::briefing::WORDS;
use crate::{
    domain::*,
    ledger::{
        Result, Txn,
        calls::{self, Applied},
    },
};

#[derive(Default)]
pub struct Layout {
    /// Those that have not been applied, by their place in the reply.
    todo: HashMap<usize, Delegation>,
    /// Those that were applied before their turn.
    done: HashMap<usize, Applied>,
    /// The first place of each label.
    places: HashMap<String, usize>,
    /// Labels whose calls started nothing. An older task of the same label must not stand in for them.
    refused: HashSet<String>,
}

impl Layout {
    pub fn of(calls: &[ToolCall], outputs: &[ToolOutput]) -> Self {
        let mut layout = Self::default();
        let has_inputs =
            |output: &ToolOutput| matches!(output, ToolOutput::Action(Action::Delegate(it)) if !it.after.is_empty());
        if !outputs.iter().any(has_inputs) {
            return layout;
        }
        for (place, (call, output)) in calls.iter().zip(outputs).enumerate() {
            match output {
                ToolOutput::Action(Action::Delegate(delegation)) => {
                    if let Some(label) = &delegation.label {
                        layout.places.entry(label.trim().into()).or_insert(place);
                    }
                    layout.todo.insert(place, delegation.clone());
                }
                // Calls after these are not run now.
                ToolOutput::Action(Action::Report(_) | Action::Ask(_)) => break,
                ToolOutput::Error(_) => layout.refused.extend(label_of(call)),
                _ => {}
            }
        }
        layout
    }

    /// Applies the delegation at `place`, after those that it names. None if that call is no part of a plan.
    pub fn apply(&mut self, txn: &mut Txn, token: &Token, place: usize) -> Result<Option<Applied>> {
        let mut path = Vec::from_iter(self.todo.remove_entry(&place));
        while let Some((place, delegation)) = path.pop() {
            let mut named = delegation.after.iter().filter_map(|name| self.places.get(name.trim()));
            if let Some(input) = named.find_map(|input| self.todo.remove_entry(input)) {
                path.extend([(place, delegation), input]);
                continue;
            }
            let label = delegation.label.as_deref().map(|label| label.trim().to_string());
            let applied = match self.refusal(&delegation, &path) {
                Some(refusal) => Applied::error(refusal),
                None => calls::act(txn, token, Action::Delegate(delegation))?,
            };
            self.refused.extend(label.filter(|_| applied.is_error()));
            self.done.insert(place, applied);
        }
        Ok(self.done.remove(&place))
    }

    /// `path` holds the steps that wait for this one.
    fn refusal(&self, delegation: &Delegation, path: &[(usize, Delegation)]) -> Option<String> {
        delegation.after.iter().map(|name| name.trim()).find_map(|name| {
            let shown = || text::one_line(name, 80);
            if self.refused.contains(name) {
                return Some(WORDS.fill("refused input", &[("name", &shown())]));
            }
            let input = self.places.get(name)?;
            let is_circle = path.iter().any(|(place, _)| place == input);
            is_circle.then(|| WORDS.fill("circle", &[("name", &shown())]))
        })
    }
}

fn label_of(call: &ToolCall) -> Option<String> {
    let arguments: serde_json::Value = serde_json::from_str(&call.arguments).ok()?;
    Some(arguments.get("label")?.as_str()?.trim().into())
}
