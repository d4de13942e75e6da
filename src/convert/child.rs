//! The confined child, from both sides. It gets a job as its argument and a file on stdin, and answers on stdout, or
//! with an error on stderr.

use std::{
    env,
    io::{self, Read, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::{ConvertError, MAX_INPUT_BYTES, confine, document, picture};
use crate::{
    prompts::page,
    sandbox::{Command, Exit},
};

const SUBCOMMAND: &str = "__convert";
const TIME: Duration = Duration::from_secs(60);
const MEMORY_BYTES: u64 = 1536 << 20;
const MAX_OUTPUT_BYTES: usize = 64 << 20;
/// The exit code that says that stderr holds a [`ConvertError`].
const REFUSED: u8 = 3;

/// Each child may take all of its memory.
static CHILDREN: Semaphore = Semaphore::const_new(2);

#[derive(Debug, Serialize, Deserialize)]
pub enum Job {
    /// To Markdown. `claimed` says that its name or its server calls it a document.
    Document { claimed: bool },
    /// To what a model can be shown, with no side above `max_side` pixels.
    Picture { max_side: u32 },
}

impl Job {
    /// Runs in the child, which can open no file and no socket.
    fn work(self, input: &[u8]) -> Result<Vec<u8>, ConvertError> {
        match self {
            Self::Document { claimed } => document::markdown(input, claimed).map(String::into_bytes),
            Self::Picture { max_side } => Ok(picture::answer(picture::fit(input, max_side))),
        }
    }
}

/// Has a child do `job` on `input`. Dropping the future ends the child.
pub async fn run(job: Job, input: Vec<u8>) -> Result<Vec<u8>, ConvertError> {
    if input.len() as u64 > MAX_INPUT_BYTES {
        return Err(ConvertError::over(MAX_INPUT_BYTES));
    }
    let _turn = CHILDREN.acquire().await;
    let command = Command::new(
        program().map_err(failed)?,
        [SUBCOMMAND, &serde_json::to_string(&job).map_err(failed)?],
    );
    // A thread for each core of a large machine would use up the memory on stacks.
    let command = command.env([("RAYON_NUM_THREADS", "4")]).cwd("/");
    let output = command
        .stdin(input)
        .timeout(TIME)
        .max_output(MAX_OUTPUT_BYTES)
        .run()
        .await
        .map_err(failed)?;
    let complaint = output.stderr.text();
    match output.exit {
        Exit::Code(0) if output.stdout.is_cut() => Err(ConvertError::TooLarge(
            page!("documents").fill("too much text", &[("megabytes", &(MAX_OUTPUT_BYTES >> 20))]),
        )),
        Exit::Code(0) => Ok(output.stdout.bytes()),
        exit if exit == Exit::Code(REFUSED.into()) => {
            Err(serde_json::from_str(complaint.lines().last().unwrap_or_default()).unwrap_or_else(failed))
        }
        Exit::TimedOut | Exit::Signal(libc::SIGXCPU) => Err(ConvertError::TooLarge(
            page!("documents").fill("too slow", &[("seconds", &TIME.as_secs())]),
        )),
        exit if exit == Exit::Signal(libc::SIGKILL) || complaint.contains("memory allocation of") => Err(
            ConvertError::TooLarge(page!("documents").part("too much memory").into()),
        ),
        exit => Err(ConvertError::damaged(format!("the converter {exit}"))),
    }
}

/// On Linux, the very code that is running, even after an upgrade has replaced or removed its file.
fn program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        Ok("/proc/self/exe".into())
    } else {
        env::current_exe()
    }
}

fn failed(error: impl ToString) -> ConvertError {
    ConvertError::Failed(error.to_string())
}

/// Does the job, if this process was started as the child. Call it before any thread starts.
pub fn as_child() -> Option<ExitCode> {
    let mut words = env::args_os().skip(1);
    words.next().filter(|word| word == SUBCOMMAND)?;
    let mut answer = || {
        confine::enter(TIME, MEMORY_BYTES).map_err(|error| failed(format!("cannot confine the converter: {error}")))?;
        let job: Job = serde_json::from_slice(words.next().unwrap_or_default().as_encoded_bytes()).map_err(failed)?;
        let (mut input, mut stdout) = (Vec::new(), io::stdout());
        io::stdin().read_to_end(&mut input).map_err(failed)?;
        stdout
            .write_all(&job.work(&input)?)
            .and_then(|()| stdout.flush())
            .map_err(failed)
    };
    Some(answer().map_or_else(
        |error| {
            _ = writeln!(io::stderr(), "\n{}", serde_json::json!(error));
            REFUSED.into()
        },
        |()| ExitCode::SUCCESS,
    ))
}
