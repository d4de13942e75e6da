//! Which file a path means, and whether the request may use it.

use std::{
    collections::HashMap,
    io,
    path::{Component, Path, PathBuf},
};

use cap_std::fs::{File, Metadata, OpenOptions, OpenOptionsExt};

use super::{Folder, GUESTS, REHEARSALS, Result, Workspace, WorkspaceError, links::MAX_LINKS, skills::SKILL_FOLDERS};
use crate::{
    config::Config,
    domain::{name_on_disk, text},
};

/// What a home may hold besides workspaces and skills, OpenClaw's own state included.
const SERVICE_FILES: &[&str] = &[
    GUESTS,
    REHEARSALS,
    super::authors::AUTHORS,
    "agents",
    "hub",
    "workflows",
    "logins",
    ".env",
    "credentials",
    "state",
    "identity",
    "devices",
    "logs",
    "openclaw.json.bak",
];
const MAX_PATH_BYTES: usize = 4096;

/// A place in a folder, which need not exist.
pub(super) struct Spot {
    pub folder: Folder,
    /// Relative to the folder, and free of symlinks.
    pub path: PathBuf,
    /// As the caller spelt it.
    pub shown: String,
}

impl Spot {
    /// Follows the symlinks in `path` by name. cap-std's `canonicalize` asks the kernel about an open file instead,
    /// and so gives a wrong name for one that a parallel session has just replaced.
    pub fn new(folder: &Folder, path: &Path, shown: &str) -> Result<Self> {
        let outside = || WorkspaceError::Outside(shown.into());
        let parts = |path: &Path| path.iter().rev().map(ToOwned::to_owned).collect::<Vec<_>>();
        let (mut real, mut left, mut links) = (PathBuf::new(), parts(path), 0);
        while let Some(part) = left.pop() {
            real = tidy(&real.join(part)).ok_or_else(outside)?;
            let Ok(target) = folder.dir.read_link_contents(&real) else {
                continue;
            };
            links += 1;
            if links > MAX_LINKS {
                return Err(WorkspaceError::at(shown)(io::Error::from_raw_os_error(libc::ELOOP)));
            }
            if target.is_absolute() {
                real.clear();
                left.extend(parts(target.strip_prefix(&folder.path).map_err(|_| outside())?));
            } else {
                real.pop();
                left.extend(parts(&target));
            }
        }
        Ok(Self {
            folder: folder.clone(),
            path: Path::new(".").join(real),
            shown: shown.into(),
        })
    }

    pub fn absolute(&self) -> PathBuf {
        self.folder.path.join(&self.path).components().collect()
    }

    /// Its path in the folder. A name that was cut to fit the disk is whole again.
    pub fn name(&self) -> String {
        let mut name = self.path.strip_prefix(".").unwrap_or(&self.path).to_owned();
        if let Some(whole) = self
            .shown
            .rsplit('/')
            .next()
            .filter(|whole| name_on_disk(whole) != *whole)
        {
            name.set_file_name(whole);
        }
        name.to_string_lossy().into()
    }

    pub fn error(&self) -> impl Fn(io::Error) -> WorkspaceError {
        WorkspaceError::at(&self.shown)
    }

