//! `process`: the commands that `exec` left running in the background.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Safety, Scope, Tool, Unlisted};
use crate::{
    config::ExecSecurity,
    domain::{Action, BackgroundAction, BackgroundChange, ToolOutput, text},
    notices::{Notice, ShellNotice},
    policy,
    prompts::{Page, page},
    sandbox::{Background, jobs},
};

const PAGE: Page = page!("tools/process");
const ACTIONS: [&str; 5] = ["list", "log", "write", "kill", "wait"];
/// What `log` shows: the last lines, and of those the last characters.
const LINES: u64 = 200;
const CHARACTERS: usize = 30_000;
const LONGEST_POLL_MS: u64 = 30_000;

pub struct Process;
super::register!(Process, "process", order: 100, groups: ["runtime"]);

#[async_trait]
impl Tool for Process {
    fn name(&self) -> &str {
        "process"
    }

    fn offer(&self, scope: &Scope) -> Result<Offer, String> {
        policy::may_use_tool(&scope.config, &scope.agent, "exec", scope.delegated).map_err(|why| why.to_string())?;
        if scope.agent.exec.security == ExecSecurity::Deny {
            return Err(page!("tools/refusals").fill("no commands", &[("agent", &scope.agent.id)]));
        }
        let properties = json!({
            "action": {"type": "string", "enum": ACTIONS},
            "sessionId": {"type": "string"},
            "data": {"type": "string"},
            "eof": {"type": "boolean"},
        });
        Ok(Offer::from_page(PAGE, properties, &["action"]))
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        use Unlisted::*;
        Some(&[
            ("id", Taken),
            ("offset", Taken),
            ("limit", Taken),
            ("timeout", Taken),
            ("text", Means("data")),
        ])
    }

    fn safety(&self, _: &Args) -> Safety {
        Safety::Unsafe
    }

    /// What is written to an approved shell is a command too.
    fn approval(&self, scope: &Scope, args: &Args) -> Option<Notice> {
        let data = args.optional("data").ok()??;
        let command = chosen(scope, args).ok()?;
        let why = super::exec::why_input_is_asked(scope)?;
        Some(Notice::from(ShellNotice::Write {
            command: command.title.clone(),
            why,
            input: super::exec::fenced(&data),
        }))
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let action = args.text("action")?;
        if action == "list" {
            return Ok(ToolOutput::Text(list(&of_job(scope))));
        }
        let command = chosen(scope, &args)?;
        match action.as_str() {
            "log" => {}
            "poll" => {
                let longest = args.number("timeout")?.unwrap_or(0).min(LONGEST_POLL_MS);
                command.wait(Duration::from_millis(longest)).await;
            }
            "kill" | "remove" => command.kill().await,
            "wait" if command.exit().is_some() => {}
            "wait" => {
                return Ok(act(
                    &command,
                    BackgroundChange::Awaited,
                    PAGE.fill("waiting", &[("id", &command.id)]),
                ));
            }
            "write" | "submit" => {
                let eof = args.flag("eof");
                let blank = args.get("data").is_none() && (eof || action == "submit");
                let mut data = if blank { String::new() } else { args.content("data")? };
                data.extend((action == "submit").then_some('\n'));
                if !command.write(data.as_bytes(), eof).await {
                    return Err(PAGE.fill("not read", &[("id", &command.id)]));
                }
                // Most programs answer at once, which spares the model a call.
                command.wait(super::exec::FIRST_OUTPUT).await;
            }
            _ => return Err(page!("tools/refusals").fill("process action", &[("actions", &ACTIONS.join(", "))])),
        }
        // Read in this order, the output of a command that is shown as ended is whole.
        let (ended, status) = (command.exit().is_some(), status(&command));
        let lines = lines(
            &command.output(),
            args.number("offset")?,
            args.number("limit")?.unwrap_or(LINES),
        );
        let shown = format!("{lines}\n[{status}]").trim_start().to_string();
        Ok(if ended {
            act(&command, BackgroundChange::SeenEnded, shown)
        } else {
            ToolOutput::Text(shown)
        })
    }
}

/// The runner blanks secrets out of plain results only, so `text` must be free of them.
pub(super) fn act(command: &Background, change: BackgroundChange, text: String) -> ToolOutput {
    ToolOutput::Action(Action::Background(BackgroundAction {
        id: command.id,
        change,
        text,
    }))
}

pub(super) fn of_job(scope: &Scope) -> Vec<Arc<Background>> {
    scope
        .job
        .map(|job| jobs::background(&scope.config.home, &scope.session, job))
        .unwrap_or_default()
}

/// The id may be left out where there is no choice.
fn chosen(scope: &Scope, args: &Args) -> Result<Arc<Background>, String> {
    let (all, id) = (of_job(scope), args.optional("sessionId")?.or(args.optional("id")?));
    let found = match id {
        Some(id) => all.iter().find(|command| command.id.to_string() == id.trim()),
        None => all.first().filter(|_| all.len() == 1),
    };
    found.cloned().ok_or_else(|| {
        if all.is_empty() {
            list(&all)
        } else {
            PAGE.fill("which", &[("list", &list(&all))])
        }
    })
}

fn list(all: &[Arc<Background>]) -> String {
    let lines = all
        .iter()
        .map(|command| format!("{}: {}", status(command), command.title));
    lines
        .reduce(|first, second| format!("{first}\n{second}"))
        .unwrap_or_else(|| PAGE.part("none").into())
}

fn status(command: &Background) -> String {
    format!(
        "{} {}",
        command.id,
        command.exit().map_or("is running".into(), |exit| exit.to_string())
    )
}

/// `limit` lines from `offset` on, or else the last.
pub(super) fn lines(output: &str, offset: Option<u64>, limit: u64) -> String {
    let (all, limit) = (output.lines().count(), limit as usize);
    let first = offset.map_or(all.saturating_sub(limit), |offset| offset as usize);
    let shown = Vec::from_iter(output.lines().skip(first).take(limit)).join("\n");
    let (cut, shown) = text::split_end(&shown, CHARACTERS);
    match first + cut.lines().count() {
        0 => shown.into(),
        earlier => format!("[{earlier} earlier lines: use `offset` and `limit`]\n{shown}"),
    }
}
