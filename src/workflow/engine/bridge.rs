//! `openclaw.invoke` as a program inside a shell step.
//!
//! The program is this binary under another name. It hands its arguments to the run over a socket that exists only
//! while that one command runs, so the command holds no token, and what it can do ends with it.

use std::{
    env,
    io::{self, Read, Write},
    os::unix::{fs::PermissionsExt, net::UnixStream},
    path::{Path, PathBuf},
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use serde_json::json;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixListener,
};

use super::{Flow, Halt, calls::Caller, context::RunContext, steps::Attempt, tools, waiting};
use crate::{
    domain::text,
    sandbox::Command,
    workflow::lang::{
        pipeline::{COMMANDS, Stage, Verb},
        reference::Scope,
    },
};

pub const BRIDGE_VARIABLE: &str = "CLAWCREW_STEP_SOCKET";
const MAX_CALL_BYTES: u64 = 4 << 20;

/// The folder that holds the program and the sockets of one turn.
pub struct Bridge {
    folder: TempDir,
    program: PathBuf,
}

impl Bridge {
    fn new() -> io::Result<Self> {
        // Older kernels let a confined command connect to any socket, but it cannot list the folder to learn a name.
        let folder = tempfile::Builder::new()
            .prefix("clawcrew-")
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir()?;
        let (program, bin) = (env::current_exe()?, folder.path().join("bin"));
        std::fs::create_dir(&bin)?;
        COMMANDS
            .iter()
            .try_for_each(|name| std::os::unix::fs::symlink(&program, bin.join(name)))?;
        Ok(Self { folder, program })
    }
}

/// One command's socket.
pub struct CommandSocket {
    listener: UnixListener,
    path: PathBuf,
}

impl Drop for CommandSocket {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.path);
    }
}

/// Puts the program on a command's `PATH`.
pub(super) fn connect(
    cx: &RunContext<'_>,
    command: Command,
    attempt: &Attempt<'_>,
) -> Result<(Command, CommandSocket), String> {
    let failed = |error: io::Error| format!("cannot prepare openclaw.invoke in the temp folder: {error}");
    let bridge = cx
        .bridge
        .get_or_init(|| Bridge::new().map_err(failed))
        .as_ref()
        .map_err(String::clone)?;
    let path = bridge
        .folder
        .path()
        .join(text::head(&uuid::Uuid::new_v4().simple().to_string(), 20));
    let listener = UnixListener::bind(&path).map_err(failed)?;
    let bin = bridge.folder.path().join("bin");
    let own = attempt
        .frame
        .env
        .get("PATH")
        .map(String::as_str)
        .or_else(|| cx.variable("PATH"));
    let rest = own.map_or_else(
        || env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into()),
        Into::into,
    );
    let prepended = cx.agent.exec.path_prepend.iter().filter(|_| own.is_none()).cloned();
    let inherited = env::split_paths(&rest).filter(|folder| folder.is_absolute() || !cx.is_confined());
    let search = env::join_paths([bin.clone()].into_iter().chain(prepended).chain(inherited)).unwrap_or(rest.clone());
    let command = command.env([("PATH", search), (BRIDGE_VARIABLE, path.clone().into())]);
    Ok((
        command.readable(&bridge.program).readable(bin).socket(&path),
        CommandSocket { listener, path },
    ))
}

/// Answers a command's calls. It ends only if the run must.
pub(super) async fn serve(cx: &RunContext<'_>, line: &CommandSocket, caller: &Caller<'_>, key: &str) -> Halt {
    let (mut calls, mut count) = (FuturesUnordered::new(), 0);
    loop {
        tokio::select! {
            accepted = line.listener.accept() => match accepted {
                Ok((stream, _)) => {
                    // The call may wait for a task whose own commands need a slot.
                    caller.attempt.free_slot();
                    count += 1;
                    calls.push(answer_call(cx, stream, caller, format!("{key}#{}.call{count}", caller.attempt.failures)));
                }
                Err(error) => return format!("openclaw.invoke lost its socket: {error}").into(),
            },
            Some(answered) = calls.next() => if let Err(halt) = answered { return halt },
        }
    }
}

async fn answer_call(
    cx: &RunContext<'_>,
    mut stream: tokio::net::UnixStream,
    caller: &Caller<'_>,
    key: String,
) -> Flow<()> {
    let mut call = String::new();
    let called = async {
        (&mut stream)
            .take(MAX_CALL_BYTES)
            .read_to_string(&mut call)
            .await
            .map_err(|error| error.to_string())?;
        let stage = Stage::from_words(serde_json::from_str(&call).map_err(|error| error.to_string())?)?;
        if stage.verb != Verb::Invoke {
            return Err(format!("{} is not a command", stage.name).into());
        }
        // A command that runs again after a restart gets the same task back, but only for the same call.
        let (key, none) = (format!("{key}.{:x}", text::digest([call.as_str()])), Scope::default());
        waiting::wait_here(cx, || tools::invoke(cx, caller, &key, &stage, &none, Vec::new())).await
    };
    let answer: Result<String, String> = match called.await {
        Ok(results) => Ok(format!("{:#}", json!(results))),
        Err(Halt::Failed(why, _)) => Err(why),
        Err(halt) => return Err(halt),
    };
    // A command that has stopped listening has its own way to fail.
    _ = stream.write_all(json!(answer).to_string().as_bytes()).await;
    Ok(())
}

/// The program's side: sends its name and arguments, and gives what to print.
pub fn call_bridge(socket: &Path, words: &[String]) -> Result<String, String> {
    let call = || {
        let (mut stream, mut answer) = (UnixStream::connect(socket)?, String::new());
        stream.write_all(json!(words).to_string().as_bytes())?;
        stream.shutdown(std::net::Shutdown::Write)?;
        stream.read_to_string(&mut answer)?;
        io::Result::Ok(serde_json::from_str(&answer)?)
    };
    call().unwrap_or_else(|error| Err(format!("the step that this call belongs to has ended ({error})")))
}
