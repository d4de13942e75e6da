//! `exec`: a shell command in the sandbox.

use std::{fmt::Write, time::Duration};

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Args, Offer, Outcome, Safety, Scope, Tool, Unlisted, blocking, process};
use crate::{
    config::{ExecAsk, ExecNetwork, ExecSecurity},
    domain::{BackgroundChange, ToolOutput, text},
    notices::{Notice, ShellNotice},
    prompts::{Page, page},
    sandbox::{self, Background, Command, Exit},
    workspace::Workspace,
};

const PAGE: Page = page!("tools/exec");
/// Of each of stdout and stderr.
const MAX_OUTPUT_BYTES: usize = 30_000;
/// Of one job, at a time.
const MAX_BACKGROUND: usize = 16;
/// How long a background command is watched before the call returns, so that one that cannot start says so at once.
pub(super) const FIRST_OUTPUT: Duration = Duration::from_millis(500);

pub struct Exec;
super::register!(Exec, "exec", order: 90, groups: ["runtime"]);

/// What is to run, which is also what an operator is shown.
struct Call {
    script: String,
    skill: Option<String>,
    workdir: Option<String>,
    env: Vec<(String, String)>,
}

#[async_trait]
impl Tool for Exec {
    fn name(&self) -> &str {
        "exec"
    }

    fn offer(&self, scope: &Scope) -> Result<Offer, String> {
        let exec = &scope.agent.exec;
        let mut properties = json!({
            "command": {"type": "string"},
            "workdir": {"type": "string"},
            "timeoutSeconds": {"type": "integer"},
            "background": {"type": "boolean"},
        });
        if scope
            .workspace
            .skills()
            .iter()
            .any(|skill| skill.denial.is_none() && !skill.keys.is_empty())
        {
            properties["skill"] = json!({"type": "string"});
        }
        let mut offer = Offer::from_page(PAGE, properties, &["command"]);
        offer.description = PAGE.fill("description", &[("limit", &duration(exec.timeout))]);
        let offer = match exec.network {
            ExecNetwork::Public => offer.and(PAGE.part("public")),
            ExecNetwork::None => offer.and(PAGE.part("none")),
            ExecNetwork::Any => offer,
        };
        match exec.security {
            ExecSecurity::Deny => Err(page!("tools/refusals").fill("no commands", &[("agent", &scope.agent.id)])),
            ExecSecurity::Allowlist => {
                Ok(offer.and(PAGE.fill("allowlist", &[("programs", &exec.allowlist.join(", "))])))
            }
            ExecSecurity::Full => Ok(offer),
        }
    }

    fn safety(&self, _: &Args) -> Safety {
        Safety::Unsafe
    }

    fn approval(&self, scope: &Scope, args: &Args) -> Option<Notice> {
        let Call {
            script,
            skill,
            workdir,
            env,
        } = Call::parse(scope, args).ok()?;
        let why = sandbox::clear(&scope.workspace, &script, skill.as_deref()).ok()?.ask?;
        let mut shown = workdir
            .map(|folder| format!("cd {}\n", json!(folder)))
            .unwrap_or_default();
        env.iter()
            .for_each(|(name, value)| _ = writeln!(shown, "export {name}={}", json!(value)));
        let script = fenced(&(shown + &script));
        Some(Notice::from(match skill {
            Some(skill) => ShellNotice::RunWithKeys { skill, why, script },
            None => ShellNotice::Run { why, script },
        }))
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        use Unlisted::*;
        Some(&[
            ("cwd", Means("workdir")),
            ("timeout", Taken),
            ("env", Taken),
            ("skill", Taken),
            ("yieldMs", Taken),
            ("pty", Taken),
            ("elevated", Only(&["false"])),
            ("host", Only(&["auto", "gateway", "sandbox"])),
        ])
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let call = Call::parse(scope, &args)?;
        let script = call.script.clone();
        // A model may ask for less time than the config gives, but not for more.
        let most = scope.agent.exec.timeout;
        let asked = args
            .number("timeoutSeconds")?
            .or(args.number("timeout")?)
            .map(Duration::from_secs);
        let limit = asked.filter(|asked| !asked.is_zero()).unwrap_or(most).min(most);
        let mut command = blocking(scope, move |workspace, _| call.command(workspace))
            .await?
            .timeout(limit);
        if let Some(job) = scope.job {
            command = command.in_job(&scope.config, &scope.session, job);
        }
        let (exit, printed) = match watch_for(scope, &args)? {
            None => run(command).await?,
            Some(time) => {
                let started = Background::start(command, &script, scope.config.clone()).await;
                let started = started.map_err(|error| error.to_string())?;
                let exit = started.wait(time).await;
                let printed = process::lines(&started.output(), None, u64::MAX);
                let Some(exit) = exit else {
                    let running = PAGE.fill("started", &[("id", &started.id), ("limit", &duration(limit))]);
                    let text = format!("{running}\n{printed}").trim_end().to_owned();
                    return Ok(process::act(
                        &started,
                        BackgroundChange::Started {
                            title: started.title.clone(),
                        },
                        text,
                    ));
                };
                (exit, printed)
            }
        };
        let ending = match exit {
            Exit::Code(0) if printed.is_empty() => return Ok(ToolOutput::Text("[no output]".into())),
            Exit::Code(0) => return Ok(ToolOutput::Text(printed)),
            Exit::TimedOut => {
                let capped = if asked > Some(most) { PAGE.part("longest") } else { "" };
                PAGE.fill("timed out", &[("limit", &duration(limit))]) + capped
            }
            exit if printed.contains("Permission denied") => format!("[{exit}. {}]", PAGE.part("confined")),
            exit => format!("[{exit}]"),
        };
        Err(if printed.is_empty() {
            ending
        } else {
            format!("{printed}\n{ending}")
        })
    }
}

