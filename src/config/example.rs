//! The example team, and scaffolding for one more agent. Neither ever overwrites a file.

use std::{
    fs::{self, DirBuilder},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use serde::Serialize;
use serde_json::json;

use super::{Config, spell_agent_id};
use crate::domain::AgentId;

const CONFIG: &str = include_str!("../../openclaw.json.example");

macro_rules! team {
    ($($id:literal),*) => {
        [$(
            team!(file "agents/", $id, ".json5"),
            team!(file "workspaces/", $id, "/AGENTS.md"),
            team!(file "workspaces/", $id, "/SOUL.md"),
            team!(file "workspaces/", $id, "/TOOLS.md"),
            team!(file "workspaces/", $id, "/MEMORY.md"),
        )*]
    };
    (file $($part:literal),*) => {
        (concat!($($part),*), include_str!(concat!("../../", $($part),*)))
    };
}

/// Paths in the home, and their texts.
const FILES: &[(&str, &str)] = &team!("coordinator", "research", "writer", "reviewer");

#[derive(Debug, thiserror::Error)]
pub enum AddError {
    #[error("{0}")]
    BadId(String),
    #[error("there is already an agent \"{0}\". Choose another id")]
    Exists(AgentId),
    #[error(transparent)]
    Write(#[from] io::Error),
}

/// A scaffolded agent. It joins the team once the user has followed `instruction`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Added {
    pub id: AgentId,
    pub workspace: PathBuf,
    pub entry_file: PathBuf,
    /// What `entry_file` holds.
    pub entry: serde_json::Value,
    /// What to paste into the config, and where.
    pub instruction: String,
}

/// Writes the files of the example team that are missing, and gives their paths. Beside a config of the user's own it
/// writes nothing, since its agents might take the example's workspaces for theirs.
pub fn write_team(config_path: &Path) -> io::Result<Vec<PathBuf>> {
    let existing = fs::read(config_path).ok();
    let belongs = |name: &str| {
        let id = name.split(['/', '.']).nth(1).unwrap_or_default();
        existing
            .as_ref()
            .is_none_or(|text| String::from_utf8_lossy(text).contains(&format!("agents/{id}.json5")))
    };
    let files = FILES
        .iter()
        .filter(|(name, _)| belongs(name))
        .map(|(name, text)| (config_path.with_file_name(name), *text));
    let mut written = Vec::new();
    // The config goes last, so that a first run that is cut short is finished by the next.
    for (path, text) in files.chain([(config_path.into(), CONFIG)]) {
        if create(&path, text)? {
            written.push(path);
        }
    }
    Ok(written)
}

pub fn add_agent(config: &Config, id: &str, description: Option<&str>) -> Result<Added, AddError> {
    let spelt = spell_agent_id(id).map_err(AddError::BadId)?;
    if spelt.as_str() != id {
        return Err(AddError::BadId(format!(
            "an agent's id has only letters, digits, - and _. Try \"{spelt}\""
        )));
    }
    if let Some(agent) = config.agent(id) {
        return Err(AddError::Exists(agent.id.clone()));
    }
    let (folder, file) = (format!("workspaces/{id}"), format!("agents/{id}.json5"));
    let (workspace, entry_file) = (config.home.root().join(&folder), config.home.root().join(&file));
    let job = description.map_or("You do the tasks that your role is named for.".into(), |job| {
        format!("Your job: {job}")
    });
    let instructions = format!(
        "# {id}\n\n{job}\n\n\
         - Save what you make as a file, and report it as an artifact with your evidence.\n\
         - If an input is missing, report `needs_input`. If the task is not your job, report `out_of_scope`.\n"
    );
    for (name, text) in [
        ("AGENTS.md", instructions.as_str()),
        ("SOUL.md", "Careful and brief. Say what you could not do.\n"),
        ("TOOLS.md", "Read a file before you edit it.\n"),
        (
            "MEMORY.md",
            "# Memory\n\nKeep what will matter in later tasks here, one line each.\n",
        ),
    ] {
        create(&workspace.join(name), text)?;
    }
    let mut entry = json!({ "id": id, "workspace": folder, "subagents": { "allowAgents": [] } });
    if let Some(description) = description {
        entry["description"] = description.into();
    }
    create(&entry_file, &format!("{entry:#}\n"))?;
    Ok(Added {
        instruction: instruction(config, id, &file),
        id: spelt,
        workspace,
        entry_file,
        entry,
    })
}

fn instruction(config: &Config, id: &str, file: &str) -> String {
    let (path, coordinator) = (config.path.display(), &config.agents[&config.coordinator]);
    let include = format!("{{ $include: \"{file}\" }},");
    let mut text = match coordinator.key.as_deref() {
        Some(key) if key.ends_with(']') => format!("Add this to agents.list in {path}:\n\n    {include}\n"),
        Some(_) => format!("Add this to agents.entries in {path}:\n\n    \"{id}\": {include}\n"),
        None => format!("Add this to agents in {path}:\n\n    entries: {{ main: {{}}, \"{id}\": {include} }},\n"),
    };
    if !coordinator.allow_agents.iter().any(|pattern| pattern.matches(id)) {
        text += &format!(
            "\nTo let {} delegate to it, add \"{id}\" to that agent's subagents.allowAgents.\n",
            coordinator.id
        );
    }
    text
}

/// Whether it made the file, which appears whole or not at all and is readable by its owner only.
fn create(path: &Path, text: &str) -> io::Result<bool> {
    if path.symlink_metadata().is_ok() {
        return Ok(false);
    }
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.persist_noclobber(path).map_err(io::Error::from)
    };
    match write() {
        Ok(_) => Ok(true),
        Err(_) if path.is_file() => Ok(false),
        Err(error) => Err(io::Error::new(
            error.kind(),
            format!("cannot write {}: {error}", path.display()),
        )),
    }
}
