//! A call's arguments. Models send nulls for what they leave out, numbers as text and one item for a list; all of
//! those mean one thing, so they are taken. Anything else is an error that names the argument.

use serde_json::{Map, Value};

use crate::{
    domain::{ToolSpec, check_depth, text},
    prompts::page,
};

/// What a tool makes of an argument that it does not offer. Most are OpenClaw's.
#[derive(Clone, Copy, Debug)]
pub enum Unlisted {
    /// The tool reads it, or no value of it changes what happens.
    Taken,
    /// It changes nothing with one of these values, such as `false` or `run`.
    Only(&'static [&'static str]),
    /// It is a usual name for this argument.
    Means(&'static str),
}

#[derive(Clone, Debug, Default)]
pub struct Args(pub Map<String, Value>);

impl Args {
    pub fn parse(json: &str) -> Result<Self, String> {
        if json.trim().is_empty() {
            return Ok(Self::default());
        }
        // Some models and servers encode the object twice.
        let inner = serde_json::from_str::<String>(json);
        let args = serde_json::from_str(inner.as_deref().unwrap_or(json))
            .map_err(|error| page!("tools/refusals").fill("not an object", &[("error", &error)]))?;
        let args = Self(args);
        args.check_depth().map(|()| args)
    }

    /// Converts values of the wrong JSON type to those that `spec` asks for.
    pub(super) fn coerce(&mut self, spec: &ToolSpec) -> Result<(), String> {
        super::coerce_arguments(&spec.parameters, &mut self.0);
        self.check_depth()
    }

    fn check_depth(&self) -> Result<(), String> {
        check_depth("an argument", self.0.values())
            .map_err(|why| page!("tools/refusals").fill("not run", &[("why", &why)]))
    }

    /// Refuses an argument that the tool would pass over, so that a call never does something else than was meant.
    pub(super) fn check_names(&self, spec: &ToolSpec, unlisted: &[(&str, Unlisted)]) -> Result<(), String> {
        let offered = || {
            spec.parameters["properties"]
                .as_object()
                .into_iter()
                .flat_map(Map::keys)
                .map(String::as_str)
        };
        for name in self.0.keys().filter(|name| offered().all(|known| known != *name)) {
            let values = self.list(name);
            let meant = match unlisted.iter().find(|(known, _)| known == name).map(|(_, rule)| *rule) {
                _ if values.iter().all(|value| value == "{}") => continue,
                Some(Unlisted::Taken) => continue,
                Some(Unlisted::Only(harmless)) if values.iter().all(|it| harmless.contains(&it.as_str())) => continue,
                Some(Unlisted::Only(_)) => None,
                Some(Unlisted::Means(right)) => Some(right),
                None => text::nearest(name, offered()),
            };
            let advice = match meant {
                Some(right) => page!("tools/refusals").fill("right name", &[("right", &right)]),
                None => {
                    page!("tools/refusals").fill("known names", &[("names", &(Vec::from_iter(offered()).join(", ")))])
                }
            };
            return Err(page!("tools/refusals").fill(
                "unknown argument",
                &[
                    ("tool", &spec.name),
                    ("name", &(text::clip(name, 80))),
                    ("advice", &advice),
                ],
            ));
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    /// Text that must be there, and may be empty.
    pub fn content(&self, name: &str) -> Result<String, String> {
        match self.get(name) {
            Some(Value::String(text)) => Ok(text.clone()),
            Some(Value::Number(number)) => Ok(number.to_string()),
            Some(_) => Err(page!("tools/refusals").fill("not a string", &[("name", &name)])),
            None => Err(format!("`{name}` is required.")),
        }
    }

    /// Text that must not be blank.
    pub fn text(&self, name: &str) -> Result<String, String> {
        self.optional(name)?.ok_or_else(|| format!("`{name}` is required."))
    }

    /// Blank text counts as none.
    pub fn optional(&self, name: &str) -> Result<Option<String>, String> {
        let text = self.get(name).map(|_| self.content(name)).transpose()?;
        Ok(text.filter(|text| !text.trim().is_empty()))
    }

    /// A whole number, rounded up.
    pub fn number(&self, name: &str) -> Result<Option<u64>, String> {
        let wrong = || page!("tools/refusals").fill("not a number", &[("name", &name)]);
        let Some(text) = self.optional(name).map_err(|_| wrong())? else {
            return Ok(None);
        };
        let number = text.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
        number.map(|number| Some(number.ceil() as u64)).ok_or_else(wrong)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| *value == true || *value == "true")
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        let items = self.get(name).map_or(&[][..], |value| {
            value.as_array().map_or(std::slice::from_ref(value), |it| it)
        });
        let texts = items
            .iter()
            .map(|item| item.as_str().map_or_else(|| item.to_string(), Into::into));
        texts.filter(|text| !text.trim().is_empty()).collect()
    }
}
