//! Agents that are other people's programs: those that speak the Agent Client Protocol, and plain commands.

mod acp;

pub use acp::{Acp, Step};

use crate::{
    config::Program,
    domain::text,
    launch::{self, Changeable},
    notices::{Cause, Notice},
    sandbox::{self, Command, SandboxError},
    workspace::Workspace,
};

/// The longest answer that is kept.
const MAX_ANSWER_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum OutsideError {
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Changeable(#[from] Changeable),
    #[error("{0}")]
    Unconfined(String),
    #[error("{}", Cause::ProgramDied { why: .0.clone() })]
    Died(String),
    #[error("{}", Cause::ProgramRefused { method: .method.to_string(), why: .why.clone() })]
    Refused { method: &'static str, why: String },
    #[error("{}", Cause::ProgramBrokeProtocol { why: .0.clone() })]
    Protocol(String),
    #[error("{}", Cause::ProgramUnfinished { why: .0.clone() })]
    Unfinished(String),
    #[error("{}", Cause::NotJustOnce { question: .0.clone() })]
    NotJustOnce(String),
}

impl From<OutsideError> for Notice {
    fn from(error: OutsideError) -> Self {
        Self::from(match error {
            OutsideError::Died(why) => Cause::ProgramDied { why },
            OutsideError::Refused { method, why } => Cause::ProgramRefused {
                method: method.into(),
                why,
            },
            OutsideError::Protocol(why) => Cause::ProgramBrokeProtocol { why },
            OutsideError::Unfinished(why) => Cause::ProgramUnfinished { why },
            OutsideError::NotJustOnce(question) => Cause::NotJustOnce { question },
            other => Cause::ProgramNotStarted { why: other.to_string() },
        })
    }
}

/// Gives a plain command the task on its standard input, and takes what it prints as the answer.
pub async fn ask_command(program: &Program, workspace: &Workspace, task: &str) -> Result<String, OutsideError> {
    let output = command(program, workspace)?
        .stdin(format!("{task}\n"))
        .max_output(MAX_ANSWER_BYTES)
        .run()
        .await?;
    if !output.exit.is_success() {
        let said = [output.stderr.text(), output.stdout.text()]
            .into_iter()
            .find(|said| !said.trim().is_empty());
        let said = said.unwrap_or_default();
        let end = text::split_end(&said, 600).1;
        return Err(OutsideError::Died(format!("it {}. {end}", output.exit).trim().into()));
    }
    Ok(output.stdout.text())
}

/// Such programs keep their logins in the user's home, so they are confined only where the config asks for it.
fn command(program: &Program, workspace: &Workspace) -> Result<Command, OutsideError> {
    if workspace.agent().exec.sandbox.is_none() {
        return Ok(launch::agent(
            workspace.config(),
            workspace.agent(),
            program,
            workspace.working_folder(),
        )?);
    }
    match sandbox::obstacle(workspace) {
        Ok(None) => Ok(Command::configured(program, workspace.working_folder()).confined(workspace)),
        Ok(Some(why)) => Err(OutsideError::Unconfined(why.to_string())),
        Err(why) => Err(OutsideError::Unconfined(why)),
    }
}
