//! A scratch home, and the config of a team that runs on a [`FakeModel`].
//!
//! ```ignore
//! let home = Team::new(&model, &["boss", "worker"]).set("agents.defaults.maxSteps", json!(3)).write();
//! let listed = home.run(&["agents", "list", "--json"]).json();
//! ```

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{model::FakeModel, service::Service};

/// A config in the making.
#[derive(Clone)]
pub struct Team(pub Value);

impl Team {
    /// The first agent is the coordinator, and may spawn the others. Each agent's model has the agent's id.
    pub fn new(model: &FakeModel, agents: &[&str]) -> Self {
        let entry = |id: &&str| {
            (
                id.to_string(),
                json!({"model": format!("fake/{id}"), "workspace": format!("workspaces/{id}")}),
            )
        };
        let entries: serde_json::Map<_, _> = agents.iter().map(entry).collect();
        Self(json!({"models": {"providers": {"fake": model.provider(agents)}}, "agents": {"entries": entries}}))
            .allow(agents[0], &agents[1..])
            .set("gateway.port", json!(0))
    }

    /// Sets the value at a dotted path, in which a number picks an item of a list.
    pub fn set(mut self, path: &str, value: Value) -> Self {
        let place = path
            .split('.')
            .fold(&mut self.0, |place, key| match key.parse::<usize>() {
                Ok(index) if place.is_array() => &mut place[index],
                _ => &mut place[key],
            });
        *place = value;
        self
    }

    /// Sets a key of one agent.
    pub fn agent(self, id: &str, path: &str, value: Value) -> Self {
        self.set(&format!("agents.entries.{id}.{path}"), value)
    }

    /// Sets whom an agent may spawn.
    pub fn allow(self, id: &str, others: &[&str]) -> Self {
        self.agent(id, "subagents.allowAgents", json!(others))
    }

    pub fn write(&self) -> Home {
        let home = Home::empty();
        home.save(self);
        home
    }

    #[track_caller]
    pub fn serve(&self) -> Service {
        self.write().serve()
    }
}

/// A folder that is removed when its last clone is dropped. It is also `$HOME` for whatever runs in it.
#[derive(Clone)]
pub struct Home {
    folder: Arc<TempDir>,
    variables: Arc<Mutex<Vec<(String, String)>>>,
}

impl Home {
    pub fn empty() -> Self {
        Self {
            folder: TempDir::with_prefix("clawcrew-").unwrap().into(),
            variables: Arc::default(),
        }
    }

    /// Sets a variable for every later command and service.
    pub fn env(&self, name: &str, value: &str) -> Self {
        self.variables.lock().push((name.into(), value.into()));
        self.clone()
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root().join(relative)
    }

    /// Writes the config. A running service applies it within a second.
    pub fn save(&self, team: &Team) {
        self.write("openclaw.json", format!("{:#}", team.0));
    }

    /// Writes a file and the folders above it.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// A file's text, or nothing if it is not there.
    pub fn read(&self, relative: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(relative)).unwrap_or_default()).into()
    }

    /// The binary, with this home's config and none of the test's environment but `PATH`.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_clawcrew"));
        command
            .args(args)
            .current_dir(self.root())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command
            .env("HOME", self.root())
            .env("CLAWCREW_CONFIG", self.path("openclaw.json"));
        command
            .envs(self.variables.lock().clone())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// Runs a command to its end.
    pub fn run(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    pub fn run_with_input(&self, args: &[&str], input: &str) -> Ran {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input.as_bytes()));
            child.wait_with_output().unwrap().into()
        })
    }

    #[track_caller]
    pub fn serve(&self) -> Service {
        Service::start(self, &[])
    }
}

/// What a command did.
#[derive(Debug)]
pub struct Ran {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    /// Its stdout, having checked that it succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Its stderr, having checked its exit code.
    #[track_caller]
    pub fn failed(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self.stderr
    }
}
