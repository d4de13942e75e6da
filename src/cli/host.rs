//! Running the team in this process: its actors, its listener, and a watch on its config.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;

use super::{Failure, Result, client::Client};
use crate::{
    config::{self, Config, Env, Severity, Watch, leftovers},
    gateway::{
        Gateway, ServeError, Server, agents,
        presence::{Presence, Role},
        sign_in::SignInLink,
    },
    runtime::Runtime,
};

/// How long callers get to read their last answers.
const LAST_WORDS: Duration = Duration::from_secs(1);
/// Each caller and each model call takes a socket, and the usual limit is only 1,024.
const OPEN_FILES: u64 = 65_536;

pub struct Service {
    gateway: Gateway,
    server: Server,
    _watch: AbortOnDropHandle<()>,
}

impl Service {
    /// `port` overrides the config's.
    pub async fn start(runtime: Runtime, role: Role, port: Option<u16>) -> Result<Self> {
        allow_more_files();
        let (config, gateway) = (runtime.config(), Gateway::new(runtime));
        let watch = config::watch(&config, Env::process());
        let wanted = SocketAddr::new(config.gateway.listen.ip(), port.unwrap_or(config.gateway.listen.port()));
        let server = match role {
            Role::Serve => Server::start(&gateway, wanted, role),
            Role::Chat => match Server::start(&gateway, wanted, role) {
                Err(ServeError::Listen { .. }) => Server::start(&gateway, SocketAddr::new(wanted.ip(), 0), role),
                started => started,
            },
            // It listens only so that other commands still work meanwhile.
            Role::Dispatch => Server::start(&gateway, (Ipv4Addr::LOCALHOST, 0).into(), role),
        }?;
        // Trying the team out in a terminal must not answer real people with a stand-in.
        if role == Role::Serve || (role == Role::Chat && !gateway.runtime.rehearses()) {
            gateway.runtime.enable_channels();
        }
        if role == Role::Dispatch {
            gateway.runtime.leave_schedules();
        }
        gateway.runtime.start().await?;
        let watch = AbortOnDropHandle::new(tokio::spawn(apply_saves(gateway.clone(), watch)));
        Ok(Self {
            gateway,
            server,
            _watch: watch,
        })
    }

    pub fn client(&self) -> Client {
        Client::Local(self.gateway.local_router())
    }

    pub fn sign_in_link(&self) -> SignInLink {
        self.gateway.sign_in_link(self.presence())
    }

    pub fn presence(&self) -> &Presence {
        self.server.presence()
    }

    /// Drains. Unfinished work goes on at the next start.
    pub async fn stop(mut self) {
        if self.presence().role == Role::Dispatch
            && let Ok(mut signals) = Signals::listen()
        {
            // Another command may have attached, and would be left without its answer.
            tokio::select! {
                () = self.server.close() => {}
                () = signals.next() => {}
            }
        }
        self.gateway.shutdown().await;
        _ = tokio::time::timeout(LAST_WORDS, self.server.close()).await;
    }
}

async fn apply_saves(gateway: Gateway, mut watch: Watch) {
    loop {
        let applied = match watch.changed().await {
            Ok(config) => {
                if config.gateway.listen != gateway.runtime.config().gateway.listen {
                    tracing::warn!("gateway.port and gateway.bind take effect at the next start");
                }
                log_findings(&config);
                gateway
                    .runtime
                    .reload(config.into())
                    .await
                    .map_err(|error| error.to_string())
            }
            Err(error) => Err(error.to_string()),
        };
        gateway.set_config_error(applied.clone().err());
        match applied {
            Ok(()) => tracing::info!("applied the saved config"),
            Err(error) => tracing::error!("the saved config is not applied, and the last good one stays: {error}"),
        }
    }
}

pub fn log_findings(config: &Config) {
    let warnings = config
        .findings
        .iter()
        .filter(|finding| finding.severity == Severity::Warning);
    warnings
        .chain(&leftovers(config))
        .for_each(|finding| tracing::warn!("{finding}"));
    config.model_note.iter().for_each(|note| tracing::info!("{note}"));
}

/// Why no agent of the team can answer, and what to set.
pub fn no_model(config: &Config) -> Option<&str> {
    let why = agents::problem(&config.agents[&config.coordinator]);
    why.filter(|_| config.agents.values().all(|agent| agents::problem(agent).is_some()))
}

/// Refuses a team that could answer nobody, unless it is to rehearse.
pub fn require_model(config: &Config, rehearse: bool) -> Result {
    match no_model(config).filter(|_| !rehearse) {
        Some(why) => Err(Failure::failed(format!(
            "{why}\nTo try the team without a model, add --rehearse."
        ))),
        None => Ok(()),
    }
}

pub fn allow_more_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < OPEN_FILES) {
        _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(maximum.unwrap_or(OPEN_FILES).min(OPEN_FILES)),
                maximum,
            },
        );
    }
}

/// SIGINT and SIGTERM. From the first call on, they no longer end the process by themselves.
pub struct Signals(Signal, Signal);

impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?))
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}
