//! Notices that a config was saved. Polling sees renames, swapped links and network folders alike.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use indexmap::IndexMap;

use super::{
    Config, ConfigError, Env,
    home::{DOTENV, EXEC_APPROVALS},
};

const POLL: Duration = Duration::from_millis(500);
/// How long files must stay the same, so that a save is not read half done.
const SETTLE: Duration = Duration::from_millis(100);

/// A file's time, size and inode. None if it is not there.
type Stamp = Option<(SystemTime, u64, u64)>;

pub struct Watch {
    path: PathBuf,
    env: Env,
    stamps: IndexMap<PathBuf, Stamp>,
}

/// Watches the files that `config` was read from.
pub fn watch(config: &Config, env: Env) -> Watch {
    Watch {
        path: config.path.clone(),
        env,
        stamps: watched(&config.path, &config.sources),
    }
}

/// A `.env` that is not there yet may be the very fix that the config waits for, and limits on commands may
/// be copied in later.
fn watched(config: &Path, sources: &[PathBuf]) -> IndexMap<PathBuf, Stamp> {
    stamps(
        sources
            .iter()
            .chain(&[DOTENV, EXEC_APPROVALS].map(|name| config.with_file_name(name))),
    )
}

impl Watch {
    /// Waits for the next save, and gives the new snapshot or what is wrong with it. It may be cancelled.
    pub async fn changed(&mut self) -> Result<Config, ConfigError> {
        let mut last = self.stamps.clone();
        loop {
            tokio::time::sleep(if last == self.stamps { POLL } else { SETTLE }).await;
            let now = stamps(self.stamps.keys());
            if now != self.stamps && now == last {
                break;
            }
            last = now;
        }
        let loaded = Config::load(&self.path, &self.env);
        self.stamps = watched(
            &self.path,
            loaded
                .as_ref()
                .map_or_else(|error| &error.sources, |config| &config.sources),
        );
        // A save during the load must count as a change, so the stamps from before it are the ones kept.
        for (path, stamp) in &mut self.stamps {
            *stamp = last.get(path).copied().unwrap_or(*stamp);
        }
        loaded
    }
}

fn stamps<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> IndexMap<PathBuf, Stamp> {
    paths.into_iter().map(|path| (path.clone(), stamp(path))).collect()
}

fn stamp(path: &Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len(), metadata.ino()))
}
