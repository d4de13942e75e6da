//! Secrets: written out, in a variable, or behind one of OpenClaw's references.

use super::{Context, Field};
use crate::config::{Secret, env::is_variable_name};

impl Context<'_> {
    pub fn hide(&self, value: &str) {
        if Secret::new(value).is_worth_hiding() {
            self.secrets.borrow_mut().insert(value.into());
        }
    }

    /// Hides the value of a variable or header whose name says that it is a credential.
    pub fn hide_if_sensitive(&self, name: &str, value: &str) {
        let name = name.to_lowercase();
        // A number under a name such as MAX_TOKENS is a count, and to hide it would garble every file that has it.
        let is_token = name.contains("token") && value.parse::<u32>().is_err();
        if is_token
            || ["key", "secret", "passw", "auth", "cookie", "credential"]
                .iter()
                .any(|word| name.contains(word))
        {
            self.hide(value.strip_prefix("Bearer ").unwrap_or(value));
        }
    }

    /// The first of `variables` that is set.
    pub fn secret_from(&self, variables: &[&str]) -> Option<Secret> {
        let value = variables.iter().find_map(|name| self.env.get(name))?.trim();
        self.hide(value);
        Some(Secret::new(value))
    }
}

impl Field<'_> {
    /// The secret, if the config has one here; or why it cannot be had.
    pub fn secret(self) -> Option<Result<Secret, String>> {
        let value = self.resolve()?.map(|value| value.trim().to_owned());
        let value = value.and_then(
            |value| match value.strip_prefix('$').filter(|name| is_variable_name(name)) {
                Some(name) => self.variable(name),
                None => Ok(value),
            },
        );
        (value.as_deref() != Ok("")).then(|| value.inspect(|value| self.context.hide(value)).map(Secret::new))
    }

    /// The secret in the file that this field names.
    pub fn secret_in_file(self) -> Option<Result<Secret, String>> {
        let text = self.file()?.map(|text| text.trim().to_owned());
        Some(text.inspect(|text| self.context.hide(text)).map(Secret::new))
    }

    /// A map of variables or headers; or why one of them cannot be had.
    pub fn secret_map(self) -> Result<Vec<(String, Secret)>, String> {
        let read = |(name, field): (&str, Self)| {
            let value = field
                .resolve()?
                .inspect(|value| self.context.hide_if_sensitive(name, value));
            Some(
                value
                    .map(|value| (name.into(), Secret::new(value)))
                    .map_err(|problem| format!("{name} {problem}")),
            )
        };
        self.entries()
            .filter_map(read)
            .collect::<Vec<_>>()
            .into_iter()
            .collect()
    }

    fn resolve(self) -> Option<Result<String, String>> {
        if self.is_object() {
            return Some(self.reference().inspect(|value| self.context.hide(value)));
        }
        let (text, unset) = self.substituted()?;
        Some(unset.map_or(Ok(text), |name| self.variable(name)))
    }

    fn variable(self, name: &str) -> Result<String, String> {
        self.context
            .env
            .get(name)
            .map(Into::into)
            .ok_or_else(|| format!("needs the variable {name}. Set it"))
    }

    fn file(self) -> Option<Result<String, String>> {
        let path = self.path()?;
        let read = || self.context.files.borrow_mut().read(&path);
        let text = self
            .context
            .vaults
            .borrow_mut()
            .entry(path.clone())
            .or_insert_with(read)
            .clone();
        Some(text.map_err(|problem| format!("is in {}, which {problem}", path.display())))
    }

    /// `{source, provider, id}`.
    fn reference(self) -> Result<String, String> {
        let (source, provider, id) = (
            self.get("source").text(),
            self.get("provider").text(),
            self.get("id").text(),
        );
        let (Some(source), Some(id)) = (source, id) else {
            return Err("is not a secret reference. Write { source: \"env\", id: \"NAME\" }".into());
        };
        let secrets = self.context.root().get("secrets");
        let name = provider
            .or_else(|| secrets.get("defaults").entry(&source).text())
            .unwrap_or("default".into());
        let provider = secrets.get("providers").entry(&name);
        provider.accept(&["source"]);
        match source.as_str() {
            "env" if provider.get("allowlist").is_set() && !provider.get("allowlist").texts().contains(&id) => Err(
                format!("needs {id}, which secrets.providers.{name}.allowlist lacks. Add it there"),
            ),
            "env" => self.variable(&id),
            "file" => {
                let whole = provider.get("mode").choice(&[("json", false), ("singleValue", true)]) == Some(true);
                let no_path = || format!("needs a file. Set secrets.providers.{name}.path");
                let text = provider.get("path").file().ok_or_else(no_path)??;
                if whole {
                    return Ok(text.trim().into());
                }
                let json: serde_json::Value = serde_json::from_str(&text).map_err(|error| {
                    format!("is in the file of secrets.providers.{name}, which is not JSON: {error}")
                })?;
                let value = json.pointer(&id).and_then(serde_json::Value::as_str);
                value
                    .map(Into::into)
                    .ok_or_else(|| format!("needs text at {id} in the file of secrets.providers.{name}"))
            }
            _ => Err(format!(
                "has the source \"{source}\", which is not supported. Use \"env\" or \"file\""
            )),
        }
    }
}
