//! OpenClaw's `exec-approvals.json`. There as here, the stricter of it and `tools.exec` holds.

use serde_json::{Value, json};

use crate::{
    config::{
        Exec, ExecAsk, ExecSecurity,
        home::{EXEC_APPROVALS, OPENCLAW_DATABASE},
        source::Context,
    },
    domain::AgentId,
};

/// The document, which is null where the home has none, and the file that it stands for.
pub struct Approvals(Result<Value, String>, &'static str);

impl Approvals {
    pub fn read(context: &Context<'_>) -> Self {
        let path = context.home.join(EXEC_APPROVALS);
        if path.symlink_metadata().is_err() {
            // Newer versions keep the document in a database that we cannot read, so it may forbid any command.
            let unknown = context.home.join(OPENCLAW_DATABASE).exists();
            return Self(
                Ok(json!(unknown.then(|| json!({"defaults": {"ask": "always"}})))),
                OPENCLAW_DATABASE,
            );
        }
        let document = context.files.borrow_mut().read(&path).and_then(|text| {
            let file: Value = serde_json::from_str(&text).map_err(|error| format!("is not JSON: {error}"))?;
            let scopes = file["agents"]
                .as_object()
                .into_iter()
                .flat_map(|agents| agents.values());
            let sound = scopes
                .chain([&file["agents"], &file["defaults"]])
                .all(|it| it.is_object() || it.is_null());
            if sound && file.is_object() {
                Ok(file)
            } else {
                Err("is not in OpenClaw's format".into())
            }
        });
        Self(document, EXEC_APPROVALS)
    }

    pub fn problem(&self) -> Option<String> {
        let problem = self.0.as_ref().err()?;
        Some(format!(
            "this file {problem}. No agent runs commands until you fix or remove it"
        ))
    }

    /// Takes from `exec` what the file does not allow the agent.
    pub fn tighten(&self, exec: &mut Exec, agent: &AgentId) {
        let Ok(file) = &self.0 else {
            (exec.security, exec.tightened) = (ExecSecurity::Deny, Some(self.1));
            return;
        };
        // `default` is what OpenClaw once called `main`.
        let older = (agent.as_str() == "main").then_some("default");
        let names = [agent.as_str()].into_iter().chain(older).chain(["*"]);
        let entries = || file["agents"].as_object().into_iter().flatten();
        let scopes =
            names.flat_map(|name| entries().filter(move |(id, _)| id.trim().to_lowercase() == name.to_lowercase()));
        let scopes: Vec<&Value> = scopes.map(|(_, scope)| scope).collect();
        let setting = |key: &str| {
            let values = scopes
                .iter()
                .copied()
                .chain([&file["defaults"]])
                .map(|scope| &scope[key]);
            values
                .filter(|value| !value.is_null())
                .map(|value| value.as_str().unwrap_or_default())
                .next()
        };
        let security = match setting("security") {
            None | Some("full") => ExecSecurity::Full,
            Some("allowlist") => ExecSecurity::Allowlist,
            Some(_) => ExecSecurity::Deny,
        };
        let ask = match setting("ask") {
            None | Some("off") => ExecAsk::Off,
            Some("on-miss") => ExecAsk::OnMiss,
            Some(_) => ExecAsk::Always,
        };
        if security < exec.security {
            let listed = scopes
                .iter()
                .filter_map(|scope| scope["allowlist"].as_array())
                .flatten();
            (exec.security, exec.allowlist, exec.tightened) =
                (security, listed.filter_map(pattern).collect(), Some(self.1));
        }
        // With no allowlist there is no miss to ask about.
        if ask > exec.ask && (ask == ExecAsk::Always || exec.security == ExecSecurity::Allowlist) {
            (exec.ask, exec.tightened) = (ask, Some(self.1));
        }
    }
}

/// We check no arguments, so an entry that was meant for some arguments only admits nothing. Nor does a relative path,
/// which here would name a file that the agent can write.
fn pattern(entry: &Value) -> Option<String> {
    let pattern = entry.as_str().or(entry["pattern"].as_str())?.trim();
    let whole_program = entry["argPattern"].is_null() && entry["source"].is_null();
    (whole_program && (pattern.starts_with(['/', '~']) || !pattern.contains('/'))).then(|| pattern.into())
}
