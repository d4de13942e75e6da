//! `SKILL.md` folders: finding them, and what their front matter says.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashSet},
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::fs::Metadata;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Result, Workspace, WorkspaceError, files::Stamp, pages::first_characters, skill_keys::Withheld};
use crate::{
    config::Secret,
    domain::text,
    policy::{self, Refusal},
};

/// Where a workspace keeps skills. The first skill of a name wins.
pub const SKILL_FOLDERS: [&str; 2] = ["skills", ".agents/skills"];
pub(super) const SKILL_FILE: &str = "SKILL.md";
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
    withheld: Option<Withheld>,
    /// Other skills with the same entry. Its keys go to no host that one of them does not name.
    pub(super) namesakes: Vec<PathBuf>,
    about: Arc<FrontMatter>,
}

impl Skill {
    pub fn is_name_char(c: char) -> bool {
        c.is_alphanumeric() || "-_.".contains(c)
    }

    pub fn file(&self) -> PathBuf {
        self.folder.join(SKILL_FILE)
    }

    /// Its name in `skills.entries`.
    pub fn entry(&self) -> &str {
        self.about.key.as_ref().unwrap_or(&self.name)
    }

    pub fn allowed(&self) -> Result<()> {
        self.denial
            .clone()
            .map_or(Ok(()), |denial| Err(WorkspaceError::SkillDenied(denial)))
    }

    pub(super) fn is_offered(&self) -> bool {
        self.denial.is_none() && !self.shadowed && !self.about.unlisted
    }

    pub(super) fn summary(&self) -> String {
        let renamed = !self.folder.ends_with(&self.name);
        let name = if renamed {
            format!("({}) ", self.name)
        } else {
            String::new()
        };
        if let Some(why) = self.withheld {
            return format!("{name}{} [{}]", self.about.description, why.explain(self.entry()));
        }
        let missing = self
            .about
            .needs
            .iter()
            .find(|need| !self.keys.iter().any(|(name, _)| name == *need));
        let missing = missing
            .map(|key| format!(" [skills.entries lacks its {key}]"))
            .unwrap_or_default();
        format!("{name}{}{missing}", self.about.description)
    }
}

impl Workspace {
    /// Every skill in the agent's reach, the denied ones too.
    pub fn skills(&self) -> &[Skill] {
        self.0.skills.get_or_init(|| {
            let (config, mut search) = (&self.0.config, Search::default());
            search.workspace(&self.0.own.path, &|path| !self.is_hidden(path));
            let shared = [config.home.root().join("skills")]
                .into_iter()
                .chain(config.skills.extra_dirs.clone());
            shared.for_each(|folder| search.visit(&folder, 0, &|_| true));
            let (mut names, elsewhere) = (HashSet::new(), OnceCell::new());
            let claim = |found: &Found| match found.folder.starts_with(&self.0.own.path) {
                true => self.claim(found, &search.found, elsewhere.get_or_init(|| self.skills_elsewhere())),
                // No agent can write there.
                false => Ok(Vec::new()),
            };
            search
                .found
                .iter()
                .map(|found| self.skill(found, claim, &mut names))
                .collect()
        })
    }

    /// Why the agent may not use the skill of this name, if that is one of its own or another agent's.
    pub fn denied_skill(&self, name: &str) -> Option<Refusal> {
        if let Some(skill) = self.skills().iter().find(|skill| skill.name == name) {
            return skill.denial.clone();
        }
        let (config, agent) = (&self.0.config, &self.0.agent);
        let mut refusal = policy::may_use_skill(config, agent, name)
            .err()
            .filter(|_| !name.contains('/'))?;
        let holder = config.agents.values().find(|other| {
            let file = other.workspace.join(SKILL_FOLDERS[0]).join(name).join(SKILL_FILE);
            policy::allows_skill(config, other, name) && file.is_file()
        })?;
        if let Refusal::Skill { helper, .. } = &mut refusal {
            *helper = Some((
                holder.id.clone(),
                policy::may_spawn(config, &agent.id, holder.id.as_str()).is_ok(),
            ));
        }
        Some(refusal)
    }

    /// The refusal for the first denied skill that a path or command names as `skills/<name>`.
    pub fn denied_skill_in(&self, text: &str) -> Option<Refusal> {
        let names = text
            .split("skills/")
            .skip(1)
            .filter_map(|after| after.split(|c| !Skill::is_name_char(c)).next());
        names.take(MAX_LOOKUPS).find_map(|name| self.denied_skill(name))
    }

    fn skill(
        &self,
        found: &Found,
        claim: impl Fn(&Found) -> std::result::Result<Vec<PathBuf>, Withheld>,
        names: &mut HashSet<String>,
    ) -> Skill {
        let (folder, about, name) = (found.folder.clone(), found.about.clone(), found.name());
        let folder_name = folder.file_name().unwrap_or_default().to_string_lossy();
        let entry = self.0.config.skills.entries.get(&found.entry());
        let keys = entry.into_iter().flat_map(|entry| {
            entry
                .env
                .iter()
                .cloned()
                .chain(about.primary_env.clone().zip(entry.api_key.clone()))
        });
        let (config, agent) = (&self.0.config, &self.0.agent);
        // People write deny lists from what they see on disk, so a folder's name counts there too.
        let by_folder = agent.skills.iter().any(|rule| rule.deny.contains(&folder_name));
        let denial = policy::may_use_skill(config, agent, if by_folder { &folder_name } else { &name }).err();
        // Naming a denied skill's entry must not be a way to its keys.
        let keys = keys.filter(|_| {
            about
                .key
                .as_ref()
                .is_none_or(|key| policy::allows_skill(config, agent, key))
        });
        let keys: Vec<_> = keys.collect();
        let (keys, namesakes, withheld) = match if keys.is_empty() { Ok(Vec::new()) } else { claim(found) } {
            Ok(namesakes) => (keys, namesakes, None),
            Err(why) => (Vec::new(), Vec::new(), Some(why)),
        };
        Skill {
            keys,
            withheld,
            namesakes,
            shadowed: !names.insert(name.clone()),
            name,
            denial,
            folder,
            about,
        }
    }
}

