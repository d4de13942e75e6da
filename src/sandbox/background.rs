//! A command that runs on after the call that started it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{io::AsyncWriteExt, process::ChildStdin, sync::watch};
use tokio_util::sync::CancellationToken;

use super::{Captured, Command, Exit, Process, SandboxError, jobs, output::drain};
use crate::{
    config::Config,
    domain::{BackgroundId, text},
    prompts::page,
};

/// Of stdout and stderr together.
const MAX_OUTPUT_BYTES: usize = 200_000;
/// Characters of the end of its output that a session is woken with.
const LAST_WORDS: usize = 2_000;
/// How long a command may leave its input unread.
const READ_WITHIN: Duration = Duration::from_secs(5);

static STARTED: AtomicU64 = AtomicU64::new(0);

pub struct Background {
    pub id: BackgroundId,
    /// The start of the command.
    pub title: String,
    output: Mutex<Captured>,
    stdin: tokio::sync::Mutex<Option<ChildStdin>>,
    /// How it ended, and the words for that.
    end: watch::Sender<Option<(Exit, String)>>,
    stop: CancellationToken,
}

impl Background {
    /// It ends with the job that [`Command::in_job`] named.
    pub async fn start(command: Command, script: &str, config: Arc<Config>) -> Result<Arc<Self>, SandboxError> {
        let (shared, limit) = (command.shared.clone().unwrap_or_default(), command.timeout);
        let Process {
            group,
            stdin,
            stdout,
            stderr,
        } = command.spawn().await?;
        let started = Arc::new(Self {
            id: BackgroundId {
                host: *jobs::HOST,
                number: STARTED.fetch_add(1, Ordering::Relaxed) + 1,
            },
            title: text::one_line(&config.redact(script), 80),
            output: Captured::new(MAX_OUTPUT_BYTES).into(),
            stdin: Some(stdin).into(),
            end: watch::Sender::new(None),
            stop: CancellationToken::new(),
        });
        let this = started.clone();
        tokio::spawn(async move {
            let keep = |bytes: &[u8]| this.output.lock().push(bytes);
            let pipes = async { _ = tokio::join!(drain(stdout, keep), drain(stderr, keep)) };
            let killed = Exit::Signal(libc::SIGKILL);
            let followed = this.stop.run_until_cancelled(group.follow(limit, pipes)).await;
            let (exit, refusals) = followed.and_then(Result::ok).unwrap_or((killed, Vec::new()));
            refusals
                .iter()
                .for_each(|refusal| keep(format!("\n[{refusal}]").as_bytes()));
            let values: [(_, &dyn std::fmt::Display); 3] =
                [("id", &this.id), ("command", &this.title), ("exit", &exit)];
            let (news, output) = (
                page!("tools/process").fill("ended", &values),
                config.redact(&this.output()),
            );
            let last_words = text::split_end(&output, LAST_WORDS).1;
            this.end
                .send_replace(Some((exit, format!("{news}\n{last_words}").trim_end().into())));
            jobs::changed();
        });
        jobs::adopt(&shared, started.clone(), started.stop.clone().drop_guard());
        Ok(started)
    }

    /// None while it runs.
    pub fn exit(&self) -> Option<Exit> {
        self.end.borrow().as_ref().map(|(exit, _)| *exit)
    }

    /// What its session is told once it has ended.
    pub(super) fn ending(&self) -> Option<String> {
        self.end.borrow().as_ref().map(|(_, words)| words.clone())
    }

    /// All that it has printed so far.
    pub fn output(&self) -> String {
        self.output.lock().text()
    }

    /// None if it still runs after that long.
    pub async fn wait(&self, longest: Duration) -> Option<Exit> {
        let mut end = self.end.subscribe();
        tokio::time::timeout(longest, async { end.wait_for(Option::is_some).await.is_ok() })
            .await
            .ok()?;
        self.exit()
    }

    pub async fn kill(&self) {
        self.stop.cancel();
        self.wait(Duration::MAX).await;
    }

    /// Says whether it took all of `data`.
    pub async fn write(&self, data: &[u8], close: bool) -> bool {
        let mut stdin = self.stdin.lock().await;
        let Some(pipe) = stdin.as_mut() else { return false };
        let written = tokio::time::timeout(READ_WITHIN, pipe.write_all(data)).await;
        stdin.take_if(|_| close);
        matches!(written, Ok(Ok(())))
    }
}
