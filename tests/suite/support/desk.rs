//! A scratch home whose workspaces are opened directly, with no service in between.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use clawcrew::{
    config::{Config, Env},
    domain::{Access, Address, Origin, PeerKind, Reach, Sender},
    workspace::Workspace,
};
use serde_json::Value;
use tempfile::TempDir;

use super::service::wait_until;

pub struct Desk {
    pub config: Arc<Config>,
    _home: TempDir,
}

impl Desk {
    pub fn new(config: &Value) -> Self {
        let home = TempDir::new().unwrap();
        let path = home.path().canonicalize().unwrap().join("openclaw.json");
        fs::write(&path, config.to_string()).unwrap();
        Self {
            config: Config::parse(&config.to_string(), &path, &Env::default())
                .unwrap()
                .into(),
            _home: home,
        }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.config.home.root().join(path)
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    pub fn text(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
    }

    pub fn open(&self, agent: &str, origin: &Origin) -> Workspace {
        Workspace::open(&self.config, &self.config.agents[agent], origin, false).unwrap()
    }

    /// As an operator's request sees it.
    pub fn workspace(&self, agent: &str) -> Workspace {
        self.open(
            agent,
            &Origin {
                access: Access::OPERATOR,
                ..origin("owner", Reach::Team)
            },
        )
    }
}

/// A request by somebody who is no operator.
pub fn origin(peer: &str, reach: Reach) -> Origin {
    Origin {
        address: Address::new("telegram", "default", PeerKind::Direct, peer),
        message_id: None,
        sender: Sender::named(peer),
        access: Access { operator: false, reach },
        rehearsal: false,
        unattended: false,
    }
}

/// Waits until every process has ended whose id is in the file.
#[track_caller]
pub fn all_end(pids: &Path) {
    for pid in fs::read_to_string(pids).unwrap().split_whitespace() {
        let gone = || rustix::process::test_kill_process(rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap());
        // In a container, nobody may reap an orphan.
        let is_zombie = || fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
        wait_until(&format!("the end of process {pid}"), || gone().is_err() || is_zombie());
    }
}
