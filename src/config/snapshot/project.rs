//! `projects.<name>`.

use std::path::PathBuf;

use crate::domain::AgentId;

/// A folder outside the workspaces, in which some agents do their tasks.
#[derive(Clone, Debug, PartialEq)]
pub struct Project {
    pub name: String,
    pub path: PathBuf,
    pub agents: Vec<AgentId>,
    /// The command that checks a task's result, unless the task names another.
    pub check: Option<String>,
}

impl Project {
    /// Whether it is the top of a git repository, or a bare one. This looks at the disk.
    pub fn is_repository(&self) -> bool {
        let has = |name| self.path.join(name).symlink_metadata().is_ok();
        has(".git") || ["HEAD", "objects", "refs"].into_iter().all(has)
    }
}

impl super::Config {
    /// The project of this name, in any letter case.
    pub fn project(&self, name: &str) -> Option<&Project> {
        self.projects.iter().find(|it| it.name.eq_ignore_ascii_case(name))
    }

    pub fn projects_of<'a>(&'a self, agent: &'a AgentId) -> impl Iterator<Item = &'a Project> {
        self.projects.iter().filter(move |it| it.agents.contains(agent))
    }
}