impl Call {
    fn parse(scope: &Scope, args: &Args) -> Result<Self, String> {
        if args.flag("pty") {
            return Err(PAGE.part("pty").into());
        }
        let (script, skill, env) = (args.text("command")?, args.optional("skill")?, variables(args)?);
        let workdir = args.optional("workdir")?.filter(|folder| folder != ".");
        if scope.agent.exec.security == ExecSecurity::Allowlist {
            if !env.is_empty() {
                return Err(PAGE.part("allowlist env").into());
            }
            if workdir.is_some() && sandbox::names_relative_program(&script) {
                return Err(PAGE.part("allowlist workdir").into());
            }
        }
        Ok(Self {
            script,
            skill,
            workdir,
            env,
        })
    }

    /// This blocks.
    fn command(self, workspace: &Workspace) -> Result<Command, String> {
        let command = sandbox::clear(workspace, &self.script, self.skill.as_deref())?
            .command
            .env(self.env);
        let Some(folder) = self.workdir else { return Ok(command) };
        let path = match folder.strip_prefix("~/").or((folder == "~").then_some("")) {
            Some(rest) => workspace.command_home().join(rest),
            None => workspace.working_folder().join(&folder),
        };
        Ok(command.cwd(path))
    }
}

fn variables(args: &Args) -> Result<Vec<(String, String)>, String> {
    let wrong = || page!("tools/refusals").part("bad env").to_string();
    let Some(env) = args.get("env") else {
        return Ok(Vec::new());
    };
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let variable = |(name, value): (&String, &Value)| match value {
        Value::String(text) if is_name(name) => Ok((name.clone(), text.clone())),
        Value::Number(_) | Value::Bool(_) if is_name(name) => Ok((name.clone(), value.to_string())),
        _ => Err(wrong()),
    };
    env.as_object().ok_or_else(wrong)?.iter().map(variable).collect()
}

/// How long the call waits before it leaves the command in the background. None waits for its end.
fn watch_for(scope: &Scope, args: &Args) -> Result<Option<Duration>, String> {
    let (background, yields) = (
        args.flag("background"),
        args.number("yieldMs")?.map(Duration::from_millis),
    );
    match scope.job {
        None if background => Err(PAGE.part("no job").into()),
        Some(_) if background || yields.is_some() => {
            if process::of_job(scope)
                .iter()
                .filter(|command| command.exit().is_none())
                .count()
                >= MAX_BACKGROUND
            {
                return Err(page!("tools/process").fill("too many", &[("most", &MAX_BACKGROUND)]));
            }
            Ok(yields.filter(|_| !background).or(Some(FIRST_OUTPUT)))
        }
        _ => Ok(None),
    }
}

async fn run(command: Command) -> Result<(Exit, String), String> {
    let output = command
        .max_output(MAX_OUTPUT_BYTES)
        .run()
        .await
        .map_err(|error| error.to_string())?;
    let (stdout, stderr) = (output.stdout.text(), output.stderr.text());
    let stderr = if stderr.trim().is_empty() {
        String::new()
    } else {
        format!("[stderr]\n{stderr}")
    };
    let refusals = Vec::from_iter(output.refusals.iter().map(|refusal| format!("[{refusal}]"))).join("\n");
    let parts = [stdout.trim_end(), stderr.trim_end(), &refusals];
    Ok((
        output.exit,
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n"),
    ))
}

/// Where operators approve commands, they approve what is typed into one too.
pub(super) fn why_input_is_asked(scope: &Scope) -> Option<Notice> {
    let asks = match scope.agent.exec.ask {
        ExecAsk::Always => true,
        ExecAsk::OnMiss => scope.agent.exec.security == ExecSecurity::Allowlist,
        ExecAsk::Off => false,
    };
    sandbox::obstacle(&scope.workspace)
        .ok()
        .flatten()
        .or(asks.then(|| ShellNotice::InputAsked.into()))
}

fn duration(time: Duration) -> String {
    text::duration(time.as_millis() as u64)
}

/// A code block that nothing in `script` can close, so that a chat shows exactly what would run.
pub(super) fn fenced(script: &str) -> String {
    let longest = script.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{script}\n{fence}")
}
