//! `SKILL.md` folders: finding them, and what their front matter says.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::fs::Metadata;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Result, Workspace, WorkspaceError, files::Stamp, pages::first_characters};
use crate::{
    config::Secret,
    domain::text,
    policy::{self, Refusal},
};

/// Where a workspace keeps skills. The first skill of a name wins.
pub(super) const SKILL_FOLDERS: [&str; 2] = ["skills", ".agents/skills"];
const SKILL_FILE: &str = "SKILL.md";
const MAX_DEPTH: usize = 6;
const MAX_FOLDERS: usize = 2000;
const MAX_LOOKUPS: usize = 100;
const MAX_FRONT_MATTER_CHARS: usize = 8000;
/// The JSON5 parser has no limit on depth, and would overflow the stack.
const MAX_BRACKETS: usize = 128;

#[derive(Clone, Debug)]
pub struct Skill {
    pub name: String,
    /// Absolute and free of symlinks.
    pub folder: PathBuf,
    /// Why this agent may not use it, and who may.
    pub denial: Option<Refusal>,
    /// What `skills.entries` gives to its commands.
    pub keys: Vec<(String, Secret)>,
    /// An earlier skill has the same name.
    shadowed: bool,
    /// Its keys are withheld, as they may be meant for another agent's skill.
    disputed: bool,
    about: Arc<FrontMatter>,
}

impl Skill {
    pub fn is_name_char(c: char) -> bool {
        c.is_alphanumeric() || "-_.".contains(c)
    }

    pub fn file(&self) -> PathBuf {
        self.folder.join(SKILL_FILE)
    }

    pub fn allowed(&self) -> Result<()> {
        self.denial.clone().map_or(Ok(()), |denial| Err(WorkspaceError::SkillDenied(denial)))
    }

    pub(super) fn is_offered(&self) -> bool {
        self.denial.is_none() && !self.shadowed && !self.about.unlisted
    }

    pub(super) fn summary(&self) -> String {
        let renamed = !self.folder.ends_with(&self.name);
        let name = if renamed { format!("({}) ", self.name) } else { String::new() };
        if self.disputed {
            let why =
                "keys withheld: another agent has a different skill of this name; list it in this agent's `skills`";
            return format!("{name}{} [{why}]", self.about.description);
        }
        let missing = self.about.needs.iter().find(|need| !self.keys.iter().any(|(name, _)| name == *need));
        let missing = missing.map(|key| format!(" [skills.entries lacks its {key}]")).unwrap_or_default();
        format!("{name}{}{missing}", self.about.description)
    }
}

impl Workspace {
    /// Every skill in the agent's reach, the denied ones too.
    pub fn skills(&self) -> &[Skill] {
        self.0.skills.get_or_init(|| {
            let (own, config) = (&self.0.own.path, &self.0.config);
            let mut search = Search::default();
            // A command can make links in the workspace, so there they may not lead out of it.
            let is_own = |path: &Path| path.starts_with(own) && !self.is_hidden(path);
            SKILL_FOLDERS.iter().for_each(|name| search.visit(&own.join(name), 0, &is_own));
            let shared = [config.home.root().join("skills")].into_iter().chain(config.skills.extra_dirs.clone());
            shared.for_each(|folder| search.visit(&folder, 0, &|_| true));
            let mut names = HashSet::new();
            search.found.into_iter().map(|(folder, about)| self.skill(folder, about, &mut names)).collect()
        })
    }

    /// Why the agent may not use the skill of this name, if that is one of its own or another agent's.
    pub fn denied_skill(&self, name: &str) -> Option<Refusal> {
        if let Some(skill) = self.skills().iter().find(|skill| skill.name == name) {
            return skill.denial.clone();
        }
        let (config, agent) = (&self.0.config, &self.0.agent);
        let mut refusal = policy::may_use_skill(config, agent, name).err().filter(|_| !name.contains('/'))?;
        let holder = config.agents.values().find(|other| {
            let file = other.workspace.join(SKILL_FOLDERS[0]).join(name).join(SKILL_FILE);
            policy::allows_skill(config, other, name) && file.is_file()
        })?;
        if let Refusal::Skill { helper, .. } = &mut refusal {
            *helper = Some((holder.id.clone(), policy::may_spawn(config, &agent.id, holder.id.as_str()).is_ok()));
        }
        Some(refusal)
    }

    /// The refusal for the first denied skill that a path or command names as `skills/<name>`.
    pub fn denied_skill_in(&self, text: &str) -> Option<Refusal> {
        let names = text.split("skills/").skip(1).filter_map(|after| after.split(|c| !Skill::is_name_char(c)).next());
        names.take(MAX_LOOKUPS).find_map(|name| self.denied_skill(name))
    }

    fn skill(&self, folder: PathBuf, about: Arc<FrontMatter>, names: &mut HashSet<String>) -> Skill {
        let folder_name = folder.file_name().unwrap_or_default().to_string_lossy();
        let name = about.name.clone().unwrap_or_else(|| folder_name.as_ref().into());
        let entry = self.0.config.skills.entries.get(about.key.as_ref().unwrap_or(&name));
        let keys = entry
            .into_iter()
            .flat_map(|entry| entry.env.iter().cloned().chain(about.primary_env.clone().zip(entry.api_key.clone())));
        let (config, agent) = (&self.0.config, &self.0.agent);
        // People write deny lists from what they see on disk, so a folder's name counts there too.
        let by_folder = agent.skills.iter().any(|rule| rule.deny.contains(&folder_name));
        let denial = policy::may_use_skill(config, agent, if by_folder { &folder_name } else { &name }).err();
        // Naming a denied skill's entry must not be a way to its keys.
        let keys = keys.filter(|_| about.key.as_ref().is_none_or(|key| policy::allows_skill(config, agent, key)));
        let mut keys: Vec<_> = keys.collect();
        let disputed = !keys.is_empty() && self.is_disputed(&folder, about.key.as_ref().unwrap_or(&name));
        if disputed {
            keys.clear();
        }
        Skill { keys, disputed, shadowed: !names.insert(name.clone()), name, denial, folder, about }
    }

