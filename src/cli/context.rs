//! What every command is given: where the config is, and ways to reach the team.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{body::Bytes, http::Method};
use futures_util::future::LocalBoxFuture;
use rustix::{fs::Mode, process::umask};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Failure, Result,
    client::{Client, parse},
    host::Service,
    output,
};
use crate::{
    config::{Config, Env, Home, example},
    gateway::{
        Gateway,
        presence::{Presence, Role},
    },
    runtime::{Options, Runtime},
    store::StoreError,
};

/// How long to wait for a store that a short command holds, or a service that is starting or stopping.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(10);

/// Gives the config, if the store has to be opened.
type Loader<'a> = &'a dyn Fn() -> Result<Arc<Config>>;

pub struct Context {
    pub config_path: PathBuf,
    pub json: bool,
    /// Nobody named the path, so it cannot be a slip.
    is_default: bool,
}

/// Who has the store.
pub enum Holder {
    Other(Presence),
    Us(Runtime),
}

impl Context {
    pub(super) fn new(named: Option<PathBuf>, json: bool) -> Result<Self> {
        let named = named.or_else(|| {
            std::env::var_os("CLAWCREW_CONFIG")
                .filter(|it| !it.is_empty())
                .map(Into::into)
        });
        let is_default = named.is_none();
        let path = named.unwrap_or_else(|| "~/.clawcrew/openclaw.json".into());
        let homeless = || Failure::invalid("HOME is not set: name the config with --config or CLAWCREW_CONFIG");
        let config_path = match path.strip_prefix("~") {
            Ok(rest) => std::env::home_dir().ok_or_else(homeless)?.join(rest),
            Err(_) => std::path::absolute(path)?,
        };
        Ok(Self {
            config_path,
            json,
            is_default,
        })
    }

    pub fn home(&self) -> Home {
        Home::new(self.config_path.parent().unwrap_or(&self.config_path))
    }

    pub fn config(&self) -> Result<Arc<Config>> {
        Ok(Config::load(&self.config_path, &Env::process())?.into())
    }

    /// Writes the example team if there is no config yet, and says so. At a path that was named it does so only if
    /// `anywhere` and the folder is empty: a slip in the name must not put a second team into somebody's home.
    pub fn ensure_team(&self, anywhere: bool) -> Result {
        let home = self.home();
        let is_empty = || {
            home.root()
                .read_dir()
                .map_or(true, |mut entries| entries.next().is_none())
        };
        if self.config_path.symlink_metadata().is_ok() || !(self.is_default || anywhere && is_empty()) {
            return Ok(());
        }
        example::write_team(&self.config_path)?;
        output::note(format_args!("Wrote an example team to {}.", home.root().display()));
        let theirs = home.root().with_file_name(".openclaw").join("openclaw.json");
        if self.is_default && theirs.is_file() {
            output::note(format_args!(
                "To use your OpenClaw team instead, set CLAWCREW_CONFIG={}",
                theirs.display()
            ));
        }
        Ok(())
    }

    /// Prints `value`: as JSON with `--json`, and otherwise as `for_people` words it.
    pub fn show<T: Serialize>(&self, value: &T, for_people: impl FnOnce(&T) -> String) -> Result {
        if self.json {
            output::json(value)
        } else {
            output::say(for_people(value))
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        parse(&self.fetch(Method::GET, path, Vec::new()).await?)
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        parse(&self.fetch(Method::POST, path, serde_json::to_vec(body)?).await?)
    }

    /// One call. It is boxed so that the binary has it once, and not in every command.
    pub fn fetch<'a>(&'a self, method: Method, path: &'a str, body: Vec<u8>) -> LocalBoxFuture<'a, Result<Bytes>> {
        Box::pin(self.with_api(async move |api| api.fetch(method.clone(), path, body.clone()).await))
    }

    /// Makes calls to the running service, or else to the store with no agent at work. Print afterwards, since the
    /// store is held meanwhile.
    pub async fn with_api<T>(&self, calls: impl AsyncFn(&Client) -> Result<T>) -> Result<T> {
        loop {
            return match self.holder(false, &|| self.config()).await? {
                Holder::Us(runtime) => calls(&Client::Local(Gateway::new(runtime).local_router())).await,
                Holder::Other(other) => match calls(&Client::Remote(other.clone())).await {
                    Err(Failure::Unreachable(_)) if self.has_finished(&other) => continue,
                    result => result,
                },
            };
        }
    }

    /// Makes calls that need the team at work: to the running service, or else to one that runs for just that long.
    /// `config` is asked only in the second case.
    pub async fn dispatch<T>(
        &self,
        rehearse: bool,
        config: Loader<'_>,
        calls: impl AsyncFn(&Client) -> Result<T>,
    ) -> Result<T> {
        loop {
            match self.holder(rehearse, config).await? {
                Holder::Us(runtime) => {
                    let host = Service::start(runtime, Role::Dispatch, None).await?;
                    let result = calls(&host.client()).await;
                    host.stop().await;
                    return result;
                }
                // Only `serve` rehearses because it was asked to on everybody's behalf.
                Holder::Other(other) if other.rehearsal && !rehearse && other.role == Role::Chat => {
                    return Err(Failure::failed(format!(
                        "{other} is rehearsing: end it first. Only `send --rehearse` can join it"
                    )));
                }
                Holder::Other(other) if other.rehearsal && !rehearse && other.role == Role::Dispatch => {
                    tokio::time::sleep(POLL).await;
                }
                Holder::Other(other) => match calls(&Client::Remote(other.clone())).await {
                    Err(Failure::Unreachable(_)) if self.has_finished(&other) => {}
                    result => return result,
                },
            }
        }
    }

    /// Whether it was a command that has since ended. It answers every call that it takes, so the call is still to do.
    fn has_finished(&self, other: &Presence) -> bool {
        other.role == Role::Dispatch && Presence::find(&self.home()).is_none_or(|now| now.token != other.token)
    }

    /// Finds the process that runs the home, or else opens its store.
    async fn holder(&self, rehearse: bool, config: Loader<'_>) -> Result<Holder> {
        let (home, started, mut loaded) = (self.home(), Instant::now(), None);
        loop {
            if let Some(other) = Presence::find(&home) {
                return Ok(Holder::Other(other));
            }
            let config = loaded.map_or_else(config, Ok)?;
            match open(
                config.clone(),
                Options {
                    rehearse,
                    ..Options::default()
                },
            ) {
                Err(StoreError::Locked(_)) if started.elapsed() < PATIENCE => tokio::time::sleep(POLL).await,
                opened => return Ok(Holder::Us(opened?)),
            }
            loaded = Some(config);
        }
    }

    /// As [`Context::holder`], but it waits for a command that only runs the team until its own work is done.
    pub async fn lasting_holder(&self, rehearse: bool, config: Loader<'_>) -> Result<Holder> {
        let started = Instant::now();
        loop {
            match self.holder(rehearse, config).await? {
                Holder::Other(other) if other.role == Role::Dispatch && started.elapsed() < PATIENCE => {
                    tokio::time::sleep(POLL).await;
                }
                holder => return Ok(holder),
            }
        }
    }
}

/// sled has no setting for the mode of its files. The mask is put back, since agents' work should have the usual one.
fn open(config: Arc<Config>, options: Options) -> Result<Runtime, StoreError> {
    let usual = umask(Mode::RWXG | Mode::RWXO);
    let opened = Runtime::open(config, options);
    umask(usual);
    opened
}