/// A skill as it lies on disk, before any agent's rules.
pub(super) struct Found {
    pub folder: PathBuf,
    about: Arc<FrontMatter>,
}

impl Found {
    pub fn name(&self) -> String {
        self.about
            .name
            .clone()
            .unwrap_or_else(|| self.folder.file_name().unwrap_or_default().to_string_lossy().into())
    }

    pub fn entry(&self) -> String {
        self.about.key.clone().unwrap_or_else(|| self.name())
    }
}

pub(super) fn found_in(workspace: &Path, admits: &dyn Fn(&Path) -> bool) -> Vec<Found> {
    let mut search = Search::default();
    search.workspace(workspace, admits);
    search.found
}

#[derive(Default)]
struct Search {
    visited: HashSet<PathBuf>,
    found: Vec<Found>,
}

impl Search {
    fn workspace(&mut self, root: &Path, admits: &dyn Fn(&Path) -> bool) {
        // A command can make links in a workspace, so there they may not lead out of it.
        let is_own = |path: &Path| path.starts_with(root) && admits(path);
        SKILL_FOLDERS
            .iter()
            .for_each(|name| self.visit(&root.join(name), 0, &is_own));
    }

    fn visit(&mut self, folder: &Path, depth: usize, admits: &dyn Fn(&Path) -> bool) {
        if depth > MAX_DEPTH || self.visited.len() >= MAX_FOLDERS || !folder.is_dir() {
            return;
        }
        let Ok(folder) = folder.canonicalize() else { return };
        if !admits(&folder) || !self.visited.insert(folder.clone()) {
            return;
        }
        if let Some(about) = FrontMatter::of(&folder.join(SKILL_FILE), admits) {
            return self.found.push(Found { folder, about });
        }
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten().take(MAX_FOLDERS);
        let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
        names.retain(|name| {
            name != "node_modules" && name != "__pycache__" && !name.as_encoded_bytes().starts_with(b".")
        });
        names.sort_unstable();
        names
            .iter()
            .for_each(|name| self.visit(&folder.join(name), depth + 1, admits));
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
        let stamp = Stamp::from(&Metadata::from_just_metadata(
            fs::metadata(path).ok().filter(fs::Metadata::is_file)?,
        ));
        if let Some((_, about)) = PARSED.lock().get(path).filter(|(parsed, _)| *parsed == stamp) {
            return Some(about.clone());
        }
        let about = Arc::new(Self::parse(
            &first_characters(File::open(path).ok()?, MAX_FRONT_MATTER_CHARS).ok()?.0,
        ));
        let mut parsed = PARSED.lock();
        if parsed.len() >= MAX_FOLDERS {
            parsed.clear();
        }
        parsed.insert(path.into(), (stamp, about.clone()));
        Some(about)
    }

    fn parse(file: &str) -> Self {
        let file = &file.replace('\r', "\n");
        let parts = file
            .trim_start()
            .strip_prefix("---")
            .and_then(|rest| rest.split_once("\n---"));
        let (head, body) = parts.unwrap_or(("", file));
        // Hand-written descriptions often hold a bare colon, which YAML refuses.
        let fields: Value = serde_saphyr::from_str(head).unwrap_or_else(|_| {
            let pairs = head.lines().filter_map(|line| line.split_once(':'));
            pairs
                .map(|(key, value)| (key, value.trim().trim_matches(['"', '\''])))
                .collect()
        });
        let inline = fields["metadata"]
            .as_str()
            .filter(|text| text.matches(['[', '{']).count() <= MAX_BRACKETS);
        let inline = inline.and_then(|text| json5::from_str::<Value>(text).ok());
        let metadata = inline.as_ref().unwrap_or(&fields["metadata"]);
        let ours = metadata.get("openclaw").unwrap_or(&metadata["clawdbot"]);
        let line = |value: &Value| {
            value
                .as_str()
                .map(|text| text::one_line(text, 200))
                .filter(|text| !text.is_empty())
        };
        let first_line = || {
            body.lines()
                .map(|line| line.trim_matches(['#', ' ']))
                .find(|line| !line.is_empty())
        };
        Self {
            name: line(&fields["name"]),
            description: line(&fields["description"])
                .or_else(|| line(&first_line()?.into()))
                .unwrap_or_default(),
            key: line(&ours["skillKey"]),
            primary_env: line(&ours["primaryEnv"]),
            needs: ours["requires"]["env"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(line)
                .collect(),
            unlisted: fields["disable-model-invocation"] == true,
        }
    }
}