    /// Keys go by a skill's name, and a command can make a skill of any name in its workspace. It cannot read another
    /// workspace to copy one. So where two workspaces differ under one name, only an allowlist says whose the keys are.
    fn is_disputed(&self, folder: &Path, name: &str) -> bool {
        let (config, agent) = (&self.0.config, &self.0.agent);
        if !folder.starts_with(&self.0.own.path) || agent.skills.iter().any(|rule| rule.allow.is_some()) {
            return false;
        }
        let text = |folder: &Path| {
            let file = Some(folder.join(SKILL_FILE)).filter(|file| file.is_file())?;
            first_characters(File::open(file).ok()?, MAX_FRONT_MATTER_CHARS).ok()
        };
        let own = text(folder);
        let others =
            config.agents.values().flat_map(|other| SKILL_FOLDERS.map(|it| other.workspace.join(it).join(name)));
        others.filter_map(|other| text(&other)).any(|other| Some(other) != own)
    }
}

#[derive(Default)]
struct Search {
    visited: HashSet<PathBuf>,
    found: Vec<(PathBuf, Arc<FrontMatter>)>,
}

impl Search {
    fn visit(&mut self, folder: &Path, depth: usize, admits: &dyn Fn(&Path) -> bool) {
        if depth > MAX_DEPTH || self.visited.len() >= MAX_FOLDERS || !folder.is_dir() {
            return;
        }
        let Ok(folder) = folder.canonicalize() else { return };
        if !admits(&folder) || !self.visited.insert(folder.clone()) {
            return;
        }
        if let Some(about) = FrontMatter::of(&folder.join(SKILL_FILE), admits) {
            return self.found.push((folder, about));
        }
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten().take(MAX_FOLDERS);
        let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
        names.retain(|name| name != "node_modules" && !name.as_encoded_bytes().starts_with(b"."));
        names.sort_unstable();
        names.iter().for_each(|name| self.visit(&folder.join(name), depth + 1, admits));
    }
}

#[derive(Debug)]
struct FrontMatter {
    name: Option<String>,
    description: String,
    /// Its key in `skills.entries`, where that is not its name.
    key: Option<String>,
    primary_env: Option<String>,
    /// The variables that it cannot work without.
    needs: Vec<String>,
    unlisted: bool,
}

impl FrontMatter {
    /// Every turn asks, so a file is parsed only when it has changed.
    fn of(path: &Path, admits: &dyn Fn(&Path) -> bool) -> Option<Arc<Self>> {
        static PARSED: Mutex<BTreeMap<PathBuf, (Stamp, Arc<FrontMatter>)>> = Mutex::new(BTreeMap::new());
        if path.is_symlink() && !admits(&path.canonicalize().ok()?) {
            return None;
        }
        let stamp = Stamp::from(&Metadata::from_just_metadata(fs::metadata(path).ok().filter(fs::Metadata::is_file)?));
        if let Some((_, about)) = PARSED.lock().get(path).filter(|(parsed, _)| *parsed == stamp) {
            return Some(about.clone());
        }
        let about = Arc::new(Self::parse(&first_characters(File::open(path).ok()?, MAX_FRONT_MATTER_CHARS).ok()?.0));
        let mut parsed = PARSED.lock();
        if parsed.len() >= MAX_FOLDERS {
            parsed.clear();
        }
        parsed.insert(path.into(), (stamp, about.clone()));
        Some(about)
    }

    fn parse(file: &str) -> Self {
        let file = &file.replace('\r', "\n");
        let parts = file.trim_start().strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
        let (head, body) = parts.unwrap_or(("", file));
        // Hand-written descriptions often hold a bare colon, which YAML refuses.
        let fields: Value = serde_saphyr::from_str(head).unwrap_or_else(|_| {
            let pairs = head.lines().filter_map(|line| line.split_once(':'));
            pairs.map(|(key, value)| (key, value.trim().trim_matches(['"', '\'']))).collect()
        });
        let inline = fields["metadata"].as_str().filter(|text| text.matches(['[', '{']).count() <= MAX_BRACKETS);
        let inline = inline.and_then(|text| json5::from_str::<Value>(text).ok());
        let metadata = inline.as_ref().unwrap_or(&fields["metadata"]);
        let ours = metadata.get("openclaw").unwrap_or(&metadata["clawdbot"]);
        let line = |value: &Value| value.as_str().map(|text| text::one_line(text, 200)).filter(|text| !text.is_empty());
        let first_line = || body.lines().map(|line| line.trim_matches(['#', ' '])).find(|line| !line.is_empty());
        Self {
            name: line(&fields["name"]),
            description: line(&fields["description"]).or_else(|| line(&first_line()?.into())).unwrap_or_default(),
            key: line(&ours["skillKey"]),
            primary_env: line(&ours["primaryEnv"]),
            needs: ours["requires"]["env"].as_array().into_iter().flatten().filter_map(line).collect(),
            unlisted: fields["disable-model-invocation"] == true,
        }
    }
}
