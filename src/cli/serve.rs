//! `serve`

use std::io::{IsTerminal, stderr};

use super::{
    Context, Failure, Result,
    context::Holder,
    host::{self, Service, Signals},
    output,
};
use crate::gateway::{agents, presence::Role};

#[derive(clap::Args)]
pub struct Args {
    /// Answer with a rule-based stand-in for the model, at no cost
    #[arg(long)]
    rehearse: bool,
    /// The port, in place of gateway.port. 0 picks a free one
    #[arg(long)]
    port: Option<u16>,
}

pub async fn run(cx: &Context, args: Args) -> Result {
    cx.ensure_team(false)?;
    // Workflows that use no agent need no model, and their schedules need a service.
    let excused = args.rehearse || !crate::config::workflow_files(&cx.home().workflows()).is_empty();
    let usable = || {
        cx.config()
            .and_then(|config| host::require_model(&config, excused).map(|()| config))
    };
    let runtime = match cx.lasting_holder(args.rehearse, &usable).await? {
        Holder::Us(runtime) => runtime,
        Holder::Other(other) => {
            let home = cx.home().root().display().to_string();
            return Err(Failure::failed(format!(
                "{other} already holds {home}: stop it, or use another --config"
            )));
        }
    };
    let config = runtime.config();
    host::log_findings(&config);
    if args.rehearse {
        tracing::info!("rehearsing: a stand-in answers, and no model is called");
    } else {
        let problems = config
            .agents
            .values()
            .filter_map(|agent| Some((&agent.id, agents::problem(agent)?)));
        problems.for_each(|(agent, why)| tracing::warn!("{agent} cannot answer: {why}"));
    }
    let mut signals = Signals::listen()?;
    let host = Service::start(runtime, Role::Serve, args.port).await?;
    tracing::info!(
        "listening on {} with the team of {}",
        host.presence().url(),
        config.path.display()
    );
    if config.gateway.listen.ip().is_unspecified() {
        tracing::info!("gateway.bind opens that port on every address of this machine");
    }
    output::note(host.sign_in_link().describe(stderr().is_terminal()));
    signals.next().await;
    tracing::info!("stopping: steps in flight may finish, and the rest goes on at the next start");
    tokio::select! {
        () = host.stop() => tracing::info!("stopped"),
        () = signals.next() => tracing::warn!("stopped without waiting"),
    }
    Ok(())
}
