//! Shell steps.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{
    Flow,
    agents::with_task,
    bridge,
    calls::{Caller, StepCall},
    context::{RunContext, blocking},
    cost, gates,
    steps::Attempt,
    tools,
};
use crate::{
    config::ExecSecurity,
    domain::*,
    notices::RunNotice,
    sandbox::{self, Command, Output},
    turn::executor,
    workflow::{
        file::lone_invoke,
        lang::{
            reference::{Reference, Scope, plain},
            shell::{self, Script},
        },
    },
};

const MAX_OUTPUT: usize = 16 << 20;

pub(super) async fn shell_step(
    cx: &RunContext<'_>,
    attempt: &Attempt<'_>,
    command: &str,
    stdin: Value,
    scope: &Scope,
) -> Flow<Value> {
    let all_ours = || Reference::all(command).all(|reference| scope.text(reference).is_some());
    let Some(stage) = lone_invoke(command).filter(|_| all_ours()) else {
        return run_command(
            cx,
            attempt,
            attempt.key,
            shell::bind(command, scope)?,
            plain(&stdin).into(),
            scope,
        )
        .await;
    };
    // With no shell in between, waiting for the task holds nothing and survives a restart.
    if cx
        .log
        .entry(attempt.key)
        .is_none_or(|entry| entry.state == StepState::Retrying)
    {
        cx.log.note(StepEntry {
            failures: attempt.failures,
            ..StepEntry::new(attempt.key, StepState::Running)
        });
    }
    let (caller, items) = (
        Caller::new(attempt, scope),
        super::output(Some(&json!({"json": stdin}))),
    );
    let results = tools::invoke(cx, &caller, &attempt.effect("invoke"), &stage?, scope, items).await?;
    Ok(with_task(
        json!({"stdout": format!("{:#}\n", json!(results))}),
        caller.task.into_inner(),
    ))
}

/// Runs a script to its end, and gives its `stdout` and the fields of the last task that it started.
pub(super) async fn run_command(
    cx: &RunContext<'_>,
    attempt: &Attempt<'_>,
    key: &str,
    script: Script,
    stdin: String,
    scope: &Scope,
) -> Flow<Value> {
    let command = prepare(cx, attempt, key, script, scope).await?;
    let (command, socket) = bridge::connect(cx, command, attempt)?;
    let site = StepCall {
        cx,
        caller: &Caller::new(attempt, scope),
        key,
        tool: "exec",
    };
    let slot = executor::start_unsafe(&site).await?;
    *attempt.slot.lock() = Some(slot);
    let inside = Caller {
        in_command: true,
        ..Caller::new(attempt, scope)
    };
    let output = tokio::select! {
        output = command.stdin(stdin).max_output(MAX_OUTPUT).run() => output.map_err(|error| error.to_string())?,
        halt = bridge::serve(cx, &socket, &inside, key) => return Err(halt),
    };
    attempt.free_slot();
    if cx.is_confined() {
        executor::announce_changes(&site, cx.workspace()?).await?;
    }
    let stdout = cx.config.redact(&output.stdout.text());
    cost::price_printed(cx, attempt, key, &stdout);
    check_output(cx, &output, &stdout)?;
    Ok(with_task(json!({"stdout": stdout}), inside.task.into_inner()))
}

/// The script with its rights, its folder and its variables.
async fn prepare(
    cx: &RunContext<'_>,
    attempt: &Attempt<'_>,
    key: &str,
    script: Script,
    scope: &Scope,
) -> Flow<Command> {
    let arguments = argument_variables(scope);
    let values = arguments.iter().chain(&script.vars).map(|(name, value)| (name, value));
    for (name, value) in values.chain(&attempt.frame.env) {
        script.admit(name, value)?;
    }
    let command = match cx.is_confined() {
        true => confined(cx, attempt, key, &script).await?,
        false => unconfined(cx, &script),
    };
    if cx.run.has_variables && cx.variables.is_empty() {
        cx.log.warn("#variables", cx.word(RunNotice::VariablesLost));
    }
    if cx.origin.rehearsal {
        cx.log.warn("#rehearsal", cx.word(RunNotice::CommandsAreReal));
    }
    let cwd = folder(cx, attempt)?;
    Ok(command
        .env(arguments)
        .env([("PWD", &cwd)])
        .env(&attempt.frame.env)
        .env(script.vars)
        .cwd(cwd))
}

