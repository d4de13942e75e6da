//! `worker`

use std::sync::Arc;

use super::{
    Context, Failure, Result,
    host::{self, Signals},
};
use crate::{
    config::{self, Agent, Config, Env, Runtime, Severity},
    domain::text::count,
    ledger::briefing,
    remote::{RemoteAgent, Worker},
    workspace::WorkspaceError,
};

#[derive(clap::Args)]
pub struct Args {
    /// The agent to work for. The service's config must mark it remote
    #[arg(long, value_name = "ID")]
    agent: String,
    /// What `status` calls this worker [default: the host name and the process id]
    #[arg(long)]
    name: Option<String>,
}

pub async fn run(cx: &Context, args: Args) -> Result {
    let config = cx.config()?;
    let agent = usable(&config, &args.agent)?;
    let nats = config.nats.clone().map_err(Failure::invalid)?;
    // A config that is shared with the service also warns of what only the service needs.
    let own = |key: &str| agent.key.as_deref().is_some_and(|own| key.starts_with(own)) || key.starts_with("nats");
    let warnings = config
        .findings
        .iter()
        .filter(|it| it.severity == Severity::Warning && own(&it.key));
    warnings.for_each(|finding| tracing::warn!("{finding}"));
    host::allow_more_files();
    let (mut signals, mut watch) = (Signals::listen()?, config::watch(&config, Env::process()));
    let worker = Worker::new(config, agent, args.name).map_err(no_workspace)?;
    let (mut work, mut stopping) = (std::pin::pin!(worker.run(&nats)), false);
    loop {
        tokio::select! {
            ended = &mut work => return ended.map_err(|error| Failure::failed(format!("this worker cannot work: {error}"))),
            () = signals.next() => {
                if std::mem::replace(&mut stopping, true) {
                    tracing::warn!("stopped without waiting");
                    return Ok(());
                }
                tracing::info!("stopping: steps in flight may finish, and other workers go on from there");
                worker.stop();
            }
            saved = watch.changed() => {
                let applied = saved.map_err(Failure::from).and_then(|config| {
                    let agent = usable(&config, &args.agent)?;
                    if config.nats.as_ref() != Ok(&nats) {
                        tracing::warn!("the nats section takes effect at the next start");
                    }
                    worker.reload(config.into(), agent).map_err(no_workspace)
                });
                match applied {
                    Ok(()) => tracing::info!("applied the saved config"),
                    Err(error) => tracing::error!("the saved config is not applied: {}", error.message()),
                }
            }
        }
    }
}

/// The lines that `status` has for one agent.
pub fn describe(remote: &RemoteAgent) -> Vec<String> {
    let workers = remote.workers.iter().map(|worker| {
        let stopping = if worker.stopping { ", stopping" } else { "" };
        let (name, version, slots, silent) = (&worker.name, &worker.version, worker.slots, worker.silent_seconds);
        format!(
            "{name} ({version}) runs {} of {slots}, heard {silent} s ago{stopping}",
            count(worker.turns, "turn")
        )
    });
    let lines = workers
        .chain(remote.workers.is_empty().then(|| "no worker is online".into()))
        .chain((remote.waiting > 0).then(|| format!("{} waiting", count(remote.waiting, "turn"))))
        .chain(
            remote
                .refused_version
                .iter()
                .map(|version| format!("a worker of version {version} was refused")),
        )
        .chain(remote.problem.clone());
    lines.map(|line| format!("{}: {line}", remote.agent)).collect()
}

fn no_workspace(error: WorkspaceError) -> Failure {
    Failure::failed(format!("the agent's workspace cannot be used: {error}"))
}

/// A worker that could only fail its tasks must take none.
fn usable(config: &Config, id: &str) -> Result<Arc<Agent>> {
    let agent = config
        .agent(id)
        .ok_or_else(|| Failure::invalid(briefing::no_such_agent(config, id)))?;
    match agent.models_for(true) {
        Err(why) if agent.runtime == Runtime::Model => Err(Failure::failed(format!("{id} cannot answer: {why}"))),
        _ => Ok(agent.clone()),
    }
}
