//! The commands. Each is a file with its arguments and a `run`, plus its lines in [`Command`].
//!
//! A command that inspects or steers calls a route through [`Context::get`] or [`Context::post`], which work whether
//! or not a service runs. One that needs the team at work uses [`Context::dispatch`].

mod agents;
mod approvals;
mod artifacts;
mod backup;
mod channels;
mod chat;
mod check;
mod client;
mod completions;
mod console;
mod context;
mod cron;
mod events;
mod failure;
mod host;
mod hub;
mod init;
mod log;
mod mcp;
mod output;
mod pairing;
mod routing;
mod search;
mod send;
mod serve;
mod sessions;
mod status;
mod table;
mod tasks;
mod upkeep;
mod usage;
mod worker;
mod workflow;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};

use self::{
    context::Context,
    failure::{Failure, Result},
};

/// A team of AI agents: a coordinator that you talk to, and specialists that it delegates to.
#[derive(Parser)]
#[command(name = "clawcrew", version)]
struct Cli {
    /// The config file. Its folder is the home [default: $CLAWCREW_CONFIG, or ~/.clawcrew/openclaw.json]
    #[arg(long, global = true, value_name = "PATH", value_hint = clap::ValueHint::FilePath, display_order = 100)]
    config: Option<PathBuf>,
    /// Print data as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Talk to the team in a room. This is what runs when no command is named
    Chat(chat::Args),
    /// Run the service
    Serve(serve::Args),
    /// Print a link that signs a browser in to the console
    Console,
    /// Run the turns of a remote agent on this machine
    Worker(worker::Args),
    /// Ask the team once, and print its final answer
    Send(send::Args),
    /// Write the example team to the home
    Init,
    /// Validate the config and the workspaces, and say how to fix them
    Check(check::Args),
    /// Show whether the service runs, and what is open
    Status,
    /// List, show and add agents
    #[command(subcommand)]
    Agents(agents::Command),
    /// List, show, cancel and retry tasks
    #[command(subcommand)]
    Tasks(tasks::Command),
    /// List sessions, and read their transcripts
    #[command(subcommand)]
    Sessions(sessions::Command),
    /// Find the tasks and messages that hold some words
    Search(search::Args),
    /// Decide on calls that wait for an operator
    #[command(subcommand)]
    Approvals(approvals::Command),
    /// Show tokens and cost by agent, day and request
    Usage(usage::Args),
    /// Run, check and draw workflows
    #[command(subcommand)]
    Workflow(workflow::Action),
    /// Schedule messages and workflows
    #[command(subcommand)]
    Cron(cron::Action),
    /// Look at the files that agents share
    Hub(hub::Args),
    /// Look after the connections to chat platforms
    #[command(subcommand)]
    Channels(channels::Command),
    /// Log in to MCP servers
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// Let strangers write to a bot
    #[command(subcommand)]
    Pairing(pairing::Command),
    /// See where messages go, and why
    #[command(subcommand)]
    Routing(routing::Command),
    /// Write everything that the home keeps, less its secrets, to one file
    Export(backup::Args),
    /// Restore an export into a home that holds no work
    Import(backup::Args),
    /// Rebuild a damaged store from what it, its backups and the readable state still hold
    Repair,
    /// Archive finished work, and free its files
    Prune(upkeep::PruneArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    async fn run(self, cx: &Context) -> Result {
        match self {
            Self::Chat(args) => chat::run(cx, args).await,
            Self::Serve(args) => serve::run(cx, args).await,
            Self::Console => console::run(cx).await,
            Self::Worker(args) => worker::run(cx, args).await,
            Self::Send(args) => send::run(cx, args).await,
            Self::Workflow(action) => workflow::run(cx, action).await,
            Self::Hub(args) => hub::run(cx, args),
            Self::Cron(action) => cron::run(cx, action).await,
            Self::Channels(command) => channels::run(cx, command).await,
            Self::Mcp(command) => mcp::run(cx, command).await,
            Self::Pairing(command) => pairing::run(cx, command).await,
            Self::Export(args) => backup::export(cx, args).await,
            Self::Import(args) => backup::import(cx, &args),
            Self::Repair => upkeep::repair(cx),
            Self::Prune(args) => upkeep::prune(cx, args).await,
            Self::Init => init::run(cx),
            Self::Check(args) => check::run(cx, args),
            Self::Routing(command) => routing::run(cx, command),
            Self::Agents(command) => agents::run(cx, command).await,
            Self::Tasks(command) => tasks::run(cx, command).await,
            Self::Sessions(command) => sessions::run(cx, command).await,
            Self::Search(args) => search::run(cx, args).await,
            Self::Approvals(command) => approvals::run(cx, command).await,
            Self::Usage(args) => usage::run(cx, args).await,
            Self::Status => status::run(cx).await,
            Self::Completions { shell } => completions::run(shell),
        }
    }
}

pub fn main() -> ExitCode {
    if let Some(code) = workflow::as_bridge().or_else(crate::convert::as_child) {
        return code;
    }
    run(Cli::parse()).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(cli: Cli) -> Result {
    let command = cli.command.unwrap_or_else(|| Command::Chat(chat::Args::default()));
    log::start(matches!(command, Command::Serve(_) | Command::Worker(_)))?;
    let cx = Context::new(cli.config, cli.json)?;
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let result = runtime.block_on(command.run(&cx));
    // Whatever must last is on disk by now, and a thread that still waits for input must not keep the process alive.
    runtime.shutdown_background();
    result
}
