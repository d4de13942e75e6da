//! Which skill an entry of `skills.entries` belongs to, and which hosts that skill names.
//!
//! Keys go by a skill's name, and an agent that works for an operator can write skills. So before an agent first
//! changes any, we record which folder each entry belongs to and which hosts it names. That record counts from then on.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use parking_lot::Mutex;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{
    Skill, Workspace,
    protected::entries_below,
    skills::{Found, SKILL_FILE, found_in},
};
use crate::{
    config::{Config, HostRule},
    prompts::page,
};

const RECORD_FILE: &str = "skill-hosts.json";
const MAX_SCANNED_BYTES: u64 = 256 << 10;

/// By the entry's name.
type Records = BTreeMap<String, Record>;

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// Relative to the workspace. None means that it had no such skill.
    folder: Option<PathBuf>,
    hosts: BTreeSet<String>,
}

/// Why a skill does not get the keys under its name.
#[derive(Clone, Copy, Debug)]
pub(super) enum Withheld {
    Disputed,
    MadeByAgent,
}

impl Withheld {
    pub fn explain(self, entry: &str) -> String {
        match self {
            Self::Disputed => page!("files").part("keys disputed").into(),
            Self::MadeByAgent => page!("files").fill("keys of a made skill", &[("entry", &entry)]),
        }
    }
}

impl Workspace {
    /// The skills of other workspaces, less those that agents made up.
    pub(super) fn skills_elsewhere(&self) -> Vec<Found> {
        let others = self
            .0
            .config
            .agents
            .values()
            .filter_map(|agent| agent.workspace.canonicalize().ok());
        let others = BTreeSet::from_iter(others.filter(|other| *other != self.0.own.path));
        let genuine = |workspace: &PathBuf| {
            let (mut found, records) = (found_in(workspace, &|_| true), self.records(workspace));
            found.retain(|skill| !is_made_up(&records, workspace, skill));
            found
        };
        others.iter().flat_map(genuine).collect()
    }

    /// For a skill in the agent's own folder: the other skills whose hosts bound its own, or why it gets no keys.
    /// `near` are all in the agent's reach.
    pub(super) fn claim(&self, skill: &Found, near: &[Found], elsewhere: &[Found]) -> Result<Vec<PathBuf>, Withheld> {
        let own = &self.0.own.path;
        let records = self.records(own);
        let is_listed = self
            .0
            .config
            .skills
            .entries
            .get(&skill.entry())
            .is_some_and(|entry| entry.hosts.is_some());
        let made_up = is_made_up(&records, own, skill);
        if made_up && !is_listed {
            return Err(Withheld::MadeByAgent);
        }
        // Where skills differ under one name, only an allowlist says whose the keys are.
        let is_chosen = !made_up && self.0.agent.skills.iter().any(|rule| rule.allow.is_some());
        let (text, mut bounds) = (text_of(&skill.folder.join(SKILL_FILE)), Vec::new());
        let near = near
            .iter()
            .filter(|other| other.folder != skill.folder && !is_made_up(&records, own, other));
        for (other, is_near) in near.map(|it| (it, true)).chain(elsewhere.iter().map(|it| (it, false))) {
            match other.entry() == skill.entry() {
                false => {}
                true if text_of(&other.folder.join(SKILL_FILE)) == text => bounds.push(other.folder.clone()),
                // The skills of one vendor may share an entry, which the operator's own files then name.
                true if is_near && !made_up && other.name() != skill.name() => bounds.push(other.folder.clone()),
                true if !is_chosen || other.folder.starts_with(own) => return Err(Withheld::Disputed),
                true => bounds.extend(is_near.then(|| other.folder.clone())),
            }
        }
        Ok(bounds)
    }

    /// Where a skill's keys may go if the config does not say.
    pub fn hosts_named_by(&self, skill: &Skill) -> Vec<HostRule> {
        let own = &self.0.own.path;
        let record = self
            .records(own)
            .remove(skill.entry())
            .filter(|_| skill.folder.starts_with(own));
        let mut hosts = record.map_or_else(|| hosts_in(&self.0.config, &skill.folder), |record| record.hosts);
        for other in skill.namesakes.iter().map(|folder| hosts_in(&self.0.config, folder)) {
            hosts.retain(|host| other.contains(host));
        }
        hosts.iter().filter_map(|host| host.parse().ok()).collect()
    }

