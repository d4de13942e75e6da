//! Where each agent's files and readable state go.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use super::roster::{Member, Roster};

pub struct Folders<'a> {
    roster: &'a Roster<'a>,
    /// Workspaces that some entry names. No other agent inherits one of them.
    named: HashSet<PathBuf>,
    state_dirs: HashSet<PathBuf>,
}

impl<'a> Folders<'a> {
    pub fn new(roster: &'a Roster<'a>) -> Self {
        let named = roster
            .members()
            .filter_map(|member| member.field.get("workspace").path())
            .collect();
        Self {
            roster,
            named,
            state_dirs: HashSet::new(),
        }
    }

    pub fn workspace(&self, member: &Member<'_>) -> PathBuf {
        let (own, shared) = (member.field.get("workspace"), self.roster.defaults.get("workspace"));
        let workspace = own.path().unwrap_or_else(|| match shared.path() {
            Some(root) => self.within(root, member),
            None => self.in_home(member),
        });
        if own.context.home.starts_with(&workspace) {
            own.or(shared)
                .warn("holds the config, the store and the token. Give the agent a folder of its own");
        }
        workspace
    }

    /// Agents that inherit a folder each get one inside it, but the coordinator keeps one that it already lives in.
    fn within(&self, root: PathBuf, member: &Member<'_>) -> PathBuf {
        let own = root.join(member.id.as_str());
        let lives_there = || self.may_inherit(member, &root) && is_lived_in(&root) && !is_lived_in(&own);
        if self.roster.members().len() == 1 || lives_there() {
            root
        } else {
            own
        }
    }

    /// Our own place, unless there is none yet and OpenClaw has left a workspace in one of its places.
    fn in_home(&self, member: &Member<'_>) -> PathBuf {
        let home = &member.field.context.home;
        let ours = home.join("workspaces").join(member.id.as_str());
        let by_id = home.join(format!("workspace-{}", member.id.as_str().to_lowercase()));
        let main = Some(home.join("workspace")).filter(|main| self.may_inherit(member, main));
        [ours.clone(), by_id]
            .into_iter()
            .chain(main)
            .find(|folder| folder.is_dir())
            .unwrap_or(ours)
    }

    fn may_inherit(&self, member: &Member<'_>, folder: &Path) -> bool {
        member.id == self.roster.coordinator && !self.named.contains(folder)
    }

    pub fn state_dir(&mut self, member: &Member<'_>) -> PathBuf {
        let field = member.field.get("agentDir");
        let usual = field.context.home.join("agents").join(member.id.as_str()).join("agent");
        let chosen = field.path().unwrap_or_else(|| usual.clone());
        if self.state_dirs.insert(chosen.clone()) {
            return chosen;
        }
        field.warn(format!(
            "is another agent's, so {} is used. Give each agent its own",
            usual.display()
        ));
        usual
    }
}

fn is_lived_in(folder: &Path) -> bool {
    ["AGENTS.md", "SOUL.md"].iter().any(|name| folder.join(name).is_file())
}