    /// None if nothing is there.
    pub fn metadata(&self) -> Result<Option<Metadata>> {
        match self.folder.dir.metadata(&self.path).map_err(self.error()) {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    pub fn open(&self) -> Result<(File, Metadata)> {
        self.open_with(OpenOptions::new().read(true))
    }

    pub fn open_with(&self, options: &mut OpenOptions) -> Result<(File, Metadata)> {
        // Opening a pipe would otherwise wait for its other end.
        options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
        let file = self.folder.dir.open_with(&self.path, options).map_err(self.error())?;
        let metadata = file.metadata().map_err(self.error())?;
        self.require_file(&metadata)?;
        Ok((file, metadata))
    }

    pub fn require_file(&self, metadata: &Metadata) -> Result<()> {
        match metadata.file_type() {
            kind if kind.is_file() => Ok(()),
            kind if kind.is_dir() => Err(WorkspaceError::Folder(self.shown.clone())),
            _ => Err(WorkspaceError::Special(self.shown.clone())),
        }
    }
}

impl Workspace {
    /// The `HOME` of commands, where what they install lasts: one for the agent, and one for each of its guest chats
    /// and rehearsals. The state folder is hidden from all others.
    pub fn command_home(&self) -> PathBuf {
        let state = &self.0.agent.state_dir;
        let Some(apart) = &self.0.apart else {
            return state.join("home");
        };
        // That folder's path ends with its area, the agent and the chat.
        let name = |levels_up| apart.path.iter().nth_back(levels_up).unwrap_or_default();
        state.join(super::HOMES).join(name(2)).join(name(0))
    }

    /// A place in the workspace, in a project, in an allowed skill or in the `HOME` of commands.
    pub(super) fn readable(&self, shown: &str) -> Result<Spot> {
        if shown.len() > MAX_PATH_BYTES {
            let source = io::ErrorKind::InvalidFilename.into();
            return Err(WorkspaceError::Io {
                path: text::clip(shown, 80).into(),
                source,
            });
        }
        let outside = || WorkspaceError::Outside(shown.into());
        let mut path = PathBuf::from(shown);
        // A command means its own `HOME` by it, and a person who writes instructions means theirs.
        if let Ok(rest) = Path::new(shown).strip_prefix("~") {
            if let Ok(home) = Folder::open(&self.command_home())
                && home.dir.symlink_metadata(Path::new(".").join(rest)).is_ok()
            {
                return Spot::new(&home, rest, shown);
            }
            path = std::env::home_dir().ok_or_else(outside)?.join(rest);
        }
        let path = tidy(&path).ok_or_else(outside)?;
        if let Some(spot) = self.in_project(&path, shown)? {
            return Ok(spot);
        }
        let configured = self.0.apart.is_none().then_some(self.0.agent.workspace.as_path());
        let inside = [Some(self.root()), configured]
            .into_iter()
            .flatten()
            .find_map(|root| path.strip_prefix(root).ok());
        let relative = inside.or(path.is_relative().then_some(&path));
        let own = relative.map(|path| Spot::new(self.folder(), path, shown).and_then(|spot| self.visible(spot)));
        if let Some(Ok(spot)) = &own
            && (!path.starts_with(SKILL_FOLDERS[0]) || spot.metadata()?.is_some())
        {
            return own.ok_or_else(outside)?;
        }
        // Wherever a skill is kept, `skills/<name>` means it too, since that is where models look first.
        for skill in self.skills() {
            let by_name = Path::new(SKILL_FOLDERS[0]).join(&skill.name);
            if let Ok(rest) = path
                .strip_prefix(&skill.folder)
                .or_else(|_| path.strip_prefix(&by_name))
            {
                skill.allowed()?;
                if !skill.folder.starts_with(self.root()) || self.is_hidden(&skill.folder) {
                    return Spot::new(
                        &Folder::open(&skill.folder).map_err(WorkspaceError::at(shown))?,
                        rest,
                        shown,
                    );
                }
            }
        }
        self.denied_skill_in(shown)
            .map_or(Ok(()), |denial| Err(WorkspaceError::SkillDenied(denial)))?;
        own.ok_or_else(outside)?
    }

    pub(super) fn writable(&self, shown: &str) -> Result<Spot> {
        let spot = self.readable(shown)?;
        // It may not have been made yet, and a file of its name would keep the job from ever having it.
        if self.is_own_folder(shown) {
            return Err(WorkspaceError::Folder(shown.into()));
        }
        if spot.folder.path != self.root() {
            self.check_project_write(&spot)?;
        }
        if !self.0.operator && self.protected_paths().covers(&spot.absolute()) {
            return Err(WorkspaceError::Protected(shown.into()));
        }
        Ok(spot)
    }

    /// A place in the workspace, even for a task that works in a project.
    pub(super) fn own_spot(&self, path: &str) -> Result<Spot> {
        self.visible(Spot::new(self.folder(), Path::new(path), path)?)
    }

    pub(super) fn visible(&self, spot: Spot) -> Result<Spot> {
        self.check_visible(&spot.absolute(), &spot.shown)?;
        Ok(spot)
    }

    pub(super) fn check_visible(&self, path: &Path, shown: &str) -> Result<()> {
        if self.is_hidden(path) {
            return Err(WorkspaceError::Hidden(shown.into()));
        }
        self.skills()
            .iter()
            .filter(|skill| is_within(path, &skill.folder))
            .try_for_each(|skill| skill.allowed())
    }

    pub(super) fn is_hidden(&self, path: &Path) -> bool {
        let (own, apart) = (
            &self.0.own.path,
            self.0.apart.as_ref().is_some_and(|it| path.starts_with(&it.path)),
        );
        // Only what lies inside the agent's own folder can be met there.
        !apart
            && self
                .private()
                .iter()
                .any(|it| is_within(path, it) && it.starts_with(own) && it != own)
    }

    fn private(&self) -> &[PathBuf] {
        self.0.private.get_or_init(|| private_paths(&self.0.config))
    }

    /// Everything that a command must not reach: the service's files, other workspaces and denied skills.
    pub fn off_limits(&self) -> Vec<PathBuf> {
        let mut paths = self.private().to_vec();
        paths.retain(|path| path != self.root());
        paths.extend(
            self.skills()
                .iter()
                .filter(|skill| skill.denial.is_some())
                .map(|skill| skill.folder.clone()),
        );
        paths
    }
}

/// Every workspace and everything that the service keeps, by their real paths.
fn private_paths(config: &Config) -> Vec<PathBuf> {
    let home = &config.home;
    let state = [
        home.root().into(),
        home.store(),
        home.archive(),
        home.backups(),
        home.picture_cache(),
        home.transit(),
        home.worktrees(),
        home.token_file(),
        home.recent_messages(),
        config.path.clone(),
    ];
    let agents = config
        .agents
        .values()
        .flat_map(|agent| [agent.workspace.clone(), agent.state_dir.clone()]);
    let paths = state
        .into_iter()
        .chain(SERVICE_FILES.iter().map(|name| home.root().join(name)))
        .chain(agents);
    let paths = paths.chain(config.sources.iter().cloned());
    // Most share a parent, whose links need following only once.
    let mut parents = HashMap::new();
    let real = |path: PathBuf| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if !path.is_symlink() => parents
            .entry(parent.to_owned())
            .or_insert_with(|| real_path(parent))
            .join(name),
        _ => real_path(&path),
    };
    paths.map(real).collect()
}

/// `path` with the symlinks followed in as much of it as exists.
fn real_path(path: &Path) -> PathBuf {
    path.canonicalize()
        .unwrap_or_else(|_| match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => real_path(parent).join(name),
            _ => path.into(),
        })
}

/// Ignores letter case, as some file systems do.
pub(super) fn is_within(path: &Path, folder: &Path) -> bool {
    let mut parts = path.iter();
    folder
        .iter()
        .all(|name| parts.next().is_some_and(|part| part.eq_ignore_ascii_case(name)))
}

/// `path` without `.`, `..` and names too long for the disk, or None if it climbs above its start.
fn tidy(path: &Path) -> Option<PathBuf> {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => tidy.pop().then_some(())?,
            Component::Normal(name) if let Some(name) = name.to_str() => tidy.push(&*name_on_disk(name)),
            part => tidy.push(part),
        }
    }
    Some(tidy)
}
