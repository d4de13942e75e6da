//! `exec`: a shell command in the sandbox.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Safety, Scope, Tool, Unlisted, blocking};
use crate::{
    config::ExecSecurity,
    domain::{ToolOutput, text},
    sandbox::{self, Exit},
};

/// Of each of stdout and stderr.
const MAX_OUTPUT_BYTES: usize = 30_000;
const CONFINED: &str = "Commands are confined to the workspace and $TMPDIR, which lasts for one command.";

pub struct Exec;

#[async_trait]
impl Tool for Exec {
    fn name(&self) -> &str {
        "exec"
    }

    fn offer(&self, scope: &Scope) -> Result<Offer, String> {
        let exec = &scope.agent.exec;
        let mut description = "Run a shell command in the workspace.".to_string();
        match exec.security {
            ExecSecurity::Deny => return Err(format!("tools.exec lets {} run no commands.", scope.agent.id)),
            ExecSecurity::Allowlist => description += &format!(" Allowed programs: [{}]", exec.allowlist.join(", ")),
            ExecSecurity::Full => {}
        }
        let mut properties = json!({"command": {"type": "string"}});
        if scope.workspace.skills().iter().any(|skill| skill.denial.is_none() && !skill.keys.is_empty()) {
            properties["skill"] = json!({"type": "string", "description": "the skill whose keys it needs"});
        }
        Ok(Offer::new(description, properties, &["command"]))
    }

    fn safety(&self) -> Safety {
        Safety::Unsafe
    }

    fn approval(&self, scope: &Scope, args: &Args) -> Option<String> {
        let (script, skill) = (script(args).ok()?, args.optional("skill").ok()?);
        let why = sandbox::clear(&scope.workspace, &script, skill.as_deref()).ok()?.ask?;
        let keys = skill.map(|skill| format!(" with the keys of {skill}")).unwrap_or_default();
        Some(format!("run this{keys} ({why}):\n{}", fenced(&script)))
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[
            ("cwd", Unlisted::Means("command")),
            ("timeout", Unlisted::Taken),
            ("timeoutSeconds", Unlisted::Taken),
            ("workdir", Unlisted::Taken),
            ("env", Unlisted::Taken),
            ("skill", Unlisted::Taken),
        ])
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let (script, skill) = (script(&args)?, args.optional("skill")?);
        let cleared = blocking(scope, move |workspace, _| sandbox::clear(workspace, &script, skill.as_deref()));
        let mut command = cleared.await?.command.max_output(MAX_OUTPUT_BYTES);
        // A model may ask for less time than the config gives, but not for more.
        let mut limit = scope.agent.exec.timeout;
        let asked = args.number("timeoutSeconds")?.or(args.number("timeout")?).map(Duration::from_secs);
        if let Some(asked) = asked.filter(|asked| !asked.is_zero() && *asked < limit) {
            (command, limit) = (command.timeout(asked), asked);
        }
        let output = command.run().await.map_err(|error| error.to_string())?;
        let (stdout, stderr) = (output.stdout.text(), output.stderr.text());
        let ending = match output.exit {
            Exit::Code(0) => String::new(),
            Exit::TimedOut => format!("[timed out after {}, and was ended]", text::duration(limit.as_millis() as u64)),
            exit if stderr.contains("Permission denied") => format!("[{exit}. {CONFINED}]"),
            exit => format!("[{exit}]"),
        };
        let stderr = if stderr.trim().is_empty() { String::new() } else { format!("[stderr]\n{stderr}") };
        let parts = [stdout.trim_end(), stderr.trim_end(), &ending];
        let shown = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n");
        match output.exit {
            Exit::Code(0) if shown.is_empty() => Ok(ToolOutput::Text("[no output]".into())),
            Exit::Code(0) => Ok(ToolOutput::Text(shown)),
            _ => Err(shown),
        }
    }
}

/// Models that know OpenClaw send arguments that we do not offer, and a command must not run as if they had not.
fn script(args: &Args) -> Result<String, String> {
    if args.optional("workdir").is_ok_and(|folder| folder.is_none_or(|folder| folder == "."))
        && args.get("env").is_none_or(|env| *env == json!({}))
    {
        return args.text("command");
    }
    Err("Not run: there is no `workdir` or `env`. Use cd and NAME=value in `command`.".into())
}

/// A code block that nothing in `script` can close, so that a chat shows exactly what would run.
fn fenced(script: &str) -> String {
    let longest = script.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{script}\n{fence}")
}