fn unconfined(cx: &RunContext<'_>, script: &Script) -> Command {
    let command = match cx.variable("LOBSTER_SHELL") {
        Some(shell) => Command::new(shell, ["-c", &script.text]),
        None => Command::shell(&script.text),
    };
    command.secrets(&cx.agent.exec.env).env(cx.variables.iter())
}

/// Fails a step whose command did, with the last that it said.
fn check_output(cx: &RunContext<'_>, output: &Output, stdout: &str) -> Result<(), String> {
    if !output.exit.is_success() {
        let stderr = output.stderr.text();
        let printed = [stderr.trim(), stdout.trim()].into_iter().find(|it| !it.is_empty());
        let mut said = printed.map_or_else(|| cx.word(RunNotice::NoOutput), String::from);
        said.extend(output.refusals.iter().map(|refusal| format!("\n[{refusal}]")));
        return Err(cx.word(RunNotice::CommandFailed {
            exit: output.exit.into(),
            said: text::split_end(&said, 2000).1.into(),
        }));
    }
    if output.stdout.is_cut() {
        return Err(cx.word(RunNotice::TooMuchOutput { mib: MAX_OUTPUT >> 20 }));
    }
    Ok(())
}

/// Those arguments that fit in a variable. The others can still be passed as `stdin`.
fn argument_variables(scope: &Scope) -> Vec<(String, String)> {
    let each = scope
        .args
        .iter()
        .map(|(name, value)| (argument_variable(name), plain(value).into_owned()));
    let all = ("LOBSTER_ARGS_JSON".to_string(), json!(*scope.args).to_string());
    each.chain([all])
        .filter(|(_, value)| shell::fits_variable(value))
        .collect()
}

/// Where a step's relative paths start.
pub(super) fn folder(cx: &RunContext<'_>, attempt: &Attempt<'_>) -> Result<PathBuf, String> {
    let base = match cx.is_confined() {
        true => cx.workspace()?.root(),
        false => cx.run.cwd.as_deref().unwrap_or(cx.config.home.root()),
    };
    Ok(attempt.frame.cwd.as_ref().map_or(base.into(), |cwd| base.join(cwd)))
}

/// The script as the run's agent would be let run it.
async fn confined(cx: &RunContext<'_>, attempt: &Attempt<'_>, key: &str, script: &Script) -> Flow<Command> {
    tools::may_use(cx, "exec")?;
    let frame = &attempt.frame;
    if cx.agent.exec.security == ExecSecurity::Allowlist && (frame.cwd.is_some() || !frame.env.is_empty()) {
        // PATH or LD_PRELOAD would turn an allowed name into any program.
        return Err(cx
            .word(RunNotice::NoEnvironment {
                agent: cx.agent.id.clone(),
            })
            .into());
    }
    let (workspace, text) = (cx.workspace()?.clone(), script.text.clone());
    let clearance = blocking(move || sandbox::clear(&workspace, &text, None)).await?;
    if let Some(why) = clearance.ask {
        let values = frame
            .env
            .iter()
            .chain(script.vars.iter().map(|(name, value)| (name, value)));
        let values = String::from_iter(values.map(|(name, value)| format!("\n{name}={}", json!(value))));
        let question = cx.word(RunNotice::RunThis {
            agent: cx.agent.id.clone(),
            why: cx.word(why),
            script: format!("{}{values}", script.text.trim_end()),
        });
        gates::permission(cx, &format!("{key}#{}.ask", attempt.failures), question).await?;
    }
    Ok(clearance.command)
}

/// `my-key` is `LOBSTER_ARG_MY_KEY`.
fn argument_variable(name: &str) -> String {
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    format!("LOBSTER_ARG_{}", Vec::from_iter(words).join("_").to_uppercase())
}
