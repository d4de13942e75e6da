//! The folders `inbox/<id>/` and `outbox/<id>/`, wherever a home has them.

use std::fs;

use cap_std::{ambient_authority, fs::Dir};

use super::{GUESTS, REHEARSALS};
use crate::{
    config::Config,
    domain::{AgentId, INBOX_FOLDER, OUTBOX_FOLDER},
};

/// Each agent's workspace, and the folders of its guest chats and rehearsals.
pub fn all_roots(config: &Config) -> impl Iterator<Item = (&AgentId, Dir)> {
    config.agents.values().flat_map(move |agent| {
        let areas = [GUESTS, REHEARSALS].map(|area| config.home.root().join(area).join(agent.id.as_str()));
        let apart = areas
            .into_iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten()
            .map(|chat| chat.path());
        let paths = [agent.workspace.clone()].into_iter().chain(apart);
        paths.filter_map(move |path| Some((&agent.id, Dir::open_ambient_dir(path, ambient_authority()).ok()?)))
    })
}

/// The folders in a root's `inbox/` and `outbox/`: in which of the two, and their names. No link is followed.
pub fn job_folders(root: &Dir) -> Vec<(&'static str, String)> {
    let mut found = Vec::new();
    for place in [INBOX_FOLDER, OUTBOX_FOLDER] {
        let is_real = root.symlink_metadata(place).is_ok_and(|found| found.is_dir());
        let entries = is_real
            .then(|| root.read_dir(place).ok())
            .flatten()
            .into_iter()
            .flatten()
            .flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        found.extend(folders.filter_map(|entry| Some((place, entry.file_name().into_string().ok()?))));
    }
    found
}
