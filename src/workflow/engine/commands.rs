//! Shell steps.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{
    Flow,
    agents::with_task,
    host::{RunContext, blocking},
    steps::Attempt,
    tools::Caller,
};
use crate::{
    config::ExecSecurity,
    domain::*,
    sandbox::{self, Command},
    workflow::{
        file::lone_invoke,
        lang::{
            reference::{Reference, Scope, plain},
            shell::{self, Script},
        },
    },
};

const MAX_OUTPUT: usize = 16 << 20;

impl RunContext<'_> {
    pub(super) async fn shell_step(
        &self,
        attempt: &Attempt<'_>,
        command: &str,
        stdin: Value,
        scope: &Scope,
    ) -> Flow<Value> {
        let all_ours = || Reference::all(command).all(|reference| scope.text(reference).is_some());
        let Some(stage) = lone_invoke(command).filter(|_| all_ours()) else {
            return self
                .command(
                    attempt,
                    attempt.key,
                    shell::bind(command, scope)?,
                    plain(&stdin).into(),
                    scope,
                )
                .await;
        };
        // With no shell in between, waiting for the task holds nothing and survives a restart.
        if self
            .entry(attempt.key)
            .is_none_or(|entry| entry.state == StepState::Retrying)
        {
            self.note(StepEntry {
                failures: attempt.failures,
                ..StepEntry::new(attempt.key, StepState::Running)
            });
        }
        let (caller, items) = (
            Caller::new(attempt, scope),
            super::output(Some(&json!({"json": stdin}))),
        );
        let results = self
            .invoke(&caller, &attempt.effect("invoke"), &stage?, scope, items)
            .await?;
        Ok(with_task(
            json!({"stdout": format!("{:#}\n", json!(results))}),
            caller.task.into_inner(),
        ))
    }

    /// Marks something as in flight. If an earlier turn died with it in flight, that attempt counts as failed where
    /// the step may be retried, and otherwise a person decides.
    pub(super) async fn begin_unsafe(&self, attempt: &Attempt<'_>, key: &str, in_command: bool) -> Flow<()> {
        // A call from a command is repeated only because that command was, which has been decided.
        if let Some(entry) = self
            .entry(key)
            .filter(|entry| entry.state == StepState::InFlight && !in_command)
        {
            if attempt.failures + 1 < attempt.step.retry.max {
                return Err("it was interrupted by a restart".to_string().into());
            }
            let id = &attempt.step.id;
            let question =
                format!("Step \"{id}\" was interrupted, and may or may not have taken effect. Run it again?");
            self.permission(&attempt.effect(format!("again{}", entry.seq)), question)
                .await?;
        }
        self.begin(key, attempt.failures).await
    }

    /// Runs a script to its end, and gives its `stdout` and the fields of the last task that it started.
    pub(super) async fn command(
        &self,
        attempt: &Attempt<'_>,
        key: &str,
        script: Script,
        stdin: String,
        scope: &Scope,
    ) -> Flow<Value> {
        let arguments = scope
            .args
            .iter()
            .map(|(name, value)| (argument_variable(name), plain(value).into_owned()));
        let mut arguments =
            Vec::from_iter(arguments.chain([("LOBSTER_ARGS_JSON".into(), json!(*scope.args).to_string())]));
        // The others can still be passed as `stdin`.
        arguments.retain(|(_, value)| shell::fits_variable(value));
        let values = arguments.iter().chain(&script.vars).map(|(name, value)| (name, value));
        values
            .chain(&attempt.frame.env)
            .try_for_each(|(name, value)| script.admit(name, value))?;
        let mut command = match self.is_confined() {
            true => self.confined(attempt, key, &script).await?,
            false => match self.variable("LOBSTER_SHELL") {
                Some(shell) => Command::new(shell, ["-c", &script.text]),
                None => Command::shell(&script.text),
            }
            .secrets(&self.agent.exec.env)
            .env(self.variables.iter()),
        };
        if self.run.has_variables && self.variables.is_empty() {
            let warning = "a restart lost the variables of the command that started this run, so later steps lack them";
            self.warn("#variables", warning.into());
        }
        if self.origin.rehearsal {
            self.warn(
                "#rehearsal",
                "this is a rehearsal: a stand-in answers for agents, but commands are real".into(),
            );
        }
        let cwd = self.folder(attempt)?;
        let caller = Caller {
            in_command: true,
            ..Caller::new(attempt, scope)
        };
        command = command
            .env(arguments)
            .env([("PWD", &cwd)])
            .env(&attempt.frame.env)
            .env(script.vars)
            .cwd(cwd);
        let (command, line) = self.connect(command, attempt)?;
        self.begin_unsafe(attempt, key, false).await?;
        let output = tokio::select! {
            output = command.stdin(stdin).max_output(MAX_OUTPUT).run() => output.map_err(|error| error.to_string())?,
            halt = self.serve(&line, &caller, key) => return Err(halt),
        };
        if self.is_confined() {
            self.announce_changes().await?;
        }
        let stdout = self.config.redact(&output.stdout.text());
        self.price_printed(attempt, key, &stdout);
        if !output.exit.is_success() {
            let stderr = output.stderr.text();
            let said = [stderr.trim(), stdout.trim()]
                .into_iter()
                .find(|said| !said.is_empty())
                .unwrap_or("no output");
            let said = &output
                .refusals
                .iter()
                .fold(said.to_owned(), |said, refusal| format!("{said}\n[{refusal}]"));
            let last_words = text::split_end(said, 2000).1;
            return Err(format!("its command {}: {last_words}", output.exit).into());
        }
        if output.stdout.is_cut() {
            return Err(format!(
                "its command printed more than {} MiB: write that to a file",
                MAX_OUTPUT >> 20
            )
            .into());
        }
        Ok(with_task(json!({"stdout": stdout}), caller.task.into_inner()))
    }

    /// Where a step's relative paths start.
    pub(super) fn folder(&self, attempt: &Attempt<'_>) -> Result<PathBuf, String> {
        let base = match self.is_confined() {
            true => self.workspace()?.root(),
            false => self.run.cwd.as_deref().unwrap_or(self.config.home.root()),
        };
        Ok(attempt.frame.cwd.as_ref().map_or(base.into(), |cwd| base.join(cwd)))
    }

    /// The script as the run's agent would be let run it.
    async fn confined(&self, attempt: &Attempt<'_>, key: &str, script: &Script) -> Flow<Command> {
        self.may_use("exec")?;
        let frame = &attempt.frame;
        if self.agent.exec.security == ExecSecurity::Allowlist && (frame.cwd.is_some() || !frame.env.is_empty()) {
            // PATH or LD_PRELOAD would turn an allowed name into any program.
            return Err(format!("tools.exec.allowlist does not let {} set env or cwd", self.agent.id).into());
        }
        let (workspace, text) = (self.workspace()?.clone(), script.text.clone());
        let clearance = blocking(move || sandbox::clear(&workspace, &text, None)).await?;
        if let Some(why) = clearance.ask {
            let values = frame
                .env
                .iter()
                .chain(script.vars.iter().map(|(name, value)| (name, value)));
            let values = String::from_iter(values.map(|(name, value)| format!("\n{name}={}", json!(value))));
            let question = format!(
                "Run this as {} ({why})?\n{}{values}",
                self.agent.id,
                script.text.trim_end()
            );
            self.permission(&format!("{key}#{}.ask", attempt.failures), question)
                .await?;
        }
        Ok(clearance.command)
    }
}

/// `my-key` is `LOBSTER_ARG_MY_KEY`.
fn argument_variable(name: &str) -> String {
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    format!("LOBSTER_ARG_{}", Vec::from_iter(words).join("_").to_uppercase())
}
