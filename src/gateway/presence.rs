//! How commands find the process that runs a home.
//!
//! That process keeps a small file locked. The lock ends with the process, however it ends, so a file that a crash
//! left behind never sends a command to whoever has the port now.

use std::{
    fmt,
    fs::{self, File, TryLockError},
    io::{self, BufReader, Write},
    net::SocketAddr,
    path::PathBuf,
};

use serde::{Deserialize, Serialize};

use crate::config::Home;

/// The command that runs the team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Serve,
    Chat,
    /// A command such as `send`, which ends when its work does.
    Dispatch,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Presence {
    pub pid: u32,
    pub role: Role,
    /// Every new request is a rehearsal.
    pub rehearsal: bool,
    /// Where this machine reaches it.
    pub address: SocketAddr,
    /// Good until the process ends. With it, a command needs neither a valid config nor the config's secrets.
    pub token: String,
}

/// Takes the file away when it is dropped.
pub(super) struct Announcement {
    path: PathBuf,
    _lock: File,
}

fn path(home: &Home) -> PathBuf {
    home.store().join("service.json")
}

impl Presence {
    /// The process that runs the home now, if there is one.
    pub fn find(home: &Home) -> Option<Self> {
        let file = File::open(path(home)).ok()?;
        let Err(TryLockError::WouldBlock) = file.try_lock_shared() else {
            return None;
        };
        serde_json::from_reader(BufReader::new(file)).ok()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Only the holder of the store may call this.
    pub(super) fn announce(&self, home: &Home) -> io::Result<Announcement> {
        let mut draft = tempfile::NamedTempFile::new_in(home.store())?;
        draft.write_all(&serde_json::to_vec(self)?)?;
        draft.as_file().lock()?;
        Ok(Announcement {
            _lock: draft.persist(path(home))?,
            path: path(home),
        })
    }
}

impl fmt::Display for Presence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = match self.role {
            Role::Serve => "`clawcrew serve`",
            Role::Chat => "`clawcrew chat`",
            Role::Dispatch => "a clawcrew command",
        };
        write!(f, "{who} (pid {}, {})", self.pid, self.url())
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}