    /// Called before an agent changes a skill.
    pub(super) fn record_hosts(&self) -> io::Result<()> {
        static WRITING: Mutex<()> = Mutex::new(());
        let (own, _writing) = (&self.0.own.path, WRITING.lock());
        let mut records = self.records(own);
        let entries = self.0.config.skills.entries.keys();
        let missing = Vec::from_iter(entries.filter(|entry| !records.contains_key(*entry)));
        if missing.is_empty() {
            return Ok(());
        }
        let found = found_in(own, &|path| !self.is_hidden(path));
        for entry in missing {
            let record = found.iter().find(|skill| skill.entry() == *entry).map(|skill| Record {
                folder: skill.folder.strip_prefix(own).ok().map(Into::into),
                hosts: hosts_in(&self.0.config, &skill.folder),
            });
            records.insert(entry.clone(), record.unwrap_or_default());
        }
        let folder = self.state_of(own);
        fs::create_dir_all(folder)?;
        crate::store::replace_file(&folder.join(RECORD_FILE), serde_json::to_vec_pretty(&records)?)?;
        Ok(())
    }

    fn records(&self, workspace: &Path) -> Records {
        let nothing_trusted = || {
            self.0
                .config
                .skills
                .entries
                .keys()
                .map(|it| (it.clone(), Record::default()))
                .collect()
        };
        match fs::read(self.state_of(workspace).join(RECORD_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Records::new(),
            read => read
                .ok()
                .and_then(|text| serde_json::from_slice(&text).ok())
                .unwrap_or_else(nothing_trusted),
        }
    }

    /// Agents that share a workspace share its record.
    fn state_of(&self, workspace: &Path) -> &Path {
        let mut agents = self.0.config.agents.values();
        let first = agents.find(|agent| agent.workspace.canonicalize().is_ok_and(|path| path == workspace));
        &first.unwrap_or(&self.0.agent).state_dir
    }
}

fn is_made_up(records: &Records, workspace: &Path, skill: &Found) -> bool {
    let Ok(folder) = skill.folder.strip_prefix(workspace) else {
        return false;
    };
    records
        .get(&skill.entry())
        .is_some_and(|record| record.folder.as_deref() != Some(folder))
}

/// The start of a text file.
fn text_of(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(path.is_file().then_some(path)?)
        .ok()?
        .take(MAX_SCANNED_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into())
}

/// Each as `host:port`: those of URLs, and those that a script hands to its HTTP library by name.
fn hosts_in(config: &Config, folder: &Path) -> BTreeSet<String> {
    static HOST: LazyLock<Regex> = LazyLock::new(|| {
        let before = r#"(?:(https?|wss?)://(?:[\w$%{}:.~-]+@)?|(?:host|hostname|HTTPSConnection)["']?\s*[=:(]\s*["'])"#;
        let name = r"(localhost|[a-z0-9-]+(?:\.[a-z0-9-]+)+)(?::([0-9]{1,5}))?";
        Regex::new(&format!("(?i-u){before}{name}")).expect("the pattern is valid")
    });
    let mut hosts = BTreeSet::new();
    // Any command can write in a cache that `writePaths` has opened.
    let opened = config
        .agents
        .values()
        .flat_map(|agent| &agent.exec.write_paths)
        .filter_map(|it| it.canonicalize().ok());
    let opened = Vec::from_iter(opened.filter(|cache| cache.starts_with(folder)));
    let is_own_text = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with("licen")
            && !name.ends_with(".lock")
            && !name.contains("-lock.")
            && !opened.iter().any(|cache| path.starts_with(cache))
    };
    for text in entries_below(folder)
        .into_iter()
        .map(|(path, _)| path)
        .filter(is_own_text)
        .filter_map(|it| text_of(&it))
    {
        for found in HOST.captures_iter(&text) {
            let is_plain = found
                .get(1)
                .is_some_and(|scheme| ["http", "ws"].contains(&scheme.as_str()));
            let port = found
                .get(3)
                .map_or(if is_plain { "80" } else { "443" }, |port| port.as_str());
            hosts.insert(format!("{}:{port}", found[2].to_lowercase()));
        }
    }
    hosts
}
