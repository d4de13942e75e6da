//! Where on this machine an artifact is.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use super::{Result, client::Client};
use crate::{
    config::Home,
    gateway::{agents::AgentProfile, files::FileView},
    workspace::REHEARSALS,
};

/// For each file, the one in its author's workspace if that is still as it was reported, and otherwise the pinned copy.
pub async fn locate(api: &Client, home: &Home, files: &[FileView]) -> Result<Vec<String>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let agents: Vec<AgentProfile> = api.get("/api/v1/agents").await?;
    let folders = |agent: &AgentProfile| {
        let rehearsals = home
            .root()
            .join(REHEARSALS)
            .join(agent.id.as_str())
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        std::iter::once(PathBuf::from(&agent.workspace)).chain(rehearsals.map(|folder| folder.path()))
    };
    let place = |file: &FileView| {
        let mut originals = agents.iter().flat_map(folders).map(|folder| folder.join(&file.name));
        match originals.find(|path| holds(path, file)) {
            Some(path) => path.display().to_string(),
            None => format!(
                "{} (pinned as {})",
                file.name,
                home.files().join(&file.sha256).display()
            ),
        }
    };
    Ok(files.iter().map(place).collect())
}

fn holds(path: &Path, file: &FileView) -> bool {
    let mut hash = Sha256::new();
    path.metadata()
        .is_ok_and(|found| found.is_file() && found.len() == file.bytes)
        && File::open(path)
            .and_then(|mut content| std::io::copy(&mut content, &mut hash))
            .is_ok()
        && format!("{:x}", hash.finalize()) == file.sha256
}
