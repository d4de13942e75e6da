//! The folders that agents write in, and whether a path passes through one.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use crate::{
    config::{Agent, Config},
    domain::AgentId,
    workspace::{GUESTS, REHEARSALS, links},
};

/// Where interpreters look for packages, in any folder above a script.
const PACKAGE_FOLDERS: [&str; 2] = ["node_modules", ".venv"];

pub struct Writable {
    folders: Vec<Folder>,
    home: PathBuf,
}

pub struct Folder {
    /// Free of links.
    pub path: PathBuf,
    agent: AgentId,
    /// What it is to that agent.
    role: &'static str,
}

impl Folder {
    pub fn is_only_for(&self, agent: &Agent) -> bool {
        self.agent == agent.id
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}'s {})", self.path.display(), self.agent, self.role)
    }
}

impl Writable {
    pub fn of(config: &Config) -> Self {
        let (home, mut folders) = (real(config.home.root()), Vec::new());
        for agent in config.agents.values() {
            let mut add = |path: &Path, role| {
                folders.push(Folder {
                    path: real(path),
                    agent: agent.id.clone(),
                    role,
                })
            };
            add(&agent.workspace, "workspace");
            add(&agent.state_dir, "state folder");
            add(&home.join(GUESTS).join(agent.id.as_str()), "folder for guests");
            add(&home.join(REHEARSALS).join(agent.id.as_str()), "folder for rehearsals");
            for project in config.projects_of(&agent.id) {
                match project.is_repository() {
                    true => add(&config.home.worktrees().join(&project.name), "worktrees"),
                    false => add(&project.path, "project"),
                }
            }
            agent
                .exec
                .write_paths
                .iter()
                .for_each(|path| add(path, "tools.exec.writePaths"));
        }
        Self { folders, home }
    }

    /// A folder in which `path`, or a link or folder on the way to it, can be changed.
    pub fn holder(&self, path: &Path) -> Option<&Folder> {
        self.holders(path).next()
    }

    pub fn holders<'a>(&'a self, path: &Path) -> impl Iterator<Item = &'a Folder> + use<'a> {
        let (steps, end) = follow(path);
        self.folders.iter().filter(move |folder| {
            end.starts_with(&folder.path)
                || steps
                    .iter()
                    .any(|it| it.starts_with(&folder.path) && *it != folder.path)
        })
    }

    pub fn inside<'a>(&'a self, path: &Path) -> impl Iterator<Item = &'a Folder> + use<'a> {
        let path = real(path);
        self.folders.iter().filter(move |folder| folder.path.starts_with(&path))
    }

    /// The folders that a program could import from: those in its own, and packages further up. The home and the
    /// folders above it hold the workspaces, and are nobody's source tree.
    pub fn beside(&self, file: &Path) -> impl Iterator<Item = &Folder> {
        let file = real(file);
        let own = file
            .parent()
            .filter(|folder| !self.home.starts_with(folder))
            .map(Path::to_owned);
        let libraries = own
            .as_deref()
            .filter(|own| own.ends_with("bin"))
            .map(|bin| bin.with_file_name("lib"));
        let libraries = libraries.filter(|folder| !self.home.starts_with(folder));
        let above = file
            .ancestors()
            .flat_map(|folder| PACKAGE_FOLDERS.map(|name| folder.join(name)));
        let places: Vec<_> = own.into_iter().chain(libraries).chain(above).collect();
        places.into_iter().flat_map(|place| self.inside(&place))
    }
}

pub fn real(path: &Path) -> PathBuf {
    follow(path).1
}

/// Every place that the kernel passes on its way to an absolute `path`, and where it ends. None need exist.
fn follow(path: &Path) -> (Vec<PathBuf>, PathBuf) {
    let mut steps = Vec::new();
    let end = links::follow(path, |place, _| steps.push(place.to_owned()));
    (steps, end)
}
